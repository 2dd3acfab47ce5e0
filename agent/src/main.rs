fn main() -> std::process::ExitCode {
    nodesleuth_agent::cli::main()
}
