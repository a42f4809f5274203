//! The keys in use, which follow their file.

use crate::{Key, KeyRing, key_file};
use flumen_core::env::{Disk, Metadata};
use flumen_core::{Doing, Error, Result};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Keys {
    file: Option<KeyFile>,
    state: Mutex<State>,
}

struct KeyFile {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    log_target: String,
}

struct State {
    ring: Arc<KeyRing>,
    /// Of the file, just before it was last read with success.
    read: Option<Metadata>,
    /// The last that was logged.
    problem: String,
}

impl Keys {
    /// Keys that never change.
    pub fn fixed(active: Key, mut others: Vec<Key>) -> Self {
        others.push(active.clone());
        Self::new(KeyRing { all: others, tokens: active.clone(), active }, None)
    }

    pub fn from_file(disk: Arc<dyn Disk>, path: &Path, log_target: &str) -> Result<Self> {
        let ring = key_file::read(&*disk, path).doing(|| format!("cannot use key file {}", path.display()))?;
        Ok(Self::new(ring, Some(KeyFile { disk, path: path.into(), log_target: log_target.into() })))
    }

    fn new(ring: KeyRing, file: Option<KeyFile>) -> Self {
        Self { file, state: Mutex::new(State { ring: Arc::new(ring), read: None, problem: String::new() }) }
    }

    /// Looks whether the file has changed, so call it once for a batch, on a blocking thread.
    pub fn current(&self) -> Arc<KeyRing> {
        let Some(file) = &self.file else { return self.state.lock().ring.clone() };
        let (now, mut state) = (file.disk.metadata(&file.path).ok(), self.state.lock());
        if now.is_none() || now != state.read {
            match file.read_after(&state.ring) {
                Ok(ring) => *state = State { ring: Arc::new(ring), read: now, problem: String::new() },
                Err(error) if error.to_string() == state.problem => {}
                Err(error) => {
                    let (target, path) = (&file.log_target, file.path.display());
                    log::warn!(target: target, "cannot use key file {path}: {error}; the old keys stay in use");
                    state.problem = error.to_string();
                }
            }
        }
        state.ring.clone()
    }
}

impl KeyFile {
    fn read_after(&self, old: &KeyRing) -> Result<KeyRing> {
        let (mut new, path) = (key_file::read(&*self.disk, &self.path)?, self.path.display());
        if new.tokens.id().name != old.tokens.id().name {
            return Err(Error::retry(
                "`tokens` names another key, which takes a restart, since no old token would join",
            ));
        }
        let is_replaced = |key: &&Key| new.named(key.id().name.as_bytes()).is_some_and(|now| now.id() != key.id());
        if let Some(key) = old.all.iter().find(is_replaced) {
            return Err(Error::retry(format_args!(
                "key {} has changed, and a new key needs a new name",
                key.id().name
            )));
        }
        // What this agent has sealed with a key must still open, though the file has lost it.
        let removed: Vec<_> = old.all.iter().filter(|key| new.find(key.id()).is_err()).cloned().collect();
        for name in removed.iter().map(|key| &key.id().name) {
            log::warn!(target: &self.log_target, "key {name} is gone from {path}; it is kept until a restart");
        }
        new.all.extend(removed);
        if new.active.id() != old.active.id() {
            log::info!(target: &self.log_target, "key {} of {path} is now active", new.active.id().name);
        }
        Ok(new)
    }
}
