//! Notices change. The watcher makes that quick, and polling makes it certain.

use super::{GRACE, Seen, Tailer};
use crate::positions::FileId;
use flumen_core::env::{Disk, FileKind, Watcher};
use futures_util::FutureExt;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::Instant;

const TICK: Duration = Duration::from_millis(250);
const TICK_WITHOUT_WATCHER: Duration = Duration::from_millis(60);
/// While nothing happens on local disks, the pause doubles up to this, which is Flume's longest.
const LONGEST_TICK: Duration = Duration::from_secs(5);
/// How many files or folders of a kind are polled in a tick. With more than that, each is polled less often.
const SWEEP: usize = 250;
/// How long a file that changed is polled ahead of the others.
const LIVELY: Duration = Duration::from_secs(60);
/// Folders are listed this often even if they seem unchanged, since their times are coarse or cached.
const RELIST: Duration = Duration::from_secs(1);
/// Listing costs time for each entry. These keep its share small when idle, and bounded when folders keep changing.
const RELIST_PER_ENTRY: Duration = Duration::from_micros(500);
const REST_PER_ENTRY: Duration = Duration::from_micros(10);
/// Likewise for going through the open and the lively files.
const TIDY_REST_PER_FILE: Duration = Duration::from_micros(200);
/// What a folder costs besides its entries.
const ENTRIES_PER_FOLDER: usize = 10;

/// What the watcher said.
#[derive(Default)]
pub struct Hints {
    /// As text, which compares several times faster than a path does.
    paths: BTreeSet<OsString>,
    some_missed: bool,
}

pub struct Poller {
    watcher: Option<Box<dyn Watcher>>,
    is_watching_all: bool,
    tick_at: Instant,
    /// When something last happened.
    stirred_at: Instant,
    relist_at: Instant,
    tidy_at: Instant,
    /// Folders in which a new folder may belong to a group.
    searched: BTreeSet<PathBuf>,
    search_at: Option<Instant>,
    search_rests_until: Instant,
    /// The groups' literal folders that were reported missing.
    missing: BTreeSet<PathBuf>,
    pub lively: BTreeMap<FileId, ()>,
    /// Files that changed in this step.
    pub changed: Vec<FileId>,
    /// Files to be read again though they do not change.
    pub alarms: BTreeSet<(Instant, FileId)>,
    /// Where each sweep goes on.
    last_lively: Option<FileId>,
    last_file: Option<FileId>,
    last_folder: Option<PathBuf>,
    sweeps_all: bool,
}

impl Poller {
    pub fn new(watcher: Option<Box<dyn Watcher>>, now: Instant) -> Self {
        Self {
            is_watching_all: watcher.is_some(),
            watcher,
            tick_at: now,
            stirred_at: now,
            relist_at: now + RELIST,
            tidy_at: now,
            searched: BTreeSet::new(),
            search_at: None,
            search_rests_until: now,
            missing: BTreeSet::new(),
            lively: BTreeMap::new(),
            changed: Vec::new(),
            alarms: BTreeSet::new(),
            last_lively: None,
            last_file: None,
            last_folder: None,
            sweeps_all: false,
        }
    }

    pub fn watch(&mut self, folder: &Path) {
        let failure = self.watcher.as_mut().and_then(|watcher| watcher.watch(folder).err());
        self.is_watching_all &= failure.is_none_or(|error| error.kind() == std::io::ErrorKind::NotFound);
    }

    fn pause(&self, now: Instant) -> Duration {
        match &self.watcher {
            _ if !self.is_watching_all => TICK_WITHOUT_WATCHER,
            Some(watcher) if watcher.is_local() => (now - self.stirred_at).clamp(TICK, LONGEST_TICK),
            _ => TICK,
        }
    }

    /// A new file is likely to be written to, unless it is one of thousands.
    pub fn welcome(&mut self, file: FileId) {
        if self.lively.len() < SWEEP {
            self.lively.insert(file, ());
        }
    }
}

/// The next few keys, going round.
fn sweep<K: Ord + Clone, V>(all: &BTreeMap<K, V>, last: &mut Option<K>, count: usize) -> Vec<K> {
    let after = all.range((last.as_ref().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
    let keys: Vec<K> = after.chain(all).take(count.min(all.len())).map(|(key, _)| key.clone()).collect();
    *last = keys.last().cloned();
    keys
}

impl Tailer {
    pub async fn wait_for_hints(&mut self, hints: &mut Hints) {
        let Some(watcher) = &mut self.poller.watcher else { return std::future::pending().await };
        match watcher.changes().await {
            Some(paths) => hints.paths.extend(paths.into_iter().map(OsString::from)),
            None => hints.some_missed = true,
        }
    }

    /// Takes the hints that are there already.
    pub fn gather_hints(&mut self, hints: &mut Hints) {
        for _ in 0..32 {
            if self.wait_for_hints(hints).now_or_never().is_none() {
                break;
            }
        }
    }

    /// Keeps the steps frequent, or makes them so again.
    pub fn stir(&mut self) {
        self.poller.stirred_at = self.now;
        self.poller.tick_at = self.poller.tick_at.min(self.now + TICK);
    }

    /// When the next step is due, if no hint comes.
    pub fn wake_at(&self) -> Instant {
        let stale = self.folders.values().filter(|folder| folder.is_stale);
        (stale.map(|folder| folder.listed_at.map_or(self.now, |at| at + REST_PER_ENTRY * folder.entries as u32)))
            .chain(self.poller.alarms.first().map(|alarm| alarm.0))
            .chain(self.poller.search_at)
            .fold(self.poller.tick_at, Instant::min)
    }

    pub(super) fn poll(&mut self, disk: &dyn Disk, hints: Hints) {
        let now = self.now;
        hints.paths.iter().for_each(|path| self.follow_hint(disk, path.as_ref()));
        self.poller.sweeps_all |= hints.some_missed;
        if self.poller.sweeps_all || !hints.paths.is_empty() {
            self.stir();
        }
        if now >= self.poller.tick_at {
            self.poller.tick_at = now + self.poller.pause(now);
            self.tick(disk);
        }
        while let Some(&(at, file)) = self.poller.alarms.first()
            && at <= now
        {
            self.poller.alarms.pop_first();
            self.tails.get(&file).into_iter().for_each(|tail| self.turns.push(tail.seat));
        }
        if now >= self.poller.relist_at {
            let entries = self.folders.values().map(|folder| ENTRIES_PER_FOLDER + folder.entries).sum::<usize>();
            self.folders.values_mut().for_each(|folder| folder.is_stale = true);
            self.poller.relist_at = now + RELIST + RELIST_PER_ENTRY * (entries + self.find_folders(disk)) as u32;
        } else if self.poller.search_at.is_some_and(|at| at <= now) {
            self.find_folders(disk);
        }
        let due = self.folders.iter().filter(|(_, folder)| {
            folder.is_stale && folder.listed_at.is_none_or(|at| at + REST_PER_ENTRY * folder.entries as u32 <= now)
        });
        due.map(|(path, _)| path.clone()).collect::<Vec<_>>().iter().for_each(|path| self.reconcile(disk, path));
    }

    fn follow_hint(&mut self, disk: &dyn Disk, path: &Path) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return };
        if let Some(folder) = self.folders.get_mut(parent) {
            if let Some(&file) = folder.names.get(name) {
                return self.poll_file(disk, file);
            }
            folder.is_stale = folder.is_stale || folder.role(&self.groups, name, |_| false).is_some();
        }
        if self.poller.searched.contains(parent) && disk.metadata(path).is_ok_and(|it| it.kind == FileKind::Folder) {
            self.poller.search_at = Some(self.poller.search_rests_until);
        }
    }

    fn tick(&mut self, disk: &dyn Disk) {
        // After missed hints everything is polled at once, unless the last time was too recent for so many files.
        let sweeps_all = self.poller.sweeps_all && self.now >= self.poller.search_rests_until;
        if sweeps_all {
            self.find_folders(disk);
            self.poller.search_rests_until += REST_PER_ENTRY * self.tails.len() as u32;
            self.poller.sweeps_all = false;
        }
        let count = if sweeps_all { usize::MAX } else { SWEEP };
        let poller = &mut self.poller;
        let mut files = BTreeSet::from_iter(sweep(&self.tails, &mut poller.last_file, count));
        let tidies = self.now >= poller.tidy_at;
        if tidies {
            let changed_at = |file: &FileId| self.tails.get(file).map(|tail| tail.changed_at);
            poller.lively.retain(|file, ()| changed_at(file).is_some_and(|at| self.now < at + LIVELY));
            files.extend(self.open.keys().filter(|file| self.tails[file].name().is_none()));
            let rest = TIDY_REST_PER_FILE * self.open.len().max(poller.lively.len()) as u32;
            poller.tidy_at = self.now + rest.min(LONGEST_TICK);
        }
        let lively = sweep(&poller.lively, &mut poller.last_lively, SWEEP);
        files.extend(lively.into_iter().filter(|file| self.tails.contains_key(file)));
        for path in sweep(&self.folders, &mut poller.last_folder, count) {
            let folder = self.folders.get_mut(&path).expect("a known folder");
            let has_changed =
                |(name, seen): (&_, Seen)| disk.metadata(&path.join(name)).map(Seen::from).ok() != Some(seen);
            folder.is_stale = folder.is_stale
                || disk.metadata(&path).ok() != folder.metadata
                || folder.undecided.iter().take(SWEEP).map(|(name, file)| (name, file.seen)).any(has_changed);
        }
        files.into_iter().for_each(|file| self.poll_file(disk, file));
        if tidies {
            self.close_files();
        }
    }

    pub(super) fn poll_file(&mut self, disk: &dyn Disk, file: FileId) {
        let tail = self.tails.get_mut(&file).expect("a tracked file");
        let found = match (tail.path(), self.open.get_mut(&file)) {
            (Some(path), _) => disk.metadata(&path),
            (None, Some(content)) => content.refresh(),
            (None, None) => return,
        };
        let Some(found) = found.ok().filter(|found| found.inode == tail.known.inode) else {
            if tail.name().is_none() {
                self.open.remove(&file);
            }
            return self.doubt(file);
        };
        let has_shrunk = tail.seen.is_some_and(|seen| found.len < seen.len);
        let was_quiet = tail.changed_at + RELIST <= self.now;
        if tail.see(found, self.now) {
            self.poller.changed.push(file);
            self.poller.lively.insert(file, ());
            if was_quiet { self.turns.push_front(tail.seat) } else { self.turns.push(tail.seat) }
        }
        if has_shrunk {
            self.doubt(file);
        }
    }

    /// Closes the files that are finished and idle, and the deleted ones that exceed their limit.
    fn close_files(&mut self) {
        let mut held = 0;
        let mut closing = Vec::new();
        for (&file, content) in self.open.iter().rev() {
            let tail = &self.tails[&file];
            let is_deleted = tail.name().is_none() && content.metadata.links == 0;
            let idle = self.settings.idle_timeout.0;
            let is_idle = self.now >= tail.changed_at + if is_deleted { GRACE.min(idle) } else { idle };
            let holds = if is_deleted { content.metadata.len } else { 0 };
            if is_idle && tail.is_finished() || self.settings.max_deleted_bytes.is_some_and(|max| held + holds > max) {
                closing.push((file, tail.name().is_none().then_some(tail.seat)));
            } else {
                held += holds;
            }
        }
        for (file, gone) in closing {
            self.open.remove(&file);
            gone.into_iter().for_each(|seat| self.turns.release(seat));
        }
        self.finished.retain(|file| self.open.contains_key(file));
        self.stats.set(crate::DELETED_BYTES_HELD, held);
    }

    /// Works out which folders the groups cover now. Returns how many entries that took.
    pub(super) fn find_folders(&mut self, disk: &dyn Disk) -> usize {
        let mut views = BTreeMap::<PathBuf, Vec<(usize, PathBuf)>>::new();
        let (mut searched, mut entries) = (BTreeSet::new(), 0);
        for (number, group) in self.groups.iter().enumerate() {
            let walk = group.walk(disk);
            entries += walk.entries + ENTRIES_PER_FOLDER * walk.folders.len();
            searched.extend(walk.searched);
            for path in walk.folders {
                match disk.real_path(&path) {
                    Ok(real) => {
                        self.poller.missing.remove(&path);
                        views.entry(real).or_default().push((number, path));
                    }
                    Err(error) if group.is_literal() && self.poller.missing.insert(path.clone()) => {
                        log::warn!(target: self.stats.label(), "waiting for {}: {error}", path.display());
                    }
                    Err(_) => {}
                }
            }
        }
        // A folder may have been made in one of these before it was watched.
        let has_new = !searched.is_subset(&self.poller.searched);
        searched.iter().for_each(|path| self.poller.watch(path));
        self.poller.searched = searched;
        self.poller.search_rests_until = self.now + REST_PER_ENTRY * entries as u32;
        self.poller.search_at = has_new.then_some(self.poller.search_rests_until);

        views.keys().for_each(|real| _ = self.folders.entry(real.clone()).or_default());
        self.folders.retain(|path, folder| {
            let views = views.remove(path).unwrap_or_default();
            folder.is_stale |= views != folder.views;
            folder.views = views;
            !folder.is_unwanted()
        });
        entries
    }
}
