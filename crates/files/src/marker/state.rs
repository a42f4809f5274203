//! What each writer of a path publishes. docs/formats.md describes it.

use crate::path::TimeFolder;
use flumen_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub name: String,
    pub standing: Standing,
    /// When it first came, and when it last showed that it is alive.
    pub since_ms: i64,
    pub alive_ms: i64,
    /// How long the others must wait for it.
    pub deadline_ms: u64,
    /// It adds no file to a folder that ends by this time.
    pub sealed_ms: i64,
    /// Every folder that ends by this time has its marker.
    pub marked_ms: i64,
    /// Those that have no marker yet, by their paths.
    pub folders: BTreeMap<String, Folder>,
    pub silent: Vec<Silent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It has yet to adopt the seals of the others.
    Joining,
    Writing,
    /// Another writer stopped waiting for it at this time. It adds no file anywhere until it has joined again.
    GivenUp(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    pub end_ms: i64,
    /// By the names that they were written under. Anybody may move them into the folder.
    pub files: BTreeMap<String, File>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct File {
    /// Below the time folder.
    pub name: String,
    /// `None` if a damaged ledger or a loss in the store has made the count unsure.
    pub events: Option<u64>,
    pub bytes: u64,
}

/// Somebody who was not waited for, in the folders that end after the one time and by the other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silent {
    pub name: String,
    pub past_ms: i64,
    pub after_ms: i64,
    pub by_ms: i64,
}

impl State {
    pub fn new(now_ms: i64) -> Self {
        Self {
            version: VERSION,
            name: "a new writer".into(),
            standing: Standing::Joining,
            since_ms: now_ms,
            alive_ms: now_ms,
            deadline_ms: 0,
            sealed_ms: i64::MIN,
            marked_ms: i64::MIN,
            folders: BTreeMap::new(),
            silent: Vec::new(),
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        match serde_json::from_slice(bytes).map_err(Error::retry)? {
            Head { version: VERSION } => serde_json::from_slice(bytes).map_err(Error::retry),
            Head { version } => Err(Error::retry(format_args!("it has version {version}, of a newer flumen"))),
        }
    }

    pub fn is_given_up(&self) -> bool {
        matches!(self.standing, Standing::GivenUp(_))
    }

    pub fn has(&self, folder: &TimeFolder, staged: &str) -> bool {
        self.folders.get(&folder.path).is_some_and(|folder| folder.files.contains_key(staged))
    }

    /// Does nothing if the folder is sealed.
    pub fn add(&mut self, folder: &TimeFolder, staged: &str, file: &File) {
        if folder.end_ms > self.sealed_ms {
            let listed = self.folders.entry(folder.path.clone()).or_default();
            listed.end_ms = listed.end_ms.max(folder.end_ms);
            listed.files.insert(staged.into(), file.clone());
        }
    }

    /// `silent` has names, each with the time that it is past.
    pub fn seal(&mut self, by_ms: i64, silent: &[(String, i64)], grace_ms: i64) {
        for (name, past_ms) in silent {
            let after_ms = self.sealed_ms.max(past_ms.saturating_sub(grace_ms));
            self.silent.extend((after_ms < by_ms).then(|| Silent {
                name: name.clone(),
                past_ms: *past_ms,
                after_ms,
                by_ms,
            }));
        }
        self.sealed_ms = self.sealed_ms.max(by_ms);
    }

    pub fn forget_marked(&mut self, by_ms: i64) {
        self.marked_ms = self.marked_ms.max(by_ms);
        self.folders.retain(|_, folder| folder.end_ms > by_ms);
        self.silent.retain(|silent| silent.by_ms > by_ms);
    }
}
