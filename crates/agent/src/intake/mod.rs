//! The replicating selector: each of a source's channels gets every batch.

pub mod chain;
pub mod selector;

use crate::OpenChannel;
use async_trait::async_trait;
use flumen_core::component::{Channel, Intake, Offer, Receipt};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::stats::{self, Metric, Stats};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const OPTIONAL_SKIPPED: Metric = Metric("OptionalChannelSkippedCount");

pub struct Replicator {
    required: Vec<Target>,
    optional: Vec<Target>,
    stats: Stats,
}

struct Target {
    channel: Arc<dyn Channel>,
    name: String,
    keep_alive: Duration,
    /// It stayed full for its `keep-alive`, so it is not waited for again until it has had room.
    is_stalled: AtomicBool,
}

impl Replicator {
    pub fn new(plan: &Plan, source: &PlannedSource, channels: &[OpenChannel], stats: Stats) -> Self {
        let target = |&at: &usize| Target {
            channel: channels[at].channel.clone(),
            name: plan.channels[at].name.clone(),
            keep_alive: plan.channels[at].settings.keep_alive(),
            is_stalled: AtomicBool::new(false),
        };
        let [required, optional] =
            [&source.required, &source.optional].map(|places| places.iter().map(target).collect());
        Self { required, optional, stats }
    }
}

impl Target {
    async fn has_room_soon(&self, bytes: usize) -> bool {
        let has_room = self.channel.has_room()
            || (!self.is_stalled.swap(true, Ordering::Relaxed)
                && tokio::time::timeout(self.keep_alive, self.channel.room(bytes)).await.is_ok());
        self.is_stalled.store(!has_room, Ordering::Relaxed);
        has_room
    }
}

#[async_trait]
impl Intake for Replicator {
    async fn offer(&self, offer: Offer) -> Receipt {
        let (events, bytes) = (offer.events.len() as u64, offer.events.held_bytes());
        if events == 0 {
            return Receipt::confirmed();
        }
        self.stats.add(stats::EVENT_RECEIVED, events);
        let mut with_room = Vec::new();
        for target in &self.optional {
            with_room.push(target.has_room_soon(bytes).await);
        }
        // Only the last turn is kept: holding one while waiting for another channel would stop other sources too.
        let mut turn = None;
        for target in &self.required {
            drop(turn.take());
            let _waiting =
                (!target.channel.has_room()).then(|| self.stats.doing(format!("waiting for room in {}", target.name)));
            turn = Some(target.channel.room(bytes).await);
        }
        let receipt = self.required.iter().map(|target| target.channel.put(offer.clone())).reduce(Receipt::and);
        drop(turn);
        for (target, has_room) in self.optional.iter().zip(with_room) {
            if has_room {
                // Without its id, since the sender's floor does not wait for this channel.
                drop(target.channel.put(Offer { stamp: None, awaited: false, ..offer.clone() }));
            } else {
                self.stats.add(OPTIONAL_SKIPPED, events);
                log::warn!(target: self.stats.label(), "optional channel {} is full, and misses events", target.name);
            }
        }
        self.stats.add(stats::EVENT_ACCEPTED, events);
        receipt.unwrap_or_else(Receipt::confirmed)
    }

    fn keep_alive(&self) -> Duration {
        let longest_optional = self.optional.iter().map(|target| target.keep_alive).max();
        self.required.iter().map(|target| target.keep_alive).min().unwrap_or_default()
            + longest_optional.unwrap_or_default()
    }
}
