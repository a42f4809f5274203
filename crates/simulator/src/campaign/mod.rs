//! Runs real agents through faults, and compares what arrived with what was written.

mod application;
mod check;
mod counts;
mod dividing;
mod markers;
mod mutation;
mod node;
mod observer;
mod properties;
mod reloading;
mod s3;
mod scenario;
mod story;
mod troubles;

pub use check::Tally;
pub use mutation::{MUTATIONS, Mutation};
pub use scenario::{SCENARIOS, Scenario};

use crate::World;
use log::LevelFilter;
use parking_lot::Mutex;
use std::num::NonZero;
use std::ops::AddAssign;

/// What one run found, or many together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub runs: u64,
    pub power_cuts: u64,
    pub kills: u64,
    pub net_faults: u64,
    pub tally: Tally,
    /// The seed of each run that failed, and the first thing that was wrong.
    pub failures: Vec<(u64, String)>,
    /// See [`World::trace`].
    pub trace: u64,
}

/// Runs one seed, and prints the log up to the given level.
pub fn run(scenario: &Scenario, seed: u64, mutation: Option<&Mutation>, log: LevelFilter) -> Report {
    let (report, complaints) = observer::observe(log, || {
        World::run(seed, async |world| {
            observer::start_clock();
            story::tell(&world, scenario, mutation).await
        })
    });
    let failures = complaints.into_iter().take(1).map(|complaint| (seed, complaint)).collect();
    Report { runs: 1, failures, ..report.unwrap_or_default() }
}

/// Runs seed after seed on all cores, until the runs so far are `enough`. The result is as if on one core.
pub fn run_until(
    scenario: &Scenario,
    first_seed: u64,
    mutation: Option<&Mutation>,
    enough: impl Fn(&Report) -> bool + Sync,
) -> Report {
    let (seeds, early, total) = (Mutex::new(0..), Mutex::new(std::collections::BTreeMap::new()), Mutex::default());
    let work = || {
        while !enough(&total.lock()) {
            let index: u64 = seeds.lock().next().expect("seeds do not run out");
            let report = run(scenario, first_seed.wrapping_add(index), mutation, LevelFilter::Off);
            let (mut early, mut total) = (early.lock(), total.lock());
            early.insert(index, report);
            while !enough(&total)
                && let Some(next) = early.remove(&total.runs)
            {
                *total += next;
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, NonZero::get) {
            threads.spawn(work);
        }
    });
    total.into_inner()
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.power_cuts += other.power_cuts;
        self.kills += other.kills;
        self.net_faults += other.net_faults;
        self.tally += other.tally;
        self.failures.extend(other.failures);
        self.trace ^= other.trace;
    }
}
