//! Says what a source's batches are counted under.

use flumen_core::component::{Offer, SourcePromise};
use flumen_core::counts::{Counts, Figures, Hour, Tag, Vanished};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::{Env, Events};
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Tagger {
    env: Env,
    /// The last that was given, which serves until the hour changes.
    latest: Mutex<Arc<Tag>>,
    /// Its ids have the hour of reading.
    replays: bool,
}

/// A batch's tag in this agent, and the counts of its arrival, which go with its first part.
pub struct Arrival {
    pub tag: Arc<Tag>,
    pub figures: Figures,
}

impl Tagger {
    pub fn new(plan: &Plan, source: &PlannedSource, env: &Env) -> Self {
        let replays = source.settings.promise() == SourcePromise::Replays;
        let tag = Tag::new(Hour::default(), &crate::counts::sender(plan, env), &source.name);
        Self { env: env.clone(), latest: Mutex::new(tag.into()), replays }
    }

    fn tag(&self, hour: Hour) -> Arc<Tag> {
        let mut latest = self.latest.lock();
        if latest.hour != hour {
            Arc::make_mut(&mut latest).hour = hour;
        }
        latest.clone()
    }

    pub fn arrival(&self, Offer { events, stamp, .. }: &Offer) -> Arrival {
        let count = events.len() as u64;
        let tag = match (events, events.tag()) {
            // Only the replay of a dead letter is both unpacked and tagged.
            (Events::Plain(_), Some(tag)) => {
                return Arrival { tag: tag.clone(), figures: Figures::with(|it| it.retried = count) };
            }
            (Events::Packed(_), Some(tag)) => tag.in_next_tier().into(),
            (_, None) => {
                let read_in = stamp.filter(|_| self.replays).and_then(|stamp| stamp.id.hour());
                self.tag(read_in.unwrap_or_else(|| Hour::of(self.env.now_ms())))
            }
        };
        Arrival { tag, figures: Figures::with(|it| it.entered = count) }
    }

    pub fn vanished(&self, losses: Vec<Vanished>) -> Counts {
        let vanished = losses.into_iter().map(|loss| (Tag::clone(&self.tag(Hour::of(loss.at_ms))), loss)).collect();
        Counts { vanished, ..Counts::default() }
    }
}
