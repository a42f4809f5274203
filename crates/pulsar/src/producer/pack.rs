//! Turns events into entries, which is what a broker stores, with no allocation for each event.
//!
//! In an entry of several messages, each is the length of its metadata, that metadata, and its value. An entry of one
//! is the bare value, and has the key and the properties in its own metadata.

use super::Compression;
use super::routing::Router;
use crate::PulsarSink;
use flumen_core::Batch;
use flumen_core::limits::{KIB, MIB};
use flumen_formats::avro::binary::put_headers;
use prost::length_delimiter_len;
use std::collections::VecDeque;
use std::ops::Range;

/// Each message repeats its batch's headers, so a write may grow manyfold, and is packed in parts.
const BYTES_AT_ONCE: usize = 4 * MIB;
/// Java's producer leaves smaller entries plain too.
const LEAST_COMPRESSED_BYTES: usize = 4 * KIB;
const KEY_HEADER: &str = "key";

/// The numbers of fields: in an entry's metadata, in a message's, and in a property.
const ENTRY_PROPERTY: u8 = 4;
const ENTRY_KEY: u8 = 6;
const MESSAGE_PROPERTY: u8 = 1;
const MESSAGE_KEY: u8 = 2;
const MESSAGE_VALUE_BYTES: u8 = 3;
const PROPERTY_NAME: u8 = 1;
const PROPERTY_VALUE: u8 = 2;

/// Neighbours with the same headers.
pub struct Run {
    pub batch: usize,
    pub events: Range<usize>,
}

impl Run {
    pub fn all_of(batches: &[Batch]) -> VecDeque<Self> {
        let runs =
            batches.iter().enumerate().map(|(batch, it)| it.header_runs().map(move |events| Self { batch, events }));
        runs.flatten().collect()
    }
}

pub struct Entry {
    pub partition: usize,
    pub runs: Vec<Run>,
    pub events: usize,
    /// The key and the properties of its metadata, encoded.
    pub fields: Vec<u8>,
    pub payload: Vec<u8>,
    pub compression: Compression,
    pub plain_bytes: usize,
}

impl Entry {
    fn new(partition: usize) -> Self {
        let (runs, fields, payload) = Default::default();
        Self { partition, runs, events: 0, fields, payload, compression: Compression::None, plain_bytes: 0 }
    }

    fn finish(&mut self, batches: &[Batch]) {
        let (batch, first) = (&batches[self.runs[0].batch], self.runs[0].events.start);
        if let Some(key) = batch.header(first, KEY_HEADER) {
            put_text(&mut self.fields, ENTRY_KEY, key);
        }
        if self.events == 1 {
            put_properties(&mut self.fields, ENTRY_PROPERTY, batch, first);
            let metadata = u32::from_be_bytes(*self.payload.first_chunk().expect("a message begins with a length"));
            self.payload.drain(..4 + metadata as usize);
        }
        self.plain_bytes = self.payload.len();
    }

    pub fn compress(&mut self, compression: Compression) {
        if self.plain_bytes > LEAST_COMPRESSED_BYTES {
            (self.payload, self.compression) = (compression.compress(std::mem::take(&mut self.payload)), compression);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Packer {
    pub router: Router,
    /// Of an entry of several messages.
    pub max_bytes: usize,
    max_events: usize,
    by_key: bool,
    avro_format: bool,
}

/// What the events of one entry have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group<'a> {
    Key(&'a str),
    Partition(usize),
    Keyless,
}

impl Packer {
    pub fn new(settings: &PulsarSink, router: Router) -> Self {
        Self {
            router,
            max_bytes: (settings.max_batch_bytes.get() as usize).min(BYTES_AT_ONCE),
            max_events: if settings.batches { settings.max_batch_messages.0.get() as usize } else { 1 },
            by_key: settings.batches_by_key,
            avro_format: settings.avro_format,
        }
    }

    /// Takes runs from the front, up to a few megabytes.
    pub fn pack(&mut self, batches: &[Batch], runs: &mut VecDeque<Run>) -> Vec<Entry> {
        let (mut entries, mut open) = (Vec::<Entry>::new(), foldhash::HashMap::default());
        let (mut shape, mut packed) = (Shape::default(), 0);
        while let Some(mut run) = runs.pop_front() {
            let batch = &batches[run.batch];
            let key = batch.header(run.events.start, KEY_HEADER);
            shape.set(batch, run.events.start, key, self.avro_format);
            let (group, partition) = match key.map(|key| (key, self.router.of_key(key))) {
                Some((key, partition)) if self.by_key => (Group::Key(key), Some(partition)),
                Some((_, partition)) => (Group::Partition(partition), Some(partition)),
                None if self.router.partitions == 1 && !self.by_key => (Group::Partition(0), Some(0)),
                None => (Group::Keyless, None),
            };
            while !run.events.is_empty() && packed < BYTES_AT_ONCE {
                let place = *open.entry(group).or_insert_with(|| {
                    entries.push(Entry::new(partition.unwrap_or_else(|| self.router.of_keyless())));
                    entries.len() - 1
                });
                packed += self.fill(&mut entries[place], batch, &mut run, &shape);
                if !run.events.is_empty() {
                    open.remove(&group);
                }
            }
            if !run.events.is_empty() {
                runs.push_front(run);
                break;
            }
        }
        entries.iter_mut().for_each(|entry| entry.finish(batches));
        entries
    }

    /// Moves as many of the run's events as fit, and at least one if the entry is empty. Returns the bytes added.
    fn fill(&self, entry: &mut Entry, batch: &Batch, run: &mut Run, shape: &Shape) -> usize {
        let (first, mut bytes) = (run.events.start, entry.payload.len());
        let fitting = run.events.clone().take(self.max_events - entry.events).take_while(|&event| {
            let grown = bytes + shape.message_bytes(batch.body(event));
            let fits = grown <= self.max_bytes || bytes == 0;
            bytes = if fits { grown } else { bytes };
            fits
        });
        let (events, added) = (first..first + fitting.count(), bytes - entry.payload.len());
        if !events.is_empty() {
            entry.payload.reserve(added);
            events.clone().for_each(|event| shape.put(&mut entry.payload, batch.body(event)));
            (run.events.start, entry.events) = (events.end, entry.events + events.len());
            entry.runs.push(Run { batch: run.batch, events });
        }
        added
    }
}

/// All of a message but the body, encoded once for a run.
#[derive(Default)]
struct Shape {
    /// Lacks only the number that ends it, which is the value's length.
    metadata: Vec<u8>,
    /// The event's headers if the value is an `AvroFlumeEvent`, and otherwise empty.
    avro_headers: Vec<u8>,
}

impl Shape {
    fn set(&mut self, batch: &Batch, event: usize, key: Option<&str>, avro_format: bool) {
        self.metadata.clear();
        put_properties(&mut self.metadata, MESSAGE_PROPERTY, batch, event);
        if let Some(key) = key {
            put_text(&mut self.metadata, MESSAGE_KEY, key);
        }
        self.metadata.push(MESSAGE_VALUE_BYTES << 3);
        if avro_format {
            self.avro_headers.clear();
            put_headers(&mut self.avro_headers, batch, event);
        }
    }

    /// Avro writes a length doubled.
    #[inline]
    fn value_bytes(&self, body: &[u8]) -> usize {
        match self.avro_headers.len() {
            0 => body.len(),
            headers => headers + length_delimiter_len(2 * body.len()) + body.len(),
        }
    }

    #[inline]
    fn message_bytes(&self, body: &[u8]) -> usize {
        let value = self.value_bytes(body);
        4 + self.metadata.len() + length_delimiter_len(value) + value
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>, body: &[u8]) {
        let value = self.value_bytes(body);
        out.extend_from_slice(&((self.metadata.len() + length_delimiter_len(value)) as u32).to_be_bytes());
        out.extend_from_slice(&self.metadata);
        put_length(out, value);
        if !self.avro_headers.is_empty() {
            out.extend_from_slice(&self.avro_headers);
            put_length(out, 2 * body.len());
        }
        out.extend_from_slice(body);
    }
}

fn put_properties(out: &mut Vec<u8>, field: u8, batch: &Batch, event: usize) {
    let text_bytes = |text: &str| 1 + length_delimiter_len(text.len()) + text.len();
    for (name, value) in batch.headers(event) {
        begin_field(out, field, text_bytes(name) + text_bytes(value));
        put_text(out, PROPERTY_NAME, name);
        put_text(out, PROPERTY_VALUE, value);
    }
}

fn put_text(out: &mut Vec<u8>, field: u8, text: &str) {
    begin_field(out, field, text.len());
    out.extend_from_slice(text.as_bytes());
}

fn begin_field(out: &mut Vec<u8>, field: u8, bytes: usize) {
    out.push(field << 3 | 2);
    put_length(out, bytes);
}

#[inline]
fn put_length(out: &mut Vec<u8>, length: usize) {
    prost::encode_length_delimiter(length, out).expect("a vector grows");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::producer::{Hashing, Routing};

    fn packer() -> Packer {
        let router = Router { hashing: Hashing::JavaString, routing: Routing::RoundRobin, partitions: 3, next: 0 };
        Packer { router, max_bytes: 128 * KIB, max_events: 1000, by_key: true, avro_format: false }
    }

    #[test]
    fn allocations_are_for_entries_and_not_for_events() {
        let batches = [Batch::from_lines(b"a line of a log\n".repeat(20_000)).with_header("host", "web-1")];
        let (mut runs, mut entries) = (Run::all_of(&batches), Vec::new());
        let allocations = allocation_counter::measure(|| entries = packer().pack(&batches, &mut runs)).count_total;
        assert!(allocations < 60, "{allocations}");
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.events)), [1000; 20]);
        assert_eq!(Vec::from_iter(entries[..4].iter().map(|entry| entry.partition)), [0, 1, 2, 0]);
    }

    #[test]
    fn long_headers_on_short_events_are_packed_in_bounded_parts() {
        let batches = [Batch::from_lines(b"\n".repeat(2000)).with_header("long", &"x".repeat(10 * KIB))];
        let (mut runs, mut events) = (Run::all_of(&batches), Vec::new());
        while !runs.is_empty() {
            let entries = packer().pack(&batches, &mut runs);
            assert!(entries.iter().map(|entry| entry.plain_bytes).sum::<usize>() <= BYTES_AT_ONCE + 128 * KIB);
            events.extend(entries.into_iter().flat_map(|entry| entry.runs).flat_map(|run| run.events));
        }
        assert_eq!(events, Vec::from_iter(0..2000));
    }
}
