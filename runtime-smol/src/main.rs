//! The `ebb` binary.

fn main() -> std::process::ExitCode {
    ebb::run()
}
