//! The records of one of Flume's logs: a marker, a length, and three messages (header, body, empty footer).

use super::logs::FlumeLog;
use super::proto::{Fields, delimited, varint};
use aws_lc_rs::cipher::EncryptionContext;
use flumen_core::env::{Disk, File, Open};
use flumen_core::limits::{KIB, MAX_EVENT_BYTES, MIB};
use std::io;
use std::sync::Arc;

const RECORD: u8 = 0x7f;
/// By Flume's `fcintegritytool`.
const BLANKED: u8 = 0;
/// What a log is filled with beforehand.
pub const UNUSED: u8 = 0x80;
const FRAME_BYTES: u64 = 5;
/// A rollback is the shortest record.
const LEAST_PAYLOAD: usize = 26;
const MOST_PAYLOAD: usize = MAX_EVENT_BYTES + 16 * MIB;
pub const LEAST_RECORD_BYTES: u32 = FRAME_BYTES as u32 + LEAST_PAYLOAD as u32;
/// Holds all of any record but a put.
const START_BYTES: usize = 48;
const WINDOW_BYTES: usize = 256 * KIB;

/// Where a put lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer {
    pub log: u32,
    pub offset: u32,
}

impl From<u64> for Pointer {
    fn from(packed: u64) -> Self {
        Self { log: (packed >> 32) as u32, offset: packed as u32 }
    }
}

#[derive(Clone, Copy)]
pub struct Record {
    pub at: Pointer,
    pub transaction: u64,
    /// Orders the records of all logs.
    pub order: u64,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Put,
    Take(Pointer),
    Rollback,
    Commit,
}

/// What a pointer leads to.
pub enum Put<'a> {
    /// The record's body.
    Found(&'a [u8]),
    Blanked,
    Damaged,
}

pub struct Records {
    log: FlumeLog,
    file: Arc<dyn File>,
    window: Vec<u8>,
    window_start: u64,
    /// Flume starts its counter anew for each record, so one key stream serves them all.
    key_stream: Vec<u8>,
    decrypted: Vec<u8>,
}

impl Records {
    pub fn open(disk: &dyn Disk, log: &FlumeLog) -> io::Result<Self> {
        let (window, key_stream, decrypted) = Default::default();
        let file = disk.open(&log.path, Open::Read)?;
        Ok(Self { log: log.clone(), file, window, window_start: 0, key_stream, decrypted })
    }

    /// The first record from `offset` on, which moves past it. The flag says that bad bytes came before it. Bad bytes
    /// that nothing follows are a torn write, whose transaction was never committed.
    pub fn next(&mut self, offset: &mut u64) -> io::Result<Option<(Record, bool)>> {
        let mut follows_damage = false;
        while *offset < self.log.len {
            match self.frame(*offset)? {
                Some((BLANKED, len)) if !follows_damage => {
                    *offset += FRAME_BYTES + len as u64;
                    continue;
                }
                Some((RECORD, len)) if let Some(record) = self.record(*offset, len)? => {
                    *offset += FRAME_BYTES + len as u64;
                    return Ok(Some((record, follows_damage)));
                }
                None if !follows_damage && self.bytes(*offset, 16)?.iter().all(|&byte| byte == UNUSED) => break,
                _ => follows_damage = true,
            }
            let ahead = self.bytes(*offset + 1, 4 * KIB)?;
            *offset += 1 + memchr::memchr(RECORD, ahead).unwrap_or(ahead.len()) as u64;
        }
        Ok(None)
    }

    /// Whether its first records make sense. A single one that does not may be torn.
    pub fn is_legible(&mut self) -> io::Result<bool> {
        let (mut offset, mut illegible) = (0, 0);
        while illegible < 1000
            && let Some((RECORD, len)) = self.frame(offset)?
        {
            if self.record(offset, len)?.is_some() {
                return Ok(true);
            }
            (offset, illegible) = (offset + FRAME_BYTES + len as u64, illegible + 1);
        }
        Ok(illegible < 2)
    }

    pub fn put(&mut self, offset: u32) -> io::Result<Put<'_>> {
        Ok(match self.frame(offset.into())? {
            Some((RECORD, len)) => {
                let body = delimited(self.payload(offset.into(), len)?).and_then(|(_, rest)| delimited(rest));
                body.map_or(Put::Damaged, |(body, _)| Put::Found(body))
            }
            Some((BLANKED, _)) => Put::Blanked,
            _ => Put::Damaged,
        })
    }

    /// The marker, and the length of the payload if that can be one.
    fn frame(&mut self, offset: u64) -> io::Result<Option<(u8, usize)>> {
        let &[marker, a, b, c, d] = self.bytes(offset, FRAME_BYTES as usize)? else { return Ok(None) };
        let len = u32::from_be_bytes([a, b, c, d]) as usize;
        Ok((len >= LEAST_PAYLOAD && offset + FRAME_BYTES + len as u64 <= self.log.len).then_some((marker, len)))
    }

    fn record(&mut self, offset: u64, len: usize) -> io::Result<Option<Record>> {
        let at = Pointer { log: self.log.number, offset: offset as u32 };
        Ok(Record::parse(at, self.payload(offset, len.min(START_BYTES))?, len))
    }

    /// The first `len` bytes of it, in clear. None of one that no batch could hold.
    fn payload(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        let len = if len > MOST_PAYLOAD { 0 } else { len };
        let stored = self.load(offset + FRAME_BYTES, len)?;
        let Some((key, counter)) = &self.log.key else { return Ok(&self.window[stored]) };
        if self.key_stream.len() < len {
            self.key_stream = vec![0; len.next_power_of_two()];
            let counter = EncryptionContext::Iv128(counter.into());
            key.less_safe_encrypt(&mut self.key_stream, counter).map_err(io::Error::other)?;
        }
        self.decrypted.clear();
        self.decrypted.extend(self.window[stored].iter().zip(&self.key_stream).map(|(byte, mask)| byte ^ mask));
        Ok(&self.decrypted)
    }

    /// Fewer at the end of the file.
    fn bytes(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        self.load(offset, len).map(|range| &self.window[range])
    }

    /// Brings them into the window, and returns where they are in it.
    fn load(&mut self, offset: u64, len: usize) -> io::Result<std::ops::Range<usize>> {
        let end = (offset + len as u64).min(self.log.len).max(offset);
        if offset < self.window_start || end > self.window_start + self.window.len() as u64 {
            self.window.clear();
            self.window_start = offset;
            self.file.read_at(offset, len.max(WINDOW_BYTES), &mut self.window)?;
        }
        Ok((offset - self.window_start) as usize..((end - self.window_start) as usize).min(self.window.len()))
    }
}

impl Record {
    /// From the start of a payload of `len` bytes.
    fn parse(at: Pointer, start: &[u8], len: usize) -> Option<Self> {
        let (header, rest) = delimited(start)?;
        let (header, (body_len, body)) = (Fields(header), varint(rest)?);
        if start.len() - body.len() + body_len + 1 != len {
            return None;
        }
        let action = match (header.u32(1)?, Fields(body)) {
            (1, _) => Action::Put,
            _ if body.last() != Some(&0) => return None,
            (2, body) => Action::Take(Pointer { log: body.u32(1)?, offset: body.u32(2)? }),
            (3, _) if body_len == 0 => Action::Rollback,
            (4, body) if matches!(body.u32(1), Some(1 | 2)) => Action::Commit,
            _ => return None,
        };
        Some(Self { at, transaction: header.u64(2)?, order: header.u64(3)?, action })
    }
}
