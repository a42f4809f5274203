//! Looks at the folder: what is new, what has become stable, and what became of the files that were begun.

use super::{Candidate, Seen, Spool};
use crate::folder::Listing;
use crate::positions::{Change, FileId, Known, Stage, Version};
use crate::settings::Order;
use crate::{BYTES_VANISHED, FILES_SET_ASIDE, FILES_WAITING};
use flumen_core::counts::Vanished;
use flumen_core::env::Disk;
use flumen_core::replay::ROUND_GAP;
use flumen_core::stats::Stats;
use flumen_taildir::Name;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

/// These keep a folder that is never tidied from taking more than a few per cent of a core.
const GAP_PER_ENTRY: Duration = Duration::from_micros(10);
const GAP_PER_FILE: Duration = Duration::from_micros(40);

impl Spool {
    pub(super) fn scan(&mut self, disk: &dyn Disk) {
        // Before the listing, so that a file that is renamed meanwhile is not taken for gone.
        let begun = self.journal.state().files_where(|_, known| known.stage != Stage::Delivered);
        let look = |(id, known): (FileId, Known)| Some((id, self.folder.version(disk, &known.name).ok()?, known));
        let changed: Vec<_> =
            begun.into_iter().filter_map(look).filter(|(_, now, it)| *now != Some(it.version)).collect();

        self.scan_at = self.now + self.settings.poll_delay.0.max(ROUND_GAP);
        let listing = self.folder.list(disk, |folder| {
            match self.uploads.as_mut().map(|uploads| uploads.watch(folder)) {
                Some(Err(error)) if error.kind() == io::ErrorKind::StorageFull => {
                    warn_of_blindness(&self.stats, &error)
                }
                // The listing reports any other error.
                _ => {}
            }
        });
        self.uploads.iter_mut().for_each(|uploads| uploads.catch_up());
        self.is_paused = listing.is_err();
        let Listing { files, failures, entries } = match listing {
            Ok(listing) => listing,
            Err(error) => return self.fail(format!("cannot read {}: {error}", self.settings.folder.path.display())),
        };
        let least_gap = ROUND_GAP.max(GAP_PER_ENTRY * entries + GAP_PER_FILE * files.len() as u32);
        if let Some((name, error)) = failures.iter().min_by_key(|(name, _)| name) {
            self.fail(format!("cannot read {:?}: {error}", self.folder.path(name)));
        }
        if !changed.is_empty() {
            self.follow(disk, changed, &files);
        }
        // A new file must not wait twice for a long `pollDelay`.
        if self.line_up(disk, files) {
            self.scan_at = self.scan_at.min(self.now + self.settings.stable_time.0);
        }
        self.scan_at = self.scan_at.max(self.now + least_gap);
    }

    /// Finds the files that were renamed, and forgets those that are gone.
    fn follow(&mut self, disk: &dyn Disk, changed: Vec<(FileId, Option<Version>, Known)>, files: &[(Name, Version)]) {
        let names: BTreeMap<_, _> = files.iter().map(|(name, version)| (*version, name)).collect();
        let mut unreplayed = BTreeMap::<FileId, u64>::new();
        let state = self.journal.state();
        for part in self.replays.iter().filter_map(|id| state.unconfirmed.get(id)).flat_map(|sent| &sent.parts) {
            *unreplayed.entry(part.file).or_default() += part.to.position - part.from.position;
        }
        drop(state);
        for (id, now, known) in changed {
            if let Some(&name) = names.get(&known.version) {
                self.journal.append(Change::File(id, Known { name: name.clone(), ..known }));
            } else if now.is_none() && self.current.as_ref().is_none_or(|current| current.id != id) {
                // Flume may have completed it.
                if !self.folder.is_renamed(disk, &known.name) {
                    self.report_vanished(&known, unreplayed.get(&id).copied().unwrap_or(0));
                }
                self.journal.append(Change::Forgot(id));
            }
        }
    }

    /// What this run has read will still arrive.
    pub(super) fn report_vanished(&self, known: &Known, unreplayed: u64) {
        let unread =
            if known.stage == Stage::Reading { known.version.len.saturating_sub(known.mark.position) } else { 0 };
        if let bytes @ 1.. = unreplayed + unread {
            let path = self.folder.path(&known.name);
            log::error!(target: self.stats.label(), "{path:?} was removed or replaced with {bytes} bytes unconfirmed");
            self.stats.add(BYTES_VANISHED, bytes);
            let place = [known.version.inode, known.version.modified_ns as u64, known.mark.position];
            self.journal.append(Change::Vanished(Vanished::new(&path, place, bytes, self.env.now_ms())));
        }
    }

    /// Returns whether any file is not yet stable.
    fn line_up(&mut self, disk: &dyn Disk, files: Vec<(Name, Version)>) -> bool {
        let mut begun: BTreeMap<Name, Vec<(FileId, Known)>> = BTreeMap::new();
        for (id, known) in self.journal.state().files_where(|_, _| true) {
            begun.entry(known.name.clone()).or_default().push((id, known));
        }
        let (mut before, mut queue, mut unstable) = (std::mem::take(&mut self.seen), Vec::new(), 0);
        let stable_at = self.now + self.settings.stable_time.0;
        for (name, version) in files {
            // A file that was renamed onto another's name has replaced it.
            let mut namesakes = begun.remove(&name).unwrap_or_default();
            namesakes.sort_by_key(|(_, known)| known.version == version);
            let known = namesakes.pop().filter(|(_, it)| it.stage != Stage::Delivered || it.version == version);
            for (id, replaced) in namesakes.iter().filter(|(_, known)| known.stage != Stage::Delivered) {
                self.report_vanished(replaced, 0);
                self.journal.append(Change::Forgot(*id));
            }
            let stage = known.as_ref().map(|(_, known)| (known.stage, known.version == version));
            if matches!(stage, Some((Stage::Delivered | Stage::Read, true))) {
                continue;
            }
            let ready_at = Some(if stage == Some((Stage::Reading, true)) { self.now } else { stable_at });
            let seen = before.remove(&name).filter(|seen| seen.version == version);
            let seen = seen.unwrap_or(Seen { version, ready_at, problem: None });
            let (ready_at, known) = (seen.ready_at, known.map(|(id, _)| id));
            self.seen.insert(name.clone(), seen);
            let is_under_way =
                self.uploads.as_ref().is_some_and(|it| it.is_under_way(&self.folder.path(&name), version.len));
            match self.folder.mark(disk, &name) {
                Ok(None) if self.current.as_ref().is_some_and(|current| Some(current.id) == known) => {}
                Ok(None) if is_under_way => unstable += 1,
                Ok(None) if ready_at.is_some_and(|at| at <= self.now) => queue.push(Candidate { name, version, known }),
                Ok(None) => unstable += usize::from(self.seen[&name].problem.is_none()),
                Ok(Some(mark)) => self.pass_over_marked(Candidate { name, version, known }, mark),
                Err(error) => self.set_aside(&name, &error),
            }
        }
        let direction = match self.settings.order {
            Order::Oldest => 1,
            Order::Youngest => -1,
            Order::Random => 0,
        };
        // Java sees milliseconds, and then goes by the name without its folder.
        queue.sort_by_cached_key(|Candidate { name, version, known }| {
            let base_name = name.file_name().filter(|_| direction != 0).map(Name::new);
            (known.unwrap_or(FileId::MAX), version.modified_ns / 1_000_000 * direction, base_name, name.clone())
        });
        self.stats.set(FILES_WAITING, (queue.len() + unstable) as u64);
        self.stats.set(FILES_SET_ASIDE, self.seen.values().filter(|seen| seen.problem.is_some()).count() as u64);
        (self.queue, self.cleared) = (queue.into(), 0);
        unstable > 0
    }

    /// As in Flume, the mark decides. But a new file under an old name must not go unnoticed.
    fn pass_over_marked(&mut self, Candidate { name, version, known }: Candidate, mark: Version) {
        known.into_iter().for_each(|id| self.journal.append(Change::Forgot(id)));
        if version.modified_ns > mark.modified_ns {
            let mark = self.folder.mark_path(&name);
            self.set_aside(
                &name,
                &io::Error::other(format!("it changed after it was completed; remove {mark:?} to send it")),
            );
        }
    }
}

pub(super) fn warn_of_blindness(stats: &Stats, error: &io::Error) {
    log::warn!(target: stats.label(), "cannot see other users' writers: {error}; raise the limits in fs.inotify");
}
