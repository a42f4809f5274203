//! Locks the channel's folders, and makes sure that no events are left behind in one.

use super::FileChannel;
use super::segment::Segments;
use super::takeover::FlumeLock;
use crate::ledger::{self, Ledger};
use flumen_core::env::{Disk, Lock};
use flumen_core::journal::Journal;
use flumen_core::{Doing, Error, Result, value_file};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// In `checkpointDir`: the data folders of the last start, one to a line.
const LIST: &str = "flumen-data-dirs.v1";

impl FileChannel {
    pub(super) fn folders(&self) -> BTreeSet<&Path> {
        self.data_dirs.0.iter().chain([&self.checkpoint_dir]).map(PathBuf::as_path).collect()
    }

    /// Whether Flume or flumen may have run it.
    pub fn has_folders(&self, disk: &dyn Disk) -> bool {
        self.folders().into_iter().any(|folder| disk.metadata(folder).is_ok())
    }

    /// Whether flumen has run it.
    pub fn has_ledger(&self, disk: &dyn Disk) -> bool {
        self.data_dirs.0.iter().any(|folder| has_ledger(disk, folder))
    }

    pub(super) fn ledger_folder(&self, disk: &dyn Disk) -> &Path {
        self.data_dirs.0.iter().find(|folder| has_ledger(disk, folder)).unwrap_or(&self.data_dirs.0[0])
    }

    /// Returns the locks against flumen and against Flume, and the ledger's folder.
    pub(super) fn take_folders(&self, disk: &dyn Disk) -> Result<(Vec<Lock>, Vec<FlumeLock>, PathBuf)> {
        let locks = self.folders().into_iter().map(|folder| disk.lock_folder(folder)).collect::<Result<_>>()?;
        let flume_locks = self.folders().into_iter().map(|it| FlumeLock::take(disk, it)).collect::<Result<_>>()?;
        let list = self.checkpoint_dir.join(LIST);
        value_file::refuse_newer(disk, &list)?;
        let now: String = self.data_dirs.0.iter().map(|folder| format!("{}\n", folder.display())).collect();
        let before = String::from_utf8_lossy(&disk.read(&list).unwrap_or_default()).into_owned();
        if before != now {
            before.lines().try_for_each(|folder| self.check_not_left_behind(disk, Path::new(folder)))?;
            disk.replace(&list, now.as_bytes()).doing(|| format!("cannot write {}", list.display()))?;
        }
        Ok((locks, flume_locks, self.ledger_folder(disk).into()))
    }

    fn check_not_left_behind(&self, disk: &dyn Disk, folder: &Path) -> Result<()> {
        let real = |folder: &Path| disk.real_path(folder).ok();
        let is_listed = self.data_dirs.0.iter().any(|listed| real(listed) == real(folder));
        let has_segments = || Segments::list(disk, &[folder.into()]).is_ok_and(|found| found.newest().is_some());
        if !is_listed && (has_ledger(disk, folder) || has_segments()) {
            return Err(Error::retry(format_args!(
                "{} is no longer in dataDirs, but holds part of the channel; list it again, or move its files into \
                 a folder that is listed",
                folder.display()
            )));
        }
        Ok(())
    }
}

fn has_ledger(disk: &dyn Disk, folder: &Path) -> bool {
    Journal::<Ledger>::exists(disk, &folder.join(ledger::FILE_NAME))
}
