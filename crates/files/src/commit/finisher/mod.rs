//! Brings noted files to their end in the background: renamed, cut back or deleted.

mod steps;

use super::files::Noted;
use super::note::FileNote;
use crate::marker::Register;
use crate::store::{Location, Store, Stores};
use flumen_core::component::{Context, Notebook};
use flumen_core::env::{Task, spawn};
use flumen_core::stats::{Metric, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Env, Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// Files that are being written, or wait to be renamed or recovered.
pub const OPEN_FILES: Metric = Metric("OpenFileCount");
/// Those of them that are no longer written.
const FINISHING_FILES: Metric = Metric("FinishingFileCount");
pub const OLDEST_OPEN_FILE: Metric = Metric("OldestOpenFileAgeSeconds");
/// Bytes that a checkpoint covered and the store no longer has.
pub const LOST_BYTES: Metric = Metric("LostByteCount");

/// Knows every noted file. Dropping it ends its work, which the notes let the next start take up.
pub struct Finisher {
    work: Arc<Work>,
    tasks: Mutex<JoinSet<()>>,
    _gauges: Task,
}

struct Work {
    env: Env,
    stats: Stats,
    notebook: Arc<dyn Notebook>,
    stores: Arc<Stores>,
    /// By the key of the note.
    files: Watch<BTreeMap<String, (Stage, Instant)>>,
    /// By location, home and writer. Those of an earlier configuration serve the files that it left.
    registers: Mutex<BTreeMap<(Location, String, String), Arc<Register>>>,
    /// Apart, since a recovery can take a minute and must not hold up a rename.
    recoveries: Semaphore,
    renames: Semaphore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Writing,
    Finishing,
    /// It does not exist, but may yet appear.
    Missing,
}

/// What is known of a file that is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Closed at its noted length.
    Closed,
    /// As `Closed`, unless an earlier try has renamed it.
    MaybeRenamed,
    /// Open or closed, of any length, or not there at all.
    Unknown,
    /// As `Unknown`, and a later checkpoint than the note's may have been lost.
    NoteMayBeOld,
    /// The store answered its create with a refusal.
    Refused,
}

impl Finisher {
    pub fn new(context: &Context, notebook: Arc<dyn Notebook>, stores: Arc<Stores>) -> Self {
        let (env, stats) = (context.env.clone(), context.stats.clone());
        stats.declare(&[OPEN_FILES, FINISHING_FILES, OLDEST_OPEN_FILE, LOST_BYTES]);
        let (recoveries, renames) = (Semaphore::new(32), Semaphore::new(8));
        let (files, registers) = Default::default();
        let work = Arc::new(Work { env, stats, notebook, stores, files, registers, recoveries, renames });
        Self { _gauges: spawn(work.clone().publish_gauges()), work, tasks: Mutex::default() }
    }

    /// Notes a file with nothing in it yet, and waits until the note is safe.
    pub async fn note(&self, key: &str, note: &FileNote) {
        self.work.enter(key, Stage::Writing);
        self.work.notebook.change(vec![(key.into(), Some(note.encode()))]);
        self.work.notebook.sync().await;
    }

    pub fn register(&self, location: &Location, home: &str, writer: &str) -> Result<Arc<Register>> {
        self.work.register(location, home, writer)
    }

    /// The result tells whether any is left of the files that are now noted for folders that end by this time.
    pub fn has_unplaced(&self, by_ms: i64) -> impl Fn() -> bool + use<> {
        let (mut notes, files) = (self.work.notebook.notes(), self.work.files.clone());
        let end_ms = |note: &[u8]| Some(FileNote::decode(note)?.placing?.folder.end_ms);
        notes.retain(|_, note| end_ms(&note.value).is_some_and(|end_ms| end_ms <= by_ms));
        move || notes.keys().any(|key| files.lock().get(key).is_some_and(|(stage, _)| *stage != Stage::Missing))
    }

    pub fn knows(&self, key: &str) -> bool {
        self.work.files.lock().contains_key(key)
    }

    /// Takes over closed files that a checkpoint covers. Only the ledger has the lengths that they ended with.
    pub fn committed(&self, closed: Vec<Noted>) {
        let notes = std::cell::LazyCell::new(|| self.work.notebook.notes());
        for Noted { key, note } in closed {
            let stored = note.placing.as_ref().and_then(|_| FileNote::decode(&notes.get(&key)?.value));
            match note.rename_to {
                Some(_) => self.finish(key, stored.unwrap_or(note), State::Closed),
                // The checkpoint has removed its note.
                None => self.work.forget(&key),
            }
        }
    }

    /// Removes the note of a file that was not created after all.
    pub fn withdraw(&self, key: &str) {
        self.work.notebook.change(vec![(key.into(), None)]);
        self.work.forget(key);
    }

    pub fn finish(&self, key: String, note: FileNote, state: State) {
        self.work.enter(&key, Stage::Finishing);
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(self.work.clone().finish(key, note, state));
    }

    /// Takes over every noted file that it is not finishing yet. Returns the highest counter in their names.
    pub fn take_over(&self) -> u64 {
        // Read before the notes: the other way round, a file that was finished in between would be taken again.
        let mut in_hand = self.work.files.lock().clone();
        in_hand.retain(|_, (stage, _)| *stage != Stage::Writing);
        let notes = self.work.notebook.notes();
        self.work.files.update(|files| files.retain(|key, file| file.0 != Stage::Writing || notes.contains_key(key)));
        let mut highest = 0;
        for (key, stored) in notes.into_iter().filter(|(key, _)| !in_hand.contains_key(key)) {
            let Some(note) = FileNote::decode(&stored.value).filter(|_| Location::split(&key).is_some()) else {
                log::warn!(target: self.work.stats.label(), "leaving {key} alone: its note is of an unknown version");
                continue;
            };
            highest = highest.max(note.rename_to.as_ref().map_or(0, |name| name.number));
            self.finish(key, note, if stored.may_be_old { State::NoteMayBeOld } else { State::Unknown });
        }
        highest
    }

    /// Waits for every file but the missing ones, whose notes stay for the next start.
    pub async fn close(&self) {
        self.work.files.wait_for(|files| files.values().all(|file| file.0 != Stage::Finishing)).await;
        self.work.notebook.sync().await;
    }
}

impl Work {
    fn register(&self, location: &Location, home: &str, writer: &str) -> Result<Arc<Register>> {
        let Store::Files(store) = self.stores.get(location)? else { return Err(Error::retry("S3 has no markers")) };
        let new = || Arc::new(Register::new(self.env.clone(), store, home.into(), writer.into()));
        Ok(self.registers.lock().entry((location.clone(), home.into(), writer.into())).or_insert_with(new).clone())
    }

    fn enter(&self, key: &str, stage: Stage) {
        self.files.update(|files| files.entry(key.into()).or_insert((stage, Instant::now())).0 = stage);
    }

    fn forget(&self, key: &str) {
        self.files.update(|files| _ = files.remove(key));
    }

    async fn publish_gauges(self: Arc<Self>) {
        let gauges = |files: &BTreeMap<String, (Stage, Instant)>| {
            let open = files.values().filter(|(stage, _)| *stage != Stage::Missing);
            let finishing = open.clone().filter(|(stage, _)| *stage == Stage::Finishing).count();
            (open.clone().count(), finishing, open.map(|(_, since)| *since).min())
        };
        loop {
            let shown @ (open, finishing, oldest) = gauges(&self.files.lock());
            self.stats.set(OPEN_FILES, open as u64);
            self.stats.set(FINISHING_FILES, finishing as u64);
            self.stats.set_age(OLDEST_OPEN_FILE, oldest);
            // Each count goes through all files, so it is not made for each change of many.
            if open > 0 {
                sleep(Duration::from_secs(1)).await;
            }
            self.files.wait_for(|files| gauges(files) != shown).await;
        }
    }
}
