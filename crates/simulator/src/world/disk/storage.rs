//! One host's disk, and the ways in which a story can make it misbehave.

use super::contents::SECTOR;
use super::tree::{Folder, NodeId, Place, Tree};
use super::watcher::Watch;
use crate::Host;
use fastrand::Rng;
use flumen_core::env::{FileKind, Metadata};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Weak;

const ROOMY: u64 = 1 << 40;

pub struct Storage {
    pub(super) tree: Tree,
    pub(super) rng: Rng,
    pub(super) watches: Vec<Weak<Watch>>,
    pub(super) failing: Option<(Failing, u8)>,
    pub(super) ignores_sync: Option<fn(&Path) -> bool>,
    pub(super) renamed: Vec<(PathBuf, Vec<u8>)>,
    capacities: BTreeMap<NodeId, u64>,
}

/// The calls that fail with an I/O error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failing {
    /// Writes, which may have been made in part, and changes of lengths and names.
    Writes,
    /// Syncs. A later one makes up for them.
    Syncs,
    /// Syncs, after which the kernel takes some unwritten sectors for clean, so that no later sync writes them.
    SyncsForGood,
}

impl Host {
    /// Makes this many in a hundred of the process's calls fail, until it is called with `None`.
    pub fn set_failing(&self, failing: Option<(Failing, u8)>) {
        self.storage().failing = failing;
    }

    /// From now on, the process's syncs of these files report success and do nothing.
    pub fn ignore_syncs(&self, of: fn(&Path) -> bool) {
        self.storage().ignores_sync = Some(of);
    }

    /// Limits the volume that holds the path. Each folder in the root is a volume.
    pub fn set_capacity(&self, path: &Path, bytes: u64) -> io::Result<()> {
        let mut storage = self.storage();
        let volume = storage.tree.nodes[storage.tree.find(path)?].volume;
        storage.capacities.insert(volume, bytes);
        Ok(())
    }

    /// Flips one bit of a file, in the cache and on the platter.
    pub fn rot(&self, path: &Path, offset: u64) -> io::Result<()> {
        let mut storage = self.storage();
        let (node, bit) = (storage.tree.find(path)?, storage.rng.u8(..8));
        storage.tree.nodes[node].contents.flip_bit(offset as usize, bit);
        Ok(())
    }

    /// The files that the process renamed since the last call: each new path, and the contents at that moment.
    pub fn take_renamed(&self) -> Vec<(PathBuf, Vec<u8>)> {
        std::mem::take(&mut self.storage().renamed)
    }
}

impl Storage {
    pub fn new(rng: Rng) -> Self {
        let (watches, renamed, capacities) = Default::default();
        Self { tree: Tree::new(), rng, watches, failing: None, ignores_sync: None, renamed, capacities }
    }

    /// Closes the files and drops the locks of a process that ended.
    pub fn release(&mut self, process: u64) {
        for node in &mut self.tree.nodes {
            node.open_by.retain(|&holder| holder != process);
            node.locked_by.take_if(|holder| *holder == process);
        }
    }

    pub fn cut_power(&mut self) {
        self.tree.cut_power(&mut self.rng);
    }

    pub(super) fn free_bytes(&self, beside: NodeId) -> u64 {
        let volume = self.tree.nodes[beside].volume;
        let Some(capacity) = self.capacities.get(&volume) else { return ROOMY };
        let files = self.tree.nodes.iter().filter(|node| node.volume == volume && node.exists());
        capacity.saturating_sub(files.map(|node| node.contents.len().next_multiple_of(SECTOR) as u64).sum())
    }

    /// The length up to which a file has room to grow.
    pub(super) fn room(&self, file: NodeId) -> usize {
        self.tree.nodes[file].contents.len().next_multiple_of(SECTOR) + self.free_bytes(file) as usize
    }

    pub(super) fn create(&mut self, path: &Path, folder: Option<Folder>, now_ms: i64) -> io::Result<NodeId> {
        let (place, None) = self.tree.locate(path)? else { return Err(ErrorKind::AlreadyExists.into()) };
        if self.free_bytes(place.0) == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
        self.touch_name(&place, now_ms);
        let node = self.tree.create(place, folder);
        self.touch(node, now_ms);
        Ok(node)
    }

    /// Notes that a file was written.
    pub(super) fn touch(&mut self, node: NodeId, now_ms: i64) {
        self.tree.nodes[node].modified_ns = now_ms * 1_000_000;
        if let Some(place) = &self.tree.nodes[node].place {
            self.watches.retain(|watch| watch.upgrade().inspect(|watch| watch.tell(place)).is_some());
        }
    }

    /// Notes that a name came or went.
    pub(super) fn touch_name(&mut self, place: &Place, now_ms: i64) {
        self.tree.nodes[place.0].modified_ns = now_ms * 1_000_000;
        self.watches.iter().filter_map(Weak::upgrade).for_each(|watch| watch.tell(place));
    }

    pub(super) fn metadata(&self, node: NodeId) -> Metadata {
        let node = &self.tree.nodes[node];
        Metadata {
            kind: if node.folder.is_some() { FileKind::Folder } else { FileKind::File },
            len: node.contents.len() as u64,
            device: node.volume as u64,
            inode: node.inode,
            links: u64::from(node.place.is_some() || node.folder.is_some()),
            modified_ns: node.modified_ns,
        }
    }
}
