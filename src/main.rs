fn main() -> std::process::ExitCode {
    countersign::main()
}
