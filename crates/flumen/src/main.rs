fn main() -> std::process::ExitCode {
    flumen::main(flumen::Types::default())
}
