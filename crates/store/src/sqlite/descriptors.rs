//! The file descriptors that SQLite holds for truesync databases and their `-shm` files.
//!
//! Closing any descriptor of a file releases every POSIX lock that the process has on it, including those of
//! another copy of SQLite. So a descriptor is closed only while the file is unlocked, and is otherwise kept for reuse.

#![allow(unsafe_code, reason = "the descriptors belong to SQLite, and are passed to system calls as numbers")]

use std::{
    collections::BTreeSet,
    ffi::{CStr, OsStr, c_int},
    io,
    os::{
        fd::RawFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use truesync_lock::fork::{get_identity, get_status, lock_registry};

/// The `fcntl` commands that test, set and wait for an open-file-description lock, where the system has them.
pub(super) const OFD_COMMANDS: Option<[c_int; 3]> = cfg_select! {
    all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64") => {
        Some([libc::F_OFD_GETLK, libc::F_OFD_SETLK, libc::F_OFD_SETLKW])
    }
    _ => None,
};

pub(super) struct Descriptors {
    /// The files whose descriptors are tracked. Descriptors of other databases in the process are not affected.
    paths: BTreeSet<PathBuf>,
    in_use: Vec<Descriptor>,
    idle: Vec<Descriptor>,
}

struct Descriptor {
    fd: RawFd,
    path: PathBuf,
    access_mode: c_int,
}

impl Descriptors {
    pub const fn new() -> Self {
        Self { paths: BTreeSet::new(), in_use: Vec::new(), idle: Vec::new() }
    }

    pub fn track_path(&mut self, path: PathBuf) {
        self.paths.insert(path);
    }

    pub fn is_in_use(&self, fd: RawFd) -> bool {
        self.in_use.iter().any(|descriptor| descriptor.fd == fd)
    }

    /// Returns `None` unless `path` is tracked.
    pub fn open(&mut self, path: &CStr, flags: c_int, mode: c_int) -> Option<io::Result<RawFd>> {
        let tracked_path = self.paths.get(Path::new(OsStr::from_bytes(path.to_bytes())))?.clone();
        let access_mode = flags & libc::O_ACCMODE;
        let identity =
            tracked_path.metadata().ok().map(|file| (file.dev() as libc::dev_t, file.ino() as libc::ino_t));
        let reusable = self.idle.iter().position(|idle| {
            idle.access_mode == access_mode && identity.is_some() && get_identity(idle.fd) == identity
        });
        let mut registry = lock_registry();
        let fd = match reusable {
            Some(index) => self.idle.swap_remove(index).fd,
            // SAFETY: `path` is a valid C string.
            None => unsafe { libc::open(path.as_ptr(), flags, mode) },
        };
        if fd < 0 {
            return Some(Err(io::Error::last_os_error()));
        }
        registry.add(fd);
        self.in_use.push(Descriptor { fd, path: tracked_path, access_mode });
        Some(Ok(fd))
    }

    /// Releases the locks of `fd`, and closes idle descriptors where that is safe. Returns false unless `fd` is tracked.
    pub fn close(&mut self, fd: RawFd) -> bool {
        let Some(index) = self.in_use.iter().position(|descriptor| descriptor.fd == fd) else {
            return false;
        };
        let mut registry = lock_registry();
        // SQLite has unmapped the file. Registering the descriptor again clears its recorded mappings.
        registry.add(fd);
        lock_whole_file(fd, libc::F_UNLCK as _);
        self.idle.push(self.in_use.remove(index));
        for Descriptor { fd, .. } in self.idle.extract_if(.., |idle| lock_for_close(idle.fd)) {
            registry.remove(fd);
            // SAFETY: SQLite has released the descriptor, and it is no longer tracked.
            unsafe { libc::close(fd) };
        }
        true
    }

    /// Reads the start of the file at `path` without opening it again. Returns false if that is not possible.
    pub fn read_start(&self, path: &Path, buffer: &mut [u8]) -> bool {
        let Some(descriptor) = self.in_use.iter().rfind(|descriptor| descriptor.path == path) else {
            return false;
        };
        // SAFETY: the pointer and the length are those of `buffer`.
        let length = unsafe { libc::pread(descriptor.fd, buffer.as_mut_ptr().cast(), buffer.len(), 0) };
        length.cast_unsigned() == buffer.len()
    }
}

/// Whether closing `fd` releases no lock that is in use. The write lock keeps that true until the close.
fn lock_for_close(fd: RawFd) -> bool {
    get_status(fd).is_ok_and(|status| status.st_nlink == 0) || lock_whole_file(fd, libc::F_WRLCK as _)
}

fn lock_whole_file(fd: RawFd, lock_type: libc::c_short) -> bool {
    let Some([_, set_lock, _]) = OFD_COMMANDS else { return false };
    // SAFETY: zeroes are a valid `flock` that covers the whole file, and it outlives the call.
    unsafe {
        let lock = libc::flock { l_type: lock_type, ..std::mem::zeroed() };
        libc::fcntl(fd, set_lock, &lock) == 0
    }
}
