use super::{Delivery, SetAside};
use crate::Batch;
use crate::id::BatchId;
use std::collections::BTreeMap;

/// Batches that another sink finished never come back, so what is remembered of them must be dropped some time.
const MAX_REMEMBERED_BATCHES: usize = 100_000;

/// How far a sink that sends batches piece by piece has come, so that it resumes there after an error.
#[derive(Default)]
pub struct Progress(BTreeMap<BatchId, Reached>);

#[derive(Default)]
struct Reached {
    end: usize,
    /// By reason. They are set aside only by a write that succeeds, since the agent keeps nothing of one that fails.
    refused: BTreeMap<String, Vec<usize>>,
}

impl Progress {
    /// The first event that is neither delivered nor refused.
    pub fn start_of(&self, id: BatchId) -> usize {
        self.0.get(&id).map_or(0, |reached| reached.end)
    }

    pub fn advance(&mut self, id: BatchId, end: usize) {
        self.0.entry(id).or_default().end = end;
    }

    /// Passes an event that can never be delivered.
    pub fn refuse(&mut self, id: BatchId, event: usize, reason: String) {
        let reached = self.0.entry(id).or_default();
        reached.end = event + 1;
        reached.refused.entry(reason).or_default().push(event);
    }

    /// Ends a write, given each delivery's events.
    pub fn finish(&mut self, deliveries: &[Delivery], batches: &[Batch], aside: &mut SetAside) {
        for (delivery, batch) in deliveries.iter().zip(batches) {
            for (reason, events) in self.0.remove(&delivery.stamp.id).unwrap_or_default().refused {
                aside.reject(batch.select(events.into_iter()), reason);
            }
        }
        if self.0.len() > MAX_REMEMBERED_BATCHES {
            self.0.clear();
        }
    }
}
