//! Keeps Flume and flumen out of each other's folders.

use flumen_core::env::{Disk, Lock, Watcher};
use flumen_core::{Doing, Env, Error, Result};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::Duration;

const FILE_NAME: &str = "in_use.lock";
const RENEW_PERIOD: Duration = Duration::from_secs(1);
/// While a watcher sees no change in the folders.
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct FlumeLock {
    folder: PathBuf,
    inode: u64,
    _lock: Lock,
}

impl FlumeLock {
    pub fn take(disk: &dyn Disk, folder: &Path) -> Result<Self> {
        let (path, name) = (folder.join(FILE_NAME), folder.display());
        check_unused(disk, &path)?;
        let lock =
            disk.try_lock_as_java(&path).doing(|| format!("cannot lock {name}"))?.ok_or_else(|| in_use(folder))?;
        Ok(Self { folder: folder.into(), inode: disk.metadata(&path).map_or(0, |file| file.inode), _lock: lock })
    }

    fn renew(&mut self, disk: &dyn Disk) -> Result<()> {
        // Locking the same file again would release it.
        match disk.metadata(&self.folder.join(FILE_NAME)) {
            Ok(file) if file.inode == self.inode => Ok(()),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Ok(()),
            _ => Self::take(disk, &self.folder).map(|renewed| *self = renewed),
        }
    }
}

/// Flume respects the lock but does not keep it: it opens the file a second time, and closing that releases the lock.
/// What shows a running Flume is that it has its files open.
pub fn check_unused(disk: &dyn Disk, file: &Path) -> Result<()> {
    match disk.has_writer(file) {
        Ok(true) => Err(in_use(file.parent().expect("a file lies in a folder"))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        other => other.map(drop).doing(|| format!("cannot open {}", file.display())),
    }
}

fn in_use(folder: &Path) -> Error {
    Error::retry(format_args!("{} is locked: Flume is using it; stop Flume first", folder.display()))
}

/// Flume deletes the lock's file when it exits, even if it never got the lock, which would let the next Flume in.
pub async fn keep(env: Env, locks: Weak<Mutex<Vec<FlumeLock>>>, log_target: String) {
    let (mut had_failed, mut watcher) = (false, watch_folders(&env, locks.clone()).await);
    loop {
        tokio::time::sleep(RENEW_PERIOD).await;
        let locks = locks.clone();
        let renew = move |disk: &dyn Disk| {
            locks.upgrade()?.lock().iter_mut().fold(None, |failure, lock| lock.renew(disk).err().or(failure))
        };
        let failure = env.blocking(renew).await;
        if let Some(error) = failure.as_ref().filter(|_| !had_failed) {
            log::warn!(target: &log_target, "{error}");
        }
        had_failed = failure.is_some();
        if let Some(watcher) = watcher.as_mut().filter(|_| !had_failed) {
            let _ = tokio::time::timeout(LONGEST_REST, watcher.changes()).await;
        }
    }
}

/// `None` where it would miss changes.
async fn watch_folders(env: &Env, locks: Weak<Mutex<Vec<FlumeLock>>>) -> Option<Box<dyn Watcher>> {
    let mut watcher = env.disk.watcher().ok()?;
    let watch = move |_: &dyn Disk| {
        locks.upgrade()?.lock().iter().try_for_each(|lock| watcher.watch(&lock.folder)).ok()?;
        watcher.is_local().then_some(watcher)
    };
    env.blocking(watch).await
}
