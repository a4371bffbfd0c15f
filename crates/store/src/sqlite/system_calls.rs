//! Gives each connection open-file-description (OFD) locks, by replacing five of SQLite's system calls.
//!
//! SQLite's POSIX locks belong to the process, so another copy of SQLite in it, such as Python's, neither sees
//! nor preserves them. OFD locks conflict with POSIX locks within a process too, and no other `close` drops them.

#![allow(
    unsafe_code,
    reason = "these functions are called by SQLite, with the arguments of the system calls"
)]

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    sync::atomic::{AtomicU64, Ordering},
};

use rusqlite::ffi;
use truesync_lock::fork::lock_registry;

use super::{descriptors::OFD_COMMANDS, process::lock_process_state};

/// Returns false if SQLite rejects a replacement.
pub(super) fn replace_system_calls() -> bool {
    let replacements: [(&CStr, *const ()); 5] = [
        (c"open", open as _),
        (c"close", close as _),
        (c"fcntl", fcntl as _),
        (c"fstat", fstat as _),
        (c"mmap", mmap as _),
    ];
    // SAFETY: each function has the signature that SQLite casts it back to, and passes untracked files through.
    unsafe {
        let vfs = ffi::sqlite3_vfs_find(c"unix".as_ptr());
        let Some(set_system_call) = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall) else { return false };
        replacements.into_iter().all(|(name, function)| {
            let function = std::mem::transmute::<*const (), ffi::sqlite3_syscall_ptr>(function);
            set_system_call(vfs, name.as_ptr(), function) == ffi::SQLITE_OK
        })
    }
}

fn is_tracked(descriptor: c_int) -> bool {
    lock_process_state().descriptors.is_in_use(descriptor)
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: SQLite passes a valid C string.
    let opened = lock_process_state().descriptors.open(unsafe { CStr::from_ptr(path) }, flags, mode);
    match opened {
        Some(Ok(descriptor)) => descriptor,
        Some(Err(error)) => {
            errno::set_errno(errno::Errno(error.raw_os_error().unwrap_or(libc::EIO)));
            -1
        }
        // SAFETY: as above.
        None => unsafe { libc::open(path, flags, mode) },
    }
}

unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    if lock_process_state().descriptors.close(descriptor) {
        return 0;
    }
    // SAFETY: SQLite owns the descriptor.
    unsafe { libc::close(descriptor) }
}

unsafe extern "C" fn fcntl(descriptor: c_int, command: c_int, mut arguments: ...) -> c_int {
    let ofd_command = match (command, OFD_COMMANDS) {
        (libc::F_GETLK, Some([ofd_command, _, _]))
        | (libc::F_SETLK, Some([_, ofd_command, _]))
        | (libc::F_SETLKW, Some([_, _, ofd_command])) => ofd_command,
        // SAFETY: SQLite passes an integer with every other command.
        _ => return unsafe { libc::fcntl(descriptor, command, arguments.next_arg::<c_int>()) },
    };
    // SAFETY: SQLite passes a valid `flock` with these commands.
    unsafe {
        let lock = arguments.next_arg::<*mut libc::flock>();
        if !is_tracked(descriptor) {
            return libc::fcntl(descriptor, command, lock);
        }
        (*lock).l_pid = 0;
        libc::fcntl(descriptor, ofd_command, lock)
    }
}

/// SQLite shares lock state among connections whose files have the same device and inode, and a forked child
/// inherits that state without the locks. A device number that never repeats gives each connection its own.
unsafe extern "C" fn fstat(descriptor: c_int, status: *mut libc::stat) -> c_int {
    static NEXT_DEVICE: AtomicU64 = AtomicU64::new(u64::MAX);
    // SAFETY: SQLite passes a valid pointer.
    unsafe {
        let result = libc::fstat(descriptor, status);
        if result == 0 && is_tracked(descriptor) {
            (*status).st_dev = NEXT_DEVICE.fetch_sub(1, Ordering::Relaxed) as libc::dev_t;
        }
        result
    }
}

unsafe extern "C" fn mmap(
    address: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    let mut registry = lock_registry();
    // SAFETY: the arguments are SQLite's. It maps only `-shm` files for writing, and unmaps and closes those
    // under a mutex that a fork also takes.
    unsafe {
        let mapping = libc::mmap(address, length, protection, flags, descriptor, offset);
        if mapping != libc::MAP_FAILED && protection & libc::PROT_WRITE != 0 {
            registry.add_mapping(descriptor, mapping, length);
        }
        mapping
    }
}
