//! A file group: which folders, and which names in them.

use flumen_core::batch::Headers;
use flumen_core::env::{Disk, FileKind};
use flumen_java::Pattern;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub struct Group {
    /// The folder and the pattern, as configured.
    pub text: String,
    pub headers: Headers,
    folder: Vec<Step>,
    name: Pattern,
}

enum Step {
    Literal(OsString),
    Wildcard(Pattern),
    AnyDepth,
}

/// What a search for a group's folders met.
#[derive(Default)]
pub struct Walk {
    /// They may not exist.
    pub folders: BTreeSet<PathBuf>,
    /// Those in which a new folder could matter.
    pub searched: BTreeSet<PathBuf>,
    pub entries: usize,
}

impl Group {
    pub fn new(text: &str, headers: Headers) -> Result<Self, String> {
        let (folder, name) = text.split_at(text.rfind('/').ok_or("must have a folder before the file name")? + 1);
        if name.is_empty() {
            return Err("must end in a pattern for the file name".into());
        }
        let name =
            Pattern::new(name).map_err(|cause| format!("the file name is no regular expression: {cause}"))?.whole();
        let step = |part: &OsStr| match part.to_str() {
            Some("**") => Ok(Step::AnyDepth),
            Some(glob) if glob.contains(['*', '?']) => wildcard(glob).map(Step::Wildcard),
            _ => Ok(Step::Literal(part.into())),
        };
        let folder = std::path::absolute(folder).map_err(|error| error.to_string())?;
        Ok(Self { text: text.into(), headers, folder: folder.iter().map(step).collect::<Result<_, _>>()?, name })
    }

    pub fn has_name(&self, name: &OsStr) -> bool {
        matches(&self.name, name)
    }

    pub fn has_path(&self, path: &Path) -> bool {
        let parts: Vec<_> = path.iter().collect();
        parts.split_last().is_some_and(|(name, folder)| self.has_name(name) && leads_to(&self.folder, folder))
    }

    pub fn is_literal(&self) -> bool {
        self.folder.iter().all(|step| matches!(step, Step::Literal(_)))
    }

    /// The folder above the first wildcard.
    pub fn fixed_folder(&self) -> PathBuf {
        self.folder.iter().map_while(|step| if let Step::Literal(name) = step { Some(name) } else { None }).collect()
    }

    pub fn walk(&self, disk: &dyn Disk) -> Walk {
        let mut walk = Walk::default();
        let mut ahead = BTreeSet::from([(PathBuf::new(), 0)]);
        while let Some((path, done)) = ahead.pop_first() {
            match self.folder.get(done) {
                None => drop(walk.folders.insert(path)),
                Some(Step::Literal(name)) => drop(ahead.insert((path.join(name), done + 1))),
                Some(step) => {
                    if matches!(step, Step::AnyDepth) {
                        ahead.insert((path.clone(), done + 1));
                    }
                    let Ok(entries) = disk.list(&path) else { continue };
                    walk.entries += entries.len();
                    ahead.extend(entries.iter().filter_map(|entry| match (step, entry.kind) {
                        (Step::Wildcard(glob), FileKind::Folder | FileKind::Link) if matches(glob, &entry.name) => {
                            Some((path.join(&entry.name), done + 1))
                        }
                        // Links are not followed here, since they may lead in a circle.
                        (Step::AnyDepth, FileKind::Folder) => Some((path.join(&entry.name), done)),
                        _ => None,
                    }));
                    walk.searched.insert(path);
                }
            }
        }
        walk
    }
}

fn wildcard(glob: &str) -> Result<Pattern, String> {
    let piece = |char| match char {
        '*' => ".*".into(),
        '?' => ".".into(),
        _ => format!(r"\Q{char}\E"),
    };
    Ok(Pattern::new(&glob.chars().map(piece).collect::<String>())?.whole())
}

fn matches(pattern: &Pattern, name: &OsStr) -> bool {
    pattern.matcher().is_match(name.as_encoded_bytes()) == Ok(true)
}

fn leads_to(steps: &[Step], parts: &[&OsStr]) -> bool {
    match (steps, parts) {
        ([], []) => true,
        ([Step::AnyDepth, steps @ ..], _) => (0..=parts.len()).any(|skipped| leads_to(steps, &parts[skipped..])),
        ([Step::Literal(name), steps @ ..], [part, parts @ ..]) => name == part && leads_to(steps, parts),
        ([Step::Wildcard(glob), steps @ ..], [part, parts @ ..]) => matches(glob, part) && leads_to(steps, parts),
        _ => false,
    }
}
