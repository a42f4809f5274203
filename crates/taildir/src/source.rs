//! Reads rounds for [`flumen_core::replay`], and keeps Flume's position file current.

use crate::position_file::{Entry, PositionFile};
use crate::positions::{Change, Positions};
use crate::settings::Taildir;
use crate::tailer::{Hints, Tailer};
use async_trait::async_trait;
use flumen_core::component::{Context, Intake, Source, Stop};
use flumen_core::env::{Disk, Lock, Open};
use flumen_core::journal::Journal;
use flumen_core::marks::ReadPast;
use flumen_core::replay::{DISK_PATIENCE, ROUND_BYTES, ROUND_GAP, ReplaysFiles, Round, count_vanished, deliver};
use flumen_core::stats::Stats;
use flumen_core::{Doing, Env, Error, Result};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::{self, Sender};
use tokio::time::{Instant, sleep_until, timeout};

/// Writing Flume's position file costs more with each file, so it is done less often.
const EXPORT_GAP_PER_FILE: Duration = Duration::from_micros(500);

pub struct Tailing {
    env: Env,
    stats: Stats,
    journal: Journal<Positions>,
    tailer: Box<Tailer>,
    position_file: PositionFile,
    export_interval: Duration,
    _lock: Lock,
}

impl Tailing {
    pub async fn start(settings: Taildir, Context { env, stats, .. }: Context) -> Result<Self> {
        stats.declare(crate::METRICS);
        let path = settings.position_file.clone();
        let lock = lock(&env, &settings).await?;
        let journal = Journal::<Positions>::open(&env, &stats, path.with_added_extension("journal")).await?;
        let exported = journal.state().exported;
        let (position_file, imported) = PositionFile::open(&env, &stats, path.clone(), exported).await?;
        if !imported.is_empty() {
            check_access(&env, &settings, &imported).await?;
            log::info!(target: stats.label(), "taking over the positions in {}", path.display());
            journal.append(Change::Reset);
        }

        let export_interval = settings.export_interval.0;
        let mut tailer = Box::new(Tailer::new(settings, &env, stats.clone(), journal.state().clone(), imported));
        let now = Instant::now();
        tailer = env.blocking(move |disk| (tailer.first_look(disk, now), tailer).1).await;
        tailer.take_changes().into_iter().for_each(|change| journal.append(change));
        journal.append(position_file.adopt());
        // From here on, a file that appears is new rather than history.
        let _ = timeout(DISK_PATIENCE, journal.sync()).await;
        Ok(Self { env, stats, journal, tailer, position_file, export_interval, _lock: lock })
    }
}

/// A position is taken over only at the first look. A file that Flume could read and this user cannot would be sent
/// again from its start once it can.
async fn check_access(env: &Env, settings: &Taildir, imported: &[Entry]) -> Result<()> {
    let (groups, mut paths) = (settings.groups(), Vec::from_iter(imported.iter().map(|it| PathBuf::from(&it.file))));
    paths.retain(|path| groups.iter().any(|group| group.has_path(path)));
    let check = move |disk: &dyn Disk| {
        paths.iter().try_for_each(|path| match disk.open(path, Open::Read) {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let fix = "make it readable, or take it out of the position file";
                Err(Error::retry(format_args!(
                    "cannot go on where Flume stopped in {}: {error}; {fix}",
                    path.display()
                )))
            }
            _ => Ok(()),
        })
    };
    env.blocking(check).await
}

/// Several sources may keep their position files in one folder, so the lock is the file's own.
async fn lock(env: &Env, settings: &Taildir) -> Result<Lock> {
    let path = settings.position_file.clone();
    env.blocking(move |disk| {
        let folder = path.parent().expect("a file lies in a folder");
        disk.create_folders(folder).doing(|| format!("cannot create {}", folder.display()))?;
        let lock = disk.try_lock(&path.with_added_extension("lock"));
        lock.doing(|| format!("cannot lock {}", path.display()))?
            .ok_or_else(|| Error::retry(format_args!("{} is locked: another source is using it", path.display())))
    })
    .await
}

#[async_trait]
impl Source for Tailing {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self { env, stats, journal, tailer, mut position_file, export_interval, _lock } = *self;
        let (rounds, rounds_read) = mpsc::channel(1);
        let (exports, mut exports_due) = mpsc::channel(1);
        let reader = Reader { env: &env, journal: &journal, intake: &*intake, rounds, exports, export_interval };
        let exporting = async {
            while let Some(entries) = exports_due.recv().await {
                position_file.export(&journal, entries).await;
            }
        };
        let delivering = async {
            tokio::join!(reader.read(tailer, &stats, &stop), deliver(&journal, &*intake, &stats, rounds_read, &stop)).0
        };
        // An export is never cancelled halfway while the disk works, or two writes of the file could overlap.
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(DISK_PATIENCE).await;
        };
        let exporting = async {
            tokio::select! { biased; () = exporting => true, () = overdue => false }
        };
        let (tailer, disk_works) = tokio::join!(delivering, exporting);
        if disk_works {
            let entries = tailer.confirmed_positions(&journal.state().unconfirmed_from());
            let saving = async {
                position_file.export(&journal, entries).await;
                journal.sync().await;
            };
            let _ = timeout(DISK_PATIENCE, saving).await;
        }
        Ok(())
    }
}

struct Reader<'a> {
    env: &'a Env,
    journal: &'a Journal<Positions>,
    intake: &'a dyn Intake,
    rounds: Sender<Round>,
    exports: Sender<Vec<Entry>>,
    export_interval: Duration,
}

impl Reader<'_> {
    /// While the channels are full it reads nothing, but still follows rotation and holds on to the files.
    async fn read(self, mut tailer: Box<Tailer>, stats: &Stats, stop: &Stop) -> Box<Tailer> {
        let (mut hints, mut marks) = (Hints::default(), ReadPast::new(stats.clone()));
        let mut export_at = Instant::now();
        while !stop.is_cancelled() {
            tailer.gather_hints(&mut hints);
            let (now, room) = (Instant::now(), self.rounds.try_reserve().ok());
            let (bytes, given) =
                (if room.is_some() { self.env.budget.scaled(ROUND_BYTES) } else { 0 }, std::mem::take(&mut hints));
            let now_ms = self.env.now_ms();
            let batches;
            let step = move |disk: &dyn Disk| {
                let batches = tailer.step(disk, now, given, bytes);
                tailer.note_sizes(disk, now_ms, &mut marks);
                (batches, tailer, marks)
            };
            (batches, tailer, marks) = self.env.blocking(step).await;
            tailer.take_changes().into_iter().for_each(|change| self.journal.append(change));
            tailer.advance_marks(&self.journal.state(), &mut marks);
            let rest_until = if batches.is_empty() { now + ROUND_GAP / 2 } else { now + ROUND_GAP };
            if let Some(room) = room.filter(|_| !batches.is_empty()) {
                room.send(Round::new(self.journal, batches));
            }
            count_vanished(self.journal, self.intake, stop).await;
            if now >= export_at
                && let Ok(room) = self.exports.try_reserve()
            {
                let unconfirmed = self.journal.state().unconfirmed_from();
                let entries;
                (entries, tailer) =
                    self.env.blocking(move |_| (tailer.confirmed_positions(&unconfirmed), tailer)).await;
                export_at = now + self.export_interval.max(EXPORT_GAP_PER_FILE * entries.len() as u32);
                room.send(entries);
            }
            // Confirmations and marks are passed on in steps too.
            let is_unconfirmed = !self.journal.state().unconfirmed.is_empty();
            if is_unconfirmed || stats.marks().lock().is_asked() {
                tailer.stir();
            }
            let (has_more, wake_at) = (tailer.has_more(), tailer.wake_at());
            let woken = async {
                let _ = tokio::time::timeout_at(wake_at, tailer.wait_for_hints(&mut hints)).await;
                sleep_until(rest_until).await;
            };
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                _ = self.rounds.reserve(), if has_more => {}
                () = woken => {}
            }
        }
        tailer
    }
}
