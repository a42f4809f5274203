//! Brings noted files to their end in the background: renamed, cut back or deleted.

use super::files::Noted;
use super::note::FileNote;
use crate::marker::Register;
use crate::path::{Name, folder_of};
use crate::store::{Location, Store, Stores};
use flumen_core::component::{Context, Notebook};
use flumen_core::env::{Task, spawn};
use flumen_core::retry::Backoff;
use flumen_core::stats::{Metric, Stats};
use flumen_core::store::{FileStore, Renamed};
use flumen_core::watch::Watch;
use flumen_core::{Env, Error, ErrorKind, Result};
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

/// How long a create that timed out, or was under way at a kill, may still land.
const LATE_CREATE: Duration = Duration::from_secs(120);
const LOOK_AGAIN: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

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

    async fn finish(self: Arc<Self>, key: String, mut note: FileNote, mut state: State) {
        if state != State::Closed {
            // Nothing may be cut or renamed on the word of a note that a power cut could still take back.
            self.notebook.sync().await;
        }
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        while let Err(error) = self.try_to_finish(&key, &mut note, &mut state).await {
            if state == State::Refused && error.kind != ErrorKind::Retry {
                // What bars the delete barred the create.
                break;
            }
            log::warn!(target: self.stats.label(), "{error}; will retry");
            backoff.wait().await;
        }
        // The next start counts on from the clock, or from the notes. So a note stays until the clock has caught up.
        let ahead_ms = note.rename_to.map_or(0, |name| name.number as i64 - self.env.now_ms());
        if (1..=2000).contains(&ahead_ms) {
            sleep(Duration::from_millis(ahead_ms as u64)).await;
        }
        self.notebook.change(vec![(key.clone(), None)]);
        self.forget(&key);
    }

    /// Every step can be repeated.
    async fn try_to_finish(&self, key: &str, note: &mut FileNote, state: &mut State) -> Result<()> {
        let (location, path) = Location::split(key).expect("checked when it was handed over");
        let store = self.stores.get(&location)?;
        if *state == State::Refused || (*state == State::Unknown && note.length == 0) {
            // An upload's id, or a file with no in-use name, is noted only after its create has answered.
            let is_unanswered = *state == State::Unknown && note.rename_to.is_some() && note.upload.is_none();
            let until = Instant::now() + LATE_CREATE;
            while !self.discard(&store, path, note).await?
                && is_unanswered
                && location != Location::Local
                && Instant::now() < until
            {
                self.enter(key, Stage::Missing);
                sleep(LOOK_AGAIN).await;
            }
            return Ok(());
        }
        match store {
            Store::Files(store) if note.placing.is_some() => self.place(&*store, key, note, state).await,
            Store::Files(store) => self.name(&*store, path, note, state).await,
            // It was published before its checkpoint was made.
            Store::Objects(_) if *state == State::Closed => Ok(()),
            Store::Objects(_) => self.discard(&store, path, note).await.map(drop),
        }
    }

    async fn name(&self, store: &dyn FileStore, path: &str, note: &FileNote, state: &mut State) -> Result<()> {
        match *state {
            State::NoteMayBeOld => _ = self.recover(store, path, note, u64::MAX).await?,
            State::Unknown => _ = self.recover(store, path, note, note.length).await?,
            _ => {}
        }
        let must_be_there = std::mem::replace(state, State::MaybeRenamed) == State::Closed;
        if let Some(name) = &note.rename_to
            && self.rename(store, path, name.clone()).await? == Renamed::Gone
            && must_be_there
        {
            log::warn!(target: self.stats.label(), "{path} was gone when it was to become {name}");
        }
        Ok(())
    }

    async fn place(&self, store: &dyn FileStore, key: &str, note: &mut FileNote, state: &mut State) -> Result<()> {
        let (location, path) = Location::split(key).expect("checked when it was handed over");
        if let State::Unknown | State::NoteMayBeOld = *state {
            let cut_to = if *state == State::Unknown { note.length } else { u64::MAX };
            let found = self.recover(store, path, note, cut_to).await?;
            let ending = std::mem::take(&mut note.ending).len() as u64;
            match found {
                Some(length) if length == note.length => note.length += if length == cut_to { ending } else { 0 },
                Some(length) => {
                    note.length = length;
                    note.placing.iter_mut().for_each(|placing| placing.events = None);
                }
                // It was moved, and a kill may have left that unsynced.
                None => {
                    let names = note.rename_to.iter().map(Name::to_string);
                    for to in Vec::from_iter(names.chain(note.placing.iter().map(|it| it.late_path.clone()))) {
                        store.list(folder_of(&to)).await?;
                    }
                    return Ok(());
                }
            }
            // Once it is published, anybody may move it. So no later recovery may cut it.
            self.notebook.change(vec![(key.into(), Some(note.encode()))]);
            self.notebook.sync().await;
            *state = State::Closed;
        }
        let (Some(placing), Some(name)) = (&note.placing, &note.rename_to) else { return Ok(()) };
        let register = self.register(&location, &placing.home, &placing.writer)?;
        placing.place(&register, path, &name.to_string(), note.length, &self.stats).await
    }

    async fn discard(&self, store: &Store, path: &str, note: &FileNote) -> Result<bool> {
        let _turn = self.recoveries.acquire().await;
        store.discard(path, note.upload.as_deref()).await
    }

    /// Returns the length that it was left with, before its ending.
    async fn recover(&self, store: &dyn FileStore, path: &str, note: &FileNote, cut_to: u64) -> Result<Option<u64>> {
        let _turn = self.recoveries.acquire().await;
        let target = self.stats.label();
        let found = store.recover(path, cut_to).await?;
        match found {
            Some(length) if length < note.length => {
                log::error!(target: target, "data was lost: {path} has {length} bytes, and {} were synced", note.length);
                self.stats.add(LOST_BYTES, note.length - length);
            }
            Some(length) => {
                // A repeat cuts the ending off again first.
                if length == cut_to && !note.ending.is_empty() {
                    store.append(path, note.ending.clone().into()).await?;
                }
                log::info!(target: target, "recovered {path} at {length} bytes");
            }
            // It was renamed, and a reader may have moved it on since.
            None => {}
        }
        Ok(found)
    }

    async fn rename(&self, store: &dyn FileStore, path: &str, mut name: Name) -> Result<Renamed> {
        let _turn = self.renames.acquire().await;
        loop {
            match store.rename(path, &name.to_string()).await? {
                Renamed::NameTaken => name.number += 1,
                outcome => return Ok(outcome),
            }
        }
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
