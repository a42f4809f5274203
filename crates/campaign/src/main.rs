//! Runs the scenarios and prints one table. `scripts/campaign` builds and runs it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use flumen_campaign::scenarios::ALL;
use flumen_campaign::{Outcome, Setup};

/// Kills real agents and breaks their networks and disks, then checks every line. Files go under TMPDIR.
#[derive(Parser)]
struct Args {
    /// The scenarios to run; `kills` stands for all whose names start so [default: all]
    #[arg(value_parser = names())]
    scenarios: Vec<String>,
    /// [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Multiplies the numbers of kills, faults, collectors, seconds and gigabytes
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The binary to test
    #[arg(long, default_value = "target/release/flumen")]
    flumen: PathBuf,
}

/// Every scenario's name, and its first word.
fn names() -> PossibleValuesParser {
    let both = ALL.iter().flat_map(|(name, _)| [*name, name.split('-').next().unwrap_or(name)]);
    PossibleValuesParser::new(both.collect::<std::collections::BTreeSet<_>>())
}

fn main() -> ExitCode {
    let args = Args::parse();
    let setup =
        Setup { flumen: args.flumen, seed: args.seed.unwrap_or_else(|| fastrand::u32(..).into()), scale: args.scale };
    let wanted = |name: &str| args.scenarios.is_empty() || args.scenarios.iter().any(|word| name.starts_with(word));
    eprintln!("seed {}", setup.seed);

    let mut rows = Vec::new();
    let mut passed = true;
    for (name, scenario) in ALL.iter().filter(|(name, _)| wanted(name)) {
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| scenario(&setup))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Outcome::aborted(message.and_then(|text| text.lines().next()).unwrap_or("panicked"))
        });
        passed &= outcome.passed();
        let row = format!("| {name:<17} | {:>4} | {outcome} |", start.elapsed().as_secs());
        eprintln!("{row}");
        rows.push(row);
    }

    println!("\n| Scenario          |    s | Result |     Lines |  Lost | Repeated | Torn | Reordered | Details |");
    println!("|-------------------|-----:|--------|----------:|------:|---------:|-----:|----------:|---------|");
    println!("{}\n\nSeed {}, scale {}.", rows.join("\n"), setup.seed, setup.scale);
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
