//! Runs the campaign, and prints what it found.

use clap::{ArgAction, Parser, builder::PossibleValuesParser};
use flumen_simulator::campaign::{self, MUTATIONS, Report, SCENARIOS, Scenario};
use log::LevelFilter;
use std::process::ExitCode;

/// A scenario ends early after so many failures.
const MOST_FAILURES: usize = 10;

/// Runs real agents through simulated power cuts, kills and network faults, and checks every line.
#[derive(Parser)]
struct Arguments {
    /// How many power cuts, shared among the scenarios.
    #[arg(long, default_value_t = 100_000)]
    cuts: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Run only this scenario.
    #[arg(long, value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|scenario| scenario.name)))]
    scenario: Option<String>,
    /// Run only the one seed, and show the agents' log. Twice: also each change to a disk.
    #[arg(short, long, action = ArgAction::Count, requires = "scenario")]
    verbose: u8,
    /// Break the promise in several ways, and fail unless each is caught.
    #[arg(long, conflicts_with = "scenario")]
    mutations: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = if arguments.mutations { mutations(arguments.seed) } else { scenarios(&arguments) };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn scenarios(arguments: &Arguments) -> bool {
    let is_chosen = |scenario: &&Scenario| arguments.scenario.as_ref().is_none_or(|name| name == scenario.name);
    let chosen: Vec<_> = SCENARIOS.iter().filter(is_chosen).collect();
    let share = arguments.cuts.div_ceil(chosen.len() as u64);
    let (mut total, mut failures) = (Report::default(), Vec::new());
    for scenario in chosen {
        let report = match arguments.verbose {
            0 => campaign::run_until(scenario, arguments.seed, None, |report| {
                report.power_cuts >= share || report.failures.len() >= MOST_FAILURES
            }),
            1 => campaign::run(scenario, arguments.seed, None, LevelFilter::Debug),
            _ => campaign::run(scenario, arguments.seed, None, LevelFilter::Trace),
        };
        if total.runs == 0 {
            print_heading("scenario");
        }
        print_row(scenario.name, &report);
        failures.extend(report.failures.iter().map(|(seed, why)| (scenario.name, *seed, why.clone())));
        total += Report { failures: Vec::new(), ..report };
    }
    print_row("all", &total);
    failures.iter().for_each(|(name, seed, why)| println!("--scenario {name} --seed {seed} -v: {why}"));
    failures.is_empty()
}

fn mutations(seed: u64) -> bool {
    print_heading("mutation");
    let mut verdicts = Vec::new();
    for mutation in MUTATIONS {
        let report = mutation.hunt(seed);
        print_row(mutation.name, &report);
        verdicts.push((mutation.name, report.failures.into_iter().next()));
    }
    for (name, failure) in &verdicts {
        println!("{name}: {}", failure.as_ref().map_or("NOT CAUGHT".into(), |(_, why)| format!("caught: {why}")));
    }
    verdicts.iter().all(|(_, failure)| failure.is_some())
}

const COLUMNS: [&str; 9] =
    ["runs", "power cuts", "kills", "network faults", "lines", "lost", "repeated", "torn", "out of order"];

fn print_heading(first: &str) {
    print_cells(first, COLUMNS, "first failing seed");
}

fn print_row(name: &str, Report { runs, power_cuts, kills, net_faults, tally, failures, .. }: &Report) {
    let [runs, cuts, kills, faults] = [*runs, *power_cuts, *kills, *net_faults];
    let cells = [runs, cuts, kills, faults, tally.lines, tally.lost, tally.repeated, tally.torn, tally.out_of_order];
    print_cells(name, cells, failures.first().map_or("-".into(), |(seed, _)| seed.to_string()));
}

fn print_cells(first: &str, cells: [impl std::fmt::Display; 9], last: impl std::fmt::Display) {
    let cells = cells.iter().zip(COLUMNS).map(|(cell, heading)| format!("{cell:>0$}", heading.len().max(7) + 2));
    println!("{first:25}{}  {last}", cells.collect::<String>());
}
