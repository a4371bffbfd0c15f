//! The `truesync` command.

// Documents are allocated on the source's threads and freed on the writer's, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    truesync_cli::run(std::env::args_os().collect()).into()
}
