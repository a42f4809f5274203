//! What each component publishes: its counters, and what it is doing since when.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

/// A counter or gauge, by its key in `/metrics`. Components declare their own beside the code that counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric(pub &'static str);

macro_rules! metrics {
    ($all:ident: $($name:ident = $key:literal,)*) => {
        $(pub const $name: Metric = Metric($key);)*
        const $all: &[Metric] = &[$($name),*];
    };
}

// Flume's keys, which every component of the role shows.
metrics! { OF_SOURCES:
    EVENT_RECEIVED = "EventReceivedCount",
    EVENT_ACCEPTED = "EventAcceptedCount",
    APPEND_RECEIVED = "AppendReceivedCount",
    APPEND_ACCEPTED = "AppendAcceptedCount",
    APPEND_BATCH_RECEIVED = "AppendBatchReceivedCount",
    APPEND_BATCH_ACCEPTED = "AppendBatchAcceptedCount",
    OPEN_CONNECTIONS = "OpenConnectionCount",
    EVENT_READ_FAIL = "EventReadFail",
    CHANNEL_WRITE_FAIL = "ChannelWriteFail",
    GENERIC_PROCESSING_FAIL = "GenericProcessingFail",
}
metrics! { OF_CHANNELS:
    CHANNEL_SIZE = "ChannelSize",
    CHANNEL_CAPACITY = "ChannelCapacity",
    EVENT_PUT_ATTEMPT = "EventPutAttemptCount",
    EVENT_PUT_SUCCESS = "EventPutSuccessCount",
    EVENT_TAKE_ATTEMPT = "EventTakeAttemptCount",
    EVENT_TAKE_SUCCESS = "EventTakeSuccessCount",
}
metrics! { OF_SINKS:
    CONNECTION_CREATED = "ConnectionCreatedCount",
    CONNECTION_CLOSED = "ConnectionClosedCount",
    CONNECTION_FAILED = "ConnectionFailedCount",
    BATCH_EMPTY = "BatchEmptyCount",
    BATCH_UNDERFLOW = "BatchUnderflowCount",
    BATCH_COMPLETE = "BatchCompleteCount",
    EVENT_DRAIN_ATTEMPT = "EventDrainAttemptCount",
    EVENT_DRAIN_SUCCESS = "EventDrainSuccessCount",
    EVENT_WRITE_FAIL = "EventWriteFail",
    CHANNEL_READ_FAIL = "ChannelReadFail",
}
metrics! { OF_ALL:
    START_TIME = "StartTime",
    STOP_TIME = "StopTime",
}

/// One component's figures. Updated once per batch, never per event.
#[derive(Clone)]
pub struct Stats(Arc<Inner>, &'static [Metric]);

struct Inner {
    role: Role,
    name: String,
    label: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    values: BTreeMap<Metric, u64>,
    activities: BTreeMap<u64, (String, Instant)>,
    activities_begun: u64,
    fault: Option<(String, Instant)>,
}

impl Stats {
    pub fn new(role: Role, name: &str) -> Self {
        let label = format!("{} {name}", role.word());
        let stats = Self(Arc::new(Inner { role, name: name.into(), label, state: Mutex::default() }), &[]);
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

    /// Shows these as 0 until they are first counted.
    pub fn declare(&self, metrics: &[Metric]) {
        metrics.iter().for_each(|&metric| self.add(metric, 0));
    }

    pub fn add(&self, metric: Metric, amount: u64) {
        if !self.1.contains(&metric) {
            *self.0.state.lock().values.entry(metric).or_default() += amount;
        }
    }

    pub fn set(&self, metric: Metric, value: u64) {
        if !self.1.contains(&metric) {
            self.0.state.lock().values.insert(metric, value);
        }
    }

    pub fn get(&self, metric: Metric) -> u64 {
        self.0.state.lock().values.get(&metric).copied().unwrap_or(0)
    }

    pub fn values(&self) -> BTreeMap<Metric, u64> {
        self.0.state.lock().values.clone()
    }

    /// Publishes something that may take long ("creating /logs/x.tmp on router-1") until the result is dropped.
    #[must_use]
    pub fn doing(&self, what: impl Into<String>) -> Activity {
        let mut state = self.0.state.lock();
        state.activities_begun += 1;
        let number = state.activities_begun;
        state.activities.insert(number, (what.into(), Instant::now()));
        Activity { stats: self.clone(), number }
    }

    /// What is under way and for how long, oldest first.
    pub fn activities(&self) -> Vec<(String, Duration)> {
        self.0.state.lock().activities.values().map(|(what, since)| (what.clone(), since.elapsed())).collect()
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
        let mut state = self.0.state.lock();
        let since = state.fault.as_ref().map_or_else(Instant::now, |fault| fault.1);
        state.fault = Some((message, since));
    }

    pub fn recovered(&self) {
        let fault = self.0.state.lock().fault.take();
        if let Some((_, since)) = fault {
            log::info!(target: self.label(), "works again after {:.1} s", since.elapsed().as_secs_f64());
        }
    }

    /// The latest failure, and how long the component has been failing.
    pub fn fault(&self) -> Option<(String, Duration)> {
        self.0.state.lock().fault.as_ref().map(|(message, since)| (message.clone(), since.elapsed()))
    }
}

pub struct Activity {
    stats: Stats,
    number: u64,
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.stats.0.state.lock().activities.remove(&self.number);
    }
}
