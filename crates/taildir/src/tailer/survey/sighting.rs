//! One name in a folder, and which file it turned out to be.

use crate::content::{Content, Mark};
use crate::positions::FileId;
use crate::rotation::{self, Label};
use crate::tailer::folder::Role;
use flumen_core::env::{Disk, Metadata};
use std::cmp::Reverse;
use std::ffi::OsString;
use std::io;
use std::path::Path;

pub struct Sighting {
    pub name: OsString,
    pub metadata: Metadata,
    pub role: Option<Role>,
    pub family: u64,
    /// What it must still bear afterwards.
    pub mark: Mark,
    pub verdict: Verdict,
}

pub enum Verdict {
    New,
    /// A tracked file, under its inode.
    Same(FileId),
    /// A copy of a tracked file that is gone.
    Copy(FileId),
    /// Such a copy, made before the last lines that we read were written.
    ShortCopy(FileId),
    /// Empty, a second name of a file, or a copy whose original is still there.
    Undecided,
    Unreadable(io::Error),
}

impl Sighting {
    /// Fails with `NotFound` if the name has passed to another file.
    pub fn open(&self, disk: &dyn Disk, folder: &Path) -> io::Result<Content> {
        let content = Content::open(disk, &folder.join(&self.name))?;
        if content.metadata.inode == self.metadata.inode { Ok(content) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn is_base(&self) -> bool {
        self.role.as_ref().is_some_and(|role| role.base == self.name)
    }

    /// The number in a name like `app.log.3`.
    pub fn count(&self) -> Option<u64> {
        match self.role.as_ref()?.label {
            Label::Count(count) => Some(count),
            _ => None,
        }
    }

    /// Lower for the older of two generations, as far as each tells by itself. Old ones are compressed first.
    pub fn youth(&self) -> impl Ord + use<> {
        (rotation::unzipped(&self.name).is_none(), self.metadata.modified_ns, Reverse(self.count()))
    }

    pub fn is_new(&self) -> bool {
        matches!(self.verdict, Verdict::New)
    }
}
