use super::uploads::RealUploads;
use super::watcher::RealWatcher;
use super::writers::Writers;
use crate::env::{Disk, Entry, File, FileKind, Lock, Metadata, Open, Uploads, Watcher};
use rustix::fs::{CWD, FlockOperation, OFlags, RenameFlags, SeekFrom};
use rustix::io::{Errno, retry_on_intr};
use std::fs;
use std::io::{self, IoSlice};
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let mut options = fs::File::options();
        // Without NONBLOCK, a pipe put in a file's place would hang the caller.
        options.read(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
        options.mode(if how == Open::CreatePrivate { 0o600 } else { 0o666 });
        Ok(Arc::new(options.write(how != Open::Read).create_new(how.creates()).open(path)?))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        fs::metadata(path).map(convert)
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let convert = |entry: fs::DirEntry| Entry {
            name: entry.file_name(),
            kind: entry.file_type().map_or(FileKind::Other, kind),
            inode: entry.ino(),
        };
        fs::read_dir(folder)?.map(|entry| entry.map(convert)).collect()
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS and old kernels lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) if fs::exists(to)? => Err(io::ErrorKind::AlreadyExists.into()),
            Err(Errno::INVAL | Errno::NOSYS) => fs::rename(from, to),
            other => Ok(other?),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let system = rustix::fs::statvfs(path)?;
        Ok(system.f_bavail * system.f_frsize)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let file = open_lock(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(Locked(file)))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn try_lock_as_java(&self, path: &Path) -> io::Result<Option<Lock>> {
        let file = open_lock(path)?;
        match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn has_writer(&self, path: &Path) -> io::Result<bool> {
        Writers::default().has(path)
    }

    fn have_writers(&self, paths: &[PathBuf]) -> Vec<bool> {
        let writers = Writers::default();
        paths.iter().map(|path| writers.has(path).unwrap_or(false)).collect()
    }

    fn uploads(&self) -> io::Result<Option<Box<dyn Uploads>>> {
        Ok(Some(Box::new(RealUploads::new()?)))
    }

    fn watcher(&self) -> io::Result<Box<dyn Watcher>> {
        Ok(Box::new(RealWatcher::new()?))
    }
}

impl File for fs::File {
    fn read_at(&self, offset: u64, len: usize, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let start = buffer.len();
        buffer.reserve_exact(len);
        while let done = buffer.len() - start
            && done < len
        {
            let at = offset + done as u64;
            let read = if buffer.capacity() == start + len {
                // The usual case needs no zeroing first.
                retry_on_intr(|| rustix::io::pread(self, rustix::buffer::spare_capacity(buffer), at))?
            } else {
                buffer.resize(start + len, 0);
                let read = FileExt::read_at(self, &mut buffer[start + done..], at);
                buffer.truncate(start + done + read.as_ref().unwrap_or(&0));
                read?
            };
            if read == 0 {
                break;
            }
        }
        Ok(buffer.len() - start)
    }

    fn write_at(&self, mut offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        let mut slices: Vec<_> = pieces.iter().filter(|piece| !piece.is_empty()).map(|p| IoSlice::new(p)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = retry_on_intr(|| rustix::io::pwritev(self, rest, offset))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn write_past_cache(&self, offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        super::direct::write_at(self, offset, pieces)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        fs::File::set_len(self, len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn start_sync(&self) {
        // SAFETY: it takes no pointers, and the descriptor is open.
        #[expect(unsafe_code)]
        unsafe {
            libc::sync_file_range(self.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
        };
    }

    fn read_far_ahead(&self) {
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::Sequential);
    }

    fn uncache(&self, end: NonZeroU64) {
        let _ = rustix::fs::fadvise(self, 0, Some(end), rustix::fs::Advice::DontNeed);
    }

    fn metadata(&self) -> io::Result<Metadata> {
        fs::File::metadata(self).map(convert)
    }

    fn next_data(&self, offset: u64) -> io::Result<Option<u64>> {
        match rustix::fs::seek(self, SeekFrom::Data(offset)) {
            Err(Errno::NXIO) => Ok(None),
            other => Ok(Some(other?)),
        }
    }
}

/// Closing alone would not end the lock while a child process is being started, since that shares the descriptor.
struct Locked(fs::File);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open_lock(path: &Path) -> io::Result<fs::File> {
    fs::File::options().write(true).create(true).truncate(false).open(path)
}

fn convert(found: fs::Metadata) -> Metadata {
    Metadata {
        kind: kind(found.file_type()),
        len: found.len(),
        device: found.dev(),
        inode: found.ino(),
        links: found.nlink(),
        modified_ns: found.mtime().saturating_mul(1_000_000_000).saturating_add(found.mtime_nsec()),
    }
}

fn kind(found: fs::FileType) -> FileKind {
    match found {
        _ if found.is_file() => FileKind::File,
        _ if found.is_dir() => FileKind::Folder,
        _ if found.is_symlink() => FileKind::Link,
        _ => FileKind::Other,
    }
}
