//! Writes records with no allocation for each.

use super::{Compression, MAGIC, TRANSACTIONAL, at};
use flumen_formats::varint::{put_signed, signed_len};

/// A record's length, attributes, timestamp and offset, and two more lengths in its value.
const MOST_OVERHEAD: usize = 5 + 1 + 10 + 5 + 5 + 5;

/// All of a record but the body, encoded once for a run of events with the same headers.
#[derive(Default)]
pub struct Shape {
    pub timestamp: i64,
    /// With its length.
    pub key: Vec<u8>,
    /// The event's headers if the value is an `AvroFlumeEvent`, and otherwise empty.
    pub avro_headers: Vec<u8>,
    /// The record's own, with their count.
    pub headers: Vec<u8>,
}

impl Shape {
    #[inline]
    pub fn most_bytes(&self, body: &[u8]) -> usize {
        MOST_OVERHEAD + self.key.len() + self.avro_headers.len() + self.headers.len() + body.len()
    }
}

/// A record batch that is being filled.
pub struct Writer {
    bytes: Vec<u8>,
    count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl Writer {
    pub const HEADER_BYTES: usize = at::RECORDS;

    pub fn with_capacity(record_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(at::RECORDS + record_bytes);
        bytes.resize(at::RECORDS, 0);
        Self { bytes, count: 0, base_timestamp: 0, max_timestamp: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The timestamp must not be negative.
    #[inline]
    pub fn push(&mut self, shape: &Shape, body: &[u8]) {
        if self.count == 0 {
            self.base_timestamp = shape.timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(shape.timestamp);
        let (delay, offset, is_avro) =
            (shape.timestamp - self.base_timestamp, self.count.into(), !shape.avro_headers.is_empty());
        let value = body.len() + if is_avro { shape.avro_headers.len() + signed_len(body.len() as i64) } else { 0 };
        let numbers = 1 + signed_len(delay) + signed_len(offset) + signed_len(value as i64);

        let out = &mut self.bytes;
        put_signed(out, (numbers + shape.key.len() + value + shape.headers.len()) as i64);
        out.push(0);
        put_signed(out, delay);
        put_signed(out, offset);
        put_short(out, &shape.key);
        put_signed(out, value as i64);
        if is_avro {
            put_short(out, &shape.avro_headers);
            put_signed(out, body.len() as i64);
        }
        out.extend_from_slice(body);
        put_short(out, &shape.headers);
        self.count += 1;
    }

    /// The batch, which still needs its [`seal`].
    pub fn finish(self, compression: Compression) -> Vec<u8> {
        let mut bytes = self.bytes;
        if compression != Compression::None {
            bytes = compression.compress(vec![0; at::RECORDS], &bytes[at::RECORDS..]);
        }
        let length = (bytes.len() - at::LEADER_EPOCH) as u32;
        set(&mut bytes, at::LENGTH, length.to_be_bytes());
        set(&mut bytes, at::LEADER_EPOCH, (-1_i32).to_be_bytes());
        bytes[at::MAGIC] = MAGIC;
        bytes[at::ATTRIBUTES + 1] = compression.code();
        set(&mut bytes, at::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        set(&mut bytes, at::BASE_TIMESTAMP, self.base_timestamp.to_be_bytes());
        set(&mut bytes, at::MAX_TIMESTAMP, self.max_timestamp.to_be_bytes());
        set(&mut bytes, at::COUNT, self.count.to_be_bytes());
        bytes
    }
}

/// Names the batch's producer and its place in that producer's sequence, and sums it. May be done again.
pub fn seal(batch: &mut [u8], producer_id: i64, epoch: i16, sequence: i32, is_transactional: bool) {
    set(batch, at::PRODUCER_ID, producer_id.to_be_bytes());
    set(batch, at::PRODUCER_EPOCH, epoch.to_be_bytes());
    set(batch, at::BASE_SEQUENCE, sequence.to_be_bytes());
    batch[at::ATTRIBUTES + 1] |= if is_transactional { TRANSACTIONAL } else { 0 };
    let sum = flumen_core::checksum(&[&batch[at::ATTRIBUTES..]]);
    set(batch, at::CRC, sum.to_be_bytes());
}

fn set<const N: usize>(batch: &mut [u8], place: usize, field: [u8; N]) {
    batch[place..place + N].copy_from_slice(&field);
}

/// Bytes after their length, or null.
pub fn put_field(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_signed(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// Most of these are one byte, which is not worth a call to memcpy.
#[inline]
fn put_short(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes {
        [byte] => out.push(*byte),
        _ => out.extend_from_slice(bytes),
    }
}
