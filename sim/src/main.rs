//! The `ebb-sim` command.

/// A simulation makes and drops small objects all the time, and runs a third faster with this.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ebb_sim::main()
}
