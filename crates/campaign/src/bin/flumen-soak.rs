//! Runs the soak. `scripts/campaign soak` builds and runs it.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use flumen_campaign::{Outcome, Setup, soak};

/// Runs the two main jobs through rotations, reloads and faults. Passes if the agents do not grow and every line
/// arrives once. Files go under TMPDIR.
#[derive(Parser)]
#[command(after_help = "Example:\n  scripts/campaign soak --minutes 120")]
struct Args {
    /// A run that is too short for 12 samples checks only the counts
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=600))]
    minutes: u64,
    #[command(flatten)]
    setup: Setup,
}

fn main() -> ExitCode {
    let Args { minutes, setup } = Args::parse();
    let outcomes = soak::run(&setup, Duration::from_secs(60 * minutes));
    Outcome::print_table(&outcomes, &setup)
}
