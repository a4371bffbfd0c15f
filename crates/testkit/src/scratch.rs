//! A separate database for each test, on the server that `scripts/with-postgres` starts.

use std::{
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use postgres::{Client, NoTls};

use crate::harness::{RunResult, Sandbox};

pub fn get_required_env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run under scripts/with-postgres"))
}

/// Creates an empty database, and returns its URL.
pub fn create_database_url() -> String {
    create_database_from("template1")
}

/// Copies the database `template`, to which nothing may be connected, and returns the copy's URL.
pub fn create_database_from(template: &str) -> String {
    static DATABASE_COUNT: AtomicUsize = AtomicUsize::new(0);
    let server_url = get_required_env("TRUESYNC_TEST_POSTGRES");
    let name = format!("scratch_{}_{}", std::process::id(), DATABASE_COUNT.fetch_add(1, Ordering::Relaxed));
    let statement = format!("CREATE DATABASE {name} TEMPLATE {template}");
    Client::connect(&server_url, NoTls).unwrap().batch_execute(&statement).unwrap();
    format!("{}/{name}", server_url.rsplit_once('/').unwrap().0)
}

/// The database is not dropped; it is deleted with the server's data directory.
pub struct ScratchDatabase {
    pub sandbox: Sandbox,
    pub url: String,
}

impl ScratchDatabase {
    pub fn new() -> Self {
        Self { sandbox: Sandbox::new(), url: create_database_url() }
    }

    /// Opens a connection whose `search_path` is `truesync`.
    pub fn connect(&self) -> Client {
        Client::connect(&format!("{}?options=-csearch_path%3Dtruesync", self.url), NoTls).unwrap()
    }

    /// Runs `statements` directly on the database and returns the first column of each row.
    pub fn run_sql(&self, statements: &str) -> Vec<String> {
        let mut client = self.connect();
        let get_first_column = |message| match message {
            postgres::SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        client.simple_query(statements).unwrap().into_iter().filter_map(get_first_column).collect()
    }

    /// Clears the environment, so that the developer's PostgreSQL settings do not apply.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.build_command(arguments);
        command.env_clear().env("HOME", self.sandbox.path("")).env("TRUESYNC_DB", &self.url);
        command
    }

    pub fn run_cli(&self, arguments: &str) -> RunResult {
        RunResult::capture(&mut self.build_command(arguments))
    }

    /// Writes `content` to `feed.jsonl` and syncs it as the source `feed`.
    pub fn sync_records(&self, content: impl AsRef<[u8]>) -> RunResult {
        self.sandbox.write_file("feed.jsonl", content);
        self.run_cli("sync feed.jsonl --json")
    }

    /// Whether a connection to this database waits for a lock.
    pub fn has_lock_waiter(&self) -> bool {
        !self.run_sql("SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database WHERE NOT granted AND datname = current_database()").is_empty()
    }

    pub fn list_ids(&self) -> Vec<String> {
        self.run_sql("SELECT external_id FROM documents ORDER BY external_id")
    }
}
