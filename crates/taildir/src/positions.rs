//! What the journal holds: how far each file was read, and what each unconfirmed id stands for.

use crate::content::Mark;
use bytes::Bytes;
use flumen_core::counts::Vanished;
use flumen_core::id::BatchId;
use flumen_core::journal::State;
use flumen_core::replay::{Replays, ReplaysFiles};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Of two generations of a file, the older has the lower number.
pub type FileId = u64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Positions {
    /// The groups that are past their first start.
    pub groups: Vec<String>,
    /// Flume's position file has one of these checksums, unless someone else has written it.
    pub exported: [u64; 2],
    pub files: BTreeMap<FileId, Known>,
    pub unconfirmed: BTreeMap<BatchId, Sent>,
    /// Until a channel has counted them.
    pub vanished: Vec<Vanished>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    /// The path by which its group first named it. Headers come from this, so that renaming changes no event.
    pub path: Name,
    /// Where it really lies.
    pub folder: Name,
    /// The name that it and its other generations were written under.
    pub base: Name,
    /// Whether `path` is a link to `base`.
    pub is_linked: bool,
    pub inode: u64,
    pub mark: Mark,
    /// The most that it is known to hold.
    pub len: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    pub file: FileId,
    /// For the log, should the file be forgotten first.
    pub path: Name,
    #[serde(deserialize_with = "within_a_file")]
    pub range: Range<u64>,
    /// Of the bytes, and of the settings that made events of them.
    pub checksum: u64,
}

/// Any other range makes its record count as damaged.
fn within_a_file<'de, D: Deserializer<'de>>(stored: D) -> Result<Range<u64>, D::Error> {
    let range = Range::<u64>::deserialize(stored)?;
    let is_possible = range.start <= range.end && i64::try_from(range.end).is_ok();
    is_possible.then_some(range).ok_or_else(|| D::Error::custom("no file has this range"))
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// Flume has run since, so its position file is the truth.
    Reset,
    Groups(Vec<String>),
    Exported([u64; 2]),
    File(FileId, Known),
    Forgot(FileId),
    /// To this length, while it waited for its turn.
    Grew(FileId, u64),
    Read {
        id: BatchId,
        sent: Sent,
        mark: Mark,
        len: u64,
    },
    Replaced {
        old: BatchId,
        id: BatchId,
        sent: Sent,
    },
    /// Confirmed, or given up.
    Settled(BatchId),
    Vanished(Vanished),
    /// The first so many of the vanished.
    Counted(usize),
}

impl State for Positions {
    type Change = Change;
    const VERSION: u32 = 1;

    fn apply(&mut self, change: Change) {
        match change {
            Change::Reset => *self = Self::default(),
            Change::Groups(groups) => self.groups = groups,
            Change::Exported(checksums) => self.exported = checksums,
            Change::File(file, known) => drop(self.files.insert(file, known)),
            Change::Forgot(file) => drop(self.files.remove(&file)),
            Change::Grew(file, len) => self.files.get_mut(&file).into_iter().for_each(|known| known.len = len),
            Change::Read { id, sent, mark, len } => {
                if let Some(known) = self.files.get_mut(&sent.file) {
                    (known.mark, known.len) = (mark, len);
                }
                self.unconfirmed.insert(id, sent);
            }
            Change::Replaced { old, id, sent } => {
                self.unconfirmed.remove(&old);
                self.unconfirmed.insert(id, sent);
            }
            Change::Vanished(loss) => self.vanished.push(loss),
            Change::Counted(losses) => drop(self.vanished.drain(..losses.min(self.vanished.len()))),
            Change::Settled(id) => drop(self.unconfirmed.remove(&id)),
        }
    }
}

impl Replays for Positions {
    type Sent = Sent;

    fn unconfirmed(&self) -> &BTreeMap<BatchId, Sent> {
        &self.unconfirmed
    }

    fn settled(id: BatchId) -> Change {
        Change::Settled(id)
    }
}

impl ReplaysFiles for Positions {
    fn starts(sent: &Sent) -> impl Iterator<Item = (FileId, u64)> {
        [(sent.file, sent.range.start)].into_iter()
    }

    fn vanished(&self) -> &[Vanished] {
        &self.vanished
    }

    fn counted(losses: usize) -> Change {
        Change::Counted(losses)
    }
}

/// A path or file name, which need not be UTF-8. Clones share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(Bytes);

impl Name {
    pub fn new(name: impl AsRef<OsStr>) -> Self {
        Self(Bytes::copy_from_slice(name.as_ref().as_bytes()))
    }
}

impl std::ops::Deref for Name {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_range_that_no_file_has_is_unreadable() {
        for (start, end, is_read) in [(3, 3, true), (4, 3, false), (0, u64::MAX, false)] {
            let stored = serde_json::to_vec(&Sent { file: 0, path: Name::new("a"), range: start..end, checksum: 0 });
            assert_eq!(serde_json::from_slice::<Sent>(&stored.unwrap()).is_ok(), is_read);
        }
    }
}
