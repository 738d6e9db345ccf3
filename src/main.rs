fn main() -> std::process::ExitCode {
    toki::main()
}
