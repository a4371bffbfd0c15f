//! A temporary working directory for the binary, and assertions on its output.

use std::{
    fs,
    io::{Seek, Write},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

/// The user id and group id of an unprivileged command.
const NOBODY: u32 = 65534;
pub const DATABASE: &str = "mirror.db";
pub const SNAPSHOT_COMPLETE_LINE: &str = "{\"snapshot_complete\":true}\n";

/// Returns the path of the `truesync` binary, which Cargo passes to the integration tests of `truesync-cli`.
pub fn get_binary_path() -> String {
    std::env::var("CARGO_BIN_EXE_truesync").expect("CARGO_BIN_EXE_truesync is not set: run with `cargo test`")
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn delete_file(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Builds a command that runs `program` in the sandbox, with `TRUESYNC_DB` set and its output piped.
    pub fn build_program_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env("TRUESYNC_DB", DATABASE).env_remove("RUST_LOG");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `statement` directly on the database and returns the first column, which must be text.
    pub fn run_sql(&self, statement: &str) -> Vec<String> {
        self.run_sql_on(DATABASE, statement)
    }

    /// Like [`run_sql`](Self::run_sql), on the SQLite file `database`.
    pub fn run_sql_on(&self, database: &str, statement: &str) -> Vec<String> {
        let connection = rusqlite::Connection::open(self.path(database)).unwrap();
        let mut statement = connection.prepare(statement).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// `arguments` are split at spaces.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = self.build_program_command(get_binary_path());
        command.args(arguments.split_whitespace());
        command
    }

    /// Root bypasses file permissions, so under root the command runs a copy of the binary as the user `NOBODY`.
    pub fn build_unprivileged_command(&self, arguments: &str) -> Command {
        if fs::metadata(self.path("")).unwrap().uid() != 0 {
            return self.build_command(arguments);
        }
        if !self.path("truesync").exists() {
            // Use `cp`: a file written by this process could still be open in another test's fork, causing `ETXTBSY`.
            RunResult::capture(self.build_program_command("cp").args([&get_binary_path(), "truesync"]))
                .assert_exit_code(0);
            self.set_mode("", 0o777);
            self.set_mode("truesync", 0o755);
        }
        let mut command = self.build_program_command(self.path("truesync"));
        command.args(arguments.split_whitespace()).uid(NOBODY).gid(NOBODY);
        command
    }

    pub fn run_cli(&self, arguments: &str) -> RunResult {
        RunResult::capture(&mut self.build_command(arguments))
    }

    pub fn run_with_stdin(&self, arguments: &str, input: impl AsRef<[u8]>) -> RunResult {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        RunResult::capture(self.build_command(arguments).stdin(file))
    }

    /// Writes `content` to `feed.jsonl` and syncs it as the source `feed`.
    pub fn sync_records(&self, content: impl AsRef<[u8]>) -> RunResult {
        self.write_file("feed.jsonl", content);
        self.run_cli("sync feed.jsonl --json")
    }

    /// Runs a shell script in which `truesync` is the binary under test.
    pub fn run_shell(&self, script: &str) -> RunResult {
        let binary_path = get_binary_path();
        let directory = Path::new(&binary_path).parent().unwrap().display();
        let path = format!("{directory}:{}", std::env::var("PATH").unwrap());
        RunResult::capture(self.build_program_command("sh").env("PATH", path).args(["-c", script]))
    }

    /// Spawns a sync of `feed`, writes `input` to its stdin, and waits until `expected_id` is committed. Stdin stays open.
    pub fn spawn_stdin_sync(&self, options: &str, input: &str, expected_id: &str) -> Child {
        let mut command = self.build_command(&format!("sync - --name feed {options}"));
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.run_cli(&format!("show feed {expected_id}")).exit_code != Some(0) {
            assert!(Instant::now() < deadline, "{expected_id} was not committed within 60 seconds");
            std::thread::sleep(Duration::from_millis(100));
        }
        child
    }

    pub fn list_ids(&self) -> Vec<String> {
        self.run_sql("SELECT external_id FROM documents ORDER BY external_id")
    }

    pub fn list_bodies(&self) -> Vec<String> {
        self.run_sql("SELECT body FROM documents ORDER BY external_id")
    }

    /// The identifiers of the principals in a document's ACL, or its visibility if that is not `restricted`.
    pub fn get_readers(&self, source: &str, id: &str) -> Vec<String> {
        let acl: truesync_core::DocumentAcl =
            serde_json::from_value(self.get_document(source, id)["acl"].take()).unwrap();
        match acl.visibility {
            truesync_core::Visibility::Restricted => {
                acl.principals.iter().map(|principal| principal.identifier.clone()).collect()
            }
            visibility => vec![json!(visibility).as_str().unwrap().to_owned()],
        }
    }

    /// Whether `text` occurs in the raw bytes of the database file or its WAL.
    pub fn has_stored_bytes(&self, text: &str) -> bool {
        ["", "-wal"].iter().any(|suffix| {
            let bytes = fs::read(self.path(&format!("{DATABASE}{suffix}"))).unwrap_or_default();
            String::from_utf8_lossy(&bytes).contains(text)
        })
    }

    pub fn get_document(&self, source: &str, id: &str) -> Value {
        self.run_cli(&format!("show {source} {id} --json")).assert_exit_code(0).parse_json()
    }
}

#[derive(Debug)]
pub struct RunResult {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl RunResult {
    pub fn capture(command: &mut Command) -> Self {
        Self::wait_for(command.spawn().unwrap())
    }

    pub fn wait_for(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let decode = |bytes| String::from_utf8(bytes).unwrap();
        Self { exit_code: output.status.code(), stdout: decode(output.stdout), stderr: decode(output.stderr) }
    }

    #[track_caller]
    pub fn assert_exit_code(self, exit_code: i32) -> Self {
        assert_eq!(self.exit_code, Some(exit_code), "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_stdout_contains(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self:?}");
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self:?}");
        self
    }

    /// Asserts that the JSON object on stdout has each field of `expected`.
    #[track_caller]
    pub fn assert_report(self, expected: Value) -> Self {
        let actual = self.parse_json();
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(&actual[name], value, "{name} in {self:?}");
        }
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }

    /// Returns the field `name` of each JSON line on stdout.
    pub fn get_field_values(&self, name: &str) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].take()).collect()
    }
}

pub fn format_record(id: &str, body: &str) -> String {
    format!("{}\n", json!({"id": id, "body": body}))
}

/// Formats a record `d{number}` with the body `{body} {number}` for each of `numbers`. `body` is not escaped.
pub fn format_records(numbers: std::ops::Range<usize>, body: &str) -> String {
    numbers.map(|number| format!("{{\"id\":\"d{number}\",\"body\":\"{body} {number}\"}}\n")).collect()
}

/// Formats the `acl` config key that restricts a source to `groups`.
pub fn format_acl(groups: &[&str]) -> String {
    let principals: Vec<_> =
        groups.iter().map(|group| format!("{{ kind = 'group', identifier = '{group}' }}")).collect();
    format!("acl = {{ visibility = 'restricted', principals = [{}] }}\n", principals.join(", "))
}

/// Returns the peak resident set size of a running process.
#[cfg(target_os = "linux")]
pub fn read_peak_mib(process_id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let peak_kib: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(peak_kib >> 10)
}

pub fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition was still false after 60 seconds");
        std::thread::sleep(Duration::from_millis(20));
    }
}
