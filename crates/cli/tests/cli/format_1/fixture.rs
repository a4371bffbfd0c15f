//! A database of format 1, in either store.

use std::process::Command;

use truesync::store::{Access, PostgresStore, PostgresUrl, SqliteStore, Store};

use crate::{
    harness::{DATABASE, RunResult, Sandbox},
    postgres::scratch::ScratchDatabase,
};

/// Declares the tests `NAME::on_sqlite` and `NAME::on_postgres` for each function `NAME(&Fixture)`.
macro_rules! test_on_each_store {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn on_sqlite() {
                super::$name(&super::Fixture::load_sqlite());
            }

            #[test]
            #[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
            fn on_postgres() {
                super::$name(&super::Fixture::load_postgres());
            }
        }
    )*};
}
pub(super) use test_on_each_store;

pub fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/format_1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub enum Fixture {
    Sqlite(Sandbox),
    Postgres(ScratchDatabase),
}

/// A connection that bypasses the store. Table names need no schema.
pub enum SqlClient {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
}

impl SqlClient {
    pub fn execute(&mut self, statements: &str) -> Result<(), String> {
        match self {
            Self::Sqlite(connection) => {
                connection.execute_batch(statements).map_err(|error| error.to_string())
            }
            Self::Postgres(client) => client.batch_execute(statements).map_err(|error| format!("{error:?}")),
        }
    }
}

impl Fixture {
    pub fn load_sqlite() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write_file(DATABASE, read_fixture("sqlite.db"));
        Self::Sqlite(sandbox)
    }

    pub fn load_postgres() -> Self {
        let scratch = ScratchDatabase::new();
        scratch.run_sql(&String::from_utf8(read_fixture("postgres.sql")).unwrap());
        Self::Postgres(scratch)
    }

    /// Returns an empty database in the same store.
    pub fn create_empty(&self) -> Self {
        match self {
            Self::Sqlite(_) => Self::Sqlite(Sandbox::new()),
            Self::Postgres(_) => Self::Postgres(ScratchDatabase::new()),
        }
    }

    pub fn get_sandbox(&self) -> &Sandbox {
        match self {
            Self::Sqlite(sandbox) => sandbox,
            Self::Postgres(scratch) => &scratch.sandbox,
        }
    }

    /// Writes the configuration and the input from which the fixture was synced.
    pub fn write_config(&self) {
        for name in ["truesync.toml", "wiki.jsonl"] {
            self.get_sandbox().write_file(name, read_fixture(name));
        }
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = match self {
            Self::Sqlite(sandbox) => sandbox.build_command(arguments),
            Self::Postgres(scratch) => scratch.build_command(arguments),
        };
        command.env("PATH", "/usr/bin:/bin");
        command
    }

    pub fn run_cli(&self, arguments: &str) -> RunResult {
        RunResult::capture(&mut self.build_command(arguments))
    }

    /// Returns the first column of each row, which must be text.
    pub fn run_sql(&self, statement: &str) -> Vec<String> {
        match self {
            Self::Sqlite(sandbox) => sandbox.run_sql(statement),
            Self::Postgres(scratch) => scratch.run_sql(statement),
        }
    }

    pub fn connect(&self) -> SqlClient {
        match self {
            Self::Sqlite(sandbox) => {
                SqlClient::Sqlite(rusqlite::Connection::open(sandbox.path(DATABASE)).unwrap())
            }
            Self::Postgres(scratch) => SqlClient::Postgres(Box::new(scratch.connect())),
        }
    }

    pub fn get_database(&self) -> truesync::Database {
        match self {
            Self::Sqlite(sandbox) => truesync::Database::Sqlite(sandbox.path(DATABASE)),
            Self::Postgres(scratch) => truesync::Database::parse(&scratch.url, "".as_ref()).unwrap(),
        }
    }

    pub fn open_store(&self, access: Access) -> Box<dyn Store> {
        match self {
            Self::Sqlite(sandbox) => Box::new(SqliteStore::open(&sandbox.path(DATABASE), access).unwrap()),
            Self::Postgres(scratch) => {
                Box::new(PostgresStore::open(&PostgresUrl::parse(&scratch.url).unwrap(), access).unwrap())
            }
        }
    }

    /// Migrates the database in another process.
    pub fn migrate(&self) {
        self.run_cli("verify --repair").assert_exit_code(0);
        assert_eq!(self.get_format_version(), "2");
    }

    pub fn get_format_version(&self) -> String {
        match self {
            Self::Sqlite(_) => self.run_sql("SELECT user_version || '' FROM pragma_user_version").concat(),
            Self::Postgres(_) => self.run_sql("SELECT version FROM format").concat(),
        }
    }

    /// Returns one line for each object of the schema, sorted.
    pub fn dump_catalog(&self) -> Vec<String> {
        let mut lines = match self {
            // A rename adds quotes to the stored statement, and does not realign it.
            Self::Sqlite(_) => self
                .run_sql("SELECT concat_ws('|', type, name, tbl_name, sql) FROM sqlite_schema")
                .iter()
                .map(|line| line.replace([' ', '\n', '"'], ""))
                .collect(),
            Self::Postgres(_) => self.run_sql(include_str!("catalog.sql")),
        };
        lines.sort();
        lines
    }

    /// Returns the bytes of the SQLite file, or the catalog and all rows of the PostgreSQL schema.
    pub fn dump_content(&self) -> Vec<u8> {
        match self {
            Self::Sqlite(sandbox) => std::fs::read(sandbox.path(DATABASE)).unwrap(),
            Self::Postgres(_) => {
                let rows = self.run_sql("SELECT schema_to_xml('truesync', true, false, '')");
                [rows, self.dump_catalog()].concat().concat().into_bytes()
            }
        }
    }
}
