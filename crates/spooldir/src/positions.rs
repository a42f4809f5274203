//! What the journal holds: the files that were begun and are not yet completed, and what each unconfirmed id stands for.

use flumen_core::counts::Vanished;
use flumen_core::env::Metadata;
use flumen_core::id::BatchId;
use flumen_core::journal::State;
use flumen_core::replay::{Replays, ReplaysFiles};
use flumen_taildir::{Mark, Name};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;

pub type FileId = u64;

#[derive(Default, Serialize, Deserialize)]
pub struct Positions {
    /// The checksum of the last of Flume's trackers that this source took over or wrote.
    pub tracker: u64,
    /// Above the id of every file and the turn of every batch so far.
    pub next: u64,
    pub files: BTreeMap<FileId, Known>,
    pub unconfirmed: BTreeMap<BatchId, Sent>,
    /// Until a channel has counted them.
    pub vanished: Vec<Vanished>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    /// Its path below the folder.
    pub name: Name,
    /// Headers come from this, so that renaming changes no event.
    pub first_name: Name,
    pub version: Version,
    /// How far it was read.
    pub mark: Mark,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Reading,
    /// To the end of that version.
    Read,
    /// All of it is confirmed. It may be gone already, so any other version under its name is another file.
    Delivered,
}

/// A file as long as nobody writes to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub len: u64,
    pub modified_ns: i64,
    pub inode: u64,
}

impl From<Metadata> for Version {
    fn from(Metadata { len, modified_ns, inode, .. }: Metadata) -> Self {
        Self { len, modified_ns, inode }
    }
}

/// One batch: a part of a large file, or many small files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    /// Batches are replayed in this order.
    pub turn: u64,
    #[serde(deserialize_with = "forwards")]
    pub parts: Vec<Part>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub file: FileId,
    pub from: Mark,
    pub to: Mark,
    pub is_last: bool,
    /// Of the bytes, and of the settings that made events of them.
    pub checksum: u64,
}

/// A part that runs backwards makes its record count as damaged.
fn forwards<'de, D: Deserializer<'de>>(stored: D) -> Result<Vec<Part>, D::Error> {
    let parts = Vec::<Part>::deserialize(stored)?;
    let are_possible = parts.iter().all(|part| part.from.position <= part.to.position);
    are_possible.then_some(parts).ok_or_else(|| D::Error::custom("a part runs backwards"))
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// Flume has run since, so its tracker is the truth.
    Reset,
    Tracker(u64),
    File(FileId, Known),
    Delivered(FileId),
    Forgot(FileId),
    Read(BatchId, #[serde(deserialize_with = "forwards")] Vec<Part>),
    Settled(BatchId),
    Vanished(Vanished),
    /// The first so many of the vanished.
    Counted(usize),
    /// It cannot be replayed, so its parts count as unread.
    Withdrawn(BatchId),
}

impl State for Positions {
    type Change = Change;
    const VERSION: u32 = 1;

    fn apply(&mut self, change: Change) {
        match change {
            Change::Reset => *self = Self::default(),
            Change::Tracker(checksum) => self.tracker = checksum,
            Change::File(file, known) => {
                self.next = self.next.max(file.saturating_add(1));
                self.files.insert(file, known);
            }
            Change::Delivered(file) => self.change(file, |known| known.stage = Stage::Delivered),
            Change::Forgot(file) => drop(self.files.remove(&file)),
            Change::Read(id, parts) => {
                for part in &parts {
                    let stage = if part.is_last { Stage::Read } else { Stage::Reading };
                    self.change(part.file, |known| (known.mark, known.stage) = (part.to, stage));
                }
                self.unconfirmed.insert(id, Sent { turn: self.next, parts });
                self.next = self.next.saturating_add(1);
            }
            Change::Vanished(loss) => self.vanished.push(loss),
            Change::Counted(losses) => drop(self.vanished.drain(..losses.min(self.vanished.len()))),
            Change::Settled(id) => drop(self.unconfirmed.remove(&id)),
            Change::Withdrawn(id) => {
                for part in self.unconfirmed.remove(&id).into_iter().flat_map(|sent| sent.parts) {
                    self.change(part.file, |known| {
                        if part.from.position <= known.mark.position {
                            (known.mark, known.stage) = (part.from, Stage::Reading);
                        }
                    });
                }
            }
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
        sent.parts.iter().map(|part| (part.file, part.from.position))
    }

    fn vanished(&self) -> &[Vanished] {
        &self.vanished
    }

    fn counted(losses: usize) -> Change {
        Change::Counted(losses)
    }
}

impl Positions {
    fn change(&mut self, file: FileId, how: impl FnOnce(&mut Known)) {
        self.files.get_mut(&file).map(how);
    }

    pub fn files_where(&self, wanted: impl Fn(FileId, &Known) -> bool) -> Vec<(FileId, Known)> {
        self.files.iter().filter(|(id, known)| wanted(**id, known)).map(|(id, known)| (*id, known.clone())).collect()
    }
}
