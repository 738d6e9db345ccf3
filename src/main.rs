//! The `toki` executable. Its code is in the library, where tests can reach it.

fn main() -> std::process::ExitCode {
    toki::main()
}
