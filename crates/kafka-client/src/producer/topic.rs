//! One topic's partitions, and the record batches that wait for each.

use crate::records::{Compression, Shape, Writer};
use bytes::Bytes;
use flumen_core::Batch;
use flumen_core::limits::KIB;
use std::collections::VecDeque;
use std::ops::Range;
use tokio::time::Instant;

/// Within the default `message.max.bytes` of every version of Kafka.
const MAX_CHUNK_BYTES: usize = 1_000_000;
/// How far a record batch's buffer is sized ahead of the events at hand.
const RECORD_OVERHEAD_GUESS: usize = 12;

pub struct TopicQueue {
    /// Otherwise events chose it.
    pub is_configured: bool,
    /// By partition, or why the topic cannot be written.
    pub leaders: Result<Vec<Option<i32>>, String>,
    pub looked_up: Instant,
    /// At least as many as `leaders`.
    pub partitions: Vec<Partition>,
    /// A record batch takes no further record beyond this. It falls when the broker says "too large".
    pub chunk_bytes: usize,
    /// The partition that gets records without a key, and how many bytes it has had in this turn.
    turn: (usize, usize),
}

#[derive(Default)]
pub struct Partition {
    /// Of the next record that the broker has not acknowledged.
    pub sequence: i32,
    /// When the broker did so last, unless something was sent since.
    pub acknowledged_at: Option<Instant>,
    pub chunks: VecDeque<Chunk>,
    /// Not yet compressed. The last may take more.
    filling: Vec<(Writer, Selection)>,
}

/// A record batch, and the events in it.
pub struct Chunk {
    pub bytes: Bytes,
    pub plain_bytes: usize,
    pub events: Selection,
}

/// Stretches of events, each with the place of its batch.
#[derive(Default)]
pub struct Selection(Vec<(u32, Range<u32>)>);

impl Selection {
    pub fn add(&mut self, batch: u32, events: Range<u32>) {
        match self.0.last_mut() {
            Some((last, stretch)) if *last == batch && stretch.end == events.start => stretch.end = events.end,
            _ => self.0.push((batch, events)),
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, events)| events.len()).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().flat_map(|(batch, events)| events.clone().map(|event| (*batch, event)))
    }
}

/// A batch's place, the batch, and some of its events.
type Events<'a> = (u32, &'a Batch, Range<usize>);

impl TopicQueue {
    /// What a partition gets in one turn.
    pub const STICKY_BYTES: usize = 256 * KIB;

    pub fn new(is_configured: bool, max_request_bytes: usize, random: u64) -> Self {
        Self {
            is_configured,
            leaders: Ok(Vec::new()),
            looked_up: Instant::now(),
            partitions: Vec::new(),
            chunk_bytes: max_request_bytes.min(MAX_CHUNK_BYTES),
            turn: (usize::from(random as u16), 0),
        }
    }

    pub fn set_leaders(&mut self, leaders: Result<Vec<Option<i32>>, String>) {
        (self.leaders, self.looked_up) = (leaders, Instant::now());
        self.partitions.resize_with(self.count().max(self.partitions.len()), Partition::default);
    }

    pub fn count(&self) -> usize {
        self.leaders.as_ref().map_or(0, Vec::len)
    }

    pub fn leader(&self, partition: usize) -> Option<i32> {
        *self.leaders.as_ref().ok()?.get(partition)?
    }

    /// Moves on to the next partition that has a leader, or else just to the next.
    pub fn take_turn(&mut self) {
        let count = self.count().max(1);
        let mut following = (1..=count).map(|step| (self.turn.0 + step) % count);
        let next = following.find(|&partition| self.leader(partition).is_some());
        self.turn = (next.unwrap_or((self.turn.0 + 1) % count), 0);
    }

    /// As [`Self::append`], to the partition whose turn it is. A turn lasts for `turn_bytes`.
    pub fn append_in_turn(&mut self, events: Events, shape: &Shape, turn_bytes: usize) -> usize {
        if self.turn.1 >= turn_bytes || self.turn.0 >= self.count() {
            self.take_turn();
        }
        let (batch, start) = (events.1, events.2.start);
        let added = self.append(self.turn.0, events, shape, turn_bytes - self.turn.1);
        self.turn.1 += batch.body_bytes(start..start + added) + added * shape.most_bytes(&[]);
        added
    }

    /// Adds the first event, and those after it that fit in the same record batch, until it has added `enough` bytes.
    /// Returns how many.
    pub fn append(&mut self, partition: usize, (place, batch, events): Events, shape: &Shape, enough: usize) -> usize {
        let (limit, filling) = (self.chunk_bytes, &mut self.partitions[partition].filling);
        let first = shape.most_bytes(batch.body(events.start));
        if filling.last().is_none_or(|(writer, _)| writer.len() + first > limit) {
            let likely = (first - shape.most_bytes(&[]) + RECORD_OVERHEAD_GUESS).saturating_mul(events.len());
            let capacity = likely.min(enough.saturating_add(first)).min(limit).max(first);
            filling.push((Writer::with_capacity(capacity), Selection::default()));
        }
        let (writer, selection) = filling.last_mut().expect("there is one now");
        let (mut end, mut added_bytes) = (events.start, 0);
        while end < events.end && added_bytes < enough {
            let body = batch.body(end);
            let bytes = shape.most_bytes(body);
            if end > events.start && writer.len() + bytes > limit {
                break;
            }
            writer.push(shape, body);
            (end, added_bytes) = (end + 1, added_bytes + bytes);
        }
        selection.add(place, events.start as u32..end as u32);
        end - events.start
    }

    /// Compresses what was appended, and lines it up to be sent.
    pub fn close(&mut self, compression: Compression) {
        for Partition { chunks, filling, .. } in &mut self.partitions {
            for (writer, events) in filling.drain(..) {
                chunks.push_back(Chunk { plain_bytes: writer.len(), bytes: writer.finish(compression).into(), events });
            }
        }
    }

    /// Removes the partitions that the topic no longer has, and returns what waited for them.
    pub fn take_strays(&mut self) -> impl Iterator<Item = Chunk> {
        let count = self.leaders.as_ref().map_or(self.partitions.len(), Vec::len);
        self.partitions.drain(count..).flat_map(|partition| partition.chunks)
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.iter().all(|partition| partition.chunks.is_empty())
    }

    pub fn clear(&mut self) {
        for Partition { chunks, filling, .. } in &mut self.partitions {
            (*chunks, *filling) = Default::default();
        }
    }
}
