//! Takes over Flume's tracker at the start, and writes one at a clean stop. None lies there in between, since Flume
//! would apply a stale one to the next file of that name.

use super::Spool;
use crate::folder::is_gone;
use crate::positions::{Change, Stage};
use crate::tracker::{FILE_NAME, Tracker};
use flumen_core::env::Disk;
use flumen_core::replay::ReplaysFiles;
use flumen_core::{Doing, Result};
use flumen_taildir::Name;
use std::io;
use std::path::{Path, PathBuf};
use twox_hash::XxHash3_64;

impl Spool {
    fn tracker_path(&self) -> PathBuf {
        self.folder.tracker_dir.join(FILE_NAME)
    }

    /// Returns whether there is a tracker to remove once the journal is synced.
    pub fn import(&mut self, disk: &dyn Disk) -> Result<bool> {
        let path = self.tracker_path();
        let bytes = match disk.read(&path) {
            Err(error) if is_gone(&error) => return Ok(false),
            read => read.doing(|| format!("cannot read {}", path.display()))?,
        };
        if XxHash3_64::oneshot(&bytes) == self.journal.state().tracker {
            return Ok(true);
        }
        let Some(Tracker { file, offset }) = Tracker::parse(&bytes) else {
            log::warn!(target: self.stats.label(), "{} is empty or damaged, and is passed over", path.display());
            return Ok(true);
        };
        // Sources may share a tracker folder.
        let (file, folder) = (Path::new(&file), &self.settings.folder);
        let name = file.strip_prefix(&folder.as_given).or(file.strip_prefix(&folder.path));
        let Some(name) = name.ok().filter(|name| self.folder.takes(name)).map(Name::new) else { return Ok(false) };

        let resumed = self.resumed(disk, &name, offset).doing(|| format!("cannot resume {file:?}"))?;
        self.journal.append(Change::Reset);
        self.replays.clear();
        resumed.into_iter().for_each(|change| self.journal.append(change));
        self.journal.append(Change::Tracker(XxHash3_64::oneshot(&bytes)));
        Ok(true)
    }

    fn resumed(&self, disk: &dyn Disk, name: &Name, offset: u64) -> io::Result<Option<Change>> {
        let (version, path) = (self.folder.version(disk, name)?, self.folder.path(name));
        let Some(version) = version.filter(|version| (1..=version.len).contains(&offset)) else { return Ok(None) };
        if self.folder.mark(disk, name)?.is_some() {
            return Ok(None);
        }
        let Some(mark) = self.deserializer.mark_of_flume(disk, &path, offset)? else { return Ok(None) };
        log::info!(target: self.stats.label(), "taking over {path:?} from Flume at byte {}", mark.position);
        let (id, known) = self.new_file(name, version, mark);
        Ok(Some(Change::File(id, known)))
    }

    pub fn remove_tracker(&mut self, disk: &dyn Disk) -> Result<()> {
        let removed = disk.remove(&self.tracker_path()).and_then(|()| disk.sync_folder(&self.folder.tracker_dir));
        removed.doing(|| format!("cannot remove {}", self.tracker_path().display()))
    }

    /// Returns the tracker for [`Self::stop`], if a file is partly delivered. The journal must be synced in between.
    pub fn prepare_to_stop(&mut self, disk: &dyn Disk) -> Option<Vec<u8>> {
        self.find_delivered(disk);
        let unconfirmed = self.journal.state().unconfirmed_from();
        let begun = self.journal.state().files_where(|_, known| known.stage != Stage::Delivered);
        // Any other is set aside.
        let tracker = begun.iter().rev().find_map(|(id, known)| {
            let position = Some(*unconfirmed.get(id).unwrap_or(&known.mark.position)).filter(|&at| at > 0)?;
            let offset = self.deserializer.offset_for_flume(disk, &self.folder.path(&known.name), position)?;
            Some(Tracker { file: self.settings.folder.as_given.join(&*known.name).to_string_lossy().into(), offset })
        });
        let bytes = tracker?.to_bytes(&self.env.new_run().0);
        self.journal.append(Change::Tracker(XxHash3_64::oneshot(&bytes)));
        Some(bytes)
    }

    pub fn stop(&mut self, disk: &dyn Disk, tracker: Option<Vec<u8>>) -> Result<()> {
        self.complete_delivered(disk);
        let written = tracker.map_or(Ok(()), |bytes| disk.replace(&self.tracker_path(), &bytes));
        written.doing(|| format!("cannot write {}", self.tracker_path().display()))
    }
}
