//! The descriptors, signal dispositions and resource limits that a worker sets for itself.

#![allow(unsafe_code, reason = "the standard library has no resource limits, timers or signal dispositions")]

use std::time::Duration;

/// The address space that a worker may map in addition to what it has mapped at startup.
pub(super) const MAX_MEMORY_BYTES: u64 = 2 << 30;
const FIRST_INHERITED_DESCRIPTOR: libc::c_int = 3;

/// Closes all descriptors except the standard streams, because the host may have some without `FD_CLOEXEC`.
pub(super) fn close_inherited_descriptors() {
    // SAFETY: the worker never returns to code that owns one of these descriptors.
    #[cfg(target_os = "linux")]
    if unsafe { libc::syscall(libc::SYS_close_range, FIRST_INHERITED_DESCRIPTOR, libc::c_uint::MAX, 0) } == 0
    {
        return;
    }
    for descriptor in list_open_descriptors() {
        if descriptor >= FIRST_INHERITED_DESCRIPTOR {
            // SAFETY: as above.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// Returns a superset of the open descriptors.
fn list_open_descriptors() -> Vec<libc::c_int> {
    const MAX_DESCRIPTOR_COUNT: libc::c_int = 1 << 16;
    match std::fs::read_dir("/dev/fd") {
        Ok(entries) => {
            entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
        }
        Err(_) => (0..MAX_DESCRIPTOR_COUNT).collect(),
    }
}

/// Makes these signals terminate the worker, without a core dump. Ignored and blocked signals survive exec.
pub(super) fn reset_signals() {
    // SAFETY: `sigset_t` is valid when zeroed, and each pointer outlives its call.
    unsafe {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGPROF, libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT]
        {
            libc::signal(signal, libc::SIG_DFL);
        }
        // A write to an OCR process that has exited must be an error.
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        let mut mask: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut mask);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
}

/// Limits the address space to its current size plus [`MAX_MEMORY_BYTES`]. Returns whether an inherited limit is
/// lower than that.
///
/// The current size includes the arena that mimalloc reserves on the first allocation.
pub(super) fn set_memory_limit() -> bool {
    let mapped_bytes = measure_address_space();
    let limit_bytes = mapped_bytes.unwrap_or(0) + MAX_MEMORY_BYTES;
    let [address_space_limit, data_limit] = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` outlives the call.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    });
    if address_space_limit < limit_bytes {
        // glibc otherwise reserves 64 MiB of the remaining address space for each thread.
        // SAFETY: `mallopt` only sets a parameter.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1)
        };
    } else if mapped_bytes.is_some() {
        // SAFETY: the limit outlives the call.
        unsafe {
            libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: limit_bytes, rlim_max: limit_bytes })
        };
    }
    address_space_limit.min(data_limit) < limit_bytes
}

/// Returns the size of this process's address space in bytes, or `None` on a system without `/proc`.
fn measure_address_space() -> Option<u64> {
    let page_count: u64 =
        std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').next()?.parse().ok()?;
    // SAFETY: `sysconf` has no preconditions.
    Some(page_count * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)
}

/// Schedules `SIGPROF` for when this process has used another `cpu_limit` of CPU time.
pub(super) fn set_cpu_limit(cpu_limit: Duration) {
    let to_timeval = |seconds| libc::timeval { tv_sec: seconds, tv_usec: 0 };
    let timer =
        libc::itimerval { it_interval: to_timeval(0), it_value: to_timeval(cpu_limit.as_secs() as _) };
    // SAFETY: `timer` outlives the call, and the pointer for the old value may be null.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
}

/// Exits without running the exit handlers of a program whose `main` has not run.
pub(super) fn exit_process(exit_code: libc::c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(exit_code) }
}
