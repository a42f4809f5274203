//! A folder on disk, and which names in it are followed.

use super::Seen;
use crate::group::Group;
use crate::positions::{FileId, Known};
use crate::rotation::{self, Label};
use flumen_core::env::Metadata;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tokio::time::Instant;
use twox_hash::XxHash3_64;

pub struct Folder {
    /// The groups that cover it, each with the path by which it does.
    pub views: Vec<(usize, PathBuf)>,
    /// Names here that a matching link points to.
    pub linked: BTreeMap<OsString, Follower>,
    pub files: BTreeSet<FileId>,
    pub names: BTreeMap<OsString, FileId>,
    /// Files that were found changed or gone since the last look.
    pub doubted: BTreeSet<FileId>,
    /// Files that are followed but not yet tracked: empty, unreadable, or perhaps a copy.
    pub undecided: BTreeMap<OsString, Undecided>,
    pub is_stale: bool,
    pub listed_at: Option<Instant>,
    pub entries: usize,
    /// The folder's own, as of the last look.
    pub metadata: Option<Metadata>,
    /// The device and inode that it had when it last held anything.
    pub identity: Option<(u64, u64)>,
    pub is_failing: bool,
}

#[derive(Clone, Copy)]
pub struct Undecided {
    pub seen: Seen,
    pub since: Instant,
    pub is_failing: bool,
}

/// The group that wants a file, and the path by which it does.
#[derive(Clone, PartialEq, Eq)]
pub struct Follower {
    pub group: usize,
    pub path: PathBuf,
    pub is_link: bool,
}

/// What a name means to the groups.
pub struct Role {
    /// The name's own, or else its base's.
    pub follower: Follower,
    /// Whether the name itself is followed.
    pub matches: bool,
    /// The followed name that it is a rotation of, or itself.
    pub base: OsString,
    /// The path of that name.
    pub base_path: PathBuf,
    pub label: Label,
}

pub fn family(folder: &Path, base: &OsStr) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(folder.as_os_str().as_bytes()), base.as_bytes())
}

impl Default for Folder {
    fn default() -> Self {
        Self {
            views: Vec::new(),
            linked: BTreeMap::new(),
            files: BTreeSet::new(),
            names: BTreeMap::new(),
            doubted: BTreeSet::new(),
            undecided: BTreeMap::new(),
            is_stale: true,
            listed_at: None,
            entries: 0,
            metadata: None,
            identity: None,
            is_failing: false,
        }
    }
}

impl Folder {
    pub fn admit(&mut self, file: FileId, known: &Known, group: usize) {
        self.files.insert(file);
        if known.is_linked {
            // The link may dangle or be gone, while the file's later generations are still to be read.
            let follower = || Follower { group, path: known.path.to_path_buf(), is_link: true };
            self.linked.entry(known.base.as_os_str().into()).or_insert_with(follower);
        }
    }

    pub fn is_unwanted(&self) -> bool {
        self.views.is_empty() && self.linked.is_empty() && self.files.is_empty()
    }

    pub fn follower(&self, groups: &[Group], name: &OsStr) -> Option<Follower> {
        self.viewer(groups, name).or_else(|| self.linked.get(name).cloned())
    }

    /// The first group whose pattern matches.
    pub fn viewer(&self, groups: &[Group], name: &OsStr) -> Option<Follower> {
        let (group, path) = self.views.iter().find(|(group, _)| groups[*group].has_name(name))?;
        Some(Follower { group: *group, path: path.join(name), is_link: false })
    }

    /// `None` if the name is neither followed nor a rotation of one that is.
    pub fn role(&self, groups: &[Group], name: &OsStr, exists: impl Fn(&OsStr) -> bool) -> Option<Role> {
        let own = self.follower(groups, name);
        let is_link = own.as_ref().is_some_and(|own| own.is_link);
        let rotation = rotation::readings(name)
            .filter(|reading| !is_link && (own.is_none() || !reading.is_before_extension || exists(&reading.base)))
            .find_map(|reading| Some((self.follower(groups, &reading.base)?, reading)));
        let matches = own.is_some();
        Some(match rotation {
            Some((base, reading)) => Role {
                base_path: base.path.clone(),
                follower: own.unwrap_or(base),
                matches,
                base: reading.base,
                label: reading.label,
            },
            None => {
                let follower = own?;
                Role { base_path: follower.path.clone(), follower, matches, base: name.into(), label: Label::None }
            }
        })
    }
}
