//! Works out which file in a folder is which. It changes nothing.
//!
//! A tracked file is looked for by its inode, then by its content, and must bear its mark either way. Rotation may
//! go on meanwhile, so the findings for a family count only if it looks the same afterwards.

use super::folder::{Folder, Role, family};
use super::{Place, Seen, Tail, Tailer};
use crate::content::{Content, Mark, PRINT_BYTES, Print};
use crate::positions::FileId;
use crate::rotation::{self, Label};
use crate::settings::ReadRotated;
use flumen_core::env::{Disk, FileKind, Metadata};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::time::Duration;

/// How long a file that reads like another, and has stopped changing, is taken for a copy whose original is about to
/// go. After that it is a file of its own.
const SHORT_COPY_PATIENCE: Duration = Duration::from_secs(2);
const LONG_COPY_PATIENCE: Duration = Duration::from_secs(60);
/// How many missing files with the same first bytes are tried on one file.
const MOST_TRIES: usize = 16;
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

    fn is_new(&self) -> bool {
        matches!(self.verdict, Verdict::New)
    }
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

    /// A file that was truncated and has grown again may bear a weak mark by chance. Then a new copy bears it too, and
    /// goes on differently.
    fn doubt_weak_matches(&mut self, sightings: &mut [Sighting]) {
        let mut copies = BTreeMap::<u64, Vec<usize>>::new();
        for (at, copy) in sightings.iter().enumerate().filter(|(_, it)| it.is_new() && !it.is_base()) {
            copies.entry(copy.family).or_default().push(at);
        }
        for at in 0..sightings.len() {
            let live = &sightings[at];
            let (Verdict::Same(file), Some(copies)) = (&live.verdict, copies.get(&live.family)) else { continue };
            let is_its_past = |&copy: &usize| {
                let copy = &sightings[copy];
                self.bears(copy, &live.mark).unwrap_or(false) && !self.begins(copy, &live.name).unwrap_or(true)
            };
            if live.is_base() && live.mark.is_weak() && copies.iter().any(is_its_past) {
                self.found.missing.insert(*file);
                (sightings[at].mark, sightings[at].verdict) = (Mark::default(), Verdict::New);
            }
        }
    }

    fn take_heads(&mut self, sightings: &mut [Sighting]) {
        for sighting in sightings.iter_mut().filter(|sighting| sighting.is_new()) {
            let is_being_zipped =
                rotation::unzipped(&sighting.name).is_some_and(|name| self.listing.contains_key(name));
            if sighting.metadata.len == 0 || is_being_zipped {
                sighting.verdict = Verdict::Undecided;
                continue;
            }
            match self.open(sighting).and_then(|mut content| content.head()) {
                Ok(head) if head.is_empty() => sighting.verdict = Verdict::Undecided,
                Ok(head) => sighting.mark.head = Print::of_head(&head),
                Err(error) => self.note_failure(sighting, error),
            }
        }
    }

    /// A copy is made before its original is truncated or deleted, and must not be read as a new file meanwhile.
    fn hold_copies(&mut self, sightings: &mut [Sighting]) {
        let is_zipped = |sighting: &Sighting| rotation::unzipped(&sighting.name).is_some();
        let plain = sightings.iter().filter(|sighting| !is_zipped(sighting) && sighting.mark.head.len > 0);
        let plain_heads: BTreeSet<_> = plain.map(|sighting| (sighting.family, sighting.mark.head)).collect();
        for sighting in sightings.iter_mut().filter(|sighting| sighting.is_new() && !sighting.is_base()) {
            let role = sighting.role.as_ref().expect("a new file has a role");
            let is_long = sighting.metadata.len >= PRINT_BYTES as u64 && !is_zipped(sighting);
            let undecided = self.folder.undecided.get(&sighting.name);
            let unchanged = undecided.filter(|undecided| undecided.seen == sighting.metadata.into());
            let waited = unchanged.map_or(Duration::ZERO, |undecided| self.tailer.now - undecided.since);
            // Nobody asked for a backup under a name that does not match.
            let may_wait = waited < SHORT_COPY_PATIENCE || is_long && (waited < LONG_COPY_PATIENCE || !role.matches);
            let is_copy = || match is_zipped(sighting) {
                true => plain_heads.contains(&(sighting.family, sighting.mark.head)),
                false => self.listing.contains_key(&role.base) && self.begins(sighting, &role.base).unwrap_or(false),
            };
            if may_wait && is_copy() {
                sighting.verdict = Verdict::Undecided;
            }
        }
    }

    /// Whether all of one file is the start of another.
    fn begins(&self, copy: &Sighting, original: &OsStr) -> io::Result<bool> {
        let mut copy = self.open(copy)?;
        let mark = copy.mark_at(copy.stated_len()?)?;
        Content::open(self.disk, &self.path.join(original))?.bears(&mark)
    }

    fn match_contents(&mut self, sightings: &mut [Sighting]) {
        let mut by_head = BTreeMap::<u16, BTreeMap<Print, Vec<FileId>>>::new();
        // The furthest read comes last, and is tried first: its mark says the most.
        let mut missing: Vec<_> = self.found.missing.iter().map(|&file| (self.tail(file).known.mark, file)).collect();
        missing.sort_by_key(|(mark, file)| (mark.position, *file));
        for (mark, file) in missing.into_iter().filter(|(mark, _)| *mark != Mark::default()) {
            by_head.entry(mark.head.len).or_default().entry(mark.head).or_default().push(file);
        }
        let mut new: Vec<_> = sightings.iter_mut().filter(|sighting| sighting.is_new()).collect();
        // A short mark may fit several generations. It was made in the oldest of those.
        new.sort_by_key(|sighting| (sighting.is_base(), sighting.youth()));
        for may_be_short in [false, true] {
            for sighting in new.iter_mut().filter(|sighting| sighting.is_new()) {
                if self.found.missing.is_empty() {
                    return;
                }
                match self.identify(sighting, &by_head, may_be_short) {
                    Ok(verdict) => sighting.verdict = verdict,
                    Err(error) => self.note_failure(sighting, error),
                }
            }
        }
    }

    fn identify(
        &mut self,
        sighting: &Sighting,
        by_head: &BTreeMap<u16, BTreeMap<Print, Vec<FileId>>>,
        may_be_short: bool,
    ) -> io::Result<Verdict> {
        let mut content = self.open(sighting)?;
        let head = content.head()?;
        let alike = by_head.iter().filter_map(|(&len, files)| files.get(&Print::of(head.get(..len.into())?)));
        let alike = alike.flat_map(|files| files.iter().rev().take(MOST_TRIES));
        let mut alike: Vec<_> = alike.filter(|file| self.found.missing.contains(file)).map(|&f| self.tail(f)).collect();
        alike.sort_by_key(|tail| (Reverse((tail.known.mark.position, tail.known.mark.head.len)), tail.seat.file));
        for tail in alike {
            let (file, mark) = (tail.seat.file, tail.known.mark);
            let is_kin = rotation::is_derived(&sighting.name, tail.known.base.as_os_str())
                || sighting.family == tail.seat.family && !sighting.is_base();
            // Only the file being written is copied plain. A rotated one is only ever compressed.
            let is_likely = is_kin && (content.is_gzip() || !matches!(tail.place, Place::Named { is_live: false, .. }));
            let verdict = if may_be_short {
                let is_short = is_likely && mark.head.len > 0 && content.stated_len()? < mark.position;
                // A gzipped file of several members, or a huge one, states less than it holds.
                (is_short && content.read(mark.position - 1, 1)?.is_empty()).then_some(Verdict::ShortCopy(file))
            } else {
                ((is_likely || !mark.is_weak()) && content.bears(&mark)?).then_some(Verdict::Copy(file))
            };
            if content.is_cut_short() {
                return Ok(Verdict::Undecided);
            }
            if let Some(verdict) = verdict {
                self.found.missing.remove(&file);
                return Ok(verdict);
            }
        }
        Ok(Verdict::New)
    }

    /// A copy may have any name. This opens every file that could be one, so it is done once for each loss.
    fn seek_among_other_names(&mut self, sightings: &mut Vec<Sighting>) {
        let missing = self.found.missing.iter().map(|&file| self.tail(file));
        let sought = missing.filter(|tail| match tail.place {
            Place::Named { is_live, .. } => is_live || !tail.is_finished(),
            Place::Missing { was_sought, .. } => !was_sought,
        });
        let Some(oldest) = sought.map(|tail| tail.seen.map_or(i64::MIN, |seen| seen.modified_ns)).min() else { return };
        // A truncation is later than the copy, by as long as the copy took to sync.
        let oldest = oldest.saturating_sub(LONG_COPY_PATIENCE.as_nanos() as i64);
        let sighted: BTreeSet<_> = sightings.iter().map(|sighting| &sighting.name).collect();
        let (folder, listing) = (self.folder, self.listing);
        let names = listing.keys().filter(|name| !sighted.contains(name) && !folder.names.contains_key(*name));
        let mut others: Vec<_> = names.filter_map(|name| self.sight(name, self.role(name))).collect();
        others.retain(|other| other.metadata.len > 0 && other.metadata.modified_ns >= oldest);
        self.match_contents(&mut others);
        for mut other in others {
            if let Verdict::Copy(file) | Verdict::ShortCopy(file) = other.verdict {
                other.family = self.tail(file).seat.family;
                sightings.push(other);
            }
        }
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
