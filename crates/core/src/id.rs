//! The ids by which a batch is recognised when it is offered again.

use crate::counts::Hour;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Drawn at random at each start of whatever numbers batches, so that a cloned machine or a wiped folder can never
/// make new data look old.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Run(pub [u8; 16]);

impl Run {
    /// The run as seen behind one channel. Two channels of a source may meet again in a later tier, where neither
    /// copy must pass for a repeat of the other.
    pub fn through(self, channel: &str) -> Self {
        self.mixed(channel.as_bytes())
    }

    /// Another run, which is the same for the same bytes.
    pub fn mixed(self, with: &[u8]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(&[&self.0, with].concat()).to_le_bytes())
    }
}

impl fmt::Display for Run {
    /// A short form for messages and file names.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[..6].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Stands for the same events for ever. Other events, even slightly other ones, need another id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BatchId {
    pub run: Run,
    pub number: u64,
}

impl BatchId {
    /// For a source that replays: returns the next id of the run, and moves on. The number's upper half is the hour,
    /// so a batch that is read again after a crash counts in the same hour as it did before.
    pub fn take_next(&mut self, now_ms: i64) -> Self {
        let number = self.number.max(u64::from(Hour::of(now_ms).0) << 32);
        self.number = number + 1;
        Self { number, ..*self }
    }

    /// Of an id from [`Self::take_next`].
    pub fn hour(self) -> Option<Hour> {
        Some(Hour((self.number >> 32) as u32)).filter(|hour| hour.0 > 0)
    }
}

/// What travels with a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub id: BatchId,
    /// Every number of this run below the floor is confirmed or given up, so a ledger may forget them one by one.
    /// It drops whatever arrives below the floor later.
    pub floor: u64,
}

impl Stamp {
    pub const BYTES: usize = 32;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..16].copy_from_slice(&self.id.run.0);
        bytes[16..24].copy_from_slice(&self.id.number.to_le_bytes());
        bytes[24..].copy_from_slice(&self.floor.to_le_bytes());
        bytes
    }

    /// Panics if fewer than [`Self::BYTES`] remain.
    pub fn read(bytes: &mut impl bytes::Buf) -> Self {
        let run = Run(bytes.get_u128_le().to_le_bytes());
        Self { id: BatchId { run, number: bytes.get_u64_le() }, floor: bytes.get_u64_le() }
    }
}
