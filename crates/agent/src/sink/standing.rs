//! A sink's place among those that share its channel.

use flumen_core::plan::{Plan, Processor};
use flumen_core::watch::Watch;
use std::time::Duration;

/// Trying costs little, and batches in doubt wait for the sink's return.
const LONGEST_REST: Duration = Duration::from_secs(2);

pub struct Standing {
    /// Which of the plan's sinks are failing.
    failing: Watch<Vec<bool>>,
    sink: usize,
    /// The members of its failover group with a higher priority.
    betters: Vec<usize>,
    pub has_sibling: bool,
    pub longest_rest: Duration,
}

impl Standing {
    pub fn of_all(plan: &Plan) -> Vec<Self> {
        let failing = Watch::new(vec![false; plan.sinks.len()]);
        let standing = |sink: usize| {
            let group = plan.groups.iter().find(|group| group.sinks.contains(&sink));
            let ranked =
                group.filter(|group| group.processor == Processor::Failover).map_or(&[][..], |group| &group.sinks);
            Self {
                failing: failing.clone(),
                sink,
                betters: ranked.iter().copied().take_while(|&member| member != sink).collect(),
                has_sibling: plan.sinks.iter().filter(|other| other.channel == plan.sinks[sink].channel).count() > 1,
                longest_rest: group
                    .map_or(LONGEST_REST, |group| group.longest_rest.clamp(LONGEST_REST / 20, LONGEST_REST)),
            }
        };
        (0..plan.sinks.len()).map(standing).collect()
    }

    pub fn may_take_fresh(&self) -> bool {
        self.is_first(&self.failing.lock())
    }

    fn is_first(&self, failing: &[bool]) -> bool {
        self.betters.iter().all(|&better| failing[better])
    }

    pub fn set_failing(&self, is_failing: bool) {
        if self.failing.lock()[self.sink] != is_failing {
            self.failing.update(|failing| failing[self.sink] = is_failing);
        }
    }

    pub async fn changed_from(&self, may_take_fresh: bool) {
        self.failing.wait_for(|failing| self.is_first(failing) != may_take_fresh).await;
    }
}
