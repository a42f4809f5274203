//! Flume's checkpoint: its queue of pointers at one moment, and the transactions that were open then.

use super::logs::read_if_there;
use super::proto::Fields;
use super::records::Pointer;
use flumen_core::env::{Disk, File, Open};
use md5::{Digest, Md5};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

const QUEUE: &str = "checkpoint";
const META: &str = "checkpoint.meta";
const OPEN_PUTS: &str = "inflightputs";
const OPEN_TAKES: &str = "inflighttakes";
/// A backup counts only while this file exists.
pub const BACKUP_MARKER: &str = "backupComplete";
/// Removed in this order, they never leave a part that Flume would trust.
pub const FILES: [&str; 6] = [BACKUP_MARKER, QUEUE, "checkpoint.snappy", META, OPEN_PUTS, OPEN_TAKES];

/// The queue's file is big-endian numbers, and this many come before its ring of pointers.
const HEAD_SLOTS: u64 = 1029;
const SLOTS_AT_ONCE: u64 = 8192;

/// The pointers of each transaction, ascending.
pub type Transactions = BTreeMap<u64, Vec<Pointer>>;

/// The default is the moment before any record.
#[derive(Default)]
pub struct Checkpoint {
    /// It covers the records up to this one.
    pub order: u64,
    pub queue: Option<Ring>,
    pub open_puts: Transactions,
    pub open_takes: Transactions,
}

/// The part of the queue that is yet to be read.
pub struct Ring {
    file: Arc<dyn File>,
    capacity: u64,
    head: u64,
    pub len: u64,
}

impl Checkpoint {
    /// `None` if it is missing, half written or damaged.
    pub fn read(disk: &dyn Disk, folder: &Path) -> io::Result<Option<Self>> {
        let file = match disk.open(&folder.join(QUEUE), Open::Read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let (mut head, capacity) = (Vec::new(), (file.metadata()?.len / 8).saturating_sub(HEAD_SLOTS));
        file.read_at(0, 5 * 8, &mut head)?;
        let [meta, puts, takes] = [META, OPEN_PUTS, OPEN_TAKES].map(|name| read_if_there(disk, &folder.join(name)));
        let (meta, puts, takes) = (meta?, puts?, takes?);
        let parse = || {
            let [3, order, _, _, 0] = slots(&head).collect::<Vec<_>>()[..] else { return None };
            let meta = Fields::delimited(&meta).filter(|meta| meta.u64(2) == Some(order))?;
            let ring = Ring { file, capacity, head: meta.u32(4)?.into(), len: meta.u32(3)?.into() };
            let queue = Some(Some(ring).filter(|ring| ring.len <= capacity && ring.head < capacity)?);
            Some(Self { order, queue, open_puts: transactions(&puts)?, open_takes: transactions(&takes)? })
        };
        Ok(parse())
    }
}

impl Ring {
    /// The next few, oldest first.
    pub fn read(&mut self) -> io::Result<Vec<Pointer>> {
        let (count, mut bytes) = (self.len.min(self.capacity - self.head).min(SLOTS_AT_ONCE), Vec::new());
        if self.file.read_at((HEAD_SLOTS + self.head) * 8, count as usize * 8, &mut bytes)? < count as usize * 8 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        (self.head, self.len) = ((self.head + count) % self.capacity, self.len - count);
        Ok(slots(&bytes).map(Pointer::from).collect())
    }
}

fn slots(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|slot| u64::from_be_bytes(*slot))
}

/// An MD5 of the rest, then each transaction's id, count and pointers.
fn transactions(bytes: &[u8]) -> Option<Transactions> {
    let mut all = Transactions::new();
    if bytes.is_empty() {
        return Some(all);
    }
    let (_, rest) = bytes.split_at_checked(16).filter(|(sum, rest)| **sum == Md5::digest(rest)[..])?;
    let mut slots = slots(rest);
    while let Some((id, count)) = slots.next().zip(slots.next()) {
        let pointers = all.entry(id).or_default();
        pointers.extend(slots.by_ref().take(count as usize).map(Pointer::from));
        pointers.sort();
    }
    Some(all)
}
