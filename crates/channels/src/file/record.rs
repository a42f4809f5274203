//! One batch in a segment: a head, its counts, then the packed batch, sealed if the segment has a key.
//! docs/formats.md has the layout.

use super::segment::{Segment, are_reachable};
use bytes::{Buf, BufMut, Bytes};
use flumen_core::batch::Packed;
use flumen_core::counts::{Counts, Tag};
use flumen_core::env::{Disk, File, Open};
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::limits::MIB;
use flumen_core::{Result, checksum};
use flumen_crypto::Key;
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub const HEAD_BYTES: usize = 8 + 4 + 4 + 24 + 8 + 4 + 8 + 1 + Stamp::BYTES + 4;

#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub payload_len: u32,
    pub payload_sum: u32,
    /// The channel's own id for the batch. Its number is the record's place in the log.
    pub id: BatchId,
    pub events_before: u64,
    pub events: u32,
    /// How many records had been synced when this one was written.
    pub synced_records: u64,
    pub sender: Option<Stamp>,
}

impl Head {
    pub fn encode(&self, salt: u64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEAD_BYTES);
        bytes.put_u64_le(salt);
        bytes.put_u32_le(self.payload_len);
        bytes.put_u32_le(self.payload_sum);
        bytes.put_slice(&self.id.run.0);
        bytes.put_u64_le(self.id.number);
        bytes.put_u64_le(self.events_before);
        bytes.put_u32_le(self.events);
        bytes.put_u64_le(self.synced_records);
        bytes.put_u8(self.sender.is_some().into());
        bytes.put_slice(&self.sender.unwrap_or_default().to_bytes());
        bytes.put_u32_le(checksum(&[&bytes]));
        bytes
    }

    fn decode(bytes: &[u8], salt: u64) -> Option<Self> {
        let (mut fields, mut sum) = bytes.get(..HEAD_BYTES)?.split_at(HEAD_BYTES - 4);
        let head = (sum.get_u32_le() == checksum(&[fields]) && fields.get_u64_le() == salt).then(|| Self {
            payload_len: fields.get_u32_le(),
            payload_sum: fields.get_u32_le(),
            id: BatchId { run: Run(fields.get_u128_le().to_le_bytes()), number: fields.get_u64_le() },
            events_before: fields.get_u64_le(),
            events: fields.get_u32_le(),
            synced_records: fields.get_u64_le(),
            sender: (fields.get_u8() != 0).then(|| Stamp::read(&mut fields)),
        });
        head.filter(|head| are_reachable([head.id.number, head.events_before, head.synced_records]))
    }

    pub fn events_after(&self) -> u64 {
        self.events_before + u64::from(self.events)
    }
}

/// Room for one tag and its figures.
const MAX_COUNTS_BYTES: usize = Tag::MAX_BYTES + 256;

/// They are not sealed, since a start must bring the ledger up to date without a key.
pub fn encode_counts(counts: &Counts) -> Vec<u8> {
    postcard::to_stdvec(counts).expect("writing to memory")
}

/// Authenticated along with a sealed batch, so that it opens under no other record's head.
pub fn sealing_context(id: BatchId) -> Vec<u8> {
    [&id.run.0[..], &id.number.to_le_bytes()].concat()
}

/// Walks a segment's records, and steps over damage.
pub struct Scanner {
    pub file: Arc<dyn File>,
    pub segment: Segment,
    pub offset: u64,
    /// Without it, sealed records are checked but give no batch.
    pub key: Option<Key>,
}

pub enum Step {
    /// With its batch if that was asked for.
    Record(Head, Option<Packed>),
    /// Bytes that are no good record, with their head if that is whole.
    Bad(Range<u64>, Option<Head>),
}

impl Scanner {
    pub fn open(disk: &dyn Disk, segment: &Segment, how: Open) -> io::Result<Self> {
        let file = disk.open(&segment.path, how)?;
        file.read_far_ahead();
        Ok(Self { file, segment: segment.clone(), offset: 0, key: None })
    }

    /// `None` at the end. Only the batches of `wanted` records are read and checked.
    pub fn step(&mut self, wanted: impl FnOnce(&Head) -> bool) -> io::Result<Option<Step>> {
        let start = self.offset;
        if start >= self.segment.len {
            return Ok(None);
        }
        let Some(head) = Head::decode(&self.read(start, HEAD_BYTES)?, self.segment.salt) else {
            self.offset = self.find_head(start + 1)?;
            return Ok(Some(Step::Bad(start..self.offset, None)));
        };
        let end = start + HEAD_BYTES as u64 + u64::from(head.payload_len);
        let step = if wanted(&head) {
            let payload = self.read(start + HEAD_BYTES as u64, head.payload_len as usize)?;
            let is_whole = payload.len() == head.payload_len as usize && checksum(&[&payload]) == head.payload_sum;
            let step = if is_whole { self.record(head, payload).map_err(io::Error::other)? } else { None };
            step.unwrap_or(Step::Bad(start..end.min(self.segment.len), Some(head)))
        } else {
            Step::Record(head, None)
        };
        self.offset = end;
        Ok(Some(step))
    }

    /// `None` is damage, and an error a newer format.
    fn record(&self, head: Head, mut payload: Vec<u8>) -> Result<Option<Step>> {
        let Ok((_, batch)) = postcard::take_from_bytes::<Counts>(&payload) else { return Ok(None) };
        let start = payload.len() - batch.len();
        let plain = match (&self.segment.key, &self.key) {
            (None, _) => Some(0..batch.len()),
            (Some(_), Some(key)) => {
                Key::check_version(batch)?;
                key.open(&sealing_context(head.id), &mut payload[start..])
            }
            (Some(_), None) => return Ok(Some(Step::Record(head, None))),
        };
        let Some(packed) = plain.map(|plain| Bytes::from(payload).slice(start..).slice(plain)) else { return Ok(None) };
        Packed::check_version(&packed)?;
        Ok(Packed::parse(packed).ok().map(|packed| Step::Record(head, Some(packed))))
    }

    /// Of the record that the last step gave.
    pub fn counts(&self, head: &Head) -> io::Result<Counts> {
        let len = head.payload_len as usize;
        Ok(postcard::from_bytes(&self.read(self.offset - len as u64, len.min(MAX_COUNTS_BYTES))?).unwrap_or_default())
    }

    /// Up to `len` bytes, and none beyond what is synced.
    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.read_at(offset, len.min(self.segment.len.saturating_sub(offset) as usize), &mut bytes)?;
        Ok(bytes)
    }

    /// The offset of the next good head, or the segment's end.
    fn find_head(&self, from: u64) -> io::Result<u64> {
        let Segment { salt, len, .. } = self.segment;
        for start in (from..len).step_by(MIB) {
            let bytes = self.read(start, MIB + HEAD_BYTES)?;
            let is_head = |&at: &usize| Head::decode(&bytes[at..], salt).is_some();
            if let Some(at) = memchr::memmem::find_iter(&bytes, &salt.to_le_bytes()).find(is_head) {
                return Ok(start + at as u64);
            }
        }
        Ok(len)
    }
}
