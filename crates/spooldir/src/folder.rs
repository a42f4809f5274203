//! Which files of the folder are the source's, and what becomes of a completed one. Names are paths below the folder.

use crate::positions::Version;
use crate::settings::{DeletePolicy, Spooldir, TrackingPolicy};
use flumen_core::env::{Disk, FileKind, Open};
use flumen_java::{Matcher, Pattern};
use flumen_taildir::Name;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Folder {
    root: PathBuf,
    pub tracker_dir: PathBuf,
    suffix: String,
    include: Pattern,
    ignore: Pattern,
    is_recursive: bool,
    deletes: bool,
    marks: bool,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<(Name, Version)>,
    /// The folders and files that could not be looked at.
    pub failures: Vec<(Name, io::Error)>,
    /// With those that were skipped.
    pub entries: u32,
}

impl Folder {
    pub fn new(settings: &Spooldir) -> Self {
        Self {
            root: settings.folder.path.clone(),
            tracker_dir: settings.tracker_dir(),
            suffix: settings.suffix.clone(),
            include: settings.include.whole(),
            ignore: settings.ignore.whole(),
            is_recursive: settings.is_recursive,
            deletes: settings.delete_policy == DeletePolicy::Immediate,
            marks: settings.tracking_policy == TrackingPolicy::Marks,
        }
    }

    pub fn path(&self, name: &Path) -> PathBuf {
        self.root.join(name)
    }

    /// `None` if no file has the name.
    pub fn version(&self, disk: &dyn Disk, name: &Path) -> io::Result<Option<Version>> {
        version(disk, &self.path(name))
    }

    /// The file that says that this one is completed, under `tracker_dir`.
    pub fn mark(&self, disk: &dyn Disk, name: &Path) -> io::Result<Option<Version>> {
        if self.marks { version(disk, &self.mark_path(name)) } else { Ok(None) }
    }

    pub fn mark_path(&self, name: &Path) -> PathBuf {
        self.suffixed(self.tracker_dir.join(name))
    }

    pub fn is_renamed(&self, disk: &dyn Disk, name: &Path) -> bool {
        disk.metadata(&self.suffixed(self.path(name))).is_ok()
    }

    fn suffixed(&self, mut path: PathBuf) -> PathBuf {
        path.as_mut_os_string().push(&self.suffix);
        path
    }

    pub fn takes(&self, name: &Path) -> bool {
        name.file_name().is_some_and(|name| self.filter().takes_file(name))
    }

    fn filter(&self) -> Filter<'_> {
        Filter { suffix: &self.suffix, include: self.include.matcher(), ignore: self.ignore.matcher() }
    }

    /// As in Flume, links to files are followed and links to folders are not. `enter` hears of each folder first.
    pub fn list(&self, disk: &dyn Disk, mut enter: impl FnMut(&Path)) -> io::Result<Listing> {
        let mut list = |folder: &Path| {
            enter(folder);
            disk.list(folder)
        };
        let (mut listing, mut filter) = (Listing::default(), self.filter());
        let mut folders = vec![(PathBuf::new(), list(&self.root)?)];
        while let Some((folder, entries)) = folders.pop() {
            listing.entries += entries.len() as u32;
            for entry in entries {
                let name = || folder.join(&entry.name);
                let looked = if entry.kind != FileKind::Folder && filter.takes_file(&entry.name) {
                    let version = self.version(disk, &name());
                    version.map(|version| listing.files.extend(version.map(|it| (Name::new(name()), it))))
                } else if entry.kind == FileKind::Folder && self.is_recursive && !filter.skips(&entry.name) {
                    let inside = (self.path(&name()) != self.tracker_dir).then(|| list(&self.path(&name())));
                    inside.transpose().map(|inside| folders.extend(inside.map(|it| (name(), it))))
                } else {
                    Ok(())
                };
                listing.failures.extend(looked.err().filter(|it| !is_gone(it)).map(|it| (Name::new(name()), it)));
            }
        }
        Ok(listing)
    }

    /// The folder that must be synced once the file is completed.
    pub fn changed_by(&self, name: &Path) -> PathBuf {
        let mut path = if self.marks && !self.deletes { self.mark_path(name) } else { self.path(name) };
        path.pop();
        path
    }

    /// Returns the file's new name if the usual one was taken. `ready` has the folders of marks that are known to exist.
    pub fn complete(
        &self,
        disk: &dyn Disk,
        name: &Path,
        now_ms: i64,
        ready: &mut BTreeSet<PathBuf>,
    ) -> io::Result<Option<PathBuf>> {
        let path = self.path(name);
        if self.deletes {
            return disk.remove(&path).map(|()| None);
        } else if self.marks {
            if !ready.contains(&self.changed_by(name)) {
                disk.create_folders(&self.changed_by(name))?;
                ready.insert(self.changed_by(name));
            }
            return match disk.open(&self.mark_path(name), Open::Create) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                _ => Ok(None),
            };
        }
        let (mut target, mut number) = (self.suffixed(path.clone()), now_ms);
        loop {
            match disk.rename_new(&path, &target) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    target = self.suffixed(path.with_added_extension(number.to_string()));
                    number += 1;
                }
                other => return other.map(|()| (number > now_ms).then_some(target)),
            }
        }
    }
}

struct Filter<'a> {
    suffix: &'a str,
    include: Matcher<'a>,
    ignore: Matcher<'a>,
}

impl Filter<'_> {
    fn skips(&mut self, name: &OsStr) -> bool {
        name.as_bytes().starts_with(b".") || self.ignore.is_match(name.to_string_lossy().as_bytes()) != Ok(false)
    }

    fn takes_file(&mut self, name: &OsStr) -> bool {
        !name.as_bytes().ends_with(self.suffix.as_bytes())
            && !self.skips(name)
            && self.include.is_match(name.to_string_lossy().as_bytes()) == Ok(true)
    }
}

fn version(disk: &dyn Disk, path: &Path) -> io::Result<Option<Version>> {
    match disk.metadata(path) {
        Err(error) if is_gone(&error) => Ok(None),
        found => found.map(|found| (found.kind == FileKind::File).then(|| found.into())),
    }
}

pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
