//! Takes an agent from the plan that it runs to another. A start is a reload from nothing.
//!
//! 1. What can be made beside the running components is made: interceptors, channels and wirings.
//! 2. The sources and sinks that have changed stop, and their successors start, but take no event yet.
//! 3. Only if all of that worked does anything flow the new way. Otherwise what was stopped starts again as it was.
//!
//! What has to wait for events to be delivered is left to [`Agent::tidy`].

mod changes;
mod earlier;
mod prepare;
mod tidy;

use crate::dead_letters::{KeptLetterbox, Owner};
use crate::shutdown::CLOSE_TIMEOUT;
use crate::sink::{Closer, Post, Ready, posts};
use crate::source::{self, Feed, Inlet};
use crate::{Agent, Reload, grouped};
use flumen_core::component::{Source, Stop};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::settings::Severity;
use flumen_core::stats::{Role, Stats};
use flumen_core::{Doing, Result};
use futures_util::future::join_all;
use prepare::{Prepared, PreparedSource};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// For a changed source's last batches. If they take longer, the reload goes on, and its successor waits for them.
const SOURCE_PATIENCE: Duration = Duration::from_secs(3);

impl Agent {
    /// An error leaves the flows as they were. It must not be cancelled, unless the agent is dropped too.
    pub async fn reload(&mut self, plan: Result<Plan>) -> Result<()> {
        self.tidy().await;
        let outcome = async {
            let plan = plan?;
            let changes = changes::describe(&self.plan, &plan);
            self.apply(&[], &plan).await.map(|()| changes)
        };
        let outcome = outcome.await;
        let (number, hash) = (self.live.now().last_reload.as_ref().map_or(1, |last| last.number + 1), &self.plan.hash);
        match &outcome {
            Ok(changes) => log::info!("reload {number} is applied, and runs configuration {hash}: {changes}"),
            Err(error) => log::error!("reload {number} is refused, and configuration {hash} runs on: {error}"),
        }
        let (at_ms, told) = (self.site.env.now_ms(), outcome.as_ref().cloned().map_err(ToString::to_string));
        self.live.change(|view| view.last_reload = Some(Reload { number, at_ms, outcome: told }));
        outcome.map(drop)
    }

    pub(crate) async fn apply(&mut self, earlier: &[Plan], plan: &Plan) -> Result<()> {
        let (channels_before, sink_stats) = (self.channels.len(), self.sink_stats());
        self.site.env.budget.divide(plan);
        let result = self.try_to_apply(earlier, plan, &sink_stats).await;
        if result.is_err() {
            self.site.env.budget.divide(&self.plan);
            self.channels.truncate(channels_before);
            self.resume_sinks(posts(&self.plan, &self.channel_ids, &self.channels), &sink_stats);
            self.resume_sources();
        } else if let Some((severity, remark)) = self.site.env.budget.remark() {
            log::log!(if severity == Severity::Note { log::Level::Info } else { log::Level::Warn }, "{remark}");
        }
        self.site.ports.keep_for(&self.plan);
        self.publish();
        result
    }

    async fn try_to_apply(&mut self, earlier: &[Plan], plan: &Plan, sink_stats: &[Stats]) -> Result<()> {
        let channels_before = self.channels.len();
        let prepared = self.prepare(plan).await?;
        self.reopen(earlier).await;
        self.halt_sources(plan).await;
        let posts = posts(plan, &prepared.ids, &self.channels);
        self.halt_sinks(&posts).await;

        let mut sinks = self.vacancies(posts, sink_stats);
        // One that the plan no longer has must not stand in its way.
        let wanted = BTreeSet::from_iter(plan.sinks.iter().map(|it| &it.name));
        for sink in sinks.iter_mut().filter(|sink| wanted.contains(&sink.post.planned.name)) {
            sink.start().await?;
        }
        let (mut started, feeds) = (Vec::new(), self.feed_places(plan));
        let waits = feeds.iter().zip(source::predecessors(&self.feeds, plan));
        for ((planned, PreparedSource { context, .. }), (feed, predecessors)) in
            plan.sources.iter().zip(&prepared.sources).zip(waits)
        {
            let source = match predecessors.is_empty() && feed.is_none_or(|at| self.feeds[at].is_halted()) {
                true => Some(planned.settings.start(context.clone()).await.doing(|| context.stats.label())?),
                false => None,
            };
            started.push((source, predecessors));
        }

        let Prepared { ids, ciphers, sources } = prepared;
        let mut planned = grouped(Post::planned(plan, &ids).into_iter().map(|post| (post.channel, post)));
        let places = BTreeMap::from_iter(ids.iter().copied().zip(0..));
        for open in &mut self.channels {
            match places.get(&open.id).copied() {
                Some(at) => {
                    open.adjust((plan, at), planned.remove(&open.id).unwrap_or_default(), &ciphers.of_channel(at))
                }
                None => open.leave(),
            }
        }
        let agent = crate::counts::sender(plan, &self.site.env);
        self.channels[channels_before..].iter_mut().for_each(|open| open.begin(&agent));
        self.sinks.extend(sinks.into_iter().map(|sink| sink.run(&self.site)));
        for (((planned, feed), prepared), started) in plan.sources.iter().zip(feeds).zip(sources).zip(started) {
            self.run_source((plan, planned), feed, prepared, started);
        }
        self.plan = Plan { sources: if self.runs_sources { plan.sources.clone() } else { Vec::new() }, ..plan.clone() };
        self.channel_ids = ids;
        Ok(())
    }

    /// For each of the plan's sources, the place of its feed.
    fn feed_places(&self, plan: &Plan) -> Vec<Option<usize>> {
        let places = BTreeMap::from_iter(self.feeds.iter().map(|feed| &feed.planned.name).zip(0..));
        plan.sources.iter().map(|it| places.get(&it.name).copied()).collect()
    }

    async fn halt_sources(&self, plan: &Plan) {
        let wanted = BTreeMap::from_iter(plan.sources.iter().map(|it| (&it.name, it)));
        let stays =
            |feed: &Feed| wanted.get(&feed.planned.name).is_some_and(|it| !source::needs_restart(&feed.planned, it));
        self.site.ports.keep_for(plan);
        let ends: Vec<_> =
            self.feeds.iter().filter(|it| !it.is_halted() && !stays(it)).filter_map(Feed::halt).collect();
        self.set_phases();
        let _ = timeout(SOURCE_PATIENCE, join_all(ends.iter().map(Stop::cancelled))).await;
    }

    /// Ends the sinks that do not have one of these posts.
    async fn halt_sinks(&mut self, posts: &[Post]) {
        let (deadline, posts) = (Instant::now() + CLOSE_TIMEOUT, Post::by_seat(posts));
        let ends = self
            .sinks
            .extract_if(.., |it| posts.get(&it.post.seat()) != Some(&&it.post))
            .map(|it| it.hand_back(deadline));
        for post in join_all(ends).await.into_iter().flatten() {
            if !posts.contains_key(&post.seat()) {
                let (context, channel) =
                    (self.site.context(Role::Sink, &post.planned.name), self.channel(post.channel));
                self.closers.extend(Closer::start(post, channel, context));
            }
        }
    }

    /// The sinks for those of the posts that nobody has. `earlier` has the figures that they carry on.
    fn vacancies(&mut self, posts: Vec<Post>, earlier: &[Stats]) -> Vec<Ready> {
        let wanted = Post::by_seat(&posts);
        self.closers.retain(|closer| !wanted.contains_key(&closer.post.seat()));
        let held = Post::by_seat(self.sinks.iter().map(|sink| &sink.post));
        let earlier = BTreeMap::from_iter(earlier.iter().map(|stats| (stats.name(), stats)));
        let ready = |post: Post| {
            let mut context = self.site.context(Role::Sink, &post.planned.name);
            if let Some(&stats) = earlier.get(&*post.planned.name) {
                context.stats = stats.clone();
            }
            let channel = self.channel(post.channel);
            Ready::new(post, channel, context)
        };
        posts.into_iter().filter(|post| held.get(&post.seat()) != Some(&post)).map(ready).collect()
    }

    fn run_source(
        &mut self,
        (plan, planned): (&Plan, &PlannedSource),
        feed: Option<usize>,
        PreparedSource { context, seal, mut wiring, letterbox }: PreparedSource,
        (started, predecessors): (Option<Box<dyn Source>>, Vec<Stop>),
    ) {
        let at = feed.unwrap_or_else(|| {
            let inlet = Inlet::new(wiring.take().expect("a new source has a new wiring"));
            self.feeds.push(Feed::new(planned.clone(), context, inlet, seal.clone()));
            self.feeds.len() - 1
        });
        let (feed, stopping) = (&mut self.feeds[at], &self.site.stopping);
        feed.planned = planned.clone();
        feed.seal.follow(&seal);
        feed.rewirings.extend(wiring.map(|wiring| feed.inlet.switch(wiring, self.site.env.clone())));
        if let Some(opened) = letterbox {
            feed.letterbox = Some(KeptLetterbox::new(opened, Owner::Source(feed.inlet.clone()), stopping.clone()));
        }
        feed.letterbox.iter().for_each(|letterbox| letterbox.set_capacity(letter_capacity(plan, planned)));
        if feed.is_halted() {
            feed.run(started, predecessors, stopping);
        }
    }

    /// Starts what should run and does not. Each tries until it can, since there is nothing to go back to.
    fn resume_sinks(&mut self, posts: Vec<Post>, sink_stats: &[Stats]) {
        let sinks = self.vacancies(posts, sink_stats);
        self.sinks.extend(sinks.into_iter().map(|sink| sink.run(&self.site)));
    }

    fn resume_sources(&mut self) {
        for (feed, predecessors) in
            self.feed_places(&self.plan).into_iter().zip(source::predecessors(&self.feeds, &self.plan))
        {
            if let Some(feed) = feed.map(|at| &mut self.feeds[at]).filter(|feed| feed.is_halted()) {
                feed.run(None, predecessors, &self.site.stopping);
            }
        }
    }

    fn sink_stats(&self) -> Vec<Stats> {
        self.sinks.iter().map(|sink| sink.stats.clone()).collect()
    }
}

fn letter_capacity(plan: &Plan, source: &PlannedSource) -> u64 {
    let fed = source.required.iter().chain(&source.optional);
    fed.map(|&at| plan.channels[at].settings.dead_letter_capacity()).min().expect("a source has a channel")
}
