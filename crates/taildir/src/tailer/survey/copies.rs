//! Recognises a file by its content, where its inode does not tell.

use super::{Sighting, Survey, Verdict};
use crate::content::{Content, Mark, PRINT_BYTES, Print};
use crate::positions::FileId;
use crate::rotation;
use crate::tailer::Place;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::time::Duration;

/// How long a file that reads like another, and has stopped changing, is taken for a copy whose original is about to
/// go. After that it is a file of its own.
const SHORT_COPY_PATIENCE: Duration = Duration::from_secs(2);
const LONG_COPY_PATIENCE: Duration = Duration::from_secs(60);
/// How many missing files with the same first bytes are tried on one file.
const MOST_TRIES: usize = 16;

impl Survey<'_> {
    /// A file that was truncated and has grown again may bear a weak mark by chance. Then a new copy bears it too, and
    /// goes on differently.
    pub(super) fn doubt_weak_matches(&mut self, sightings: &mut [Sighting]) {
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

    pub(super) fn take_heads(&mut self, sightings: &mut [Sighting]) {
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
    pub(super) fn hold_copies(&mut self, sightings: &mut [Sighting]) {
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

    pub(super) fn match_contents(&mut self, sightings: &mut [Sighting]) {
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
    pub(super) fn seek_among_other_names(&mut self, sightings: &mut Vec<Sighting>) {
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
}
