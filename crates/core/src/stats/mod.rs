//! What each component publishes: its counters, and what it is doing since when.

mod files;
mod metrics;
mod neighbours;
mod sheets;
mod waits;

pub use files::{FileFacts, ListedFile};
pub use metrics::*;
pub use neighbours::{Neighbour, NeighbourFacts};
pub use sheets::MAX_SHEET_BYTES;
pub use waits::{BUCKETS_MICROS, Peer, SIGN_OF_LIFE, Timing, Wait};

use crate::marks::Marks;
use crate::watch::Watch;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Source,
    Channel,
    Sink,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Channel => "channel",
            Self::Sink => "sink",
        }
    }
}

/// What an operator has done to a source or a sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restraint {
    Paused,
    EventsPerSecond(u64),
    BytesPerSecond(u64),
}

/// One component's figures. Updated once per batch, never per event.
#[derive(Clone)]
pub struct Stats(Arc<Inner>, &'static [Metric]);

struct Inner {
    role: Role,
    name: String,
    label: String,
    state: Mutex<State>,
    changed: Notify,
    report: Watch<(u64, Bytes)>,
    sheets: Watch<sheets::Sheets>,
    marks: Watch<Marks>,
}

#[derive(Default)]
struct State {
    values: BTreeMap<Metric, u64>,
    ages: BTreeMap<Metric, Option<Instant>>,
    activities: BTreeMap<u64, (String, Instant)>,
    timings: Vec<Timing>,
    files: BTreeMap<u64, FileFacts>,
    neighbours: BTreeMap<u64, NeighbourFacts>,
    /// The last that was given to any of those.
    numbers: u64,
    fault: Option<(String, Instant)>,
    restraint: Option<(Restraint, Instant)>,
    changes: u64,
    /// Somebody waits for the next change. A busy component, which nobody does that for, so pays for no wake.
    is_watched: bool,
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }
}

impl Stats {
    pub fn new(role: Role, name: &str) -> Self {
        let label = format!("{} {name}", role.word());
        let (state, changed, report, sheets, marks) = Default::default();
        let inner = Inner { role, name: name.into(), label, state, changed, report, sheets, marks };
        let stats = Self(Arc::new(inner), &[]);
        stats.declare(OF_ALL);
        stats.declare(match role {
            Role::Source => OF_SOURCES,
            Role::Channel => OF_CHANNELS,
            Role::Sink => OF_SINKS,
        });
        stats
    }

    /// The same figures, for a part of the component that must leave some of them alone.
    pub fn ignoring(&self, metrics: &'static [Metric]) -> Self {
        Self(self.0.clone(), metrics)
    }

    pub fn role(&self) -> Role {
        self.0.role
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// "sink k1": the target of the component's log lines.
    pub fn label(&self) -> &str {
        &self.0.label
    }

    pub fn marks(&self) -> &Watch<Marks> {
        &self.0.marks
    }

    /// Grows whenever something that the component publishes changes, other than by the passing of time.
    pub fn changes(&self) -> u64 {
        self.0.state.lock().changes
    }

    /// Waits until [`Self::changes`] is above `seen`. Safe to cancel.
    pub async fn changed_since(&self, seen: u64) {
        let changed = self.0.changed.notified();
        {
            let mut state = self.0.state.lock();
            if state.changes > seen {
                return;
            }
            state.is_watched = true;
        }
        changed.await;
    }

    fn note_change(&self, state: &mut State) {
        state.changes += 1;
        if std::mem::take(&mut state.is_watched) {
            self.0.changed.notify_waiters();
        }
    }

    /// The state, for a change that is certain.
    fn changing(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        self.note_change(&mut state);
        state
    }

    /// Shows these as 0 until they are first counted.
    pub fn declare(&self, metrics: &[Metric]) {
        metrics.iter().for_each(|&metric| self.add(metric, 0));
    }

    pub fn add(&self, metric: Metric, amount: u64) {
        self.change_value(metric, |before| before + amount);
    }

    pub fn set(&self, metric: Metric, value: u64) {
        self.change_value(metric, |_| value);
    }

    /// Shows the seconds since then, or 0. They are worked out when somebody looks, so nothing need tick.
    pub fn set_age(&self, metric: Metric, since: Option<Instant>) {
        self.changing().ages.insert(metric, since);
    }

    fn change_value(&self, metric: Metric, change: impl FnOnce(u64) -> u64) {
        if self.1.contains(&metric) {
            return;
        }
        let mut state = self.0.state.lock();
        let value = state.values.entry(metric).or_default();
        let before = std::mem::replace(value, change(*value));
        if *value != before {
            self.note_change(&mut state);
        }
    }

    pub fn get(&self, metric: Metric) -> u64 {
        let state = self.0.state.lock();
        state.ages.get(&metric).map(age).or_else(|| state.values.get(&metric).copied()).unwrap_or(0)
    }

    pub fn values(&self) -> BTreeMap<Metric, u64> {
        let state = self.0.state.lock();
        let mut values = state.values.clone();
        values.extend(state.ages.iter().map(|(&metric, since)| (metric, age(since))));
        values
    }

    /// Publishes something that may take long ("taking over Flume's files") until the result is dropped. For a wait
    /// on a peer, use [`Self::waiting`].
    #[must_use]
    pub fn doing(&self, what: impl Into<String>) -> Activity {
        let mut state = self.changing();
        let number = state.next_number();
        state.activities.insert(number, (what.into(), Instant::now()));
        Activity { stats: self.clone(), number }
    }

    /// What is under way and for how long, oldest first.
    pub fn activities(&self) -> Vec<(String, Duration)> {
        let (state, now) = (self.0.state.lock(), Instant::now());
        let mut all: Vec<_> = state.activities.values().map(|(what, since)| (what.clone(), now - *since)).collect();
        all.extend(state.timings.iter().filter_map(Timing::activity));
        all.sort_by_key(|&(_, lasted)| std::cmp::Reverse(lasted));
        all
    }

    /// Publishes a pause or a throttle, or with `None` its end.
    pub fn restrain(&self, restraint: Option<Restraint>) {
        self.changing().restraint = restraint.map(|restraint| (restraint, Instant::now()));
    }

    /// With how long it has lasted.
    pub fn restraint(&self) -> Option<(Restraint, Duration)> {
        self.0.state.lock().restraint.map(|(restraint, since)| (restraint, since.elapsed()))
    }

    /// Logs a failure that will be retried, and publishes it until [`Self::recovered`].
    pub fn failing(&self, error: impl ToString) {
        let message = error.to_string();
        log::warn!(target: self.label(), "{message}; will retry");
        self.publish_fault(message);
    }

    /// Logs a failure that will not be retried, and publishes it.
    pub fn failed(&self, error: impl ToString) {
        let message = error.to_string();
        log::error!(target: self.label(), "{message}");
        self.publish_fault(message);
    }

    fn publish_fault(&self, message: String) {
        let mut state = self.changing();
        let since = state.fault.as_ref().map_or_else(Instant::now, |fault| fault.1);
        state.fault = Some((message, since));
    }

    pub fn recovered(&self) {
        let fault = self.0.state.lock().fault.take();
        if let Some((_, since)) = fault {
            drop(self.changing());
            log::info!(target: self.label(), "works again after {:.1} s", since.elapsed().as_secs_f64());
        }
    }

    /// The latest failure, and how long the component has been failing.
    pub fn fault(&self) -> Option<(String, Duration)> {
        self.0.state.lock().fault.as_ref().map(|(message, since)| (message.clone(), since.elapsed()))
    }
}

fn age(since: &Option<Instant>) -> u64 {
    since.map_or(0, |since| since.elapsed().as_secs())
}

pub struct Activity {
    stats: Stats,
    number: u64,
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.stats.changing().activities.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[tokio::test(start_paused = true)]
    async fn an_age_grows_without_a_change() {
        let (stats, oldest) = (Stats::new(Role::Sink, "k1"), Metric("OldestSeconds"));
        stats.set_age(oldest, Some(Instant::now()));
        let seen = stats.changes();
        tokio::time::advance(Duration::from_secs(90)).await;
        assert_eq!((stats.get(oldest), stats.values()[&oldest], stats.changes()), (90, 90, seen));
    }

    #[test]
    fn a_watcher_is_woken_by_each_kind_of_news_and_not_by_the_same_value_again() {
        let stats = Stats::new(Role::Sink, "k1");
        let wakes = |change: &dyn Fn()| {
            let mut watching = std::pin::pin!(stats.changed_since(stats.changes()));
            assert!(watching.as_mut().now_or_never().is_none());
            change();
            watching.now_or_never().is_some()
        };
        let neighbour = stats.neighbour("next".into());
        let once: [&dyn Fn(); 3] =
            [&|| stats.set(UNREAD_BYTES, 7), &|| neighbour.reported("{}".into()), &|| stats.recovered()];
        assert!(wakes(&|| stats.failing("broken")));
        assert_eq!([once.map(wakes), once.map(wakes)], [[true; 3], [false; 3]]);
        assert!(wakes(&|| stats.add(EVENT_DRAIN_SUCCESS, 1)) && !wakes(&|| stats.add(EVENT_DRAIN_SUCCESS, 0)));
        assert!(wakes(&|| drop(stats.waiting(Peer::Disk, "a sync", "/data"))));
        assert!(wakes(&|| drop(stats.doing("looking"))));
        assert!(wakes(&|| stats.restrain(Some(Restraint::Paused))));
        assert!(wakes(&|| stats.hear_sheet(Bytes::new())));
    }
}
