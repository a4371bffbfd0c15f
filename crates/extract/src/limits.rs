//! The resource limit of a program that a worker runs.

#![allow(unsafe_code, reason = "the standard library has no resource limits")]

use std::{os::unix::process::CommandExt, process::Command};

/// The limit also ends a child that has outlived its worker.
pub(crate) fn limit_child_cpu_time(command: &mut Command, seconds: u64) {
    // SAFETY: `setrlimit` is async-signal-safe, and the limit outlives the call.
    unsafe {
        command.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_CPU, &libc::rlimit { rlim_cur: seconds, rlim_max: seconds });
            Ok(())
        })
    };
}
