//! A disk that is as hostile as POSIX allows, and no more.

mod contents;
mod storage;
mod tree;
mod watcher;

pub use storage::{Failing, Storage};

use super::host::{Host, Process};
use flumen_core::env::{Disk, Entry, File, Lock, Metadata, Open, Watcher};
use parking_lot::MutexGuard;
use std::fmt::Debug;
use std::hash::Hash;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tree::{Folder, NodeId};
use watcher::SimWatcher;

/// A host's disk, as one process sees it.
#[derive(Clone)]
pub struct SimDisk {
    host: Host,
    process: Arc<Process>,
}

impl SimDisk {
    pub(super) fn new(host: &Host, process: &Arc<Process>) -> Self {
        Self { host: host.clone(), process: process.clone() }
    }

    fn is_bystander(&self) -> bool {
        self.process.number == 0
    }

    fn now_ms(&self) -> i64 {
        self.host.world().now_ms()
    }

    /// Begins any call.
    fn look(&self, call: impl Hash) -> io::Result<MutexGuard<'_, Storage>> {
        if self.process.is_dead() {
            return Err(io::Error::other("the process is dead"));
        }
        self.host.world().record(call);
        Ok(self.host.storage())
    }

    /// Makes a call that changes the disk. The work is told if a crash or one of `failures` interrupts it.
    fn change<T>(
        &self,
        call: (&str, NodeId, impl Hash + Debug),
        failures: &[Failing],
        work: impl FnOnce(&mut Storage, bool) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut storage = self.look(&call)?;
        let (crash, fails) = match storage.failing {
            _ if self.is_bystander() => (None, false),
            Some((failing, percent)) if failures.contains(&failing) => {
                (self.host.due_crash(), storage.rng.u8(..100) < percent)
            }
            _ => (self.host.due_crash(), false),
        };
        let interrupted = fails || crash.is_some() && storage.rng.bool();
        let result = work(&mut storage, interrupted);
        log::trace!(
            target: "disk", "{}: {} {} {:?}{}", self.host.name(), call.0, storage.tree.path(call.1).display(), call.2,
            if result.is_err() { " failed" } else { "" },
        );
        drop(storage);
        crash.inspect(|&crash| self.host.crash(crash)).map_or(result, |_| Err(io_error()))
    }

    /// A change that is made whole or not at all.
    fn change_whole<T>(
        &self,
        call: (&str, NodeId, impl Hash + Debug),
        work: impl FnOnce(&mut Storage) -> io::Result<T>,
    ) -> io::Result<T> {
        self.change(call, &[Failing::Writes], |storage, interrupted| match interrupted {
            true => Err(io_error()),
            false => work(storage),
        })
    }

    fn create(&self, path: &Path, folder: Option<Folder>) -> io::Result<NodeId> {
        self.change_whole(("create", 0, path), |storage| storage.create(path, folder, self.now_ms()))
    }

    fn move_name(&self, from: &Path, to: &Path, may_replace: bool) -> io::Result<()> {
        self.change_whole(("rename", 0, (from, to)), |storage| {
            let ((old, node), (new, replaced)) = (storage.tree.locate(from)?, storage.tree.locate(to)?);
            let (node, nodes) = (node.ok_or(ErrorKind::NotFound)?, &storage.tree.nodes);
            match replaced {
                Some(_) if !may_replace => return Err(ErrorKind::AlreadyExists.into()),
                Some(other) if nodes[other].folder.is_some() => return Err(ErrorKind::IsADirectory.into()),
                _ if nodes[old.0].volume != nodes[new.0].volume => return Err(ErrorKind::CrossesDevices.into()),
                _ => {}
            }
            if !self.is_bystander() {
                let mut contents = Vec::new();
                nodes[node].contents.read(0, usize::MAX, &mut contents);
                storage.renamed.push((to.into(), contents));
            }
            [&old, &new].into_iter().for_each(|place| storage.touch_name(place, self.now_ms()));
            storage.tree.edit(vec![(old, None), (new, Some(node))]);
            Ok(())
        })
    }
}

fn io_error() -> io::Error {
    io::Error::other("Input/output error")
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let node = if how.creates() { self.create(path, None)? } else { self.look("find")?.tree.find(path)? };
        let opened = &mut self.look(("open", node))?.tree.nodes[node];
        if opened.folder.is_some() {
            return Err(ErrorKind::IsADirectory.into());
        }
        opened.open_by.push(self.process.number);
        Ok(Arc::new(SimFile { disk: self.clone(), node, writable: how != Open::Read }))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let storage = self.look("metadata")?;
        Ok(storage.metadata(storage.tree.find(path)?))
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let tree = &self.look("real path")?.tree;
        Ok(tree.path(tree.find(path)?))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let mut storage = self.look("list")?;
        let names = storage.tree.folder(storage.tree.find(folder)?)?.names.iter();
        let found = names.map(|(name, &node)| (name.clone(), storage.metadata(node)));
        let mut entries: Vec<_> =
            found.map(|(name, Metadata { kind, inode, .. })| Entry { name, kind, inode }).collect();
        storage.rng.shuffle(&mut entries);
        Ok(entries)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.create(path, Some(Folder::default())).map(drop)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.move_name(from, to, true)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.move_name(from, to, false)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change_whole(("remove", 0, path), |storage| {
            let (place, node) = storage.tree.locate(path)?;
            if storage.tree.folder(node.ok_or(ErrorKind::NotFound)?).is_ok() {
                return Err(ErrorKind::IsADirectory.into());
            }
            storage.touch_name(&place, self.now_ms());
            storage.tree.edit(vec![(place, None)]);
            Ok(())
        })
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let folder = self.look("find")?.tree.find(path)?;
        self.change(("sync folder", folder, ()), &[Failing::Syncs, Failing::SyncsForGood], |storage, interrupted| {
            (!interrupted).then(|| storage.tree.sync_folder(folder)).ok_or_else(io_error)
        })
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let storage = self.look("free bytes")?;
        Ok(storage.free_bytes(storage.tree.find(path)?))
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let found = self.look("find")?.tree.locate(path)?.1;
        let node = found.map_or_else(|| self.create(path, None), Ok)?;
        let holder = &mut self.look(("lock", node))?.tree.nodes[node].locked_by;
        if holder.is_some() {
            return Ok(None);
        }
        *holder = Some(self.process.number);
        Ok(Some(Box::new(SimLock { disk: self.clone(), node })))
    }

    fn watcher(&self) -> io::Result<Box<dyn Watcher>> {
        let watch = Arc::default();
        self.look("watcher")?.watches.push(Arc::downgrade(&watch));
        Ok(Box::new(SimWatcher { disk: self.clone(), watch }))
    }
}

struct SimLock {
    disk: SimDisk,
    node: NodeId,
}

impl Drop for SimLock {
    fn drop(&mut self) {
        self.disk.host.storage().tree.nodes[self.node].locked_by.take_if(|holder| *holder == self.disk.process.number);
    }
}

struct SimFile {
    disk: SimDisk,
    node: NodeId,
    writable: bool,
}

impl SimFile {
    fn check_writable(&self) -> io::Result<()> {
        self.writable.then_some(()).ok_or_else(|| io::Error::other("Bad file descriptor"))
    }
}

impl File for SimFile {
    fn read_at(&self, offset: u64, len: usize, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let storage = self.disk.look(("read", self.node, offset, len))?;
        Ok(storage.tree.nodes[self.node].contents.read(offset as usize, len, buffer))
    }

    fn write_at(&self, offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        self.check_writable()?;
        let (offset, bytes) = (offset as usize, pieces.concat());
        self.disk.change(
            ("write", self.node, offset..offset + bytes.len()),
            &[Failing::Writes],
            |storage, interrupted| {
                let fits = bytes.len().min(storage.room(self.node).saturating_sub(offset));
                // The kernel copies page by page, so only a sector's end can be where it stops.
                let stop = storage.rng.usize(offset..=offset + fits) / contents::SECTOR * contents::SECTOR;
                let written = if interrupted { stop.saturating_sub(offset) } else { fits };
                storage.tree.nodes[self.node].contents.write(offset, &bytes[..written]);
                storage.touch(self.node, self.disk.now_ms());
                match written {
                    _ if interrupted => Err(io_error()),
                    _ if written < bytes.len() => Err(ErrorKind::StorageFull.into()),
                    _ => Ok(()),
                }
            },
        )
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.check_writable()?;
        self.disk.change_whole(("set length", self.node, len), |storage| {
            storage.tree.nodes[self.node].contents.set_len(len as usize);
            storage.touch(self.node, self.disk.now_ms());
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.change(("sync", self.node, ()), &[Failing::Syncs, Failing::SyncsForGood], |storage, interrupted| {
            let ignored = storage.ignores_sync.is_some_and(|ignores| ignores(&storage.tree.path(self.node)));
            let contents = &mut storage.tree.nodes[self.node].contents;
            if interrupted {
                if let Some((Failing::SyncsForGood, _)) = storage.failing {
                    contents.forget_dirty_sectors(&mut storage.rng);
                }
                return Err(io_error());
            }
            if !ignored || self.disk.is_bystander() {
                contents.sync();
            }
            Ok(())
        })
    }

    fn metadata(&self) -> io::Result<Metadata> {
        Ok(self.disk.look(("metadata", self.node))?.metadata(self.node))
    }

    /// Holes are not reported, which POSIX allows.
    fn next_data(&self, offset: u64) -> io::Result<Option<u64>> {
        Ok((offset < self.metadata()?.len).then_some(offset))
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        let open_by = &mut self.disk.host.storage().tree.nodes[self.node].open_by;
        if let Some(handle) = open_by.iter().position(|&process| process == self.disk.process.number) {
            open_by.swap_remove(handle);
        }
    }
}
