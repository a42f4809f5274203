//! The end of a reload: what was removed goes once its events are delivered.

use crate::channel::{OpenChannel, unlocked};
use crate::dead_letters;
use crate::shutdown::Phase;
use crate::sink::{Closer, posts};
use crate::source::Feed;
use crate::{Agent, ViewedChannel};
use flumen_core::env::Disk;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const PERIOD: Duration = Duration::from_millis(100);

impl Agent {
    /// Resolves when it is time to call [`Self::tidy`], which is never while nothing is left of a reload.
    pub async fn untidy(&self) {
        if self.has_settled() && self.feeds.iter().all(Feed::is_tidy) {
            std::future::pending::<()>().await;
        }
        sleep(PERIOD).await;
    }

    /// It must not be cancelled, unless the agent is dropped too.
    pub async fn tidy(&mut self) {
        self.feeds.iter_mut().for_each(Feed::forget_ended);
        let gone: Vec<_> =
            self.feeds.extract_if(.., |feed| feed.runs.is_empty() && feed.rewirings.is_empty()).collect();
        for feed in gone {
            let letterbox = feed.locker();
            feed.close().await;
            unlocked(letterbox.as_slice()).await;
        }
        self.move_sinks_on().await;
        self.set_phases();
        if self.live.now().unfinished != self.unfinished() {
            self.publish();
        } else if self.marks.is_empty() {
            self.marks = self.carry_marks();
        }
    }

    fn has_settled(&self) -> bool {
        self.closers.is_empty() && !self.channels.iter().any(|open| open.is_leaving)
    }

    /// Sends the sinks that have emptied a removed channel to their next one, and closes it. A stop and a drain need
    /// this too. It must not be cancelled, unless the agent is dropped too.
    pub async fn move_sinks_on(&mut self) {
        if self.has_settled() {
            return;
        }
        self.closers.retain(|closer| !closer.task.is_finished());
        let are_spent: Vec<_> = self.channels.iter().map(|open| self.is_spent(open)).collect();
        self.channels.iter_mut().zip(are_spent).for_each(|(open, is_spent)| open.note_idleness(is_spent));
        let (posts, sink_stats) = (posts(&self.plan, &self.channel_ids, &self.channels), self.sink_stats());
        self.halt_sinks(&posts).await;
        self.resume_sinks(posts, &sink_stats);
        self.set_phases();
        let is_done =
            |open: &mut OpenChannel| open.is_spent && self.closers.iter().all(|it| it.post.channel != open.id);
        for spent in Vec::from_iter(self.channels.extract_if(.., is_done)) {
            spent.close().await;
            let home = spent.home.clone();
            let warn = move |disk: &dyn Disk| dead_letters::warn_of_strays(disk, dead_letters::folders_in(disk, &home));
            self.site.env.blocking(warn).await;
            log::info!(target: spent.stats.label(), "the channel that a reload removed or replaced is empty, and closed");
            let lockers = Vec::from_iter(spent.lockers());
            drop(spent);
            unlocked(&lockers).await;
        }
    }

    fn is_spent(&self, open: &OpenChannel) -> bool {
        // In the order of the flow, so that no event slips past.
        open.is_leaving
            && !open.has_feeder()
            && open.channel.backlog().events == 0
            && self.sinks_of(open.id).all(|sink| sink.bytes_to_replay() == 0)
    }

    /// Hurries the sinks that a reload waits for.
    pub(super) fn set_phases(&self) {
        let mut awaited = BTreeSet::new();
        for feed in self.feeds.iter().filter(|feed| feed.is_stopping()) {
            awaited.extend(feed.inlet.wiring().feeds.iter().map(|it| it.channel));
        }
        for sink in &self.sinks {
            let channel = self.channel(sink.post.channel);
            let phase = match channel.is_leaving {
                true => Phase::Emptying,
                false if awaited.contains(&channel.id) => Phase::Draining,
                false => Phase::Running,
            };
            sink.phase.set(self.last_phase.unwrap_or(phase));
        }
    }

    fn unfinished(&self) -> Vec<String> {
        let sources = self.feeds.iter().filter(|feed| feed.is_stopping()).map(|feed| {
            let then = if feed.is_halted() { "goes" } else { "starts again" };
            format!("{} {then} once its last events are confirmed", feed.context.stats.label())
        });
        let channels = self.channels.iter().filter(|open| open.is_leaving && !open.is_spent).map(|open| {
            let sinks: Vec<_> = self.sinks_of(open.id).map(|sink| sink.stats.name()).collect();
            let (label, kind) = (open.stats.label(), open.planned.type_name);
            match sinks.is_empty() {
                true => format!("the earlier {label} ({kind}) stays until it is empty, and has no sink at work"),
                false => format!("the earlier {label} ({kind}) stays until {} has emptied it", sinks.join(" or ")),
            }
        });
        let switching = self.feeds.iter().filter(|feed| feed.inlet.is_switching()).map(|feed| {
            format!("{} waits for its last batches to pass its earlier interceptors", feed.context.stats.label())
        });
        sources.chain(switching).chain(channels).chain(self.closers.iter().map(Closer::in_words)).collect()
    }

    pub(super) fn publish(&mut self) {
        self.set_phases();
        self.marks = self.carry_marks();
        let viewed = |it: &OpenChannel| ViewedChannel {
            stats: it.stats.clone(),
            home: it.home.clone(),
            channel: Arc::downgrade(&it.channel),
        };
        let sinks = BTreeMap::from_iter(self.sinks.iter().map(|sink| (&sink.post.planned.name, sink)));
        let feeds = self.feeds_by_name();
        self.live.change(|view| {
            view.plan = self.plan.clone();
            view.sources = self
                .plan
                .sources
                .iter()
                .filter_map(|it| feeds.get(&*it.name))
                .map(|it| it.context.stats.clone())
                .collect();
            view.channels = self.channel_ids.iter().map(|&id| viewed(self.channel(id))).collect();
            view.sinks =
                self.plan.sinks.iter().filter_map(|it| sinks.get(&it.name)).map(|it| it.stats.clone()).collect();
            view.unfinished = self.unfinished();
        });
        // A removed source must get rid of its last batches, while a removed sink may still be steered.
        let (view, channels) = (self.live.now(), self.channels.iter().map(|open| &open.stats));
        self.site.controls.keep_only(view.sources.iter().chain(channels).chain(self.sinks.iter().map(|it| &it.stats)));
    }
}
