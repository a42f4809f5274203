mod heartbeat;
mod stdout;

fn main() -> std::process::ExitCode {
    flumen::main(flumen::Types::default().source::<heartbeat::Heartbeat>().sink::<stdout::Stdout>())
}
