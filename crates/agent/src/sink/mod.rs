//! A sink of the running agent: its start and its end. [`runner`] has the loop in between.

mod closer;
mod commit;
mod lease;
mod leftovers;
mod post;
mod runner;
mod standing;
mod stretch;

pub use closer::Closer;
pub use post::{Post, posts};
pub use standing::Failing;

use crate::channel::OpenChannel;
use crate::dead_letters::{self, Store};
use crate::shutdown::{CLOSE_TIMEOUT, Phase, wait_for};
use crate::{Site, catch_panic};
use flumen_core::component::{Context, Sink, SinkSettings};
use flumen_core::env::{Task, spawn};
use flumen_core::retry::Backoff;
use flumen_core::stats::{self, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Doing, Result};
use lease::Lease;
use runner::Runner;
use standing::Standing;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::time::{Instant, timeout};

pub struct Drainer {
    pub post: Post,
    pub stats: Stats,
    pub phase: Watch<Phase>,
    lease: Arc<Lease>,
    pub bytes_to_replay: Arc<AtomicU64>,
    task: Task,
}

/// A sink that has taken no batch yet.
pub struct Ready {
    pub post: Post,
    context: Context,
    lease: Arc<Lease>,
    store: Store,
    sink: Option<Box<dyn Sink>>,
}

impl Ready {
    /// Any earlier sink of its name has ended.
    pub fn new(post: Post, channel: &OpenChannel, context: Context) -> Self {
        let name = &post.planned.name;
        let lease = Lease::new(channel.channel.lender(name, post.planned.settings.doubt_timeout()));
        let folder = dead_letters::folder(&channel.home, name);
        let store = Store::new(&context, lease.clone(), folder, post.dead_letter_capacity, channel.seal.clone());
        Self { post, context, lease, store, sink: None }
    }

    pub async fn start(&mut self) -> Result<()> {
        let notebook = dead_letters::hidden_from_sink(self.lease.clone());
        let started = self.post.planned.settings.start(self.context.clone(), notebook).await;
        self.sink = Some(started.doing(|| self.context.stats.label())?);
        Ok(())
    }

    /// If it has not started, it tries until it can.
    pub fn run(self, site: &Site) -> Drainer {
        let Self { post, context, lease, store, sink } = self;
        let (stats, phase) = (context.stats.clone(), Watch::new(Phase::Running));
        stats.set(stats::START_TIME, context.env.now_ms() as u64);
        stats.recovered();
        let standing = Standing::new(&post.planned.name, post.rank.clone(), post.has_sibling, site.controls.clone());
        let (bytes_to_replay, settings) = (store.bytes_to_replay.clone(), post.planned.settings.clone());
        let (lender, its_phase, control) = (lease.clone(), phase.clone(), site.controls.of(&stats));
        let task = spawn(async move {
            let give_up = || {
                standing.set_failing(true);
                its_phase.wait_for(|&phase| phase == Phase::Closing)
            };
            let sink = if sink.is_some() { sink } else { start_until(&*settings, &context, &lender, give_up).await };
            let Some(sink) = sink else { return };
            Runner::new(sink, lender, store, standing, its_phase, control, context.env.budget.clone()).run().await;
        });
        Drainer { post, stats, phase, lease, bytes_to_replay, task }
    }
}

/// Tries until the sink starts. It calls `give_up` after each failure, and ends if that resolves.
async fn start_until<End: Future>(
    settings: &dyn SinkSettings,
    context: &Context,
    lease: &Arc<Lease>,
    give_up: impl Fn() -> End,
) -> Option<Box<dyn Sink>> {
    let mut backoff = Backoff::default();
    loop {
        match catch_panic(settings.start(context.clone(), dead_letters::hidden_from_sink(lease.clone()))).await {
            Ok(sink) => return Some(sink),
            Err(error) => context.stats.failing(error),
        }
        if timeout(backoff.pause(), give_up()).await.is_ok() {
            return None;
        }
    }
}

impl Drainer {
    /// Of the events that it has set aside, and will write by itself.
    pub fn bytes_to_replay(&self) -> u64 {
        self.bytes_to_replay.load(Ordering::Relaxed)
    }

    /// Has it close its files, and returns whether it did by the deadline. Otherwise it is cut off as by a crash.
    pub async fn close(&mut self, deadline: Instant) -> bool {
        self.phase.set(Phase::Closing);
        wait_for(&mut self.task, &self.stats, deadline).await
    }

    /// As [`Self::close`], and its channel gets back what it has not finished. Returns its post if it was cut off.
    pub async fn hand_back(mut self, deadline: Instant) -> Option<Post> {
        let in_time = self.close(deadline).await;
        let _ = timeout(CLOSE_TIMEOUT, self.lease.revoke()).await;
        (!in_time).then_some(self.post)
    }
}
