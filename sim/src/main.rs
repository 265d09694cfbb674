//! The `ebb-sim` command.

/// A simulation makes and drops small objects all the time, which this does faster than the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ebb_sim::main()
}
