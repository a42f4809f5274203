//! A sink's place among those that share its channel.

use flumen_core::plan::{Plan, Processor};
use std::time::Duration;
use tokio::sync::watch;

/// Trying costs little, and batches in doubt wait for the sink's return.
const LONGEST_REST: Duration = Duration::from_secs(2);

pub struct Standing {
    /// Which of the plan's sinks are failing.
    failing: watch::Sender<Vec<bool>>,
    changes: watch::Receiver<Vec<bool>>,
    sink: usize,
    /// The members of its failover group with a higher priority.
    betters: Vec<usize>,
    pub has_sibling: bool,
    pub longest_rest: Duration,
}

impl Standing {
    pub fn of_all(plan: &Plan) -> Vec<Self> {
        let failing = watch::Sender::new(vec![false; plan.sinks.len()]);
        let standing = |sink: usize| {
            let group = plan.groups.iter().find(|group| group.sinks.contains(&sink));
            let ranked =
                group.filter(|group| group.processor == Processor::Failover).map_or(&[][..], |group| &group.sinks);
            Self {
                failing: failing.clone(),
                changes: failing.subscribe(),
                sink,
                betters: ranked.iter().copied().take_while(|&member| member != sink).collect(),
                has_sibling: plan.sinks.iter().filter(|other| other.channel == plan.sinks[sink].channel).count() > 1,
                longest_rest: group
                    .map_or(LONGEST_REST, |group| group.longest_rest.clamp(LONGEST_REST / 20, LONGEST_REST)),
            }
        };
        (0..plan.sinks.len()).map(standing).collect()
    }

    pub fn may_take_fresh(&mut self) -> bool {
        let failing = self.changes.borrow_and_update();
        self.betters.iter().all(|&better| failing[better])
    }

    pub fn set_failing(&self, is_failing: bool) {
        self.failing.send_if_modified(|failing| std::mem::replace(&mut failing[self.sink], is_failing) != is_failing);
    }

    pub async fn changed(&mut self) {
        self.changes.changed().await.expect("we hold a sender");
    }
}
