//! Reads rounds for [`flumen_core::replay`]. A file is completed only once the journal is synced that says it is
//! delivered, and forgotten only once its folder is synced.

use crate::positions::Positions;
use crate::settings::Spooldir;
use crate::spool::Spool;
use async_trait::async_trait;
use flumen_core::component::{Context, Intake, Source, Stop, until};
use flumen_core::env::{Disk, Lock};
use flumen_core::journal::Journal;
use flumen_core::limits::MIB;
use flumen_core::replay::{DISK_PATIENCE, Round, count_vanished, deliver};
use flumen_core::{Doing, Env, Error, Result};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::{self, Sender};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use twox_hash::XxHash3_64;

const FULL_DISK_PAUSE: Duration = Duration::from_secs(2);

struct Spooling {
    settings: Spooldir,
    context: Context,
    /// `None` while the disk has no room for the journal.
    spool: Option<Box<Spool>>,
}

pub async fn start(settings: Spooldir, context: Context) -> Result<Box<dyn Source>> {
    context.stats.declare(crate::METRICS);
    let spool = open_unless_full(&settings, &context).await?;
    Ok(Box::new(Spooling { settings, context, spool }))
}

/// The senders are what fills a spool's disk, so that must not keep the whole agent from starting.
async fn open_unless_full(settings: &Spooldir, context: &Context) -> Result<Option<Box<Spool>>> {
    let error = match open(settings, context).await {
        Ok(spool) => return Ok(Some(spool)),
        Err(error) => error,
    };
    let (folder, tracker_dir) = (settings.folder.path.clone(), settings.tracker_dir());
    let is_full = move |disk: &dyn Disk| {
        let free = tracker_dir.ancestors().find_map(|above| disk.free_bytes(above).ok());
        disk.metadata(&folder).is_ok() && free.is_some_and(|free| free < MIB as u64)
    };
    if !context.env.blocking(is_full).await {
        return Err(error);
    }
    context.stats.failing(error);
    Ok(None)
}

async fn open(settings: &Spooldir, Context { env, stats, .. }: &Context) -> Result<Box<Spool>> {
    // Flume skips names that begin with a dot, even if `trackerDir` is in its sight.
    let journal = settings.tracker_dir().join(format!(".flumen-{}", stats.name().replace('/', "_")));
    let (for_locking, path) = (settings.clone(), journal.clone());
    let locks = env.blocking(move |disk| lock(disk, &for_locking, &path)).await?;
    let journal = Arc::new(Journal::<Positions>::open(env, stats, journal).await?);
    let spool = Box::new(Spool::new(settings, env, stats, journal.clone(), locks));
    let (spool, imported) = on_disk(env, spool, Spool::import).await;
    if !imported? {
        return Ok(spool);
    }
    timeout(DISK_PATIENCE, journal.sync()).await.map_err(|_| Error::retry("cannot write the journal"))?;
    let (spool, removed) = on_disk(env, spool, Spool::remove_tracker).await;
    removed.map(|()| spool)
}

/// One lock is the journal's, and the other is for the files that the patterns pick.
fn lock(disk: &dyn Disk, settings: &Spooldir, journal: &Path) -> Result<Lock> {
    let (folder, tracker_dir) = (&settings.folder.path, settings.tracker_dir());
    disk.list(folder).doing(|| format!("cannot read spoolDir {}", folder.display()))?;
    disk.create_folders(&tracker_dir).doing(|| format!("cannot create {}", tracker_dir.display()))?;
    let share = tracker_dir.join(format!(".flumen-{:016x}", XxHash3_64::oneshot(settings.share().as_bytes())));
    let take = |path: &Path, holder: &str| {
        let lock = disk.try_lock(&path.with_added_extension("lock"));
        lock.doing(|| format!("cannot lock {}", tracker_dir.display()))?
            .ok_or_else(|| Error::retry(format_args!("{} is locked: {holder}", tracker_dir.display())))
    };
    let files = take(&share, "another source is reading the same files")?;
    Ok(Box::new([files, take(journal, "a source of the same name uses it; give each its own trackerDir")?]))
}

async fn on_disk<T: Send + 'static>(
    env: &Env,
    mut spool: Box<Spool>,
    work: impl FnOnce(&mut Spool, &dyn Disk) -> T + Send + 'static,
) -> (Box<Spool>, T) {
    let result;
    (result, spool) = env.blocking(move |disk| (work(&mut spool, disk), spool)).await;
    (spool, result)
}

#[async_trait]
impl Source for Spooling {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self { settings, context, mut spool } = *self;
        let spool = loop {
            match spool {
                Some(spool) => break spool,
                None if until(&stop, sleep(FULL_DISK_PAUSE)).await.is_none() => return Ok(()),
                None => spool = open_unless_full(&settings, &context).await?,
            }
        };
        let (Context { env, stats, .. }, journal) = (&context, spool.journal.clone());
        stats.recovered();
        let (rounds, rounds_read) = mpsc::channel(1);
        let delivering = deliver(&journal, &*intake, stats, rounds_read, &stop);
        let (spool, ()) = tokio::join!(read(env, spool, rounds, &*intake, &stop), delivering);

        let (spool, tracker) = on_disk(env, spool, Spool::prepare_to_stop).await;
        if timeout(DISK_PATIENCE, journal.sync()).await.is_ok() {
            let (_spool, saved) = on_disk(env, spool, move |spool, disk| spool.stop(disk, tracker)).await;
            let _ = timeout(DISK_PATIENCE, journal.sync()).await;
            saved?;
        }
        Ok(())
    }
}

/// While the channels are full it reads nothing, but still completes what they confirm.
async fn read(env: &Env, mut spool: Box<Spool>, rounds: Sender<Round>, intake: &dyn Intake, stop: &Stop) -> Box<Spool> {
    while !stop.is_cancelled() {
        let (now, room) = (Instant::now(), rounds.try_reserve().ok());
        let has_room = room.is_some();
        let batches;
        (spool, batches) = on_disk(env, spool, move |spool, disk| spool.step(disk, now, has_room)).await;
        if let Some(room) = room.filter(|_| !batches.is_empty()) {
            room.send(Round::new(&spool.journal, batches));
        }
        count_vanished(&spool.journal, intake, stop).await;
        if spool.must_sync {
            until(stop, spool.journal.sync()).await;
            continue;
        }
        let (has_more, wake_at) = (spool.has_more(), spool.wake_at());
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            _ = rounds.reserve(), if has_more => {}
            () = sleep_until(wake_at) => {}
        }
    }
    spool
}
