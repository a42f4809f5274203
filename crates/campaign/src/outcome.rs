//! What a scenario found.

use std::fmt::{self, Display};
use std::process::ExitCode;

use flumen_testkit::Report;

use crate::Setup;

/// Displayed as the cells of a table row.
#[derive(Default)]
#[must_use]
pub struct Outcome {
    pub report: Option<Report>,
    /// Between sinks that share a channel, lines may overtake each other.
    pub may_reorder: bool,
    pub repeats_allowed: u64,
    notes: Vec<String>,
    problems: Vec<String>,
}

impl Outcome {
    /// The scenario did not reach its check.
    pub fn aborted(why: &str) -> Outcome {
        Outcome { problems: vec![why.into()], ..Outcome::default() }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Fails the scenario with `problem` unless `holds`.
    pub fn require(&mut self, holds: bool, problem: impl Into<String>) {
        if !holds {
            self.problems.push(problem.into());
        }
    }

    pub fn passed(&self) -> bool {
        let delivered = |report: Report| {
            report.written > 0
                && report.lost + report.torn == 0
                && report.repeated <= self.repeats_allowed
                && (self.may_reorder || report.out_of_order == 0)
        };
        self.problems.is_empty() && self.report.is_some_and(delivered)
    }

    /// Returns the status with which to exit.
    pub fn print_table(outcomes: &[(&str, Outcome)], setup: &Setup) -> ExitCode {
        println!("\n| Scenario          | Result |     Lines |  Lost | Repeated | Torn | Reordered | Details |");
        println!("|-------------------|--------|----------:|------:|---------:|-----:|----------:|---------|");
        outcomes.iter().for_each(|(name, outcome)| println!("| {name:<17} | {outcome} |"));
        println!("\nSeed {}, scale {}.", setup.seed, setup.scale);
        if outcomes.iter().all(|(_, outcome)| outcome.passed()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "{:?}, {:?}, {:?}", self.problems, self.report, self.notes);
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |count: fn(Report) -> u64| self.report.map_or("-".into(), |report| count(report).to_string());
        write!(
            f,
            "{:<6} | {:>9} | {:>5} | {:>8} | {:>4} | {:>9} | {}",
            if self.passed() { "ok" } else { "FAILED" },
            cell(|report| report.written),
            cell(|report| report.lost),
            cell(|report| report.repeated),
            cell(|report| report.torn),
            if self.may_reorder { "allowed".into() } else { cell(|report| report.out_of_order) },
            [&self.problems[..], &self.notes].concat().join("; "),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clean_report_passes() {
        let clean = Report { written: 10, ..Report::default() };
        let passes = |report| Outcome { report: Some(report), repeats_allowed: 2, ..Outcome::default() }.passed();
        assert!(passes(clean) && passes(Report { repeated: 2, ..clean }));
        assert!(!passes(Report::default()));
        assert!(!passes(Report { lost: 1, ..clean }));
        assert!(!passes(Report { repeated: 3, ..clean }));
        assert!(!passes(Report { torn: 1, ..clean }));
        assert!(!passes(Report { out_of_order: 1, ..clean }));
        assert!(!Outcome::default().passed());
    }
}
