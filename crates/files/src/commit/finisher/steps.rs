//! The steps that bring one file to its end.

use super::{LOST_BYTES, Stage, State, Work};
use crate::commit::note::FileNote;
use crate::path::{Name, folder_of};
use crate::store::{Location, Store};
use flumen_core::retry::Backoff;
use flumen_core::store::{FileStore, Renamed};
use flumen_core::{ErrorKind, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long a create that timed out, or was under way at a kill, may still land.
const LATE_CREATE: Duration = Duration::from_secs(120);
const LOOK_AGAIN: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Work {
    pub(super) async fn finish(self: Arc<Self>, key: String, mut note: FileNote, mut state: State) {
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
}
