//! A sink's place among those that share its channel.

use crate::control::Controls;
use flumen_core::plan::{Plan, PlannedGroup, Processor};
use flumen_core::watch::Watch;
use std::collections::BTreeSet;
use std::time::Duration;

/// Trying costs little, and batches in doubt wait for the sink's return.
const LONGEST_REST: Duration = Duration::from_secs(2);

/// The names of the agent's sinks that are failing.
pub type Failing = Watch<BTreeSet<String>>;

/// What a sink's group means for it.
#[derive(Clone, PartialEq)]
pub struct Rank {
    /// The members of its failover group with a higher priority.
    betters: Vec<String>,
    longest_rest: Duration,
}

impl Rank {
    pub fn of(plan: &Plan, membership: Option<(&PlannedGroup, usize)>) -> Self {
        let failover = membership.filter(|(group, _)| group.processor == Processor::Failover);
        let (group, betters) = (membership.map(|it| it.0), failover.map_or(&[][..], |(group, at)| &group.sinks[..at]));
        Self {
            betters: betters.iter().map(|&it| plan.sinks[it].name.clone()).collect(),
            longest_rest: group.map_or(LONGEST_REST, |group| group.longest_rest.clamp(LONGEST_REST / 20, LONGEST_REST)),
        }
    }
}

pub struct Standing {
    controls: Controls,
    sink: String,
    betters: Vec<String>,
    pub has_sibling: bool,
    pub longest_rest: Duration,
}

impl Standing {
    pub fn new(sink: &str, Rank { betters, longest_rest }: Rank, has_sibling: bool, controls: Controls) -> Self {
        let standing = Self { controls, sink: sink.into(), betters, has_sibling, longest_rest };
        standing.set_failing(false);
        standing
    }

    pub fn may_take_fresh(&self) -> bool {
        self.is_first(&self.controls.failing.lock())
    }

    fn is_first(&self, failing: &BTreeSet<String>) -> bool {
        self.betters.iter().all(|better| failing.contains(better) || self.controls.is_paused(better))
    }

    pub fn set_failing(&self, is_failing: bool) {
        if self.controls.failing.lock().contains(&self.sink) != is_failing {
            self.controls.failing.update(|failing| {
                if is_failing { failing.insert(self.sink.clone()) } else { failing.remove(&self.sink) }
            });
        }
    }

    pub async fn changed_from(&self, may_take_fresh: bool) {
        self.controls.failing.wait_for(|failing| self.is_first(failing) != may_take_fresh).await;
    }
}
