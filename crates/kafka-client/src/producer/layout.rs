//! How an event becomes a record.

use crate::records::{Shape, as_bytes, put_field};
use flumen_core::Batch;
use flumen_formats::avro::binary::put_headers;
use flumen_formats::varint::put_signed;
use std::borrow::Cow;
use std::ops::Range;

const KEY_HEADER: &str = "key";
const MAX_TOPIC_BYTES: usize = 249;

pub struct Layout {
    /// The topic that the configuration names. While it cannot be written, the producer fails.
    pub topic: String,
    /// Lets events choose other topics. Events for one that cannot be written are refused.
    pub topics: Option<Box<dyn Topics>>,
    /// The value is an `AvroFlumeEvent`, and not the body alone.
    pub flume_format: bool,
    pub partition_header: Option<String>,
    pub default_partition: Option<i32>,
    pub timestamp_header: Option<String>,
    /// An event's header, and the record header that gets its value.
    pub headers: Vec<(String, String)>,
}

pub trait Topics: Send {
    /// The event's topic, or why it has none. Asked once or twice for each run of events with the same headers.
    fn of<'a>(&'a mut self, batch: &'a Batch, event: usize) -> Result<&'a str, &'static str>;
    /// The headers that `of` reads.
    fn headers(&self) -> Vec<&str>;
}

impl Layout {
    pub fn new(topic: &str) -> Self {
        Self {
            topic: topic.into(),
            topics: None,
            flume_format: false,
            partition_header: None,
            default_partition: None,
            timestamp_header: None,
            headers: Vec::new(),
        }
    }

    /// The stretches of events whose records differ only in their bodies.
    pub(super) fn runs<'a>(&self, batch: &'a Batch) -> Box<dyn Iterator<Item = Range<usize>> + 'a> {
        if self.flume_format {
            return Box::new(batch.header_runs());
        }
        let mut names = self.routing_headers();
        names.push(KEY_HEADER);
        names.extend(self.timestamp_header.as_deref());
        names.extend(self.headers.iter().map(|(from, _)| from.as_str()));
        Box::new(batch.header_runs_of(&names))
    }

    /// Those that name a topic or a partition.
    pub(super) fn routing_headers(&self) -> Vec<&str> {
        self.topics.iter().flat_map(|topics| topics.headers()).chain(self.partition_header.as_deref()).collect()
    }

    pub(super) fn topic_of<'a>(&'a mut self, batch: &'a Batch, event: usize) -> Result<&'a str, &'static str> {
        self.topics.as_mut().map_or(Ok(&self.topic), |topics| topics.of(batch, event))
    }

    /// The partition that the event's header names.
    pub(super) fn partition_of(&self, batch: &Batch, event: usize) -> Result<Option<usize>, &'static str> {
        let text = self.partition_header.as_ref().and_then(|name| batch.header(event, name));
        text.map(|text| text.parse().map_err(|_| "the partition header is not a partition's number")).transpose()
    }

    /// Fills in the shape of the event's record, and returns its key.
    pub(super) fn shape<'a>(
        &self,
        batch: &'a Batch,
        event: usize,
        now_ms: i64,
        shape: &mut Shape,
    ) -> Option<Cow<'a, [u8]>> {
        let time = self.timestamp_header.as_ref().and_then(|name| batch.header(event, name)?.parse().ok());
        shape.timestamp = time.filter(|&ms| ms >= 0).unwrap_or(now_ms);

        let key = batch.header(event, KEY_HEADER).map(as_bytes);
        shape.key.clear();
        put_field(&mut shape.key, key.as_deref());

        shape.avro_headers.clear();
        if self.flume_format {
            put_headers(&mut shape.avro_headers, batch, event);
        }

        let mapped = || self.headers.iter().filter_map(|(from, to)| Some((to, batch.header(event, from)?)));
        shape.headers.clear();
        put_signed(&mut shape.headers, mapped().count() as i64);
        for (name, value) in mapped() {
            put_field(&mut shape.headers, Some(name.as_bytes()));
            put_field(&mut shape.headers, Some(&as_bytes(value)));
        }
        key
    }
}

/// Kafka's rule for names.
pub fn check_topic_name(name: &str) -> Result<(), &'static str> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if matches!(name, "" | "." | "..") || name.len() > MAX_TOPIC_BYTES || !name.bytes().all(is_legal) {
        return Err("a topic's name has 1 to 249 letters, digits, dots, dashes and underscores");
    }
    Ok(())
}

/// The partition that Java's producer gives a key: MurmurHash2 under Kafka's seed.
pub(super) fn partition_of_key(key: &[u8], partitions: usize) -> usize {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    ((hash ^ hash >> 15) & 0x7fff_ffff) as usize % partitions
}
