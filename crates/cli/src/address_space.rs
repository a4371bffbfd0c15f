#![allow(unsafe_code, reason = "the standard library has no access to resource limits")]

/// Under `ulimit -v`, stops glibc from reserving 64 MiB of address space for each thread that calls SQLite.
pub fn limit_malloc_arenas() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing, and `mallopt` only sets a parameter.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_AS, &mut limit) == 0 && limit.rlim_cur != libc::RLIM_INFINITY {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}
