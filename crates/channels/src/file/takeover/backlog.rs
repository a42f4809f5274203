//! The events that Flume has left, oldest first, as batches that are the same each time the same files are read.
//!
//! The queue is never held in memory. A first pass marks what was taken after the checkpoint. The second goes through
//! the takes that were open at the checkpoint, its queue, and the puts committed since, and passes over the marked.

use super::checkpoint::{Checkpoint, Ring};
use super::commits::Commits;
use super::logs::Logs;
use super::proto::Fields;
use super::records::{LEAST_RECORD_BYTES, Pointer, Put, Records};
use crc_fast::CrcAlgorithm;
use flumen_core::Batch;
use flumen_core::batch::{EventHeaders, Span};
use flumen_core::env::Disk;
use flumen_core::limits::{BATCH_TARGET_BYTES, MAX_EVENT_BYTES, MAX_HEADERS};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

const MOST_OPEN_LOGS: usize = 16;

pub struct Backlog {
    /// How many there were at first. Damage can make it inexact.
    pub events: u64,
    /// Where records that were not read through a pointer are damaged. Each place may have held events.
    pub damage: BTreeSet<Pointer>,
    logs: Readers,
    taken: Taken,
    in_hand: std::vec::IntoIter<Pointer>,
    queue: Option<Ring>,
    commits: Commits,
}

#[derive(Default)]
pub struct Part {
    pub events: Batch,
    /// The events that are damaged or missing.
    pub unreadable: Vec<Pointer>,
}

impl Backlog {
    pub fn new(disk: &dyn Disk, logs: Logs, checkpoint: Checkpoint) -> io::Result<Self> {
        let (mut first_pass, mut taken) = (Commits::new(disk, &logs, &checkpoint)?, Taken::default());
        let open_takes = checkpoint.open_takes.values().flatten();
        let mut puts = open_takes.clone().count() as u64 + checkpoint.queue.as_ref().map_or(0, |queue| queue.len);
        while let Some(transaction) = first_pass.next(disk)? {
            puts += transaction.puts.len() as u64;
            let is_there = |put: &Pointer| logs.get(&put.log).is_some_and(|log| u64::from(put.offset) < log.len);
            transaction.takes.into_iter().filter(is_there).for_each(|put| taken.insert(put));
        }
        let commits = Commits::new(disk, &logs, &checkpoint)?;
        let mut logs = Readers { logs, open: BTreeMap::new() };
        // Flume keeps these in no order.
        let mut held = open_takes.map(|&put| Ok((logs.order_of(disk, put)?, put))).collect::<io::Result<Vec<_>>>()?;
        held.sort();
        Ok(Self {
            events: puts.saturating_sub(taken.count()),
            damage: first_pass.damage,
            in_hand: Vec::from_iter(held.into_iter().map(|(_, put)| put)).into_iter(),
            queue: checkpoint.queue,
            logs,
            taken,
            commits,
        })
    }

    /// After an error, the backlog is of no more use.
    pub fn next(&mut self, disk: &dyn Disk) -> io::Result<Option<Part>> {
        let (mut builder, mut unreadable, mut bytes) = (Builder::default(), Vec::new(), 0);
        while bytes < BATCH_TARGET_BYTES
            && let Some(put) = self.next_pointer(disk)?
        {
            bytes += LEAST_RECORD_BYTES as usize;
            match self.logs.of(disk, put)?.map_or(Ok(Put::Damaged), |log| log.put(put.offset))? {
                Put::Found(body) if builder.add(body).is_some() => bytes += body.len(),
                Put::Found(_) | Put::Damaged => unreadable.push(put),
                Put::Blanked => {}
            }
        }
        let events = Batch::from_spans(builder.bodies, builder.spans).with_event_headers(builder.headers);
        Ok((bytes > 0).then_some(Part { events, unreadable }))
    }

    fn next_pointer(&mut self, disk: &dyn Disk) -> io::Result<Option<Pointer>> {
        loop {
            if let Some(put) = self.in_hand.find(|&put| !self.taken.contains(put)) {
                return Ok(Some(put));
            }
            let more = match self.queue.as_mut().filter(|queue| queue.len > 0) {
                Some(queue) => Some(queue.read()?),
                None => self.commits.next(disk)?.map(|transaction| transaction.puts),
            };
            let Some(more) = more else { return Ok(None) };
            self.in_hand = more.into_iter();
        }
    }
}

struct Readers {
    logs: Logs,
    open: BTreeMap<u32, Records>,
}

impl Readers {
    /// `None` if the log is missing.
    fn of(&mut self, disk: &dyn Disk, put: Pointer) -> io::Result<Option<&mut Records>> {
        if self.open.len() >= MOST_OPEN_LOGS && !self.open.contains_key(&put.log) {
            self.open.pop_first();
        }
        Ok(match (self.open.entry(put.log), self.logs.get(&put.log)) {
            (Entry::Occupied(open), _) => Some(open.into_mut()),
            (Entry::Vacant(place), Some(log)) => Some(place.insert(Records::open(disk, log)?)),
            (Entry::Vacant(_), None) => None,
        })
    }

    fn order_of(&mut self, disk: &dyn Disk, put: Pointer) -> io::Result<u64> {
        let found = self.of(disk, put)?.map(|log| log.next(&mut put.offset.into())).transpose()?;
        Ok(found.flatten().map_or(0, |(record, _)| record.order))
    }
}

/// For each log, a bit for each place where a record can begin: 4 MB for a gigabyte. Flume deletes the logs that it has
/// delivered, so this does not grow with the backlog.
#[derive(Default)]
struct Taken(BTreeMap<u32, Vec<u64>>);

impl Taken {
    fn place(put: Pointer) -> (usize, u64) {
        let bit = put.offset / LEAST_RECORD_BYTES;
        (bit as usize / 64, 1 << (bit % 64))
    }

    fn insert(&mut self, put: Pointer) {
        let (words, (word, bit)) = (self.0.entry(put.log).or_default(), Self::place(put));
        words.resize(words.len().max(word + 1), 0);
        words[word] |= bit;
    }

    fn contains(&self, put: Pointer) -> bool {
        let (word, bit) = Self::place(put);
        self.0.get(&put.log).and_then(|words| words.get(word)).is_some_and(|word| word & bit != 0)
    }

    fn count(&self) -> u64 {
        self.0.values().flatten().map(|word| u64::from(word.count_ones())).sum()
    }
}

#[derive(Default)]
struct Builder {
    bodies: Vec<u8>,
    spans: Vec<Span>,
    headers: EventHeaders,
    /// The encoded headers of the event before.
    previous: Option<Vec<u8>>,
}

impl Builder {
    /// Adds a put's event, unless it is damaged.
    fn add(&mut self, put: &[u8]) -> Option<()> {
        let mut checksum = Fields(put);
        let (1, event) = checksum.next()? else { return None };
        let mut headers_end = Fields(event);
        let mut fields = headers_end;
        let body = loop {
            match fields.next()? {
                (1, _) => headers_end = fields,
                (2, body) if fields.0.is_empty() && body.len() <= MAX_EVENT_BYTES => break body,
                _ => return None,
            }
        };
        // Old versions of Flume wrote none.
        if !checksum.0.is_empty() && checksum.u64(2)? != crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, body) {
            return None;
        }
        self.add_headers(&event[..event.len() - headers_end.0.len()])?;
        self.spans.push((self.bodies.len()..self.bodies.len() + body.len()).into());
        self.bodies.extend_from_slice(body);
        self.bodies.push(b'\n');
        Some(())
    }

    fn add_headers(&mut self, encoded: &[u8]) -> Option<()> {
        if self.previous.as_deref() == Some(encoded) {
            self.headers.repeat();
            return Some(());
        }
        let pairs = Fields(encoded).map(|(_, header)| {
            let (name, value) = (Fields(header).bytes(1)?, Fields(header).bytes(2).unwrap_or_default());
            str::from_utf8(name).ok().zip(str::from_utf8(value).ok())
        });
        pairs.clone().try_fold(0, |count, pair| pair.map(|_| count + 1)).filter(|&count| count <= MAX_HEADERS)?;
        self.headers.push(pairs.flatten());
        encoded.clone_into(self.previous.get_or_insert_default());
        Some(())
    }
}
