//! One component's set-aside events, as the task that writes them sees them.

mod replay;

pub use replay::Replay;

use super::{Letter, LetterFile, NOTE_PREFIX, Seal};
use flumen_core::component::{Checkpoint, Context, Lender, NoteChange, SetAside};
use flumen_core::counts::Counts;
use flumen_core::env::{Disk, Open};
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::{Activity, DEAD_LETTER_BYTES, DEAD_LETTERED, Metric, Stats};
use flumen_core::{Batch, Doing, Env, Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::time::Instant;

const POSTPONED: Metric = Metric("PostponedEventCount");

const FILE_BYTES: u64 = 16 * MIB as u64;

pub struct Store {
    env: Env,
    stats: Stats,
    lender: Arc<dyn Lender>,
    folder: PathBuf,
    pub(super) capacity: u64,
    seal: Seal,
    /// By name, and so in order within each kind.
    files: BTreeMap<String, Stored>,
    /// By the folder that the events wait for. It outlives a rewind, so that fresh events get their turn.
    pauses: BTreeMap<Option<String>, (Instant, Backoff)>,
    next_look: Instant,
    /// Published while the store is full.
    waiting: Option<Activity>,
    /// In the files that go once they are replayed. Not 0 before the folder has been looked at.
    pub bytes_to_replay: Arc<AtomicU64>,
    /// What a sink has set aside and replayed since its last checkpoint.
    pub counts: Counts,
}

struct Stored {
    file: LetterFile,
    now: Progress,
    /// As of the latest checkpoint that began, and the latest that ended.
    checkpointed: Progress,
    committed: Progress,
}

/// A file's note.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Progress {
    len: u64,
    replayed: u64,
    folder: Option<String>,
}

impl Stored {
    fn new(file: LetterFile, progress: Progress) -> Self {
        Self { file, now: progress.clone(), checkpointed: progress.clone(), committed: progress }
    }

    fn note(&self) -> NoteChange {
        (key(&self.file.name), Some(postcard::to_stdvec(&self.now).expect("writing to memory")))
    }

    fn wants_replay(&self) -> bool {
        self.now.replayed < self.now.len && (self.file.is_postponed() || self.file.replay_asked)
    }

    fn is_spent(&self) -> bool {
        self.committed == self.now && self.now.replayed >= self.now.len
    }
}

fn key(name: &str) -> String {
    format!("{NOTE_PREFIX}{name}")
}

impl Store {
    pub fn new(context: &Context, lender: Arc<dyn Lender>, folder: PathBuf, capacity: u64, seal: Seal) -> Self {
        let Context { env, stats, .. } = context.clone();
        stats.declare(&[DEAD_LETTERED, POSTPONED, DEAD_LETTER_BYTES]);
        let (files, pauses, waiting, counts) = Default::default();
        let (next_look, bytes_to_replay) = (Instant::now(), Arc::new(AtomicU64::new(1)));
        Self { env, stats, lender, folder, capacity, seal, files, pauses, next_look, waiting, bytes_to_replay, counts }
    }

    /// Goes back to what the ledger has: at start, and after a rewind.
    pub async fn load(&mut self) -> Result<()> {
        self.counts = Counts::default();
        let mut notes = self.lender.notes();
        notes.retain(|key, _| key.starts_with(NOTE_PREFIX));
        let folder = self.folder.clone();
        let loaded = self.env.blocking(move |disk| {
            let mut files = BTreeMap::new();
            for file in LetterFile::list(disk, &folder)? {
                let note = notes.remove(&key(&file.name));
                let noted = note.as_ref().and_then(|note| postcard::from_bytes::<Progress>(&note.value).ok());
                let is_exact = noted.is_some() && note.is_some_and(|note| !note.may_be_old);
                let mut progress = noted.unwrap_or_default();
                // Without a sure note, nothing in the file is known to be surplus.
                progress.len = if is_exact { progress.len.min(file.bytes) } else { file.bytes };
                if progress.len < file.bytes {
                    let cut = disk.open(&file.path, Open::Write).and_then(|open| open.set_len(progress.len));
                    cut.doing(|| format!("cannot cut {}", file.path.display()))?;
                }
                files.insert(file.name.clone(), (Stored::new(file, progress), is_exact));
            }
            Ok::<_, Error>((files, notes))
        });
        let (files, without_file) = loaded.await?;
        let adopted = files.values().filter(|(_, is_exact)| !is_exact).map(|(stored, _)| stored.note());
        let changes: Vec<_> = adopted.chain(without_file.into_keys().map(|key| (key, None))).collect();
        if !changes.is_empty() {
            self.lender.change(changes);
            self.lender.sync().await;
        }
        self.files = files.into_iter().map(|(name, (stored, _))| (name, stored)).collect();
        self.count_replays();
        Ok(())
    }

    fn count_replays(&self) {
        let to_replay = self.files.values().filter(|stored| stored.file.is_postponed() || stored.file.replay_asked);
        self.bytes_to_replay.store(to_replay.map(|stored| stored.now.len).sum(), Ordering::Relaxed);
    }

    fn bytes(&self) -> u64 {
        self.files.values().map(|stored| stored.now.len).sum()
    }

    /// A file frees its space only after what is rejected again has been stored.
    pub fn has_room_for_replay(&self) -> bool {
        let replayed = self.files.values().filter(|stored| stored.file.replay_asked).map(|stored| stored.now.len);
        self.bytes().saturating_sub(2 * replayed.sum::<u64>()) < self.capacity.saturating_add(2 * FILE_BYTES)
    }

    /// While there is none, the flow waits.
    pub fn has_room(&mut self) -> bool {
        let bytes = self.bytes();
        self.stats.set(DEAD_LETTER_BYTES, bytes);
        if bytes < self.capacity {
            self.waiting = None;
        } else if self.waiting.is_none() {
            let what = format!("waiting for room in {}", self.folder.display());
            log::error!(target: self.stats.label(), "{what}; use `flumen deadletter`, or raise deadLetterCapacity");
            self.waiting = Some(self.stats.doing(what));
        }
        self.waiting.is_none()
    }

    pub fn waiting_folders(&self) -> impl Iterator<Item = &str> {
        self.files.values().filter(|stored| stored.wants_replay()).filter_map(|stored| stored.now.folder.as_deref())
    }

    /// Stores what a write has set aside. It counts once a checkpoint covers it.
    pub async fn keep(&mut self, aside: SetAside) -> Result<()> {
        for (events, _, folder) in &aside.batches {
            let count = events.len() as u64;
            self.counts
                .add(events.tag(), |it| *if folder.is_some() { &mut it.postponed } else { &mut it.refused } = count);
        }
        let (time_ms, seal) = (self.env.now_ms(), self.seal.clone());
        let letter = move |(events, reason, folder)| Letter::new(time_ms, reason, folder, Vec::new(), &events, &seal);
        match aside.batches.is_empty() {
            true => Ok(()),
            false => self.append(self.env.blocking(|_| aside.batches.into_iter().map(letter).collect()).await).await,
        }
    }

    /// As [`Self::keep`], for batches of which each body is an encoded letter.
    pub async fn keep_encoded(&mut self, batches: Vec<Batch>) -> Result<()> {
        let decode = |body: &[u8]| Letter::decode(&body.to_vec().into()).expect("it never left the process");
        self.append(self.env.blocking(move |_| batches.iter().flat_map(Batch::bodies).map(decode).collect()).await)
            .await
    }

    async fn append(&mut self, letters: Vec<Letter>) -> Result<()> {
        let mut by_folder = BTreeMap::<_, Vec<_>>::new();
        for letter in letters {
            self.stats.add(if letter.folder.is_some() { POSTPONED } else { DEAD_LETTERED }, letter.count as u64);
            by_folder.entry(letter.folder.clone()).or_default().push(letter);
        }
        for (folder, letters) in by_folder {
            if !self.waiting_folders().any(|waiting| Some(waiting) == folder.as_deref()) {
                let fate = if folder.is_some() { "postponed, and will be written later" } else { "dead-lettered" };
                log::warn!(target: self.stats.label(), "events are {fate}: {}", letters[0].reason);
            }
            let name = self.file_for(folder).await?;
            let stored = self.files.get_mut(&name).expect("the file just chosen");
            let (path, offset) = (stored.file.path.clone(), stored.now.len);
            let append = self.env.blocking(move |disk| {
                let bytes = letters.iter().map(Letter::encode).collect::<Vec<_>>().concat();
                disk.open(&path, Open::Write)?.write_at(offset, &[&bytes]).map(|()| bytes.len() as u64)
            });
            stored.now.len += append.await.doing(|| format!("cannot write {}", stored.file.path.display()))?;
        }
        Ok(())
    }

    /// The newest file for a folder's events, or for dead letters. It is created if need be.
    async fn file_for(&mut self, folder: Option<String>) -> Result<String> {
        let is_of_kind =
            |stored: &&Stored| stored.now.folder == folder && stored.file.is_postponed() == folder.is_some();
        let newest = self.files.values().rfind(is_of_kind);
        if let Some(stored) = newest.filter(|stored| stored.now.len < FILE_BYTES && !stored.file.replay_asked) {
            return Ok(stored.file.name.clone());
        }
        let time_ms = self.files.values().map(|stored| stored.file.time_ms() + 1).fold(self.env.now_ms(), i64::max);
        let file = LetterFile::new(&self.folder, folder.is_some(), time_ms, self.env.machine.random());
        let stored = Stored::new(file, Progress { folder, ..Progress::default() });
        // The note comes first, since a file without one is kept whole.
        self.lender.change(vec![stored.note()]);
        self.lender.sync().await;
        let (parent, path, name) = (self.folder.clone(), stored.file.path.clone(), stored.file.name.clone());
        let create = move |disk: &dyn Disk| {
            disk.create_folders(&parent)?;
            disk.open(&path, Open::CreatePrivate)?;
            disk.sync_folder(&parent)
        };
        self.env.blocking(create).await.doing(|| format!("cannot create {}", stored.file.path.display()))?;
        self.files.insert(name.clone(), stored);
        Ok(name)
    }

    pub fn has_changes(&self) -> bool {
        self.files.values().any(|stored| stored.now != stored.checkpointed)
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        self.count_replays();
        let (mut notes, mut grown, env) = (Vec::new(), Vec::new(), self.env.clone());
        for stored in self.files.values_mut().filter(|stored| stored.now != stored.checkpointed) {
            grown.extend((stored.now.len > stored.checkpointed.len).then(|| stored.file.path.clone()));
            notes.push(stored.note());
            stored.checkpointed = stored.now.clone();
        }
        Box::pin(async move {
            for path in grown {
                let name = path.display().to_string();
                env.blocking(move |disk| disk.open(&path, Open::Write)?.sync())
                    .await
                    .doing(|| format!("cannot sync {name}"))?;
            }
            Ok(notes)
        })
    }

    pub fn committed(&mut self) {
        self.files.values_mut().for_each(|stored| stored.committed = stored.checkpointed.clone());
    }
}
