//! The orderly stop: intake ends, channels drain, sinks close their files, and positions are saved.

use crate::channel::{OpenChannel, unlocked};
use crate::{Agent, Feed};
use flumen_core::component::Context;
use flumen_core::env::Task;
use flumen_core::stats::{self, Role, Stats};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// For closing and renaming files. What is left is finished by the next start.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
pub const SAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a failing sink is waited for when nothing would be lost by leaving.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// Sinks no longer put off their checkpoints.
    Draining,
    /// As `Draining`, but there is time to replay what was set aside.
    Emptying,
    /// Sinks take no more batches.
    Closing,
}

impl Agent {
    /// Delivers what the channels hold for up to `drain_timeout`, and then stops whatever the state of the sinks.
    pub async fn stop(mut self, drain_timeout: Duration) {
        self.end_intake(Phase::Draining);
        self.drain_until(Instant::now() + drain_timeout).await;
        self.close(CLOSE_TIMEOUT).await;
    }

    pub(crate) fn end_intake(&mut self, phase: Phase) {
        self.last_phase = Some(phase);
        self.site.ports.close();
        self.site.stopping.cancel();
        self.site.controls.end();
        self.sinks.iter().for_each(|sink| sink.phase.set(phase));
    }

    /// Returns the sinks that did not close within `limit`. The folders are then free for another start.
    pub(crate) async fn close(mut self, limit: Duration) -> Vec<String> {
        let deadline = Instant::now() + limit;
        let in_time = join_all(self.sinks.iter_mut().map(|sink| sink.close(deadline))).await;
        join_all(self.closers.iter_mut().map(|it| wait_for(&mut it.task, &it.stats, deadline))).await;
        let _ = timeout(CLOSE_TIMEOUT, self.store_leftovers()).await;
        for channel in &self.channels {
            channel.close().await;
        }
        let mut lockers = Vec::from_iter(self.channels.iter().flat_map(OpenChannel::lockers));
        lockers.extend(self.feeds.iter().filter_map(Feed::locker));
        join_all(std::mem::take(&mut self.feeds).into_iter().map(Feed::close)).await;
        self.stats().iter().for_each(|stats| stats.set(stats::STOP_TIME, self.site.env.now_ms() as u64));
        let labels = self.sinks.iter().map(|sink| sink.stats.label().to_owned());
        let late = Vec::from_iter(labels.zip(in_time).filter(|(_, in_time)| !in_time).map(|(label, _)| label));
        drop(self);
        unlocked(&lockers).await;
        late
    }

    /// Each sink gets the batches that are in doubt with it, and a channel's first sink all the others.
    async fn store_leftovers(&self) {
        for sink in &self.sinks {
            let open = self.channel(sink.post.channel);
            let context = Context { stats: sink.stats.clone(), ..self.site.context(Role::Sink, sink.stats.name()) };
            if open.channel.backlog().at_risk > 0
                && let Err(error) = sink.store_leftovers(open, context).await
            {
                log::error!(target: open.stats.label(), "cannot keep its last events: {error}");
            }
        }
    }

    async fn drain_until(&mut self, deadline: Instant) {
        let (mut left_before, mut last_progress) = (0, Instant::now());
        while Instant::now() < deadline {
            self.move_sinks_on().await;
            // Read first, since a source may put a last batch just before it ends.
            let sources_ended = self.feeds.iter().all(Feed::has_ended);
            let backlogs = self.channels.iter().map(|open| (open, open.channel.backlog()));
            let backlogs: Vec<_> = backlogs.filter(|(_, backlog)| backlog.events > 0).collect();
            let left = backlogs.iter().map(|(_, backlog)| backlog.events).sum();
            if std::mem::replace(&mut left_before, left) != left {
                last_progress = Instant::now();
            }
            let has_no_sink = |open| self.sinks_for(open).is_empty();
            let is_hopeless = backlogs.iter().all(|(open, backlog)| {
                has_no_sink(open)
                    || (backlog.at_risk == 0 && self.sinks_for(open).iter().any(|sink| sink.fault().is_some()))
            });
            if (sources_ended && backlogs.iter().all(|(open, _)| has_no_sink(open)))
                || (left > 0 && is_hopeless && last_progress.elapsed() >= PATIENCE)
            {
                return;
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Returns whether the task ended by itself. Otherwise it is ended at the deadline.
pub async fn wait_for(task: &mut Task, stats: &Stats, deadline: Instant) -> bool {
    let in_time = timeout_at(deadline, &mut *task).await.is_ok();
    if !in_time {
        let doing = stats.activities().first().map(|(what, _)| format!(" while {what}")).unwrap_or_default();
        log::warn!(target: stats.label(), "stopped{doing}; its next start will finish its work");
        task.abort();
        let _ = timeout(SAVE_TIMEOUT, task).await;
    }
    in_time
}
