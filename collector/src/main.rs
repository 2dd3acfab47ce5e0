fn main() -> std::process::ExitCode {
    nodesleuth::main()
}
