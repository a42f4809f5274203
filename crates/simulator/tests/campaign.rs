//! A seeded slice of the campaign, and proof that it can fail.

use flumen_simulator::campaign::{self, MUTATIONS, SCENARIOS};
use log::LevelFilter;

#[test]
fn every_line_arrives_exactly_once_through_a_thousand_power_cuts() {
    let share = 1000_u64.div_ceil(SCENARIOS.len() as u64);
    for scenario in SCENARIOS {
        let enough = |report: &campaign::Report| report.power_cuts >= share || !report.failures.is_empty();
        let report = campaign::run_until(scenario, 0, None, enough);
        assert_eq!(report.failures, [], "{}", scenario.name);
        assert!(report.tally.lines > 100, "{}: {report:?}", scenario.name);
    }
}

#[test]
fn the_same_seed_gives_the_same_trace_and_another_seed_another() {
    for scenario in SCENARIOS {
        let [first, again, other] = [1, 1, 2].map(|seed| campaign::run(scenario, seed, None, LevelFilter::Off));
        assert_eq!(first, again, "{}", scenario.name);
        assert_ne!(first.trace, other.trace, "{}", scenario.name);
    }
}

#[test]
fn a_missing_sync_or_a_kept_repeat_is_caught() {
    for mutation in MUTATIONS {
        let report = mutation.hunt(0);
        assert!(!report.failures.is_empty(), "{} was not caught", mutation.name);
        let seed = report.failures[0].0;
        let unmutated =
            campaign::run(campaign::Scenario::named(mutation.scenario).unwrap(), seed, None, LevelFilter::Off);
        assert_eq!(unmutated.failures, [], "{} fails even without {}", mutation.scenario, mutation.name);
    }
}
