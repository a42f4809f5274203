//! Gathers the events of one file into blocks.

use crate::avro::Schema;
use crate::{Format, Records, SyncMarker, sequence_file};
use bytes::Bytes;
use flumen_core::Batch;
use flumen_core::limits::KIB;
use std::collections::VecDeque;
use std::ops::Range;

/// Below this, copying costs less than another piece in a vectored write.
const SHORTEST_SLICE: usize = 4 * KIB;
const MOST_ROOM: usize = 64 * KIB;

pub struct Encoder {
    format: Format,
    marker: SyncMarker,
    block_bytes: usize,
    /// Until the first block takes it.
    header: Option<Vec<u8>>,
    /// The block that is being filled.
    records: Vec<u8>,
    count: usize,
    /// What the next block begins with, so that it is not copied again and again as it grows.
    room: usize,
    ended: VecDeque<Block>,
}

/// A stretch of whole events.
pub struct Block {
    format: Format,
    marker: SyncMarker,
    /// Only the file's first block has one, which may be empty.
    header: Option<Vec<u8>>,
    records: Bytes,
    count: usize,
}

impl Encoder {
    /// `schema` is that of the bodies, if they are Avro data.
    pub fn new(format: Format, schema: Option<&Schema>, marker: SyncMarker) -> Self {
        let (header, block_bytes) = match (format.records, format.codec) {
            (Records::Text(_), codec) => (Vec::new(), codec.map_or(usize::MAX, |codec| codec.block_bytes())),
            (Records::Avro(avro), _) => (avro.header(schema, &marker), avro.block_bytes),
            (Records::SequenceFile(values), None) => (values.header(None, &marker), sequence_file::PLAIN_BLOCK_BYTES),
            (Records::SequenceFile(values), codec) => {
                (values.header(codec, &marker), sequence_file::COMPRESSED_BLOCK_BYTES)
            }
        };
        let (records, count, room, ended) = Default::default();
        Self { format, marker, block_bytes, header: Some(header), records, count, room, ended }
    }

    /// `now_ms` is the key in a SequenceFile of an event without a timestamp.
    #[inline]
    pub fn add(&mut self, batch: &Batch, events: Range<usize>, now_ms: i64) {
        if let Format { records: Records::Text(text), codec: None } = self.format
            && batch.body_bytes(events.clone()) >= SHORTEST_SLICE
            && let Some(records) = text.whole(batch, events.clone())
        {
            self.end_block();
            return self.push_block(records, events.len());
        }
        if self.count == 0 {
            self.records.reserve(self.room);
        }
        for event in events {
            if self.count > 0 && self.records.len() + batch.body(event).len() >= self.block_bytes {
                // One full block is likely to be followed by another.
                let room = self.records.capacity();
                self.end_block();
                self.records.reserve(room.min(self.block_bytes + KIB));
            }
            match self.format.records {
                Records::Text(text) => text.put(batch, event, &mut self.records),
                Records::SequenceFile(values) => values.put(batch, event, now_ms, &mut self.records),
                Records::Avro(avro) => avro.datum.put(batch, event, &mut self.records),
            }
            self.count += 1;
        }
    }

    /// The memory that [`Self::end_block`] would hand on.
    pub fn held_bytes(&self) -> usize {
        self.records.capacity()
    }

    /// Ends the block that is being filled, if it has an event.
    pub fn end_block(&mut self) {
        if self.count > 0 {
            let (records, count) = (std::mem::take(&mut self.records), std::mem::take(&mut self.count));
            // A block that is to be compressed may wait for long, and its room counts as held meanwhile.
            self.room = if self.format.compresses() { 0 } else { MOST_ROOM.min(records.len() + records.len() / 2) };
            self.push_block(records.into(), count);
        }
    }

    /// The oldest block that is full, or was ended.
    pub fn next_block(&mut self) -> Option<Block> {
        self.ended.pop_front()
    }

    fn push_block(&mut self, records: Bytes, count: usize) {
        let (format, marker, header) = (self.format, self.marker, self.header.take());
        self.ended.push_back(Block { format, marker, header, records, count });
    }
}

impl Block {
    /// Its bytes in the file. Heavy if [`Format::compresses`].
    pub fn encode(self) -> Vec<Bytes> {
        let Self { format, marker, header, records, count } = self;
        let (is_first, mut header) = (header.is_some(), header.unwrap_or_default());
        let mut pieces = match (format.records, format.codec) {
            (Records::Text(_), _) => vec![records],
            (Records::Avro(avro), _) => avro.block(header, records, count, &marker),
            (Records::SequenceFile(_), None) => vec![header.into(), records, sequence_file::escaped(&marker).into()],
            (Records::SequenceFile(_), Some(codec)) => {
                sequence_file::put_compressed(&records, codec, &marker, &mut header);
                return vec![trimmed(header)];
            }
        };
        let Some(codec) = format.codec else { return pieces };
        let plain = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
        let mut out = if is_first { codec.beginning() } else { Vec::new() };
        // Even a file of empty bodies must show its codec.
        if is_first || !plain.is_empty() {
            codec.compress(&plain, &mut out);
        }
        vec![trimmed(out)]
    }
}

/// A codec asks for more room than its input takes, and the result may wait for earlier blocks.
pub(crate) fn trimmed(mut bytes: Vec<u8>) -> Bytes {
    bytes.shrink_to_fit();
    bytes.into()
}
