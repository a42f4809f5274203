//! Events that were set aside: dead letters, which wait for an operator, and postponed events, which wait for
//! their folder.
//!
//! Each sink, and each source or channel that rejects events, has a folder of append-only files. A ledger has each file's length and how far it has been replayed,
//! both written with checkpoints, so an event is set aside once and replayed once.

mod letter;
mod letterbox;
mod seal;
mod store;

pub use letter::{Letter, LetterFile};
pub(crate) use letterbox::{Keeper, KeptLetterbox, Letterbox, Owner};
pub use seal::{Ciphers, Seal};
pub(crate) use store::{Replay, Store};

use async_trait::async_trait;
use flumen_core::component::{Lender, Note, NoteChange, Notebook};
use flumen_core::env::Disk;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Begins the keys of the store's notes, which share the ledger with the sink's own.
pub const NOTE_PREFIX: &str = "dead-letters/";

/// What the events that a stop has left wait for, in the place of a folder.
pub(crate) const NEXT_START: &str = "the next start";

const OF_SINKS: &str = "dead-letters";

/// A sink's folder, in its channel's home.
pub fn folder(channel_home: &Path, sink: &str) -> PathBuf {
    channel_home.join(OF_SINKS).join(crate::as_file_name(sink))
}

/// A source's or a channel's folder, given its own state folder.
pub fn own_folder(state_dir: &Path) -> PathBuf {
    state_dir.join("rejected")
}

/// Every folder that may hold letters in a component's state folder or a channel's home, whoever its owner was.
pub fn folders_in(disk: &dyn Disk, home: &Path) -> Vec<PathBuf> {
    let parent = home.join(OF_SINKS);
    let of_sinks = disk.list(&parent).unwrap_or_default().into_iter().map(|entry| parent.join(entry.name));
    of_sinks.chain([own_folder(home)]).collect()
}

pub fn has_letters(disk: &dyn Disk, folder: &Path) -> flumen_core::Result<bool> {
    Ok(LetterFile::list(disk, folder)?.iter().any(|file| file.bytes > 0))
}

/// No component will replay what these folders hold.
pub fn warn_of_strays(disk: &dyn Disk, folders: impl IntoIterator<Item = PathBuf>) {
    for folder in folders.into_iter().filter(|folder| has_letters(disk, folder).unwrap_or(false)) {
        let cure = "configure it again under that name to replay them, or delete the folder";
        log::warn!("{} holds undelivered events of a component that is gone; {cure}", folder.display());
    }
}

/// The sink's notes without the store's.
pub(crate) fn hidden_from_sink(lender: Arc<dyn Lender>) -> Arc<dyn Notebook> {
    Arc::new(SinkNotebook(lender))
}

struct SinkNotebook(Arc<dyn Lender>);

#[async_trait]
impl Notebook for SinkNotebook {
    fn siblings_note(&self, key: &str) -> Option<Note> {
        self.0.siblings_note(key)
    }

    fn notes(&self) -> BTreeMap<String, Note> {
        let mut notes = self.0.notes();
        notes.retain(|key, _| !key.starts_with(NOTE_PREFIX));
        notes
    }

    fn change(&self, changes: Vec<NoteChange>) {
        self.0.change(changes);
    }

    async fn sync(&self) {
        self.0.sync().await;
    }
}
