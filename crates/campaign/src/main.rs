//! Runs the scenarios and prints one table. `scripts/campaign` builds and runs it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use flumen_campaign::scenarios::ALL;
use flumen_campaign::{Outcome, Setup};

/// Kills real agents and breaks their networks and disks, then checks every line. Files go under TMPDIR.
#[derive(Parser)]
#[command(after_help = "Example:\n  scripts/campaign processes kills --seed 7 --scale 0.1")]
struct Args {
    /// The scenarios to run; `kills` stands for all whose names start so [default: all]
    #[arg(value_parser = names())]
    scenarios: Vec<String>,
    /// Multiplies the numbers of kills, faults, collectors, seconds and gigabytes
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[command(flatten)]
    setup: Setup,
}

/// Every scenario's name, and its first word.
fn names() -> PossibleValuesParser {
    let both = ALL.iter().flat_map(|(name, _)| [*name, name.split('-').next().unwrap_or(name)]);
    PossibleValuesParser::new(both.collect::<std::collections::BTreeSet<_>>())
}

fn main() -> ExitCode {
    let args = Args::parse();
    let setup = Setup { scale: args.scale, ..args.setup };
    let wanted = |name: &str| args.scenarios.is_empty() || args.scenarios.iter().any(|word| name.starts_with(word));
    eprintln!("seed {}", setup.seed);

    let mut outcomes = Vec::new();
    for (name, scenario) in ALL.iter().filter(|(name, _)| wanted(name)) {
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| scenario(&setup))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Outcome::aborted(message.and_then(|text| text.lines().next()).unwrap_or("panicked"))
        });
        eprintln!("{name:<17} | {:>4} s | {outcome}", start.elapsed().as_secs());
        outcomes.push((*name, outcome));
    }
    Outcome::print_table(&outcomes, &setup)
}
