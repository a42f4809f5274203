//! The orderly stop: intake ends, channels drain, sinks close their files, and positions are saved.

use crate::{Agent, OpenChannel, Running};
use flumen_core::stats;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// For closing and renaming files. What is left is finished by the next start.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);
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
    pub async fn stop(self, drain_timeout: Duration) {
        self.stop_sources.cancel();
        self.phase.set(Phase::Draining);
        let _ = timeout(drain_timeout, self.drained()).await;
        self.close(CLOSE_TIMEOUT).await;
    }

    /// Returns the sinks that did not close within `limit`.
    pub(crate) async fn close(mut self, limit: Duration) -> Vec<String> {
        self.phase.set(Phase::Closing);
        let late = wait_for(&mut self.sinks, limit).await;
        for OpenChannel { channel, stats, .. } in &self.channels {
            let backlog = channel.backlog();
            if backlog.at_risk > 0 {
                log::error!(target: stats.label(), "{} events were not delivered in time, and are lost", backlog.at_risk);
            }
            if let kept @ 1.. = backlog.events - backlog.at_risk {
                log::info!(target: stats.label(), "{kept} events will be delivered after the next start");
            }
            if timeout(SAVE_TIMEOUT, channel.close()).await.is_err() {
                log::warn!(target: stats.label(), "the ledger could not be synced in time");
            }
        }
        for (letterbox, _) in &self.letterboxes {
            let _ = timeout(SAVE_TIMEOUT, letterbox.close()).await;
        }
        wait_for(&mut self.sources, SAVE_TIMEOUT).await;
        let chains = self.chains.iter().filter(|chain| !chain.is_empty()).cloned();
        let closing = chains.map(|chain| self.env.blocking(move |_| chain.close()));
        let _ = timeout(CLOSE_TIMEOUT, futures_util::future::join_all(closing)).await;
        self.stats().iter().for_each(|stats| stats.set(stats::STOP_TIME, self.env.now_ms() as u64));
        late
    }

    async fn drained(&self) {
        let (mut left_before, mut last_progress) = (0, Instant::now());
        loop {
            // Read first, since a source may put a last batch just before it ends.
            let sources_ended = self.sources.iter().all(|source| source.task.is_finished());
            let backlogs = self.channels.iter().map(|open| (open, open.channel.backlog()));
            let backlogs: Vec<_> = backlogs.filter(|(_, backlog)| backlog.events > 0).collect();
            let left = backlogs.iter().map(|(_, backlog)| backlog.events).sum();
            if std::mem::replace(&mut left_before, left) != left {
                last_progress = Instant::now();
            }
            let is_hopeless = backlogs.iter().all(|(open, backlog)| {
                open.sinks.is_empty() || (backlog.at_risk == 0 && open.sinks.iter().any(|sink| sink.fault().is_some()))
            });
            if (sources_ended && backlogs.iter().all(|(open, _)| open.sinks.is_empty()))
                || (left > 0 && is_hopeless && last_progress.elapsed() >= PATIENCE)
            {
                return;
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Returns the labels of those that it ended.
async fn wait_for(components: &mut [Running], limit: Duration) -> Vec<String> {
    let (deadline, mut late) = (Instant::now() + limit, Vec::new());
    for Running { task, stats } in components {
        if timeout_at(deadline, &mut *task).await.is_err() {
            let doing = stats.activities().first().map(|(what, _)| format!(" while {what}")).unwrap_or_default();
            log::warn!(target: stats.label(), "stopped{doing}; the next start will finish its work");
            task.abort();
            late.push(stats.label().into());
        }
    }
    late
}
