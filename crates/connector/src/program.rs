//! Runs a child process with a timeout.

use std::{
    cell::LazyCell,
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{ChildStdout, Command, ExitStatus, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use truesync_http::{Secret, redact::OutputRedactor};

use crate::supervisor::Supervisor;

const MAX_STDERR_TAIL_BYTES: usize = 1500;
const MAX_STDERR_LINE_BYTES: u64 = 64 << 10;

/// A program and its arguments. They are not interpreted by a shell.
#[derive(Clone, Debug)]
pub struct Program {
    command: Vec<OsString>,
    directory: PathBuf,
    timeout: Duration,
    environment: Vec<(String, Option<Secret>)>,
    secrets: Vec<Secret>,
}

/// An error from running a [`Program`].
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum ProgramError {
    #[error("cannot run {name}: {cause}; check that it is installed, and its path")]
    CannotRun { name: String, cause: io::Error },
    #[error("{summary}{}", if stderr.is_empty() { String::new() } else { format!("; stderr: {stderr}") })]
    Failed { summary: String, stderr: String },
}

struct FailureContext {
    timed_out: bool,
    stderr_tail: String,
}

impl Program {
    /// How long a program may run, unless the config sets `timeout`.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);

    /// `command` is the executable followed by its arguments. `directory` is the working directory.
    pub fn new(
        command: impl IntoIterator<Item: Into<OsString>>,
        directory: impl Into<PathBuf>,
        timeout: Duration,
    ) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self { command, directory: directory.into(), timeout, environment: Vec::new(), secrets: Vec::new() }
    }

    /// Returns a copy with more `arguments`.
    pub fn with_args(&self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let mut program = self.clone();
        program.command.extend(arguments.into_iter().map(Into::into));
        program
    }

    /// The working directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Sets or removes an environment variable.
    pub fn env(mut self, name: &str, value: Option<&str>) -> Self {
        self.environment.push((name.to_owned(), value.map(Secret::new)));
        self
    }

    /// Adds `secrets` to redact from error messages.
    pub fn with_redacted_secrets(mut self, secrets: impl IntoIterator<Item = Secret>) -> Self {
        self.secrets.extend(secrets);
        self
    }

    /// Runs the program with `input` on stdin and returns its stdout. Fails if stdout exceeds `max_bytes`.
    pub fn output(&self, input: &[u8], max_bytes: usize) -> Result<Vec<u8>, ProgramError> {
        let read_stdout = |stdout: &mut ChildStdout| {
            let mut bytes = Vec::new();
            match stdout.take(max_bytes as u64 + 1).read_to_end(&mut bytes) {
                Ok(length) if length <= max_bytes => Ok(bytes),
                Ok(_) => Err(format!("its stdout exceeds {} MiB", max_bytes >> 20)),
                Err(error) => Err(error.to_string()),
            }
        };
        self.run(input, read_stdout, |_| {})?
            .map_err(|summary| ProgramError::Failed { summary, stderr: String::new() })
    }

    /// Runs the program with `input` on stdin. If `read_stdout` fails, the program is killed.
    pub fn run<T, E>(
        &self,
        input: &[u8],
        read_stdout: impl FnOnce(&mut ChildStdout) -> Result<T, E>,
        on_stderr_line: impl FnMut(&str) + Send,
    ) -> Result<Result<T, E>, ProgramError> {
        let name = self.command.first().map_or_default(|name| name.to_string_lossy().into_owned());
        let to_run_error = |cause| ProgramError::CannotRun { name: name.clone(), cause };
        let mut supervisor = Supervisor::spawn()
            .map_err(|cause| ProgramError::CannotRun { name: "/bin/sh".to_owned(), cause })?;
        let mut child = self.build_command().spawn().map_err(to_run_error)?;
        // This fails only if the supervisor was killed, and the program then runs without one.
        let _ = supervisor.supervise(&child);
        let group = Pid::from_child(&child);
        let kill_group = || kill_process_group(group, Signal::KILL).unwrap_or_default();
        let (Some(mut stdin), Some(mut stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(to_run_error(io::ErrorKind::BrokenPipe.into()));
        };
        let (outcome, failure_context) = std::thread::scope(|scope| {
            let (exit_sender, exit_receiver) = mpsc::channel::<()>();
            let watchdog = scope.spawn(move || {
                let timed_out = exit_receiver.recv_timeout(self.timeout) == Err(RecvTimeoutError::Timeout);
                if timed_out {
                    kill_group();
                }
                timed_out
            });
            let stderr_reader = scope.spawn(|| self.read_stderr_tail(stderr, on_stderr_line));
            // A program need not read its input.
            scope.spawn(move || drop(stdin.write_all(input)));
            let outcome = read_stdout(&mut stdout);
            if outcome.is_err() {
                kill_group();
            }
            // `NOWAIT` defers reaping, so that the pid is not reused before `kill_group`.
            while matches!(
                waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT),
                Err(rustix::io::Errno::INTR)
            ) {}
            drop(exit_sender);
            kill_group();
            let timed_out = watchdog.join().unwrap_or(true);
            (outcome, FailureContext { timed_out, stderr_tail: stderr_reader.join().unwrap_or_default() })
        });
        drop(supervisor);
        let status: ExitStatus = child.wait().map_err(to_run_error)?;
        let summary = match status.code() {
            _ if failure_context.timed_out => {
                format!("{name} was stopped after {:?}; make it faster, or raise `timeout`", self.timeout)
            }
            Some(0) => return Ok(outcome),
            None if outcome.is_err() => return Ok(outcome),
            Some(code) => format!("{name} exited with code {code}"),
            None => format!("{name} was terminated by {status}"),
        };
        Err(ProgramError::Failed { summary, stderr: failure_context.stderr_tail })
    }

    fn build_command(&self) -> Command {
        let mut command = Command::new(self.command.first().cloned().unwrap_or_default());
        command.args(self.command.iter().skip(1)).current_dir(self.directory.join(".")).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value.expose()),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// Returns the last `MAX_STDERR_TAIL_BYTES` of `stderr`, with secrets redacted.
    fn read_stderr_tail(&self, stderr: impl Read, mut on_stderr_line: impl FnMut(&str)) -> String {
        let redactor = LazyCell::new(|| {
            let arguments: Vec<_> =
                self.command.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
            OutputRedactor::new(&self.secrets, &arguments)
        });
        let (mut stderr, mut tail, mut bytes) = (BufReader::new(stderr), String::new(), Vec::new());
        while matches!(stderr.by_ref().take(MAX_STDERR_LINE_BYTES).read_until(b'\n', &mut bytes), Ok(1..)) {
            let line = String::from_utf8_lossy(&bytes);
            on_stderr_line(&line);
            tail += &redactor.redact_line(&line);
            tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(MAX_STDERR_TAIL_BYTES)));
            bytes.clear();
        }
        tail.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
