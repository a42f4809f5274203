//! The properties of Java's consumer.

use super::assign::Assignor;
use flumen_core::settings;
use flumen_core::settings::{Check, Commas, Millis, Section, Value};
use std::num::NonZeroU64;

settings! {
    /// The keys below `kafka.consumer.`, besides those that all Kafka clients have.
    pub struct ConsumerSettings as "consumer" {
        /// The group whose members share the partitions and the offsets.
        pub group: String = "group.id" or "flume",
        /// Makes this a static member: it does not leave the group when it stops.
        pub(super) instance: Option<String> = "group.instance.id",
        /// Where to begin in a partition for which the group has no offset.
        pub reset: Option<Reset> = "auto.offset.reset",
        /// With `read_committed`, the records of aborted and open transactions are not read.
        pub(super) isolation: Isolation = "isolation.level" or "read_uncommitted",
        /// The assignors that this member accepts, the preferred one first.
        pub(super) assignors: Commas<Assignor> = "partition.assignment.strategy"
            or "RangeAssignor, RoundRobinAssignor, CooperativeStickyAssignor",
        /// How long the group waits for a silent member before others get its partitions.
        pub(super) session_timeout: Millis = "session.timeout.ms" or "10000",
        /// Also how soon this member learns of a rebalance.
        pub(super) heartbeat_interval: Millis = "heartbeat.interval.ms" or "1000",
        /// How long the group waits for this member during a rebalance.
        pub rebalance_timeout: Millis = "max.poll.interval.ms" or "300000",
        /// A broker holds back its answer until it has this many bytes.
        pub(super) fetch_min_bytes: u64 = "fetch.min.bytes" or "1",
        /// The longest that it holds the answer back.
        pub(super) fetch_max_wait: Millis = "fetch.max.wait.ms" or "500",
        /// The most in one answer. A larger record batch is still read.
        pub(super) fetch_max_bytes: NonZeroU64 = "fetch.max.bytes" or "4194304",
        /// The most of one partition in one answer.
        pub(super) partition_max_bytes: NonZeroU64 = "max.partition.fetch.bytes" or "4194304",
        /// Let the broker create a listed topic that does not exist.
        pub(super) creates_topics: bool = "allow.auto.create.topics" or "true",
        /// Keep Kafka's own topics from matching a pattern.
        pub(super) excludes_internal: bool = "exclude.internal.topics" or "true",
    }
    unneeded {
        "enable.auto.commit" => "offsets are committed once the channel has the events",
        "auto.commit.interval.ms" => "offsets are committed twice a second",
        "max.poll.records" => "batches grow with the load",
        "check.crcs" => "checksums are always checked",
        "client.rack" => "records are read from the leader",
        "default.api.timeout.ms" => "calls are retried until they succeed",
        "key.deserializer" => "keys are read as text",
        "value.deserializer" => "values are read as bytes",
    }
}

impl Check for ConsumerSettings {
    fn check(&self, section: &mut Section) {
        for (key, stock) in
            [("key.deserializer", "StringDeserializer"), ("value.deserializer", "ByteArrayDeserializer")]
        {
            let stock = format!("org.apache.kafka.common.serialization.{stock}");
            if section.take(key).is_some_and(|class| class != stock) {
                section.error(key, format_args!("flumen runs no Java classes, and reads as {stock} does"), "remove it");
            }
        }
        if self.heartbeat_interval.0.is_zero() || self.heartbeat_interval.0 >= self.session_timeout.0 {
            section.error("heartbeat.interval.ms", "must be above 0 and below session.timeout.ms", "use a third of it");
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    Earliest,
    Latest,
    /// Wait for an operator to set the offset.
    None,
}

impl Value for Reset {
    const EXPECTS: &'static str = "earliest, latest or none";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            "none" => Ok(Self::None),
            _ => Err(String::new()),
        }
    }
}

/// As the protocol numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

impl Value for Isolation {
    const EXPECTS: &'static str = "read_uncommitted or read_committed";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text {
            "read_uncommitted" => Ok(Self::Uncommitted),
            "read_committed" => Ok(Self::Committed),
            _ => Err(String::new()),
        }
    }
}
