fn main() -> std::process::ExitCode {
    keepwarm::run()
}
