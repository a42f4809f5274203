//! One sink's set-aside events, as its runner sees them.

use super::{Letter, LetterFile, NOTE_PREFIX};
use flumen_core::component::{Checkpoint, Context, Delivery, Lender, NoteChange, SetAside};
use flumen_core::env::{Disk, Open};
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::{Activity, Metric, Stats};
use flumen_core::{Doing, Env, Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const DEAD_LETTERED: Metric = Metric("DeadLetterEventCount");
const POSTPONED: Metric = Metric("PostponedEventCount");
const STORED_BYTES: Metric = Metric("DeadLetterBytes");

const FILE_BYTES: u64 = 16 * MIB as u64;
/// How often the folder is listed, to notice an operator's requests.
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// Between tries of a failing folder.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Store {
    env: Env,
    stats: Stats,
    lender: Arc<dyn Lender>,
    folder: PathBuf,
    capacity: u64,
    /// By name, and so in order within each kind.
    files: BTreeMap<String, Stored>,
    /// By the folder that the events wait for. It outlives a rewind, so that fresh events get their turn.
    pauses: BTreeMap<Option<String>, (Instant, Backoff)>,
    next_look: Instant,
    /// Published while the store is full.
    waiting: Option<Activity>,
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

/// A letter on its way to the sink again.
pub struct Replay {
    pub delivery: Delivery,
    file: String,
    next_offset: u64,
    folder: Option<String>,
}

impl Replay {
    pub fn folder(&self) -> Option<&str> {
        self.folder.as_deref()
    }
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
    pub fn new(context: &Context, lender: Arc<dyn Lender>, folder: PathBuf, capacity: u64) -> Self {
        let Context { env, stats, .. } = context.clone();
        stats.declare(&[DEAD_LETTERED, POSTPONED, STORED_BYTES]);
        let (files, pauses) = Default::default();
        Self { env, stats, lender, folder, capacity, files, pauses, next_look: Instant::now(), waiting: None }
    }

    /// Goes back to what the ledger has: at start, and after a rewind.
    pub async fn load(&mut self) -> Result<()> {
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
        Ok(())
    }

    /// While there is none, the flow waits.
    pub fn has_room(&mut self) -> bool {
        let bytes = self.files.values().map(|stored| stored.now.len).sum();
        self.stats.set(STORED_BYTES, bytes);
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
        let mut by_folder = BTreeMap::<_, Vec<_>>::new();
        for (events, reason, folder) in aside.batches {
            self.stats.add(if folder.is_some() { POSTPONED } else { DEAD_LETTERED }, events.len() as u64);
            let letter =
                Letter { time_ms: self.env.now_ms(), reason, folder: folder.clone(), events, is_damaged: false };
            by_folder.entry(folder).or_default().push(letter);
        }
        for (folder, letters) in by_folder {
            if !self.waiting_folders().any(|waiting| Some(waiting) == folder.as_deref()) {
                let fate = if folder.is_some() { "postponed until their folder works" } else { "dead-lettered" };
                log::warn!(target: self.stats.label(), "events are {fate}: {}", letters[0].reason);
            }
            let name = self.file_for(folder).await?;
            let stored = self.files.get_mut(&name).expect("the file just chosen");
            let (path, offset) = (stored.file.path.clone(), stored.now.len);
            let append = self.env.blocking(move |disk| {
                let mut bytes = Vec::new();
                letters.iter().for_each(|letter| letter.encode(&mut bytes));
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
            disk.open(&path, Open::Create)?;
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

    /// The file to replay from next, and when.
    fn next_replay(&self) -> Option<(Option<Instant>, &Stored)> {
        let pause_end = |stored: &Stored| self.pauses.get(&stored.now.folder).map(|pause| pause.0);
        let wanting = self.files.values().filter(|stored| stored.wants_replay());
        wanting.map(|stored| (pause_end(stored), stored)).min_by_key(|(at, _)| *at)
    }

    /// Resolves when [`Self::work`] has something to do. Safe to cancel.
    pub async fn has_work(&self) {
        match self.next_replay() {
            _ if self.files.is_empty() => std::future::pending().await,
            Some((None, _)) => {}
            Some((Some(at), _)) => tokio::time::sleep_until(at.min(self.next_look)).await,
            None => tokio::time::sleep_until(self.next_look).await,
        }
    }

    /// Tidies the folder, and returns the next letter that is due to be replayed.
    pub async fn work(&mut self) -> Result<Option<Replay>> {
        let now = Instant::now();
        if self.next_look <= now {
            self.next_look = now + LOOK_PERIOD;
            self.look().await?;
        }
        let Some((_, stored)) = self.next_replay().filter(|(at, _)| at.is_none_or(|at| at <= now)) else {
            return Ok(None);
        };
        let (file, Progress { len, replayed, folder }) = (stored.file.clone(), stored.now.clone());
        // It counts as failed until it has worked, since a failure may be an error that rewinds.
        let (at, backoff) = self.pauses.entry(folder.clone()).or_insert((now, Backoff::up_to(LONGEST_PAUSE)));
        *at = now + backoff.pause();
        let path = file.path.clone();
        let read = self.env.blocking(move |disk| Letter::read(&*disk.open(&path, Open::Read)?, replayed, len));
        let (letter, next_offset) = read.await.doing(|| format!("cannot read {}", file.path.display()))?;
        let stamp = Stamp { id: BatchId { run: Run::default().through(&file.name), number: replayed }, floor: 0 };
        let replay = Replay {
            delivery: Delivery { stamp, events: letter.events.clone().into() },
            file: file.name,
            next_offset,
            folder,
        };
        if letter.is_damaged {
            let mut aside = SetAside::default();
            aside.reject(letter.events, letter.reason);
            return self.replayed(replay, aside).await.map(|()| None);
        }
        Ok(Some(replay))
    }

    /// Takes what the sink did with a replay.
    pub async fn replayed(&mut self, replay: Replay, aside: SetAside) -> Result<()> {
        let again = aside.batches.iter().filter(|(.., folder)| folder.is_some() && *folder == replay.folder);
        if again.map(|(events, ..)| events.len()).sum::<usize>() == replay.delivery.events.len() {
            return Ok(());
        }
        self.pauses.remove(&replay.folder);
        self.files.get_mut(&replay.file).expect("files go only between replays").now.replayed = replay.next_offset;
        self.keep(aside).await
    }

    /// Deletes spent files, and notices those that an operator has deleted or asked to replay.
    async fn look(&mut self) -> Result<()> {
        let spent: Vec<_> =
            self.files.values().filter(|stored| stored.is_spent()).map(|stored| stored.file.clone()).collect();
        let folder = self.folder.clone();
        let listed = self.env.blocking(move |disk| {
            spent.iter().try_for_each(|file| file.delete(disk))?;
            LetterFile::list(disk, &folder)
        });
        let listed: BTreeMap<_, _> = listed.await?.into_iter().map(|file| (file.name, file.replay_asked)).collect();
        self.files.retain(|name, stored| {
            stored.file.replay_asked = listed.get(name).is_some_and(|&asked| asked);
            // With a checkpoint still to come, the note would return.
            let stays = listed.contains_key(name) || stored.committed != stored.now;
            if !stays {
                self.lender.change(vec![(key(name), None)]);
            }
            stays
        });
        Ok(())
    }
}
