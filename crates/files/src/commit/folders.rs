//! Which folders fail and which work, so that one that fails need not stop the others.

use flumen_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

/// How long a success shows that the store as a whole works, and how long a failure is remembered.
const LATELY: Duration = Duration::from_secs(600);
/// The longest that a folder is left alone after it spoiled a checkpoint.
const LONGEST_REST: Duration = Duration::from_secs(32);

#[derive(Default)]
pub struct Folders(Mutex<State>);

#[derive(Default)]
struct State {
    failing: BTreeMap<String, Failure>,
    /// The last few folders that worked, oldest first.
    working: Vec<(String, Instant)>,
}

struct Failure {
    error: Error,
    at: Instant,
    times: u32,
    /// How often it failed with events in it, which makes every folder write its events again.
    rewinds: u32,
    /// Set by such a failure, until a probe succeeds: the earliest time for one.
    probe_from: Option<Instant>,
}

/// What a folder must show before it gets events.
pub enum Trust {
    Trusted,
    NeedsProbe,
    /// It failed with this error too recently for a probe.
    Resting(Error),
}

impl Folders {
    /// Records the outcome of a create or a probe, which put no events at stake.
    pub fn tried<T>(&self, folder: &str, outcome: Result<T>) -> Result<T> {
        let mut state = self.0.lock();
        match &outcome {
            Ok(_) if !state.failing.contains_key(folder) => state.worked(folder),
            Ok(_) => {}
            Err(error) => drop(state.failed(folder, error)),
        }
        outcome
    }

    /// Records the failure of a call on a file that holds events.
    pub fn spoiled(&self, folder: &str, error: &Error) {
        if let Some(failure) = self.0.lock().failed(folder, error) {
            let rest = Duration::from_secs(1 << failure.rewinds.min(10)).min(LONGEST_REST);
            failure.rewinds += 1;
            failure.probe_from = Some(failure.at + rest);
        }
    }

    /// Records the outcome of a sync or a close.
    pub fn synced<T>(&self, folder: &str, outcome: Result<T>) -> Result<T> {
        let value = outcome.inspect_err(|error| self.spoiled(folder, error))?;
        let mut state = self.0.lock();
        if state.failing.get(folder).is_none_or(|failure| failure.probe_from.is_none()) {
            state.failing.remove(folder);
            state.worked(folder);
        }
        Ok(value)
    }

    pub fn passed_probe(&self, folder: &str) {
        if let Some(failure) = self.0.lock().failing.get_mut(folder) {
            failure.probe_from = None;
        }
    }

    pub fn trust(&self, folder: &str) -> Trust {
        match self.0.lock().failing.get(folder) {
            Some(Failure { probe_from: Some(from), error, .. }) if Instant::now() < *from => {
                Trust::Resting(error.clone())
            }
            Some(Failure { probe_from: Some(_), .. }) => Trust::NeedsProbe,
            _ => Trust::Trusted,
        }
    }

    /// Whether a failing folder's events should wait. If not, the whole sink fails, and another may take over.
    pub fn may_postpone(&self, folder: &str, has_sibling: bool) -> bool {
        let state = self.0.lock();
        state.working.iter().any(|(other, at)| other != folder && at.elapsed() < LATELY)
            || (!has_sibling && state.failing.get(folder).is_some_and(|failure| failure.times > 1))
    }
}

impl State {
    fn worked(&mut self, folder: &str) {
        self.working.retain(|(other, _)| other != folder);
        if self.working.len() == 8 {
            self.working.remove(0);
        }
        self.working.push((folder.into(), Instant::now()));
    }

    fn failed(&mut self, folder: &str, error: &Error) -> Option<&mut Failure> {
        if error.kind != ErrorKind::Folder {
            return None;
        }
        let at = Instant::now();
        self.working.retain(|(other, _)| other != folder);
        self.failing.retain(|_, failure| at - failure.at < LATELY);
        let first = Failure { error: error.clone(), at, times: 0, rewinds: 0, probe_from: None };
        let failure = self.failing.entry(folder.into()).or_insert(first);
        (failure.error, failure.at, failure.times) = (error.clone(), at, failure.times + 1);
        Some(failure)
    }
}
