//! A small state that survives power cuts and full disks: a channel's ledger, or a source's positions.
//!
//! Two files take turns. Each holds a snapshot and the changes since, in space that was allocated beforehand. When
//! one is full, the other is overwritten from its start. docs/formats.md has the layout.

mod file;

use crate::component::Receipts;
use crate::env::{Disk, Task, spawn};
use crate::retry::Backoff;
use crate::stats::{Peer, Stats};
use crate::watch::Watch;
use crate::{Doing, Env, Error, Result};
use file::{Found, Pair};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;

/// How long a change that nobody waits for may stay unsynced. It is written within moments, so kill -9 spares it.
const LAZY_SYNC: Duration = Duration::from_secs(1);
/// After such a write, further changes gather for this long. A write for each small call would cost more than the call.
const GATHERING: Duration = Duration::from_millis(1);
/// How long a receipt that is not urgent waits for others to share its sync.
const SHARED_SYNC: Duration = Duration::from_millis(50);

/// Stored with postcard, so the order of fields and variants is part of the format.
pub trait State: Default + Serialize + DeserializeOwned + Send + 'static {
    type Change: Serialize + DeserializeOwned;
    /// Raise it, and migrate, whenever the state or a change is encoded differently.
    const VERSION: u32;

    /// Must depend on nothing but its arguments. After damage, it may meet a change whose predecessor is lost.
    fn apply(&mut self, change: Self::Change);
}

pub struct Journal<S> {
    shared: Arc<Shared<S>>,
    was_damaged: bool,
    _writer: Task,
}

struct Shared<S> {
    pending: Mutex<Pending<S>>,
    work: Notify,
    sync_wanted: Notify,
    /// How many changes survive a power cut.
    synced: Watch<u64>,
}

struct Pending<S> {
    state: S,
    unwritten: Vec<u8>,
    changes: u64,
    /// How many changes somebody waits for.
    wanted: u64,
    /// Each waits until so many changes are synced.
    receipts: Vec<(u64, Receipts)>,
}

impl<S: State> Journal<S> {
    /// Opens or creates `<path>.0` and `<path>.1`. The caller has created the folder and holds a lock.
    /// What it finds is synced before it returns. It needs free space only the first time.
    pub async fn open(env: &Env, stats: &Stats, path: PathBuf) -> Result<Self> {
        let name = path.display().to_string();
        let opened = env.blocking(move |disk| {
            let (pair, found) = Pair::open(disk, &path, S::VERSION)?;
            Ok::<_, Error>((pair, rebuild::<S>(found)))
        });
        let (pair, (state, was_damaged)) = opened.await.doing(|| format!("cannot open {name}"))?;
        if was_damaged {
            log::error!(target: stats.label(), "{name} is damaged; using what is readable, so events may repeat");
        }
        let pending = Pending { state, unwritten: Vec::new(), changes: 0, wanted: 0, receipts: Vec::new() };
        let (work, sync_wanted, synced) = Default::default();
        let shared = Arc::new(Shared { pending: Mutex::new(pending), work, sync_wanted, synced });
        let writer = spawn(write(shared.clone(), pair, env.clone(), stats.clone(), name));
        Ok(Self { shared, was_damaged, _writer: writer })
    }

    /// Reads a journal without changing it. Also returns whether it is damaged.
    pub fn peek(disk: &dyn Disk, path: &Path) -> Result<(S, bool)> {
        file::read(disk, path, S::VERSION).map(rebuild).doing(|| format!("cannot read {}", path.display()))
    }

    pub fn exists(disk: &dyn Disk, path: &Path) -> bool {
        file::paths(path).iter().any(|path| disk.metadata(path).is_ok())
    }

    /// Whether changes that had been synced were unreadable at opening.
    pub fn was_damaged(&self) -> bool {
        self.was_damaged
    }

    /// The state with every change applied, synced or not. Change it only through [`Self::append`].
    pub fn state(&self) -> MappedMutexGuard<'_, S> {
        MutexGuard::map(self.shared.pending.lock(), |pending| &mut pending.state)
    }

    /// Applies a change, and has it written. After a crash, the changes that are left are the first so many.
    pub fn append(&self, change: S::Change) {
        let mut pending = self.shared.pending.lock();
        postcard::to_io(&change, &mut pending.unwritten).expect("writing to memory");
        pending.state.apply(change);
        pending.changes += 1;
        self.shared.work.notify_one();
    }

    /// Waits until every change before this call survives a power cut. Callers share syncs. A failing disk is
    /// reported and tried again for ever.
    pub fn sync(&self) -> impl Future<Output = ()> + Send + use<S> {
        let mut pending = self.shared.pending.lock();
        let (wanted, synced) = (pending.changes, self.shared.synced.clone());
        self.shared.want_sync(&mut pending);
        async move { synced.wait_for(|&synced| synced >= wanted).await }
    }

    /// Confirms the receipts once every change before this call survives a power cut.
    pub fn confirm_when_synced(&self, receipts: Receipts, is_urgent: bool) {
        let mut pending = self.shared.pending.lock();
        let changes = pending.changes;
        if *self.shared.synced.lock() >= changes {
            return receipts.confirm();
        }
        pending.receipts.push((changes, receipts));
        if is_urgent { self.shared.want_sync(&mut pending) } else { self.shared.work.notify_one() }
    }
}

impl<S> Shared<S> {
    fn want_sync(&self, pending: &mut Pending<S>) {
        pending.wanted = pending.changes;
        self.work.notify_one();
        self.sync_wanted.notify_one();
    }
}

fn rebuild<S: State>(found: Found) -> (S, bool) {
    let mut damaged = found.damaged;
    let snapshot = found.snapshot.map(|bytes| postcard::from_bytes(&bytes));
    let mut state: S = snapshot.and_then(|state| state.inspect_err(|_| damaged = true).ok()).unwrap_or_default();
    for record in &found.changes {
        let mut rest = &record[..];
        while let Ok((change, after)) = postcard::take_from_bytes(rest)
            && !rest.is_empty()
        {
            state.apply(change);
            rest = after;
        }
        damaged |= !rest.is_empty();
    }
    (state, damaged)
}

async fn write<S: State>(shared: Arc<Shared<S>>, mut pair: Pair, env: Env, stats: Stats, name: String) {
    let mut backoff = Backoff::default();
    let mut sync_by: Option<Instant> = None;
    let mut failed = false;
    let folder = name.rsplit_once('/').map_or(".", |(folder, _)| folder);
    loop {
        match sync_by {
            _ if failed => backoff.wait().await,
            Some(deadline) => drop(tokio::time::timeout_at(deadline, shared.work.notified()).await),
            None => shared.work.notified().await,
        }
        let synced = *shared.synced.lock();
        let (bytes, changes, is_snapshot, sync) = {
            let mut pending = shared.pending.lock();
            if pending.changes == synced {
                continue;
            }
            if !pending.receipts.is_empty() {
                sync_by = sync_by.into_iter().chain([Instant::now() + SHARED_SYNC]).min();
            }
            let unwritten = std::mem::take(&mut pending.unwritten);
            let is_snapshot = !pair.fits(unwritten.len());
            let sync = is_snapshot || pending.wanted > synced || sync_by.is_some_and(|by| by <= Instant::now());
            let bytes = if is_snapshot { postcard::to_stdvec(&pending.state).expect("a state") } else { unwritten };
            (bytes, pending.changes, is_snapshot, sync)
        };
        let salt = if is_snapshot { env.machine.random() } else { 0 };
        let wait = stats.waiting(Peer::Disk, if sync { "a sync" } else { "a write" }, folder);
        let result;
        (pair, result) = env
            .blocking(move |_| {
                let result = if is_snapshot { pair.start_over(&bytes, salt) } else { pair.append(&bytes, sync) };
                (pair, result)
            })
            .await;
        drop(wait);
        if let Err(error) = result {
            stats.failing(format_args!("cannot write {name}: {error}"));
            failed = true;
            continue;
        }
        if std::mem::take(&mut failed) {
            stats.recovered();
            backoff.reset();
        }
        if sync {
            sync_by = None;
            shared.synced.set(changes);
            let receipts = &mut shared.pending.lock().receipts;
            receipts.extract_if(.., |(needed, _)| *needed <= changes).for_each(|(_, it)| it.confirm());
        } else {
            sync_by.get_or_insert(Instant::now() + LAZY_SYNC);
            let _ = tokio::time::timeout(GATHERING, shared.sync_wanted.notified()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Role;
    use serde::Deserialize;

    #[derive(Default, Serialize, Deserialize)]
    struct Lines<const VERSION: u32>(Vec<String>);

    impl<const VERSION: u32> State for Lines<VERSION> {
        type Change = String;
        const VERSION: u32 = VERSION;

        fn apply(&mut self, line: String) {
            self.0.push(line);
        }
    }

    async fn open<const VERSION: u32>(folder: &Path) -> Result<Journal<Lines<VERSION>>> {
        Journal::open(&Env::real(), &Stats::new(Role::Channel, "c1"), folder.join("j")).await
    }

    async fn write_lines(folder: &Path, lines: &[&str]) {
        let journal = open::<1>(folder).await.unwrap();
        for line in lines {
            journal.append(line.to_string());
            journal.sync().await;
        }
    }

    fn damage(folder: &Path, text: &str) {
        let found = file::paths(&folder.join("j")).into_iter().rev().find_map(|path| {
            let bytes = std::fs::read(&path).unwrap();
            memchr::memmem::find(&bytes, text.as_bytes()).map(|at| (path, bytes, at))
        });
        let (path, mut bytes, at) = found.unwrap();
        bytes[at] ^= 1;
        std::fs::write(path, bytes).unwrap();
    }

    #[tokio::test]
    async fn the_state_outlives_many_turns_of_the_files() {
        let (folder, long) = (tempfile::tempdir().unwrap(), "x".repeat(100_000));
        for _ in 0..3 {
            write_lines(folder.path(), &[long.as_str(); 7]).await;
        }
        let journal = open::<1>(folder.path()).await.unwrap();
        assert_eq!((journal.state().0.len(), journal.was_damaged()), (21, false));
    }

    #[tokio::test]
    async fn a_bad_last_record_is_a_torn_tail_and_an_earlier_one_is_damage() {
        for (bad, left, damaged) in [("three", ["one", "two"], false), ("two", ["one", "three"], true)] {
            let folder = tempfile::tempdir().unwrap();
            write_lines(folder.path(), &["one", "two", "three"]).await;
            damage(folder.path(), bad);
            let journal = open::<1>(folder.path()).await.unwrap();
            assert_eq!(journal.state().0, left);
            assert_eq!(journal.was_damaged(), damaged);
        }
    }

    #[tokio::test]
    async fn a_damaged_snapshot_is_rebuilt_from_the_other_file() {
        let folder = tempfile::tempdir().unwrap();
        write_lines(folder.path(), &["one"]).await;
        write_lines(folder.path(), &["two", "three"]).await;
        damage(folder.path(), "two");
        let journal = open::<1>(folder.path()).await.unwrap();
        assert_eq!(journal.state().0, ["one", "three"]);
        assert!(journal.was_damaged());
    }

    #[tokio::test]
    async fn syncs_are_timed_apart_from_the_quick_writes() {
        let (folder, stats) = (tempfile::tempdir().unwrap(), Stats::new(Role::Channel, "c1"));
        let journal = Journal::<Lines<1>>::open(&Env::real(), &stats, folder.path().join("j")).await.unwrap();
        journal.append("one".into());
        journal.sync().await;
        let seen = stats.changes();
        journal.append("two".into());
        stats.changed_since(seen).await;
        journal.sync().await;
        let ended = Vec::from_iter(stats.timings().iter().map(|it| (it.step, it.counts.iter().sum::<u64>())));
        assert_eq!(ended, [("a sync", 2), ("a write", 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn changes_in_quick_succession_share_a_write_and_a_sync_does_not_wait_for_them() {
        let (folder, stats) = (tempfile::tempdir().unwrap(), Stats::new(Role::Channel, "c1"));
        let journal = Journal::<Lines<1>>::open(&Env::real(), &stats, folder.path().join("j")).await.unwrap();
        let ended = |step| stats.timings().iter().filter(|it| it.step == step).flat_map(|it| it.counts).sum::<u64>();
        journal.append("first".into());
        journal.sync().await;
        let began = Instant::now();
        for _ in 0..50 {
            journal.append("more".into());
            // Unlike a sleep, this leaves the clock alone.
            tokio::task::spawn_blocking(|| std::thread::sleep(GATHERING)).await.unwrap();
        }
        journal.sync().await;
        assert!(ended("a write") <= 2, "{} writes", ended("a write"));
        assert_eq!(began.elapsed(), Duration::ZERO);
    }

    #[tokio::test]
    async fn opening_rewrites_only_the_records_of_the_newer_file() {
        let folder = tempfile::tempdir().unwrap();
        write_lines(folder.path(), &["one"]).await;
        write_lines(folder.path(), &["two", "three"]).await;
        let found = file::read(&*Env::real().disk, &folder.path().join("j"), 1).unwrap();
        let [(1, records)] = &found.relied_on[..] else { panic!("the second file alone") };
        assert!(records.ends_with(b"three"));
    }

    #[tokio::test]
    async fn another_version_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let newer = open::<2>(folder.path()).await.unwrap();
        newer.append("one".into());
        newer.sync().await;
        let error = open::<1>(folder.path()).await.err().unwrap().to_string();
        assert!(error.contains("format 2, and this flumen reads 1"), "{error}");
    }
}
