//! The local disk as a [`FileStore`].

mod file;
mod syncs;

use async_trait::async_trait;
use bytes::Bytes;
use file::{LocalFile, SHARED_ROOM_BYTES, SmallWrites};
use flumen_core::env::{Disk, FileKind, Open};
use flumen_core::stats::{Peer, Stats};
use flumen_core::store::{FileStore, OpenFile, Renamed};
use flumen_core::{Env, Error, ErrorKind, Result};
use parking_lot::Mutex;
use std::io::{self, ErrorKind::*};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use syncs::DueSync;
use tokio::sync::{RwLock, Semaphore};

/// A call syncs its folder even when it finds its work done: a process that was killed may have made the change and
/// not synced it.
#[derive(Clone)]
pub struct LocalStore {
    env: Env,
    stats: Stats,
    /// Stands for all its files in the published waits.
    folder: Arc<str>,
    /// Held shared by each write under way. A write outlives a dropped file, and must not land after a cut.
    writes: Arc<RwLock<()>>,
    /// A permit for each byte that its files gather. Without one, a file gathers only a little.
    room: Arc<Semaphore>,
    small_writes: Arc<OnceLock<SmallWrites>>,
    due_syncs: Arc<Mutex<Vec<DueSync>>>,
}

impl LocalStore {
    pub fn new(env: Env, stats: Stats, folder: &str) -> Self {
        let (writes, small_writes, due_syncs) = Default::default();
        let room = Semaphore::new(env.budget.scaled(SHARED_ROOM_BYTES)).into();
        Self { env, stats, folder: folder.into(), writes, room, small_writes, due_syncs }
    }

    async fn run<T: Send + 'static>(
        &self,
        (verb, step): (&str, &'static str),
        path: &str,
        work: impl FnOnce(&dyn Disk, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let owned = PathBuf::from(path);
        self.wait_for(step, move |disk| work(disk, &owned)).await.map_err(|error| failure(verb, path, &error))
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        step: &'static str,
        work: impl FnOnce(&dyn Disk) -> T + Send + 'static,
    ) -> T {
        let _wait = self.stats.waiting(Peer::Disk, step, &self.folder);
        self.env.blocking(work).await
    }
}

fn failure(verb: &str, path: &str, error: &io::Error) -> Error {
    let kind = match error.kind() {
        PermissionDenied | QuotaExceeded | StorageFull | ReadOnlyFilesystem | NotADirectory | TooManyLinks => {
            ErrorKind::Folder
        }
        InvalidFilename => ErrorKind::Rejected,
        _ => ErrorKind::Retry,
    };
    Error::new(kind, format_args!("cannot {verb} {path}: {error}"))
}

#[async_trait]
impl FileStore for LocalStore {
    async fn create(&self, path: &str) -> Result<Option<Box<dyn OpenFile>>> {
        let file = self.run(("create", "a new file"), path, |disk, path| {
            disk.create_folders(folder_of(path))?;
            let file = match disk.open(path, Open::Create) {
                Err(error) if error.kind() == AlreadyExists => return Ok(None),
                other => other?,
            };
            disk.sync_folder(folder_of(path)).inspect_err(|_| drop(disk.remove(path)))?;
            Ok(Some(file))
        });
        Ok(file.await?.map(|file| Box::new(LocalFile::new(self.clone(), path, file)) as _))
    }

    async fn create_folder(&self, path: &str) -> Result<()> {
        self.run(("create", "a new folder"), path, |disk, path| disk.create_folders(path)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.run(("list", "a listing"), folder, |disk, folder| {
            let Some(entries) = if_there(disk.list(folder))? else { return Ok(Vec::new()) };
            disk.sync_folder(folder)?;
            let mut names: Vec<String> = entries.iter().map(|entry| entry.name.to_string_lossy().into()).collect();
            names.sort_unstable();
            Ok(names)
        })
        .await
    }

    async fn recover(&self, path: &str, length: u64) -> Result<Option<u64>> {
        drop(self.writes.write().await);
        self.run(("recover", "a recovery"), path, move |disk, path| {
            sync_folder_of(disk, path)?;
            let Some(file) = if_there(disk.open(path, Open::Write))? else { return Ok(None) };
            let found = file.metadata()?.len;
            if found > length {
                file.set_len(length)?;
            }
            file.sync()?;
            Ok(Some(found.min(length)))
        })
        .await
    }

    async fn append(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.run(("append to", "a write"), path, move |disk, path| {
            let file = disk.open(path, Open::Write)?;
            file.write_at(file.metadata()?.len, &[&bytes])?;
            file.sync()
        })
        .await
    }

    async fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        self.run(("read", "a read"), path, move |disk, path| read_start(disk, path, limit)).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<Renamed> {
        let to = PathBuf::from(to);
        self.run(("rename", "a rename"), from, move |disk, from| {
            let outcome = match if_there(disk.metadata(from))?.map(|_| disk.rename_new(from, &to)) {
                None => Renamed::Gone,
                Some(Err(error)) if error.kind() == AlreadyExists => return Ok(Renamed::NameTaken),
                Some(renamed) => renamed.map(|()| Renamed::Done)?,
            };
            sync_folder_of(disk, &to)?;
            if from.parent() != to.parent() {
                sync_folder_of(disk, from)?;
            }
            Ok(outcome)
        })
        .await
    }

    async fn delete(&self, path: &str) -> Result<bool> {
        self.run(("delete", "a delete"), path, |disk, path| {
            let was_there = if_there(disk.remove(path))?.is_some();
            sync_folder_of(disk, path).map(|()| was_there)
        })
        .await
    }
}

/// `None` unless it is a regular file: a pipe or a device might never answer.
pub fn read_start(disk: &dyn Disk, path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let Some(found) = if_there(disk.metadata(path))?.filter(|found| found.kind == FileKind::File) else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    disk.open(path, Open::Read)?.read_at(0, limit.min(found.len as usize), &mut bytes)?;
    Ok(Some(bytes))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync_folder_of(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    if_there(disk.sync_folder(folder_of(path))).map(drop)
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
