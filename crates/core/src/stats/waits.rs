//! What a component waits for, and how long that takes. `flumen why` finds its causes here.

use super::Stats;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::Instant;

/// The upper bounds of a histogram's buckets, in microseconds. One more bucket holds the rest.
pub const BUCKETS_MICROS: [u64; 15] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000,
    15_000_000, 60_000_000,
];
const BUCKETS: usize = BUCKETS_MICROS.len() + 1;
/// For one component. Beyond it, the timing that has been unused for longest gives way.
const MOST_TIMINGS: usize = 64;
const FEWEST_FOR_USUAL: u64 = 3;
/// The step of asking one peer alone whether it runs. Where a wait depends on several, this finds the one at fault.
pub const SIGN_OF_LIFE: &str = "a sign of life";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Peer {
    /// Or an HDFS router.
    NameNode,
    DataNode,
    /// Of Kafka or Pulsar.
    Broker,
    /// Of HBase, Elasticsearch, S3, HTTP and the like.
    Server,
    NextAgent,
    Disk,
    Interceptor,
    /// One that has no room.
    Channel,
}

/// All waits for one step at one address.
#[derive(Clone, Debug)]
pub struct Timing {
    pub peer: Peer,
    pub step: &'static str,
    pub address: String,
    /// The waits that have ended, by [`BUCKETS_MICROS`].
    pub counts: [u64; BUCKETS],
    micros: [u64; BUCKETS],
    /// When each wait that is under way began, oldest first.
    open: VecDeque<Instant>,
    busy: Duration,
    last_change: Instant,
    id: u64,
}

impl Timing {
    /// Of the waits that have ended.
    pub fn total(&self) -> Duration {
        Duration::from_micros(self.micros.iter().sum())
    }

    /// About the median. A stall hardly moves it, since few waits end during one.
    pub fn usual(&self) -> Option<Duration> {
        let count = Some(self.counts.iter().sum::<u64>()).filter(|&count| count >= FEWEST_FOR_USUAL)?;
        let mut below = 0;
        let middle = self.counts.iter().position(|count_here| {
            below += count_here;
            below * 2 >= count
        })?;
        Some(Duration::from_micros(self.micros[middle] / self.counts[middle]))
    }

    /// How long the oldest wait that is under way has lasted.
    pub fn waiting(&self) -> Option<Duration> {
        self.open.front().map(Instant::elapsed)
    }

    /// For how long at least one wait has been under way, in all.
    pub fn busy(&self) -> Duration {
        self.busy + if self.open.is_empty() { Duration::ZERO } else { self.last_change.elapsed() }
    }

    /// Since a wait began or ended.
    pub fn unused_for(&self) -> Duration {
        if self.open.is_empty() { self.last_change.elapsed() } else { Duration::ZERO }
    }

    pub(super) fn activity(&self) -> Option<(String, Duration)> {
        let Self { step, address, .. } = self;
        let lasted = self.waiting()?;
        let what = match self.peer {
            Peer::Channel => format!("waiting for {step} in {address}"),
            Peer::Interceptor => format!("waiting for interceptor {address}"),
            _ => format!("waiting for {step} on {address}"),
        };
        Some((what, lasted))
    }

    fn advance(&mut self, now: Instant) {
        if !self.open.is_empty() {
            self.busy += now - self.last_change;
        }
        self.last_change = now;
    }
}

impl Stats {
    /// Publishes a wait until the result is dropped. It costs a lock and a clock read at each end, so make one for
    /// each call or batch, and none for what waits by design, such as a long poll.
    ///
    /// `step` completes "has waited 16 s for": "create", "produce", "a sync". `address` is `host:port` exactly as it
    /// is connected to, a folder, or a component's name. It is never a file, of which there are too many, or a secret.
    #[must_use]
    pub fn waiting(&self, peer: Peer, step: &'static str, address: &str) -> Wait {
        let state = &mut *self.changing();
        let (timings, began) = (&mut state.timings, Instant::now());
        let known = timings.iter().position(|it| it.peer == peer && it.step == step && it.address == address);
        let at = known.unwrap_or_else(|| {
            if timings.len() == MOST_TIMINGS {
                let worth = |&at: &usize| (!timings[at].open.is_empty(), timings[at].last_change);
                timings.remove((0..MOST_TIMINGS).min_by_key(worth).expect("there are some"));
            }
            state.numbers += 1;
            timings.push(Timing {
                peer,
                step,
                address: address.into(),
                counts: [0; BUCKETS],
                micros: [0; BUCKETS],
                open: VecDeque::new(),
                busy: Duration::ZERO,
                last_change: began,
                id: state.numbers,
            });
            timings.len() - 1
        });
        timings[at].advance(began);
        timings[at].open.push_back(began);
        Wait { stats: self.clone(), id: timings[at].id, began }
    }

    pub fn timings(&self) -> Vec<Timing> {
        self.0.state.lock().timings.clone()
    }
}

pub struct Wait {
    stats: Stats,
    id: u64,
    began: Instant,
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut state = self.stats.changing();
        let Some(timing) = state.timings.iter_mut().find(|timing| timing.id == self.id) else { return };
        let now = Instant::now();
        timing.advance(now);
        timing.open.remove(timing.open.partition_point(|&began| began < self.began));
        let micros = (now - self.began).as_micros() as u64;
        let bucket = BUCKETS_MICROS.partition_point(|&bound| bound < micros);
        timing.counts[bucket] += 1;
        timing.micros[bucket] += micros;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Role;
    use tokio::time::advance;

    #[tokio::test(start_paused = true)]
    async fn a_stall_leaves_the_usual_time_alone_and_overlapping_waits_count_once_as_busy() {
        let stats = Stats::new(Role::Sink, "k1");
        let create = || stats.waiting(Peer::NameNode, "create", "router-1:8888");
        for _ in 0..5 {
            let _wait = create();
            advance(Duration::from_millis(12)).await;
        }
        let stalled = (create(), create());
        advance(Duration::from_secs(16)).await;
        assert_eq!(stats.activities(), [("waiting for create on router-1:8888".into(), Duration::from_secs(16))]);
        drop(stalled);
        let [timing] = &stats.timings()[..] else { panic!("one timing") };
        assert_eq!((timing.usual(), timing.waiting()), (Some(Duration::from_millis(12)), None));
        assert_eq!((timing.busy().as_millis(), timing.total().as_millis()), (16_060, 32_060));
    }

    #[tokio::test(start_paused = true)]
    async fn many_addresses_do_not_push_out_a_wait_that_is_under_way() {
        let stats = Stats::new(Role::Sink, "k1");
        let _stuck = stats.waiting(Peer::DataNode, "a write", "stuck");
        (0..1000).for_each(|node| drop(stats.waiting(Peer::DataNode, "a write", &node.to_string())));
        assert_eq!((stats.timings().len(), &*stats.timings()[0].address), (MOST_TIMINGS, "stuck"));
    }
}
