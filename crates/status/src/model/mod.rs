//! The status as it is served. Times are milliseconds since 1970, spans are seconds, and rates are events a second.
//!
//! No text here holds an event's body or a secret, but any may hold what steers a page or a terminal.

mod finding;
mod index;
mod past;

pub use finding::{Cause, Finding};
pub use flumen_core::stats::{BUCKETS_MICROS, Peer, Restraint, Role};
pub use past::{Episode, Hour, Level, Mark, Moment, Past, Series};
use serde::{Deserialize, Serialize};

/// An agent at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub agent: String,
    pub host: String,
    pub version: String,
    pub config_hash: String,
    pub at_ms: i64,
    /// Unlike `at_ms`, it never jumps.
    pub uptime_seconds: f64,
    pub last_reload: Option<Reload>,
    /// The parts of a reload that wait for events to be delivered.
    pub unfinished_reload: Vec<String>,
    /// One for each channel.
    pub flows: Vec<Flow>,
    /// The sources, then the channels, then the sinks.
    pub components: Vec<Component>,
    #[serde(skip)]
    pub index: index::Index,
    /// The addresses to which bytes waited to be sent in the last second.
    pub links: Vec<Link>,
    pub collectors: Vec<Collector>,
    /// Those that blame something come first. There are none while all is well.
    pub findings: Vec<Finding>,
}

impl Snapshot {
    pub fn component(&self, role: Role, name: &str) -> Option<&Component> {
        self.index.find(&self.components, role, name)
    }

    pub fn fill(&self, channel: &str) -> Option<&Fill> {
        self.component(Role::Channel, channel)?.fill.as_ref()
    }

    /// Whether time alone can change no rate, age or finding.
    pub(crate) fn is_calm(&self) -> bool {
        let is_empty = |fill: &Fill| fill.events == 0 && fill.take_rate == 0.0;
        let is_calm = |it: &Component| {
            it.rate == 0.0 && it.fault.is_none() && it.doing.is_none() && it.fill.as_ref().is_none_or(is_empty)
        };
        self.findings.is_empty() && self.components.iter().all(is_calm)
    }

    /// The same, as if it had been taken so much later.
    pub(crate) fn later(&self, seconds: f64) -> Self {
        let at_ms = self.at_ms + (seconds * 1000.0) as i64;
        Self { at_ms, uptime_seconds: self.uptime_seconds + seconds, ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reload {
    pub at_ms: i64,
    /// Why the configuration was not taken.
    pub error: Option<String>,
}

/// A channel, with the sources that fill it and the sinks that drain it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub channel: String,
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    pub role: Role,
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// Where it reads or writes, in a few words.
    pub place: String,
    /// Those that a source has accepted, a channel has taken in, or a sink has delivered, since it started.
    pub events: u64,
    /// Of `events`, over the last 5 seconds.
    pub rate: f64,
    /// Failures since it started.
    pub errors: u64,
    pub fault: Option<Fault>,
    /// The oldest of what it has under way: "waiting for create on router-1:8888".
    pub doing: Option<String>,
    /// What a marker that is due waits for.
    pub marker: Option<String>,
    pub restraint: Option<Restrained>,
    /// Of a channel.
    pub fill: Option<Fill>,
    /// What a source has yet to read of its files.
    pub lag_bytes: Option<u64>,
    /// What a source or channel has yet to read from Kafka.
    pub lag_events: Option<u64>,
    /// Events set aside since it started.
    pub dead_letters: u64,
    /// What its dead letters and postponed events take now.
    pub dead_letter_bytes: u64,
    pub waits: Vec<Waits>,
    /// The oldest hundred.
    pub open_files: Vec<OpenFile>,
    /// What the flumen agent behind a sink has said of itself.
    pub next_tier: Option<NextTier>,
}

impl Component {
    /// One that has done nothing yet.
    pub fn new(role: Role, name: &str) -> Self {
        Self {
            role,
            name: name.into(),
            type_name: String::new(),
            place: String::new(),
            events: 0,
            rate: 0.0,
            errors: 0,
            fault: None,
            doing: None,
            marker: None,
            restraint: None,
            fill: None,
            lag_bytes: None,
            lag_events: None,
            dead_letters: 0,
            dead_letter_bytes: 0,
            waits: Vec::new(),
            open_files: Vec::new(),
            next_tier: None,
        }
    }
}

/// The latest error of a component that has not worked since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub message: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restrained {
    pub to: Restraint,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fill {
    /// Those that no sink has finished. Sinks hold some, so there may be more than `capacity`.
    pub events: u64,
    pub capacity: u64,
    /// From 0 to 1, at which senders wait. By events or by bytes, whichever is higher.
    pub fraction: f64,
    /// Events that sinks have finished since it opened.
    pub taken: u64,
    pub take_rate: f64,
    /// The age of the oldest undelivered event, from when it entered the channel.
    pub oldest_seconds: f64,
    /// Those of `events` that are in a file which counts only once it is closed, as on S3.
    pub held: u64,
    /// The age of the oldest event that is not among those.
    pub behind_seconds: f64,
    /// At the present rates, if it is filling.
    pub full_in_seconds: Option<f64>,
    /// What a file channel may still write before it stops for want of space.
    pub disk_room_bytes: Option<u64>,
    pub disk_full_in_seconds: Option<f64>,
}

/// A component's waits for one step at one address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waits {
    pub peer: Peer,
    pub step: String,
    pub address: String,
    /// The waits that have ended, in each of [`BUCKETS_MICROS`] and then above them. Not cumulative.
    pub counts: Vec<u64>,
    /// Of those that have ended.
    pub total_seconds: f64,
    pub usual_seconds: Option<f64>,
    /// Of the oldest that is under way.
    pub waiting_seconds: Option<f64>,
    /// For how long at least one has been under way, in all.
    pub busy_seconds: f64,
    /// Since the last one ended.
    pub unused_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenFile {
    pub path: String,
    pub bytes: u64,
    pub open_seconds: f64,
}

/// The connections to one address since the snapshot before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub address: String,
    pub delivered_bytes: u64,
    pub unsent_bytes: u64,
    /// For how long bytes waited for the network, on the connection where that was longest.
    pub network_seconds: f64,
    /// Likewise, for the receiver to make room.
    pub receiver_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NextTier {
    pub agent: String,
    pub host: String,
    pub silent_seconds: f64,
    /// The age of the oldest event that it holds, if it holds any.
    pub holding_seconds: Option<f64>,
    /// What holds back the source that the sink sends to.
    pub finding: Option<Finding>,
}

/// A sink of another flumen agent that sends to this one, or did in the last week.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Collector {
    pub agent: String,
    pub host: String,
    pub sink: String,
    /// Tells apart agents of one name on one host, and outlives their restarts.
    pub instance: String,
    /// Its IP address.
    pub address: String,
    /// The source here that it sends to.
    pub source: String,
    pub version: String,
    pub config_hash: String,
    pub rate: f64,
    /// The age of the oldest event that it has not delivered.
    pub lag_seconds: f64,
    /// What its sources have yet to read of their files.
    pub lag_bytes: u64,
    pub last_seen_ms: i64,
    pub is_silent: bool,
}
