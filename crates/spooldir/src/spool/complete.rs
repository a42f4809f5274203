//! Renames, marks or deletes the files of which everything is confirmed.

use super::Spool;
use crate::FILES_COMPLETED;
use crate::folder::is_gone;
use crate::positions::{Change, FileId, Known, Stage};
use flumen_core::env::Disk;
use flumen_core::replay::ReplaysFiles;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

impl Spool {
    /// Returns whether it recorded any. A file that has changed, or is open for writing again, is left to a scan.
    pub(super) fn find_delivered(&self, disk: &dyn Disk) -> bool {
        let state = self.journal.state();
        let unconfirmed = state.unconfirmed_from();
        let mut files = state.files_where(|id, known| known.stage == Stage::Read && !unconfirmed.contains_key(&id));
        drop(state);
        files.retain(|(_, known)| self.is_unchanged(disk, known).unwrap_or(false));
        let paths: Vec<_> = files.iter().map(|(_, known)| self.folder.path(&known.name)).collect();
        let delivered = files.iter().zip(disk.have_writers(&paths)).filter(|(_, has_writer)| !has_writer);
        delivered.map(|((id, _), _)| self.journal.append(Change::Delivered(*id))).count() > 0
    }

    fn is_unchanged(&self, disk: &dyn Disk, known: &Known) -> io::Result<bool> {
        Ok(self.folder.version(disk, &known.name)? == Some(known.version))
    }

    /// The journal must be synced. A file that cannot be completed stays in it, and so is not sent again.
    pub(super) fn complete_delivered(&mut self, disk: &dyn Disk) {
        let files = self.journal.state().files_where(|_, known| known.stage == Stage::Delivered);
        let (mut by_folder, mut ready) = (BTreeMap::<PathBuf, Vec<FileId>>::new(), BTreeSet::new());
        let mut failure = None;
        for (id, known) in files {
            match self.complete(disk, &known, &mut ready) {
                Ok(()) => by_folder.entry(self.folder.changed_by(&known.name)).or_default().push(id),
                Err(error) => {
                    failure
                        .get_or_insert_with(|| format!("cannot complete {:?}: {error}", self.folder.path(&known.name)));
                }
            }
        }
        for (folder, ids) in by_folder {
            match disk.sync_folder(&folder) {
                Err(error) if !is_gone(&error) => failure = Some(format!("cannot sync {folder:?}: {error}")),
                _ => {
                    self.stats.add(FILES_COMPLETED, ids.len() as u64);
                    ids.into_iter().for_each(|id| self.journal.append(Change::Forgot(id)));
                }
            }
        }
        failure.into_iter().for_each(|message| self.fail(message));
    }

    fn complete(&self, disk: &dyn Disk, known: &Known, ready: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        if self.is_unchanged(disk, known)?
            && let Some(other) = self.folder.complete(disk, &known.name, self.env.now_ms(), ready)?
        {
            log::info!(target: self.stats.label(), "the name {:?} was used before, so the file is now {other:?}", &*known.name);
        }
        Ok(())
    }
}
