//! Files, folders and their names.

use super::contents::{Contents, Luck};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

/// A place in [`Tree::nodes`]. Unlike an inode's number, it is never used again.
pub type NodeId = usize;
/// A folder, and a name in it.
pub type Place = (NodeId, OsString);

const ROOT: NodeId = 0;

pub struct Tree {
    pub nodes: Vec<Node>,
    unsynced: Vec<NameChange>,
}

#[derive(Default)]
pub struct Node {
    /// `None` for a file.
    pub folder: Option<Folder>,
    pub contents: Contents,
    pub inode: u64,
    /// Each folder in the root is a volume, with space of its own.
    pub volume: NodeId,
    pub modified_ns: i64,
    /// `None` once it is deleted.
    pub place: Option<Place>,
    /// The process behind each open handle.
    pub open_by: Vec<u64>,
    pub locked_by: Option<u64>,
}

#[derive(Default)]
pub struct Folder {
    pub names: BTreeMap<OsString, NodeId>,
    durable: BTreeMap<OsString, NodeId>,
}

/// A creation, removal or rename, which a power cut keeps or loses whole.
struct NameChange {
    edits: Vec<(Place, Option<NodeId>)>,
    inodes: Vec<u64>,
}

impl Node {
    pub fn exists(&self) -> bool {
        self.place.is_some() || !self.open_by.is_empty()
    }
}

impl Tree {
    pub fn new() -> Self {
        Self { nodes: vec![Node { folder: Some(Folder::default()), ..Node::default() }], unsynced: Vec::new() }
    }

    /// The root is also the working folder.
    pub fn find(&self, path: &Path) -> io::Result<NodeId> {
        path.components().try_fold(ROOT, |at, part| match part {
            Component::Normal(name) => self.child(at, name)?.ok_or(ErrorKind::NotFound.into()),
            Component::ParentDir => Ok(self.nodes[at].place.as_ref().map_or(ROOT, |place| place.0)),
            _ => Ok(at),
        })
    }

    /// Where a path leads, and what is there now.
    pub fn locate(&self, path: &Path) -> io::Result<(Place, Option<NodeId>)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let folder = self.find(parent)?;
        Ok(((folder, name.into()), self.child(folder, name)?))
    }

    pub fn folder(&self, node: NodeId) -> io::Result<&Folder> {
        self.nodes[node].folder.as_ref().ok_or(ErrorKind::NotADirectory.into())
    }

    fn child(&self, folder: NodeId, name: &OsStr) -> io::Result<Option<NodeId>> {
        Ok(self.folder(folder)?.names.get(name).copied())
    }

    pub fn path(&self, node: NodeId) -> PathBuf {
        self.nodes[node].place.as_ref().map_or_else(|| "/".into(), |(folder, name)| self.path(*folder).join(name))
    }

    /// Gives it the lowest free inode, so that a deleted file's number comes back at once.
    pub fn create(&mut self, place: Place, folder: Option<Folder>) -> NodeId {
        let node = self.nodes.len();
        let mut taken = vec![false; node + 1];
        self.nodes.iter().filter(|node| node.exists()).for_each(|node| taken[node.inode as usize] = true);
        let inode = (1..).find(|&inode| !taken[inode as usize]).expect("there are more numbers than nodes");
        let volume = if place.0 == ROOT && folder.is_some() { node } else { self.nodes[place.0].volume };
        self.nodes.push(Node { folder, inode, volume, ..Node::default() });
        self.edit(vec![(place, Some(node))]);
        node
    }

    /// Points each name at a node or at nothing, in one step.
    pub fn edit(&mut self, edits: Vec<(Place, Option<NodeId>)>) {
        let mut inodes = Vec::new();
        for (place, new) in &edits {
            let old = point(&mut self.folder_mut(place.0).names, &place.1, *new);
            for (node, place) in [(old, None), (*new, Some(place))] {
                if let Some(node) = node {
                    self.nodes[node].place = place.cloned();
                    inodes.push(self.nodes[node].inode);
                }
            }
        }
        self.unsynced.push(NameChange { edits, inodes });
    }

    pub fn sync_folder(&mut self, folder: NodeId) {
        self.persist(|change| change.edits.iter().any(|(place, _)| place.0 == folder));
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        let luck = Luck::draw(rng);
        self.persist(|_| luck.keeps(rng));
        self.unsynced.clear();
        self.nodes.iter_mut().for_each(|node| node.place = None);
        let mut reached = vec![ROOT];
        while let Some(at) = reached.pop() {
            let Some(folder) = &mut self.nodes[at].folder else {
                self.nodes[at].contents.cut_power(rng);
                continue;
            };
            folder.names.clone_from(&folder.durable);
            for (name, child) in folder.durable.clone() {
                self.nodes[child].place = Some((at, name));
                reached.push(child);
            }
        }
    }

    /// Makes the chosen changes durable, and with them the earlier changes of the same names and inodes. Without
    /// those, a renamed file could lose both its names, or two files could share an inode.
    fn persist(&mut self, mut chosen: impl FnMut(&NameChange) -> bool) {
        let (mut places, mut inodes, mut kept) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for change in std::mem::take(&mut self.unsynced).into_iter().rev() {
            if chosen(&change)
                || change.edits.iter().any(|(place, _)| places.contains(place))
                || change.inodes.iter().any(|inode| inodes.contains(inode))
            {
                places.extend(change.edits.iter().map(|(place, _)| place.clone()));
                inodes.extend(change.inodes);
                kept.push(change.edits);
            } else {
                self.unsynced.push(change);
            }
        }
        self.unsynced.reverse();
        for ((folder, name), node) in kept.into_iter().rev().flatten() {
            point(&mut self.folder_mut(folder).durable, &name, node);
        }
    }

    fn folder_mut(&mut self, node: NodeId) -> &mut Folder {
        self.nodes[node].folder.as_mut().expect("a place lies in a folder")
    }
}

fn point(names: &mut BTreeMap<OsString, NodeId>, name: &OsStr, node: Option<NodeId>) -> Option<NodeId> {
    match node {
        Some(node) => names.insert(name.into(), node),
        None => names.remove(name),
    }
}
