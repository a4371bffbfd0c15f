//! Kills a child's process group when this process exits, even by SIGKILL.

use std::{
    io::{self, PipeWriter, Write},
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
};

use truesync_lock::fork::lock_registry;

/// The second `read` returns when the pipe closes. A parent-death signal would not reach grandchildren.
const SCRIPT: &str = r#"read -r group || exit; read -r rest; kill -s KILL -- "-$group""#;

/// A shell in its own process group that waits for this process to exit. Dropping it kills only the shell.
pub(crate) struct Supervisor {
    shell: Child,
    pipe: PipeWriter,
}

impl Supervisor {
    pub fn spawn() -> io::Result<Self> {
        let mut registry = lock_registry();
        let (reader, pipe) = io::pipe()?;
        registry.add(pipe.as_raw_fd());
        drop(registry);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).env_clear().process_group(0);
        let shell = command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { shell, pipe })
    }

    /// `child` must be the leader of its process group.
    pub fn supervise(&mut self, child: &Child) -> io::Result<()> {
        self.pipe.write_all(format!("{}\n", child.id()).as_bytes())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
        lock_registry().remove(self.pipe.as_raw_fd());
    }
}
