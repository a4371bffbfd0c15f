//! A registry of the descriptors and shared mappings that a forked child must not keep.

#![allow(unsafe_code, reason = "the standard library has no fork handlers")]

use std::{
    cell::RefCell,
    ffi::c_void,
    io,
    mem::MaybeUninit,
    os::fd::RawFd,
    sync::{Mutex, MutexGuard, Once, PoisonError},
};

// The standard mutex has no global wait queue, so a child can unlock it safely.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry(Vec::new()));

thread_local! {
    /// Held from just before a fork until just after it, so that the child sees a consistent registry.
    static FORK_GUARD: RefCell<Option<MutexGuard<'static, Registry>>> = const { RefCell::new(None) };
}

/// The device and inode of a file.
pub type FileIdentity = (libc::dev_t, libc::ino_t);

/// The descriptors that are replaced by a read-only `/dev/null` in a forked child.
pub struct Registry(Vec<Entry>);

struct Entry {
    descriptor: RawFd,
    identity: Option<FileIdentity>,
    /// The address and length of each mapping, which also keeps the open file description alive.
    mappings: Vec<(usize, usize)>,
}

/// Locks the registry. No thread can fork while the guard is held, so open and add a descriptor under one guard.
pub fn lock_registry() -> MutexGuard<'static, Registry> {
    static INSTALL: Once = Once::new();
    // SAFETY: the handlers are functions without arguments that live as long as the process.
    INSTALL.call_once(|| unsafe {
        libc::pthread_atfork(Some(prepare_fork), Some(resume_parent), Some(detach_child));
    });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The result of `fstat`.
pub fn get_status(descriptor: RawFd) -> io::Result<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` accepts any descriptor, and initializes `status` when it returns 0.
    unsafe {
        if libc::fstat(descriptor, status.as_mut_ptr()) == 0 {
            Ok(status.assume_init())
        } else {
            Err(io::Error::last_os_error())
        }
    }
}

/// The file that `descriptor` refers to; `None` if it is closed.
pub fn get_identity(descriptor: RawFd) -> Option<FileIdentity> {
    get_status(descriptor).ok().map(|status| (status.st_dev, status.st_ino))
}

impl Registry {
    /// Registers `descriptor` until it is removed or no longer refers to the same file.
    pub fn add(&mut self, descriptor: RawFd) {
        self.remove(descriptor);
        self.0.push(Entry { descriptor, identity: get_identity(descriptor), mappings: Vec::new() });
    }

    /// Unregisters `descriptor` and its mappings.
    pub fn remove(&mut self, descriptor: RawFd) {
        self.0.retain(|entry| entry.descriptor != descriptor);
    }

    /// Registers a mapping of `descriptor`, which a forked child replaces with private zero-filled pages.
    ///
    /// # Safety
    ///
    /// No fork may happen between unmapping the range and the next `add` or `remove` of `descriptor`.
    pub unsafe fn add_mapping(&mut self, descriptor: RawFd, address: *mut c_void, length: usize) {
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.descriptor == descriptor) {
            entry.mappings.push((address.expose_provenance(), length));
        }
    }
}

extern "C" fn prepare_fork() {
    let guard = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
    let _ = FORK_GUARD.try_with(|slot| slot.replace(Some(guard)));
}

extern "C" fn resume_parent() {
    let _ = FORK_GUARD.try_with(RefCell::take);
}

extern "C" fn detach_child() {
    let Ok(Some(mut registry)) = FORK_GUARD.try_with(RefCell::take) else { return };
    registry.0.retain(|entry| entry.identity.is_some() && entry.identity == get_identity(entry.descriptor));
    // SAFETY: each descriptor and range is still the registered one. Both stay valid, so that an inherited owner
    // which uses or closes them gets an error and affects nothing else.
    unsafe {
        let placeholder = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
        for Entry { descriptor, mappings, .. } in registry.0.drain(..) {
            libc::dup2(placeholder, descriptor);
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            for (address, length) in mappings {
                let address = std::ptr::with_exposed_provenance_mut(address);
                let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
                libc::mmap(address, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            }
        }
        libc::close(placeholder);
    }
}
