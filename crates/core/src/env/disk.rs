//! The file system, with nothing implied: a change survives a power cut only after the call that says so.

use crate::{Doing, Error, Result};
use async_trait::async_trait;
use std::ffi::OsString;
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Every call blocks: make it inside [`super::Env::blocking`]. Creating, renaming and removing survive a power cut
/// only after [`Self::sync_folder`].
pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>>;
    /// Follows links.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;
    /// The absolute path with every link followed.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf>;
    /// In no particular order.
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>>;
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Replaces `to` in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Fails with `AlreadyExists` rather than replace `to`.
    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;
    /// Creates the file if need be. `None` if someone else holds the lock.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Lock>>;
    /// As `try_lock`, but the kind that Java's `FileLock` is: it belongs to the process, which others can look up, and
    /// which must not open the file again while it holds the lock.
    fn try_lock_as_java(&self, path: &Path) -> io::Result<Option<Lock>> {
        self.try_lock(path)
    }
    /// Whether some process on this host has the file open for writing, as far as that can be told.
    fn has_writer(&self, _path: &Path) -> io::Result<bool> {
        Ok(false)
    }
    /// [`Self::has_writer`] of each, at less cost. It is `false` for a file that cannot be opened.
    fn have_writers(&self, paths: &[PathBuf]) -> Vec<bool> {
        paths.iter().map(|path| self.has_writer(path).unwrap_or(false)).collect()
    }
    /// Sees the writers that [`Self::has_writer`] may not look at, since they are another user's.
    fn uploads(&self) -> io::Result<Option<Box<dyn Uploads>>> {
        Ok(None)
    }
    /// The one call that does not block. It needs the async runtime.
    fn watcher(&self) -> io::Result<Box<dyn Watcher>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write a new file. Fails with `AlreadyExists`.
    Create,
    /// As `Create`, but no other user may read it. For events, which may come from a log that is not public.
    CreatePrivate,
}

impl Open {
    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::CreatePrivate)
    }
}

pub trait File: Send + Sync {
    /// Appends `len` bytes from `offset` to the buffer, or fewer at the end of the file. Returns how many.
    fn read_at(&self, offset: u64, len: usize, buffer: &mut Vec<u8>) -> io::Result<usize>;
    /// Writes all the pieces. After an error, any part of them may have been written.
    fn write_at(&self, offset: u64, pieces: &[&[u8]]) -> io::Result<()>;
    /// As [`Self::write_at`], for many bytes that we do not read back. It may wait for the disk, yet is no sync. No
    /// other read or write may be under way on this handle.
    fn write_past_cache(&self, offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        self.write_at(offset, pieces)
    }
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Makes the contents and the length survive a power cut, but not the name.
    fn sync(&self) -> io::Result<()>;
    /// Advises that a sync will follow. The disk starts on the contents, and a failure shows in that sync.
    fn start_sync(&self) {}
    /// Advises that it will be read from start to end, so that the disk works further ahead.
    fn read_far_ahead(&self) {}
    /// Advises that the synced bytes before `end` need not stay in the page cache.
    fn uncache(&self, _end: NonZeroU64) {}
    fn metadata(&self) -> io::Result<Metadata>;
    /// The first offset from `offset` on that is not in a hole. `None` if only a hole is left.
    fn next_data(&self, offset: u64) -> io::Result<Option<u64>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub kind: FileKind,
    pub len: u64,
    pub device: u64,
    pub inode: u64,
    /// 0 once the file is deleted.
    pub links: u64,
    /// Nanoseconds since 1970.
    pub modified_ns: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    Other,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: OsString,
    /// Of the entry itself: links are not followed.
    pub kind: FileKind,
    pub inode: u64,
}

/// Held until it is dropped or the process ends.
pub type Lock = Box<dyn Send + Sync>;

/// Hints that files changed. It misses changes on network file systems, so polling stays the truth.
#[async_trait]
pub trait Watcher: Send {
    /// Watches the entries of a folder.
    fn watch(&mut self, folder: &Path) -> io::Result<()>;
    /// Whether every folder that it has watched is on a disk of this host, where it misses little.
    fn is_local(&self) -> bool;
    /// Waits for changes, and returns the paths that were written, created, renamed or removed, perhaps with repeats.
    /// `None` if some were missed. Safe to cancel.
    async fn changes(&mut self) -> Option<Vec<PathBuf>>;
}

/// The files that a process of this host has created in a watched folder, and not yet closed.
pub trait Uploads: Send {
    fn watch(&mut self, folder: &Path) -> io::Result<()>;
    fn catch_up(&mut self);
    /// As of the last [`Self::catch_up`], which must have come after the file was found to have `len` bytes.
    fn is_under_way(&self, path: &Path, len: u64) -> bool;
}

impl dyn File + '_ {
    /// Syncs what a killed process left from `offset` on. If its last sync failed, Linux shows the bytes but takes them
    /// for written, so they are written again.
    pub fn adopt(&self, mut offset: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        while self.read_at(offset, crate::limits::MIB, &mut bytes)? > 0 {
            self.write_at(offset, &[&bytes])?;
            offset += bytes.len() as u64;
            bytes.clear();
        }
        self.sync()
    }
}

impl dyn Disk + '_ {
    /// Creates a folder and those above it, so that they survive a power cut.
    pub fn create_folders(&self, path: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        let Some(parent) = path.parent() else { return Ok(()) };
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        match self.metadata(path) {
            Ok(found) if found.kind != FileKind::Folder => Err(io::ErrorKind::NotADirectory.into()),
            // A process that was killed may have created it and not synced it. If so, we may read its parent.
            Ok(_) => self.sync_folder(parent).or_else(|error| match error.kind() {
                // Nor did it make one on a file system that cannot sync.
                PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported => Ok(()),
                _ => Err(error),
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.create_folders(parent)?;
                match self.create_folder(path) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                    _ => self.sync_folder(parent),
                }
            }
            Err(error) => Err(error),
        }
    }

    /// Creates the folder, and keeps other agents out of it.
    pub fn lock_folder(&self, folder: &Path) -> Result<Lock> {
        self.create_folders(folder).doing(|| format!("cannot create {}", folder.display()))?;
        self.try_lock(&folder.join("flumen.lock"))
            .doing(|| format!("cannot lock {}", folder.display()))?
            .ok_or_else(|| Error::retry(format_args!("{} is locked: another agent is using it", folder.display())))
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (file, mut contents) = (self.open(path, Open::Read)?, Vec::new());
        file.read_at(0, file.metadata()?.len as usize, &mut contents)?;
        Ok(contents)
    }

    /// Removes a file if it is there, and returns whether it was.
    pub fn remove_if_there(&self, path: &Path) -> io::Result<bool> {
        match self.remove(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// After a crash or an error, the file has either its old contents or these.
    pub fn replace(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        self.replace_as(Open::Create, path, contents)
    }

    /// As [`Self::replace`], with either way of creating a file.
    pub fn replace_as(&self, how: Open, path: &Path, contents: &[u8]) -> io::Result<()> {
        let draft = path.with_added_extension("new");
        self.remove_if_there(&draft)?;
        let file = self.open(&draft, how)?;
        file.write_at(0, &[contents]).and_then(|()| file.sync()).inspect_err(|_| drop(self.remove(&draft)))?;
        self.rename(&draft, path)?;
        self.sync_folder(path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")))
    }
}
