//! Carries [marks](flumen_core::marks) from a channel's sources to its sinks, behind the events that came before.

use crate::channel::OpenChannel;
use crate::sink::Drainer;
use crate::source::{Feed, Inlet};
use crate::{Agent, grouped};
use flumen_core::component::{Channel, SourcePromise, Stop, until};
use flumen_core::env::{Task, spawn};
use flumen_core::marks::{Asking, Mark, PERIOD, Pending, merge};
use flumen_core::stats::Stats;
use flumen_core::{Env, checksum};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_all};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use tokio::time::sleep;

/// One channel and its neighbours. It keeps none of them open.
struct Flow {
    env: Env,
    /// Those that answer for themselves.
    sources: Vec<Stats>,
    /// Those to which events are sent, whatever their senders say.
    listeners: Vec<Weak<Inlet>>,
    channel: Weak<dyn Channel>,
    /// Each with the bytes that it has postponed.
    sinks: Vec<(Stats, Arc<AtomicU64>)>,
}

impl Agent {
    /// Marks stand still while a reload still has events on their old way.
    pub(crate) fn carry_marks(&self) -> Vec<Task> {
        let is_tidy = self.feeds.iter().all(Feed::is_tidy) && self.channels.iter().all(|open| !open.is_leaving);
        let mut sinks = grouped(self.sinks.iter().map(|sink| (sink.post.channel, sink)));
        let mut feeds = grouped(self.feeds.iter().flat_map(|feed| {
            BTreeSet::from_iter(feed.inlet.wiring().feeds.iter().map(|it| it.channel))
                .into_iter()
                .map(move |id| (id, feed))
        }));
        let sender = crate::counts::sender(&self.plan, &self.site.env);
        let flow = |open: &OpenChannel| {
            let (feeds, sinks) = (feeds.remove(&open.id), sinks.remove(&open.id));
            self.flow(open, &feeds.unwrap_or_default(), &sinks.unwrap_or_default(), &sender)
        };
        let flows: Vec<_> = self.channels.iter().map(flow).collect();
        let carried = flows.into_iter().filter(|flow| is_tidy && self.runs_sources && !flow.sinks.is_empty());
        carried.map(|flow| spawn(flow.run(self.site.stopping.clone()))).collect()
    }

    fn flow(&self, open: &OpenChannel, feeds: &[&Feed], sinks: &[&Drainer], sender: &str) -> Flow {
        let sinks: Vec<_> = sinks.iter().map(|it| (it.stats.clone(), it.bytes_to_replay.clone())).collect();
        let instance = checksum(&[&self.site.id.to_le_bytes(), open.planned.name.as_bytes()]);
        for (sink, _) in &sinks {
            sink.marks().update(|marks| (marks.sender, marks.instance) = (sender.into(), instance));
        }
        // Others fill a shared channel too, so it answers for what it holds.
        let is_shared = open.planned.settings.is_shared();
        let all_but = |promise| feeds.iter().filter(move |it| !is_shared && it.planned.settings.promise() != promise);
        let sources = all_but(SourcePromise::CannotReplay)
            .map(|feed| &feed.context.stats)
            .chain(is_shared.then_some(&open.stats));
        Flow {
            env: self.site.env.clone(),
            sources: sources.cloned().collect(),
            listeners: all_but(SourcePromise::Replays).map(|feed| Arc::downgrade(&feed.inlet)).collect(),
            channel: Arc::downgrade(&open.channel),
            sinks,
        }
    }
}

impl Flow {
    async fn run(self, stopping: Stop) {
        let asked = |(sink, _): &(Stats, _)| {
            let marks = sink.marks().clone();
            async move { marks.wait_for(|marks| marks.is_asked()).await }.boxed()
        };
        // It goes on while the sink that asked is away, since marks take as long as the backlog.
        until(&stopping, select_all(self.sinks.iter().map(asked)).then(|_| self.carry())).await;
    }

    async fn carry(&self) {
        let _asking: Vec<_> = self.sources.iter().map(Asking::new).collect();
        let mut listeners: Vec<_> = self.listeners.iter().map(|inlet| Listener::new(inlet.clone())).collect();
        let mut pending = Pending::default();
        loop {
            sleep(PERIOD / 2).await;
            let (Some(channel), now_ms) = (self.channel.upgrade(), self.env.now_ms()) else { return };
            let own = |source: &Stats| Some(source.marks().lock().latest.clone()).filter(|marks| !marks.is_empty());
            let mut marks: Vec<_> = self.sources.iter().map(own).collect();
            marks.extend(listeners.iter_mut().map(|listener| Some(vec![Mark::own(listener.past_ms(now_ms)?)])));
            // In this order: the batches that a mark speaks of have entered by the time that it is read.
            pending.push(|| {
                let marks = marks.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten();
                Some((merge(marks.chain([Mark::own(now_ms)])), channel.entered()?))
            });
            // A sink counts what it postpones before it finishes those batches.
            let has_postponed = || self.sinks.iter().any(|(_, bytes)| bytes.load(Ordering::Relaxed) > 0);
            if let Some((marks, _)) = pending.pop(|(_, below)| channel.has_finished(*below) && !has_postponed()) {
                self.sinks.iter().for_each(|(sink, _)| sink.marks().update(|told| told.latest = marks.clone()));
            }
        }
    }
}

/// A source that is past a time once the channels have all that it had begun to offer by then.
struct Listener {
    inlet: Weak<Inlet>,
    next: Option<(i64, BoxFuture<'static, ()>)>,
    past_ms: Option<i64>,
}

impl Listener {
    fn new(inlet: Weak<Inlet>) -> Self {
        Self { inlet, next: None, past_ms: None }
    }

    fn past_ms(&mut self, now_ms: i64) -> Option<i64> {
        let (ms, mut passed) = self.next.take().or_else(|| Some((now_ms, self.inlet.upgrade()?.passed().boxed())))?;
        match (&mut passed).now_or_never() {
            Some(()) => self.past_ms = Some(ms),
            None => self.next = Some((ms, passed)),
        }
        self.past_ms
    }
}
