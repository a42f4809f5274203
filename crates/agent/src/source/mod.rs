//! A source of the running agent.

mod inlet;
mod ports;
mod supervise;

pub use inlet::{Inlet, Wiring};
pub use ports::Ports;

use crate::dead_letters::{KeptLetterbox, Seal};
use crate::shutdown::{CLOSE_TIMEOUT, SAVE_TIMEOUT, wait_for};
use flumen_core::component::{Channel, Claim, Claims, Context, Source, Stop};
use flumen_core::env::{Task, spawn};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::stats;
use std::sync::{Arc, Weak};
use tokio::time::{Instant, timeout};

/// All that lasts for as long as a source keeps its name.
pub struct Feed {
    pub planned: PlannedSource,
    pub context: Context,
    pub inlet: Arc<Inlet>,
    pub seal: Seal,
    pub letterbox: Option<KeptLetterbox>,
    /// Oldest first. All but the last have been told to stop.
    pub runs: Vec<Run>,
    /// Each waits for the batches of an earlier wiring.
    pub rewirings: Vec<Task>,
}

/// A source with one set of settings, from its start until its last batch is confirmed.
pub struct Run {
    task: Task,
    claims: Vec<Claim>,
    stop: Stop,
    ended: Stop,
}

/// Whether the source itself differs, rather than what lies between it and its channels.
pub fn needs_restart(before: &PlannedSource, now: &PlannedSource) -> bool {
    let is_own = |(key, _): &(&String, &String)| {
        !matches!(key.split('.').next(), Some("channels" | "interceptors" | "selector"))
    };
    before.properties.iter().filter(is_own).ne(now.properties.iter().filter(is_own))
}

/// For each of the plan's sources. Each fires when a source ends that has the state folder, a port or a path that it needs.
pub fn predecessors(feeds: &[Feed], plan: &Plan) -> Vec<Vec<Stop>> {
    let runs = || feeds.iter().flat_map(|feed| feed.runs.iter().map(move |run| (&feed.planned.name, run)));
    let (by_name, mut held) = (crate::grouped(runs()), Claims::default());
    held.extend(runs().flat_map(|(_, run)| run.claims.iter().map(move |claim| (claim.clone(), run))));
    let of_source = |planned: &PlannedSource| {
        let claims = planned.settings.claims();
        let colliding = claims.iter().flat_map(|claim| held.colliding_with(claim)).map(|(_, run)| run);
        let runs = by_name.get(&planned.name).into_iter().flatten().chain(colliding);
        runs.map(|run| run.ended.clone()).filter(|ended| !ended.is_cancelled()).collect()
    };
    plan.sources.iter().map(of_source).collect()
}

impl Feed {
    pub fn new(planned: PlannedSource, context: Context, inlet: Arc<Inlet>, seal: Seal) -> Self {
        Self { planned, context, inlet, seal, letterbox: None, runs: Vec::new(), rewirings: Vec::new() }
    }

    /// Without `started`, it starts once `predecessors` have ended, and tries until it can.
    pub fn run(&mut self, started: Option<Box<dyn Source>>, predecessors: Vec<Stop>, stopping: &Stop) {
        let (stop, ended) = (stopping.child_token(), Stop::new());
        let Context { stats, env, .. } = &self.context;
        stats.set(stats::START_TIME, env.now_ms() as u64);
        let (settings, context, inlet) = (self.planned.settings.clone(), self.context.clone(), self.inlet.clone());
        let (claims, its_stop, ending) = (settings.claims(), stop.clone(), ended.clone().drop_guard());
        let task = spawn(async move {
            let _ending = ending;
            for predecessor in predecessors {
                predecessor.cancelled().await;
            }
            if started.is_some() || !its_stop.is_cancelled() {
                supervise::supervise(started, settings, context, inlet, its_stop).await;
            }
        });
        self.runs.push(Run { task, claims, stop, ended });
    }

    /// Ends its intake. The result fires once its last batch is confirmed.
    pub fn halt(&self) -> Option<Stop> {
        self.runs.last().inspect(|run| run.stop.cancel()).map(|run| run.ended.clone())
    }

    pub fn is_halted(&self) -> bool {
        self.runs.last().is_none_or(|run| run.stop.is_cancelled())
    }

    pub fn has_ended(&self) -> bool {
        self.runs.iter().all(|run| run.ended.is_cancelled())
    }

    /// Whether a source that was told to stop still waits for its last batches.
    pub fn is_stopping(&self) -> bool {
        self.runs.iter().any(|run| run.stop.is_cancelled() && !run.ended.is_cancelled())
    }

    pub fn is_tidy(&self) -> bool {
        self.rewirings.is_empty() && self.runs.len() == 1 && !self.is_halted()
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.runs.iter().flat_map(|run| &run.claims)
    }

    /// What keeps the folder of its dead letters locked.
    pub fn locker(&self) -> Option<Weak<dyn Channel>> {
        self.letterbox.as_ref().map(|kept| Arc::downgrade(&kept.letterbox.channel))
    }

    /// Its source has ended, or its channels are closed.
    pub async fn close(mut self) {
        if let Some(letterbox) = &self.letterbox {
            letterbox.close().await;
        }
        let deadline = Instant::now() + SAVE_TIMEOUT;
        for run in &mut self.runs {
            wait_for(&mut run.task, &self.context.stats, deadline).await;
        }
        let _ = timeout(CLOSE_TIMEOUT, self.inlet.wiring().close_chain(&self.context.env)).await;
    }

    pub fn forget_ended(&mut self) {
        self.runs.retain(|run| !(run.stop.is_cancelled() && run.ended.is_cancelled()));
        self.rewirings.retain(|task| !task.is_finished());
    }
}
