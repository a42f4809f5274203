//! The properties that only a producer has.

use crate::records::Compression;
use flumen_core::error::printable;
use flumen_core::settings;
use flumen_core::settings::{Check, Millis, Section, Value};
use std::num::NonZeroU64;

settings! {
    /// The keys under `kafka.producer.` that a consumer does not have.
    pub struct ProducerSettings as "producer" {
        /// Who must have a record before it counts as delivered.
        pub acks: Acks = "acks" or "all",
        /// Whether the broker drops a batch that a retry repeats. On if `acks` is `all` and the cluster allows it.
        pub(super) idempotence: Option<bool> = "enable.idempotence",
        /// Turns on transactions.
        pub transactional_id: Option<String> = "transactional.id",
        /// The broker aborts a transaction that stays open for this long.
        pub(super) transaction_timeout: Millis = "transaction.timeout.ms" or "60000",
        /// How long the producer retries before it reports a failure.
        pub(super) delivery_timeout: Millis = "delivery.timeout.ms" or "120000",
        /// The largest request, and so the largest record.
        pub(super) max_request_bytes: NonZeroU64 = "max.request.size" or "1048576",
        /// The codec of record batches.
        codec: Compression = "compression.type" or "none",
        /// From 1 to 9, or -1 for the default.
        gzip_level: i64 = "compression.gzip.level" or "-1",
        /// Up to 22.
        zstd_level: i64 = "compression.zstd.level" or "3",
        /// One of Kafka's own partitioners.
        partitioner_class: Option<Partitioner> = "partitioner.class",
        /// Spread records with a key as if they had none.
        ignores_keys: bool = "partitioner.ignore.keys" or "false",
        /// Only Flume's default.
        key_serializer: Option<String> = "key.serializer",
        /// Only Flume's default.
        value_serializer: Option<String> = "value.serializer",
    }
    unneeded {
        "batch.size" => "a record batch takes what is waiting",
        "linger.ms" => "a record batch takes what is waiting",
        "buffer.memory" => "events wait in the channel",
        "max.block.ms" => "events wait in the channel",
        "retries" => "it retries until delivery.timeout.ms",
        "max.in.flight.requests.per.connection" => "sequence numbers keep the order of the batches in flight",
        "compression.lz4.level" => "lz4 runs at its fast level",
        "partitioner.adaptive.partitioning.enable" => "partitions with a leader take turns",
        "partitioner.availability.timeout.ms" => "partitions with a leader take turns",
    }
}

impl Check for ProducerSettings {
    fn check(&self, section: &mut Section) {
        let needs_all = self.idempotence == Some(true) || self.transactional_id.is_some();
        match self.acks {
            Acks::All => {}
            _ if needs_all => section.error("acks", "must be all for idempotence and transactions", "remove it"),
            _ => section.warn("acks", "lets a broker's failure lose events, and a retry repeat them", "set it to all"),
        }
        if self.transactional_id.is_some() && self.idempotence == Some(false) {
            section.error("enable.idempotence", "must be true for transactions", "remove it");
        }
        if !matches!(self.gzip_level, -1 | 1..=9) {
            section.error("compression.gzip.level", "must be from 1 to 9, or -1", "");
        }
        if !(-131_072..=22).contains(&self.zstd_level) {
            section.error("compression.zstd.level", "must be from -131072 to 22", "");
        }
        for (key, class, stock) in [
            ("key.serializer", &self.key_serializer, "StringSerializer"),
            ("value.serializer", &self.value_serializer, "ByteArraySerializer"),
        ] {
            let stock = format!("org.apache.kafka.common.serialization.{stock}");
            if let Some(class) = class.as_ref().filter(|&class| *class != stock) {
                let message = format_args!("flumen cannot run the Java class {}", printable(class));
                section.error(key, message, format_args!("remove the key to write as {stock} does"));
            }
        }
    }
}

impl ProducerSettings {
    pub(super) fn compression(&self) -> Compression {
        match self.codec {
            Compression::Gzip(_) if self.gzip_level > 0 => Compression::Gzip(self.gzip_level as i32),
            Compression::Zstd(_) => Compression::Zstd(self.zstd_level as i32),
            codec => codec,
        }
    }

    pub(super) fn partitioner(&self) -> Partitioner {
        self.partitioner_class.unwrap_or(if self.ignores_keys { Partitioner::Sticky } else { Partitioner::ByKey })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None = 0,
    Leader = 1,
    All = -1,
}

impl Value for Acks {
    const EXPECTS: &'static str = "all, -1, 1 or 0";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "0" => Ok(Self::None),
            "1" => Ok(Self::Leader),
            "all" | "-1" => Ok(Self::All),
            _ => Err(String::new()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioner {
    /// Sticky for records without a key.
    ByKey,
    Sticky,
    RoundRobin,
}

impl Value for Partitioner {
    const EXPECTS: &'static str = "Kafka's DefaultPartitioner, UniformStickyPartitioner or RoundRobinPartitioner";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.strip_prefix("org.apache.kafka.clients.producer.") {
            Some("internals.DefaultPartitioner") => Ok(Self::ByKey),
            Some("UniformStickyPartitioner") => Ok(Self::Sticky),
            Some("RoundRobinPartitioner") => Ok(Self::RoundRobin),
            _ => Err(format!("flumen cannot run the Java class {}", printable(text))),
        }
    }
}
