//! Finds the files and reads them. All of it blocks, so it runs in steps away from the async workers.
//!
//! [`poll`] notices change, [`folder`] knows which names are followed, [`survey`] works out which file is which,
//! [`reconcile`] acts on that, and [`read`] makes batches in the order that [`turns`] gives.

mod folder;
mod poll;
mod read;
mod reconcile;
mod sizes;
mod survey;
#[cfg(test)]
mod tests;
mod turns;
mod vanished;

pub use poll::Hints;

use crate::content::Content;
use crate::events::Former;
use crate::group::Group;
use crate::position_file::Entry;
use crate::positions::{Change, FileId, Known, Positions, Sent};
use crate::settings::Taildir;
use flumen_core::env::{Disk, Metadata};
use flumen_core::id::BatchId;
use flumen_core::stats::{EVENT_READ_FAIL, Stats, UNREAD_BYTES};
use flumen_core::{Batch, Env};
use folder::Folder;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::Instant;
use turns::{Seat, Turns};

/// How long a file that is gone may still be written to, or turn up under another name.
const GRACE: Duration = Duration::from_secs(3);
/// A file that changes its name at every look is left for later.
const FIRST_LOOKS: usize = 20;
/// Adding up what is unread takes a look at each file that is behind.
const LAG_PERIOD: Duration = Duration::from_millis(500);
const USUAL_UNPACKERS: usize = 256;
const FILES_PER_UNPACKER: usize = 64;

pub struct Tailer {
    settings: Taildir,
    groups: Vec<Group>,
    former: Former,
    env: Env,
    stats: Stats,
    now: Instant,
    lag_due: Instant,
    next_batch: BatchId,
    next_file: FileId,
    /// By their real paths.
    folders: BTreeMap<PathBuf, Folder>,
    tails: BTreeMap<FileId, Box<Tail>>,
    by_inode: BTreeSet<(u64, FileId)>,
    open: BTreeMap<FileId, Content>,
    /// The open files that were finished at their last turn, and so are the first to give way.
    finished: BTreeSet<FileId>,
    /// The gzipped files that may keep their unpackers between turns.
    unpacking: BTreeSet<FileId>,
    max_open: usize,
    /// Lowered when the process has run out of descriptors.
    affordable: usize,
    turns: Turns,
    poller: poll::Poller,
    /// The real folder of the position file.
    state_folder: Option<PathBuf>,
    /// The generations that may have grown while the agent was down.
    youngest_at_start: BTreeSet<FileId>,
    /// Only during the first look.
    start: Option<Start>,
    changes: Vec<Change>,
}

struct Start {
    /// For each group, whether it has never run.
    is_first: Vec<bool>,
    /// Flume's positions, by inode and path.
    imported: BTreeMap<(u64, PathBuf), u64>,
}

/// One generation of a file.
struct Tail {
    known: Known,
    seat: Seat,
    group: usize,
    place: Place,
    /// `None` until the file is first met after a start.
    seen: Option<Seen>,
    /// Whether it has changed since its mark was last found in it.
    is_unproved: bool,
    changed_at: Instant,
    /// Batches of an earlier run, to be offered before anything new.
    replays: VecDeque<(BatchId, Sent)>,
    /// Set while the file ends in something unfinished.
    wait: Option<Box<read::Wait>>,
    /// Whether its failure has been logged.
    is_failing: bool,
}

enum Place {
    /// `is_live` if it still has the name that it was written under.
    Named { name: OsString, is_live: bool },
    /// It can be read only if it is still open. `was_sought` once every file in the folder was tried for it.
    Missing { since: Instant, was_sought: bool },
}

/// What tells that a file has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Seen {
    len: u64,
    modified_ns: i64,
    device: u64,
}

impl From<Metadata> for Seen {
    fn from(Metadata { len, modified_ns, device, .. }: Metadata) -> Self {
        Self { len, modified_ns, device }
    }
}

impl Tail {
    fn name(&self) -> Option<&OsString> {
        match &self.place {
            Place::Named { name, .. } => Some(name),
            Place::Missing { .. } => None,
        }
    }

    fn path(&self) -> Option<PathBuf> {
        self.name().map(|name| self.known.folder.join(name))
    }

    fn is_live(&self) -> bool {
        matches!(self.place, Place::Named { is_live: true, .. })
    }

    fn is_finished(&self) -> bool {
        !self.is_unproved && self.replays.is_empty() && self.known.mark.position >= self.known.len
    }

    /// Returns whether it has changed.
    fn see(&mut self, metadata: Metadata, now: Instant) -> bool {
        let changed = self.seen.replace(metadata.into()) != self.seen;
        if changed {
            (self.changed_at, self.is_unproved) = (now, true);
        }
        changed
    }
}

/// To open again. A file without a name cannot be, and a half-read gzipped one must then be unpacked from its start.
fn is_cheap(tail: &Tail, content: &Content) -> bool {
    tail.name().is_some() && !content.is_unpacking()
}

impl Tailer {
    pub fn new(settings: Taildir, env: &Env, stats: Stats, positions: Positions, imported: Vec<Entry>) -> Self {
        let (groups, now) = (settings.groups(), Instant::now());
        let start = Start {
            is_first: groups.iter().map(|group| !positions.groups.contains(&group.text)).collect(),
            imported: imported.into_iter().map(|entry| ((entry.inode, entry.file.into()), entry.pos)).collect(),
        };
        let mut tailer = Self {
            former: Former::new(&settings),
            env: env.clone(),
            youngest_at_start: BTreeSet::new(),
            unpacking: BTreeSet::new(),
            max_open: 0,
            affordable: usize::MAX,
            settings,
            groups,
            stats,
            now,
            lag_due: now,
            next_batch: BatchId { run: env.new_run(), number: 0 },
            next_file: positions.files.last_key_value().map_or(0, |(last, _)| last + 1),
            folders: BTreeMap::new(),
            tails: BTreeMap::new(),
            by_inode: BTreeSet::new(),
            open: BTreeMap::new(),
            finished: BTreeSet::new(),
            turns: Turns::default(),
            poller: poll::Poller::new(env.disk.watcher().ok(), now),
            state_folder: None,
            start: Some(start),
            changes: Vec::new(),
        };
        tailer.restore(positions);
        tailer
    }

    fn restore(&mut self, Positions { files, unconfirmed, .. }: Positions) {
        for (file, known) in files {
            match self.groups.iter().position(|group| group.has_path(&known.path)) {
                Some(group) => self.track(file, known, group),
                None => self.changes.push(Change::Forgot(file)),
            }
        }
        let mut unconfirmed: Vec<_> = unconfirmed.into_iter().collect();
        unconfirmed.sort_by_key(|(_, sent)| sent.range.start);
        for (id, sent) in unconfirmed {
            match self.tails.get_mut(&sent.file) {
                Some(tail) => tail.replays.push_back((id, sent)),
                None => {
                    self.report_unsent(id, &sent, sent.range.end - sent.range.start);
                    self.changes.push(Change::Settled(id));
                }
            }
        }
        let youngest = BTreeMap::from_iter(self.tails.values().map(|tail| (tail.seat.family, tail.seat.file)));
        self.youngest_at_start = youngest.into_values().collect();
        // Until a file is found or known to be gone, its younger generations wait.
        self.tails.values().for_each(|tail| self.turns.owe(tail.seat, u64::MAX));
    }

    /// Finds the files that are there at the start.
    pub fn first_look(&mut self, disk: &dyn Disk, now: Instant) {
        self.begin_step(now);
        self.state_folder = self.settings.position_file.parent().and_then(|folder| disk.real_path(folder).ok());
        self.find_folders(disk);
        for _ in 0..FIRST_LOOKS {
            let stale = self.folders.iter().filter(|(_, folder)| folder.is_stale).map(|(path, _)| path.clone());
            stale.collect::<Vec<_>>().iter().for_each(|path| self.reconcile(disk, path));
        }
        self.start = None;
        self.changes.push(Change::Groups(self.groups.iter().map(|group| group.text.clone()).collect()));
    }

    /// Looks for change, then reads about so many bytes. Record [`Self::take_changes`] before offering the batches.
    pub fn step(&mut self, disk: &dyn Disk, now: Instant, hints: Hints, bytes: usize) -> Vec<(BatchId, Batch)> {
        self.begin_step(now);
        self.poll(disk, hints);
        self.close_surplus();
        let batches = self.read_round(disk, bytes);
        if !self.changes.is_empty() || !self.poller.changed.is_empty() || self.has_more() {
            self.stir();
        }
        std::mem::take(&mut self.poller.changed).into_iter().for_each(|file| self.hold(disk, file));
        self.stats.set(crate::FILES_TRACKED, self.tails.len() as u64);
        self.stats.set(crate::FILES_OPEN, self.open.len() as u64);
        if now >= self.lag_due || !self.has_more() {
            self.lag_due = now + LAG_PERIOD;
            let unread = |tail: &Tail| tail.seen.map_or(0, |seen| seen.len).saturating_sub(tail.known.mark.position);
            self.stats
                .set(UNREAD_BYTES, self.turns.files().filter_map(|file| Some(unread(self.tails.get(&file)?))).sum());
        }
        batches
    }

    /// A reload may have changed the source's share of the descriptors.
    fn begin_step(&mut self, now: Instant) {
        let allowed = self.settings.max_open_files.map_or(self.env.budget.source_files(), |set| set.get() as usize);
        (self.now, self.max_open) = (now, allowed.min(self.affordable));
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn has_more(&self) -> bool {
        !self.turns.is_empty()
    }

    /// What Flume needs to take over: the files that it would match, and how far each is confirmed without a gap.
    pub fn confirmed_positions(&self, unconfirmed: &BTreeMap<FileId, u64>) -> Vec<Entry> {
        let entry = |file: &FileId, tail: &Tail| {
            let follower = self.folders.get(&*tail.known.folder)?.follower(&self.groups, tail.name()?)?;
            let pos = tail.known.mark.position.min(unconfirmed.get(file).copied().unwrap_or(u64::MAX));
            Some(Entry { inode: tail.known.inode, pos, file: follower.path.to_string_lossy().into() })
        };
        self.tails.iter().filter_map(|(file, tail)| entry(file, tail)).collect()
    }

    /// Begins to track a file, which counts as missing until it is given its name.
    fn track(&mut self, file: FileId, known: Known, group: usize) {
        let folder = self.folders.entry(known.folder.to_path_buf()).or_default();
        folder.admit(file, &known, group);
        self.by_inode.insert((known.inode, file));
        let tail = Tail {
            seat: Seat { family: folder::family(&known.folder, known.base.as_os_str()), file },
            known,
            group,
            place: Place::Missing { since: self.now, was_sought: false },
            seen: None,
            is_unproved: true,
            changed_at: self.now,
            replays: VecDeque::new(),
            wait: None,
            is_failing: false,
        };
        self.tails.insert(file, Box::new(tail));
    }

    fn tail(&mut self, file: FileId) -> &mut Tail {
        self.tails.get_mut(&file).expect("a tracked file")
    }

    /// Has the file's folder looked at again, since the file is not what or where it was.
    fn doubt(&mut self, file: FileId) {
        let folder = self.tail(file).known.folder.clone();
        let folder = self.folders.get_mut(&*folder).expect("a folder outlives its files");
        folder.doubted.insert(file);
        folder.is_stale = true;
    }

    /// Of the files that are cheap to open again, and the finished first.
    fn close_surplus(&mut self) {
        for may_be_unfinished in [false, true] {
            let surplus = self.open.len().saturating_sub(self.max_open);
            let may_go =
                |tail: &Tail, content: &Content| is_cheap(tail, content) && (may_be_unfinished || tail.is_finished());
            self.open.extract_if(.., |file, content| may_go(&self.tails[file], content)).take(surplus).for_each(drop);
        }
    }

    /// An unpacker takes as much memory as many open files. So past a few, a gzipped file is read to its end at once.
    /// That one, and the live files, need descriptors too.
    fn may_pause(&mut self, file: FileId) -> bool {
        if !self.open.get(&file).is_some_and(Content::is_gzip) || self.unpacking.contains(&file) {
            return true;
        }
        let most = (self.max_open / FILES_PER_UNPACKER).max(USUAL_UNPACKERS).min(self.max_open / 2);
        if self.unpacking.len() >= most {
            self.unpacking.retain(|file| self.open.contains_key(file));
        }
        let has_room = self.unpacking.len() < most;
        self.unpacking.extend(has_room.then_some(file));
        has_room
    }

    /// Keeps a file open if descriptors allow. It is then cheaper to visit, and can be finished even if it is deleted.
    fn keep_open(&mut self, file: FileId, content: Content) {
        while self.open.len() >= self.max_open
            && let Some(other) = self.finished.pop_first()
        {
            if self.tails.get(&other).is_some_and(|tail| tail.is_finished()) {
                self.open.remove(&other);
            }
        }
        let is_cheap = |file: &FileId, content: &Content| is_cheap(&self.tails[file], content);
        if self.open.len() >= self.max_open && !is_cheap(&file, &content) {
            let other = self.open.iter().rfind(|(file, content)| is_cheap(file, content)).map(|(&file, _)| file);
            other.and_then(|other| self.open.remove(&other));
        }
        if self.open.len() < self.max_open || self.tails[&file].name().is_none() {
            self.open.insert(file, content);
            self.finished.extend(self.tails[&file].is_finished().then_some(file));
        }
    }

    fn report_failure(&mut self, path: &Path, error: &io::Error) {
        self.stats.add(EVENT_READ_FAIL, 1);
        log::warn!(target: self.stats.label(), "cannot read {}: {error}; will retry", path.display());
        if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) {
            self.affordable = (self.open.len() / 2).max(1);
            self.max_open = self.max_open.min(self.affordable);
            self.open.retain(|file, _| self.tails[file].name().is_none());
        }
    }
}
