//! Turns any program that links this crate into a worker before its `main` runs.

#![allow(
    unsafe_code,
    reason = "the standard library has no constructors and no access to the dynamic loader"
)]

use std::sync::atomic::{AtomicBool, Ordering};

use super::server::run_worker;

/// The environment variable that marks a process as a worker.
pub(super) const WORKER_MARKER: &str = "TRUESYNC_EXTRACT_WORKER";

static HAS_CONSTRUCTOR_RUN: AtomicBool = AtomicBool::new(false);

// The priority runs it after the constructors of the C library and the allocator, and before those of the program.
#[ctor::ctor(unsafe, priority = 200)]
fn intercept_worker_start() {
    if std::env::var_os(WORKER_MARKER).is_some() {
        run_worker();
    }
    HAS_CONSTRUCTOR_RUN.store(true, Ordering::Relaxed);
}

/// Whether the current executable, when started with [`WORKER_MARKER`], is certain not to reach its `main`.
///
/// It is not if the linker discarded the constructor, or if this crate is in a shared library, which the host may
/// load from `main`.
pub(super) fn is_executable_a_worker() -> bool {
    HAS_CONSTRUCTOR_RUN.load(Ordering::Relaxed) && is_in_executable(&raw const HAS_CONSTRUCTOR_RUN as usize)
}

#[cfg(not(target_vendor = "apple"))]
fn is_in_executable(mut address: usize) -> bool {
    const FOUND: libc::c_int = 1;
    const NOT_FOUND: libc::c_int = 2;

    /// The first object is the executable, and a nonzero result ends the iteration.
    unsafe extern "C" fn search_first_object(
        object: *mut libc::dl_phdr_info,
        _size: usize,
        address: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader passes a valid `object` with `dlpi_phnum` headers, and `address` points to a `usize`.
        let (segments, offset) = unsafe {
            let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            (segments, address.cast::<usize>().read().wrapping_sub((*object).dlpi_addr as usize))
        };
        let is_found = segments.iter().any(|segment| {
            let start = segment.p_vaddr as usize;
            segment.p_type == libc::PT_LOAD && (start..start + segment.p_memsz as usize).contains(&offset)
        });
        if is_found { FOUND } else { NOT_FOUND }
    }

    // SAFETY: `address` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(search_first_object), (&raw mut address).cast()) == FOUND }
}

#[cfg(target_vendor = "apple")]
fn is_in_executable(address: usize) -> bool {
    const FILE_TYPE_INDEX: usize = 3;
    const MH_EXECUTE: u32 = 2;
    // SAFETY: `Dl_info` is valid when zeroed. On success, `dli_fbase` points to a Mach-O header of 32-bit fields.
    unsafe {
        let mut object: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const libc::c_void, &mut object) != 0
            && object.dli_fbase.cast::<u32>().add(FILE_TYPE_INDEX).read() == MH_EXECUTE
    }
}
