//! Reads records where they lie.

use super::{CODEC_BITS, CONTROL, Compression, LOG_APPEND_TIME, MAGIC, TRANSACTIONAL, at};
use flumen_core::{Error, ErrorKind, Result};
use flumen_formats::varint;
use std::ops::Range;

/// The batches of a fetch. The broker may cut off the last one, which is then left out.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<RecordBatch<'_>>> {
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut bytes);
        // Older formats have their length and magic byte in the same places.
        if *rest.get(at::MAGIC)? != MAGIC {
            return Some(Err(Error::retry("the topic holds records in a format from before Kafka 0.11")));
        }
        let length = u32::from_be_bytes(field(rest, at::LENGTH)) as usize + at::LEADER_EPOCH;
        if length < at::RECORDS {
            return Some(Err(Error::retry("a record batch is shorter than its header")));
        }
        let (batch, after) = rest.split_at_checked(length)?;
        bytes = after;
        Some(Ok(RecordBatch::new(batch)))
    })
}

#[derive(Clone, Copy, Debug)]
pub struct RecordBatch<'a> {
    pub base_offset: i64,
    /// The offset after the batch, even if compaction has removed its last records.
    pub next_offset: i64,
    pub producer_id: i64,
    pub is_transactional: bool,
    /// It marks the end of a transaction.
    pub is_control: bool,
    /// The whole batch.
    pub bytes: &'a [u8],
}

impl<'a> RecordBatch<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let (base_offset, flags) = (i64::from_be_bytes(field(bytes, 0)), bytes[at::ATTRIBUTES + 1]);
        let offsets = i64::from(i32::from_be_bytes(field(bytes, at::LAST_OFFSET_DELTA))) + 1;
        Self {
            base_offset,
            next_offset: base_offset.wrapping_add(offsets),
            producer_id: i64::from_be_bytes(field(bytes, at::PRODUCER_ID)),
            is_transactional: flags & TRANSACTIONAL != 0,
            is_control: flags & CONTROL != 0,
            bytes,
        }
    }

    /// Whether its checksum is right.
    pub fn is_intact(&self) -> bool {
        flumen_core::checksum(&[&self.bytes[at::ATTRIBUTES..]]).to_be_bytes() == field(self.bytes, at::CRC)
    }

    /// Appends its records, decompressed, and returns where they are. If it fails, the buffer is as it was.
    pub fn unpack(&self, buffer: &mut Vec<u8>) -> Result<Range<usize>> {
        let (start, codec) = (buffer.len(), self.bytes[at::ATTRIBUTES + 1] & CODEC_BITS);
        if let Err(error) = Compression::decompress(codec, &self.bytes[at::RECORDS..], buffer) {
            buffer.truncate(start);
            return Err(Error::new(ErrorKind::Rejected, format_args!("a record batch does not unpack: {error}")));
        }
        Ok(start..buffer.len())
    }

    /// The records that [`Self::unpack`] put at `range`. An error is the last item.
    pub fn records<'b>(
        &self,
        buffer: &'b [u8],
        range: Range<usize>,
    ) -> impl Iterator<Item = Result<Record<'b>>> + use<'b> {
        let time = |place| i64::from_be_bytes(field(self.bytes, place));
        let append_time = (self.bytes[at::ATTRIBUTES + 1] & LOG_APPEND_TIME != 0).then(|| time(at::MAX_TIMESTAMP));
        let (base_offset, base_timestamp) = (self.base_offset, time(at::BASE_TIMESTAMP));
        let mut rest = Cursor { buffer: &buffer[..range.end], place: range.start };
        std::iter::from_fn(move || {
            if rest.place == rest.buffer.len() {
                return None;
            }
            let Some(record) = rest.record() else {
                rest.place = rest.buffer.len();
                return Some(Err(Error::new(ErrorKind::Rejected, "a record is malformed")));
            };
            let timestamp = append_time.unwrap_or(base_timestamp.wrapping_add(record.timestamp));
            Some(Ok(Record { offset: base_offset.wrapping_add(record.offset), timestamp, ..record }))
        })
    }
}

fn field<const N: usize>(bytes: &[u8], place: usize) -> [u8; N] {
    *bytes[place..].first_chunk().expect("the header is whole")
}

#[derive(Clone, Debug)]
pub struct Record<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    /// Where it is in the buffer.
    pub value: Option<Range<usize>>,
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// Each name and value, up to the first that is malformed.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = Cursor { buffer: self.headers, place: 0 };
        (0..rest.varint().unwrap_or(0)).map_while(move |_| Some((rest.bytes()??, rest.bytes()?)))
    }
}

struct Cursor<'a> {
    buffer: &'a [u8],
    place: usize,
}

impl<'a> Cursor<'a> {
    /// Its offset and timestamp count from the batch's.
    #[inline]
    fn record(&mut self) -> Option<Record<'a>> {
        let whole = self.range()??;
        // The first byte holds no flags yet.
        let mut inner = Self { buffer: &self.buffer[..whole.end], place: whole.start + 1 };
        let (timestamp, offset, key, value) = (inner.varint()?, inner.varint()?, inner.bytes()?, inner.range()?);
        Some(Record { offset, timestamp, key, value, headers: &inner.buffer[inner.place..] })
    }

    #[inline]
    fn varint(&mut self) -> Option<i64> {
        let mut rest = self.buffer.get(self.place..)?;
        let number = varint::take_signed(&mut rest)?;
        self.place = self.buffer.len() - rest.len();
        Some(number)
    }

    /// The inner `None` is Kafka's null.
    #[inline]
    fn range(&mut self) -> Option<Option<Range<usize>>> {
        let Ok(length) = usize::try_from(self.varint()?) else { return Some(None) };
        let start = self.place;
        self.place = start.checked_add(length).filter(|&end| end <= self.buffer.len())?;
        Some(Some(start..self.place))
    }

    #[inline]
    fn bytes(&mut self) -> Option<Option<&'a [u8]>> {
        Some(self.range()?.map(|range| &self.buffer[range]))
    }
}
