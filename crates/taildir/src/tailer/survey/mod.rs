//! Works out which file in a folder is which. It changes nothing.
//!
//! A tracked file is looked for by its inode, then by its content, and must bear its mark either way. Rotation may
//! go on meanwhile, so the findings for a family count only if it looks the same afterwards.

mod copies;
mod sighting;

pub use sighting::{Sighting, Verdict};

use super::folder::{Folder, Role, family};
use super::{Seen, Tail, Tailer};
use crate::content::{Content, Mark};
use crate::positions::FileId;
use crate::settings::ReadRotated;
use flumen_core::env::{Disk, FileKind, Metadata};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

/// So many names are not generations of one file, and would never all stand still.
const LARGEST_FAMILY: usize = 5000;

/// The inode of each file, by name.
pub type Listing = BTreeMap<OsString, u64>;

pub struct Survey<'a> {
    tailer: &'a Tailer,
    disk: &'a dyn Disk,
    path: &'a Path,
    folder: &'a Folder,
    listing: &'a Listing,
    found: Findings,
}

#[derive(Default)]
pub struct Findings {
    pub sightings: Vec<Sighting>,
    /// Tracked files that are none of those.
    pub missing: BTreeSet<FileId>,
    /// Families that changed during the survey.
    pub unsettled: BTreeSet<u64>,
}

impl<'a> Survey<'a> {
    pub fn run(tailer: &'a Tailer, disk: &'a dyn Disk, path: &'a Path, listing: &'a Listing) -> Findings {
        let folder = &tailer.folders[path];
        let mut survey = Self { tailer, disk, path, folder, listing, found: Findings::default() };
        let mut sightings = survey.sight_changed_families();
        survey.match_inodes(&mut sightings);
        sightings.retain(|sighting| !sighting.is_new() || survey.wants(sighting));
        survey.doubt_weak_matches(&mut sightings);
        survey.take_heads(&mut sightings);
        survey.hold_copies(&mut sightings);
        survey.match_contents(&mut sightings);
        survey.seek_among_other_names(&mut sightings);
        if !survey.found.missing.is_empty() || sightings.iter().any(Self::is_news) {
            survey.confirm(&sightings);
        }
        Findings { sightings, ..survey.found }
    }

    fn is_news(sighting: &Sighting) -> bool {
        matches!(sighting.verdict, Verdict::New | Verdict::Copy(_) | Verdict::ShortCopy(_))
    }

    fn wants(&self, sighting: &Sighting) -> bool {
        let reads_rotated = self.tailer.settings.read_rotated != ReadRotated::None;
        sighting.role.as_ref().is_some_and(|role| role.matches || reads_rotated)
    }

    fn tail(&self, file: FileId) -> &'a Tail {
        &self.tailer.tails[&file]
    }

    fn role(&self, name: &OsStr) -> Option<Role> {
        self.folder.role(&self.tailer.groups, name, |base| self.listing.contains_key(base))
    }

    fn family(&self, name: &OsStr, role: Option<&Role>) -> u64 {
        family(self.path, role.map_or(name, |role| &role.base))
    }

    fn open(&self, sighting: &Sighting) -> io::Result<Content> {
        sighting.open(self.disk, self.path)
    }

    fn sight(&mut self, name: &OsStr, role: Option<Role>) -> Option<Sighting> {
        let family = self.family(name, role.as_ref());
        match self.disk.metadata(&self.path.join(name)) {
            Ok(metadata) if metadata.kind == FileKind::File => Some(Sighting {
                name: name.into(),
                metadata,
                role,
                family,
                mark: Mark::default(),
                verdict: Verdict::New,
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.found.unsettled.insert(family);
                None
            }
            _ => None,
        }
    }

    fn note_failure(&mut self, sighting: &mut Sighting, error: io::Error) {
        sighting.verdict = if error.kind() == io::ErrorKind::NotFound {
            self.found.unsettled.insert(sighting.family);
            Verdict::Undecided
        } else {
            Verdict::Unreadable(error)
        };
    }

    /// Looks at every file of the families in which something came, went or is in doubt. Their tracked files count as
    /// missing until they are matched.
    fn sight_changed_families(&mut self) -> Vec<Sighting> {
        let (folder, listing) = (self.folder, self.listing);
        let mut changed = BTreeSet::new();
        let mut unbound = Vec::new();
        for (name, &inode) in listing {
            if folder.names.get(name).is_none_or(|&file| self.tail(file).known.inode != inode) {
                let role = self.role(name);
                changed.extend(role.is_some().then(|| self.family(name, role.as_ref())));
                unbound.push((name, inode, role));
            }
        }
        let is_in_place = |tail: &Tail| tail.name().and_then(|name| listing.get(name)) == Some(&tail.known.inode);
        let tails = || folder.files.iter().map(|file| &*self.tailer.tails[file]);
        let doubtful = tails().filter(|tail| !is_in_place(tail) || folder.doubted.contains(&tail.seat.file));
        changed.extend(doubtful.map(|tail| tail.seat.family));
        let loose: Vec<_> = tails().filter(|tail| changed.contains(&tail.seat.family)).collect();
        self.found.missing = loose.iter().map(|tail| tail.seat.file).collect();

        let inodes: BTreeSet<_> = loose.iter().map(|tail| tail.known.inode).collect();
        unbound
            .retain(|(name, inode, role)| role.is_some() || inodes.contains(inode) || folder.names.contains_key(*name));
        let in_place = loose.iter().filter(|tail| is_in_place(tail)).filter_map(|tail| tail.name());
        // Of two names for one inode, the one that it had comes first, then a followed one.
        unbound.sort_by_key(|(.., role)| role.as_ref().map_or(2, |role| u8::from(!role.matches)));
        let mut sightings: Vec<_> = in_place.filter_map(|name| self.sight(name, self.role(name))).collect();
        sightings.extend(unbound.into_iter().filter_map(|(name, _, role)| self.sight(name, role)));
        sightings
    }

    fn match_inodes(&mut self, sightings: &mut [Sighting]) {
        let mut taken = BTreeSet::new();
        for sighting in sightings {
            let Metadata { inode, device, .. } = sighting.metadata;
            if !taken.insert((device, inode)) {
                sighting.verdict = Verdict::Undecided;
                continue;
            }
            for &(_, file) in self.tailer.by_inode.range((inode, 0)..=(inode, FileId::MAX)).rev() {
                let tail = self.tail(file);
                let is_loose = self.found.missing.contains(&file);
                let is_elsewhere = &*tail.known.folder != self.path;
                if is_elsewhere && tail.seen.is_some_and(|seen| seen.device != device) {
                    continue;
                }
                let is_unchanged = tail.name() == Some(&sighting.name)
                    && tail.seen == Some(Seen::from(sighting.metadata))
                    && !(tail.is_unproved || is_elsewhere || sighting.is_base());
                match if is_unchanged { Ok(true) } else { self.bears(sighting, &tail.known.mark) } {
                    Ok(false) => continue,
                    Err(error) if error.kind() == io::ErrorKind::NotFound => self.note_failure(sighting, error),
                    // If it cannot be read now, its mark is checked when it can.
                    _ if is_loose || !self.has_its_place(tail) => {
                        self.found.missing.remove(&file);
                        (sighting.mark, sighting.verdict) = (tail.known.mark, Verdict::Same(file));
                    }
                    _ => sighting.verdict = Verdict::Undecided,
                }
                break;
            }
        }
    }

    fn bears(&self, sighting: &Sighting, mark: &Mark) -> io::Result<bool> {
        self.open(sighting)?.bears(mark)
    }

    /// Whether a file that was met under a second name still has its first.
    fn has_its_place(&self, tail: &Tail) -> bool {
        let path = tail.path().unwrap_or_else(|| tail.known.folder.join(&*tail.known.base));
        self.disk.metadata(&path).is_ok_and(|found| found.inode == tail.known.inode)
    }

    /// Finds the families in which a file came, went or was truncated during the survey.
    fn confirm(&mut self, sightings: &[Sighting]) {
        let again = self.tailer.listing(self.path, self.disk.list(self.path).unwrap_or_default());
        for (one, other) in [(self.listing, &again), (&again, self.listing)] {
            for (name, inode) in one.iter().filter(|(name, inode)| other.get(*name) != Some(inode)) {
                self.found.unsettled.insert(self.family(name, self.role(name).as_ref()));
                let tracked = self.tailer.by_inode.range((*inode, 0)..=(*inode, FileId::MAX));
                self.found.unsettled.extend(tracked.map(|(_, file)| self.tailer.tails[file].seat.family));
            }
        }
        let mut sizes = BTreeMap::<u64, usize>::new();
        sightings.iter().for_each(|sighting| *sizes.entry(sighting.family).or_default() += 1);
        for sighting in sightings.iter().filter(|sighting| (2..=LARGEST_FAMILY).contains(&sizes[&sighting.family])) {
            let is_same = self.disk.metadata(&self.path.join(&sighting.name)).is_ok_and(|now| now == sighting.metadata);
            let has_filled = sighting.metadata.len == 0 && !sighting.is_base() && !is_same;
            let was_read = !matches!(sighting.verdict, Verdict::Unreadable(_));
            let may_differ = was_read && (!is_same || sighting.is_base());
            let has_changed = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
            if has_filled || may_differ && self.bears(sighting, &sighting.mark).map_or_else(has_changed, |bears| !bears)
            {
                self.found.unsettled.insert(sighting.family);
            }
        }
        self.found.unsettled.retain(|family| sizes.get(family).is_none_or(|&size| size <= LARGEST_FAMILY));
    }
}
