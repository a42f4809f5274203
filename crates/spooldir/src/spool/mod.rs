//! The files on their way: seen, stable, read, delivered, completed. Everything here blocks.

mod complete;
mod flume;
mod read;
mod scan;

use crate::deserializer::Deserializer;
use crate::folder::Folder;
use crate::positions::{FileId, Positions, Version};
use crate::settings::Spooldir;
use flumen_core::env::{Disk, Lock, Uploads};
use flumen_core::id::BatchId;
use flumen_core::journal::Journal;
use flumen_core::marks::ReadPast;
use flumen_core::stats::{EVENT_READ_FAIL, Stats};
use flumen_core::{Batch, Env};
use flumen_taildir::Name;
use read::Reading;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// Between looks for delivered files. Each look that finds some costs two syncs.
const COMPLETION_GAP: Duration = Duration::from_millis(200);
/// After an error that may pass without a change to the file, such as a lack of permission.
const RETRY_GAP: Duration = Duration::from_secs(5);

pub struct Spool {
    pub journal: Arc<Journal<Positions>>,
    /// Files were recorded as delivered. The next step completes them, so the journal must be synced first.
    pub must_sync: bool,
    settings: Spooldir,
    folder: Folder,
    deserializer: Deserializer,
    env: Env,
    stats: Stats,
    uploads: Option<Box<dyn Uploads>>,
    /// As of the last scan.
    seen: BTreeMap<Name, Seen>,
    /// Stable files, in the order of reading.
    queue: VecDeque<Candidate>,
    /// So many at the front of the queue are known to have no writer.
    cleared: usize,
    /// What earlier runs left unconfirmed. It goes before anything else.
    replays: VecDeque<BatchId>,
    current: Option<Reading>,
    next_id: BatchId,
    now: Instant,
    scan_at: Instant,
    complete_at: Instant,
    /// Nothing is read before the next scan.
    is_paused: bool,
    /// What has failed since the last scan began.
    has_failed: bool,
    /// The goals are the files that a scan saw.
    marks: ReadPast<Vec<(Name, Version)>>,
    _locks: Lock,
}

struct Seen {
    version: Version,
    /// `None` if only another version can be read.
    ready_at: Option<Instant>,
    /// Why it is set aside.
    problem: Option<String>,
}

struct Candidate {
    name: Name,
    version: Version,
    /// The file that was begun under this name.
    known: Option<FileId>,
}

impl Spool {
    pub fn new(settings: &Spooldir, env: &Env, stats: &Stats, journal: Arc<Journal<Positions>>, locks: Lock) -> Self {
        let mut replays: Vec<_> = journal.state().unconfirmed.iter().map(|(id, sent)| (sent.turn, *id)).collect();
        replays.sort_unstable();
        let now = Instant::now();
        Self {
            journal,
            must_sync: false,
            settings: settings.clone(),
            folder: Folder::new(settings),
            deserializer: Deserializer::new(settings, stats),
            env: env.clone(),
            stats: stats.clone(),
            uploads: env.disk.uploads().inspect_err(|error| scan::warn_of_blindness(stats, error)).ok().flatten(),
            seen: BTreeMap::new(),
            queue: VecDeque::new(),
            cleared: 0,
            replays: replays.into_iter().map(|(_, id)| id).collect(),
            current: None,
            next_id: BatchId { run: env.new_run(), number: 0 },
            now,
            scan_at: now,
            complete_at: now,
            is_paused: false,
            has_failed: false,
            marks: ReadPast::new(stats.clone()),
            _locks: locks,
        }
    }

    /// Does what is due, and reads a round if there is room for one.
    pub fn step(&mut self, disk: &dyn Disk, now: Instant, has_room: bool) -> Vec<(BatchId, Batch)> {
        self.now = now;
        let is_scan_due = now >= self.scan_at;
        if is_scan_due && !std::mem::take(&mut self.has_failed) {
            self.stats.recovered();
        }
        // A scan is also the time to try again what could not be completed.
        if std::mem::take(&mut self.must_sync) || is_scan_due {
            self.complete_delivered(disk);
        }
        if is_scan_due {
            let now_ms = self.env.now_ms();
            self.scan(disk);
            self.follow_scan(now_ms);
        }
        let batches = if has_room && self.has_more() { self.read_round(disk) } else { Vec::new() };
        if now >= self.complete_at {
            self.complete_at = now + COMPLETION_GAP;
            self.must_sync = self.find_delivered(disk);
        }
        batches
    }

    /// A file has been read once a scan no longer finds it waiting, or if its contents are of no use.
    fn follow_scan(&mut self, began_ms: i64) {
        let Self { seen, marks, now, .. } = self;
        if self.is_paused {
            return;
        }
        let files = || seen.iter().map(|(name, seen)| (name.clone(), seen.version)).collect();
        marks.note(*now, || Some((began_ms, files(), Duration::ZERO)));
        let is_read = |files: &mut Vec<(Name, Version)>| {
            let waits = |seen: &Seen, then: &Version| seen.version.inode == then.inode && seen.ready_at.is_some();
            files.retain(|(name, version)| seen.get(name).is_some_and(|seen| waits(seen, version)));
            files.is_empty()
        };
        marks.advance(is_read, self.next_id, self.journal.state().unconfirmed.keys());
    }

    pub fn has_more(&self) -> bool {
        !self.is_paused && (self.current.is_some() || !self.queue.is_empty() || !self.replays.is_empty())
    }

    pub fn wake_at(&self) -> Instant {
        if self.journal.state().files.is_empty() { self.scan_at } else { self.scan_at.min(self.complete_at) }
    }

    /// For what keeps the source from its work, rather than one file.
    fn fail(&mut self, message: String) {
        self.has_failed = true;
        if self.stats.fault().is_none_or(|(last, _)| last != message) {
            self.stats.failing(message);
        }
    }

    /// The file stays where it is, and goes on from where it stopped once it can.
    fn set_aside(&mut self, name: &Name, error: &io::Error) {
        let Some(seen) = self.seen.get_mut(name) else { return };
        seen.ready_at = (!is_bad_content(error)).then_some(self.now + RETRY_GAP);
        let problem = error.to_string();
        if seen.problem.as_ref() != Some(&problem) {
            log::error!(target: self.stats.label(), "{:?} is set aside: {problem}", self.folder.path(name));
            self.stats.add(EVENT_READ_FAIL, 1);
        }
        self.stats.add(crate::FILES_SET_ASIDE, seen.problem.replace(problem).is_none().into());
    }
}

fn is_bad_content(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof)
}
