//! Takes over the events that Flume has left in the channel's folders.
//!
//! They are copied into our log while the sinks deliver and the senders wait. Flume's files are only read until the
//! last event is synced, and are then removed. The same files give the same batches under the same ids, so a takeover
//! that was interrupted simply begins again.

mod backlog;
mod checkpoint;
mod commits;
mod lock;
mod logs;
mod proto;
mod records;
mod retire;

pub use lock::{FlumeLock, keep as keep_locks};

use super::reader::DAMAGED_FOLDER;
use super::{DAMAGED_BATCHES, DAMAGED_EVENTS, FileChannel, Log};
use crate::ledger::Ledger;
use backlog::{Backlog, Part};
use checkpoint::{BACKUP_MARKER, Checkpoint};
use flumen_core::component::{Describe, Offer, Receipt};
use flumen_core::env::Disk;
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::limits::BATCH_TARGET_BYTES;
use flumen_core::retry::Backoff;
use flumen_core::stats::Metric;
use flumen_core::{Doing, Error, Result};
use logs::{FlumeLog, Logs};
use retire::Fate;
use std::collections::BTreeMap;
use std::sync::Arc;

const TAKEN_OVER: Metric = Metric("TakenOverEventCount");

pub struct Takeover {
    logs: Logs,
    /// Changes with anything that could change a batch.
    run: Run,
    backlog: Backlog,
    has_checkpoint: bool,
}

impl Takeover {
    /// `None` if Flume has left nothing. It refuses what it could not read to its end.
    pub async fn find(log: &Arc<Log>) -> Result<Option<Self>> {
        let (log, env) = (log.clone(), log.queue.env.clone());
        let found = env.blocking(move |disk| {
            let logs = logs::list(disk, &log.settings.data_dirs.0)?;
            let (copied, logs) = part(logs, &log.queue.ledger.state());
            if !copied.is_empty() {
                retire::remove_files(disk, &log.settings, &copied)?;
            }
            (!logs.is_empty()).then(|| Self::survey(disk, &log.settings, logs)).transpose()
        });
        found.await
    }

    /// How many events the next start would take over. It changes nothing.
    pub fn preview(disk: &dyn Disk, settings: &FileChannel, ledger: &Ledger) -> Result<Option<u64>> {
        let logs = logs::list(disk, &settings.data_dirs.0)?;
        let Some(first) = logs.values().next() else { return Ok(None) };
        let _lock = FlumeLock::take(disk, first.folder())?;
        let (_, logs) = part(logs, ledger);
        (!logs.is_empty()).then(|| Ok(Self::survey(disk, settings, logs)?.backlog.events)).transpose()
    }

    fn survey(disk: &dyn Disk, settings: &FileChannel, mut logs: Logs) -> Result<Self> {
        for log in logs.values_mut() {
            log.unlock(disk, settings).doing(|| logs::cannot_take_over(&log.path))?;
        }
        let backup = settings.backup_checkpoint_dir.as_ref().filter(|_| settings.has_backup_checkpoint);
        let backup = backup.filter(|folder| disk.metadata(&folder.join(BACKUP_MARKER)).is_ok());
        let read = |folder| Checkpoint::read(disk, folder).doing(|| logs::cannot_take_over(folder)).transpose();
        let checkpoint = [&settings.checkpoint_dir].into_iter().chain(backup).find_map(|it| read(it)).transpose()?;
        let (has_checkpoint, checkpoint) = (checkpoint.is_some(), checkpoint.unwrap_or_default());
        let run = Run::default().mixed(&checkpoint.order.to_le_bytes()).mixed(&BATCH_TARGET_BYTES.to_le_bytes());
        let run = logs.values().fold(run, |run, log| run.mixed(&log.identity.unwrap_or_default().0));
        let backlog = Backlog::new(disk, logs.clone(), checkpoint).doing(|| cannot_read(settings))?;
        Ok(Self { logs, run, backlog, has_checkpoint })
    }

    /// From now on its events count as the channel's, and senders wait.
    pub fn announce(&self, log: &Log) {
        let (stats, events) = (&log.queue.stats, self.backlog.events);
        stats.declare(&[TAKEN_OVER]);
        log::info!(target: stats.label(), "taking over {events} events from Flume's files");
        if !self.has_checkpoint && log.settings.data_dirs.0.len() > 1 {
            log::warn!(
                target: stats.label(),
                "Flume left no usable checkpoint; with several dataDirs, events that it had delivered may be among them"
            );
        }
        log.queue.update(|queue| queue.left_by_flume = Some(events));
    }

    pub async fn run(self, log: Arc<Log>) {
        let (stats, mut backoff) = (&log.queue.stats, Backoff::default());
        let _activity = stats.doing("taking over Flume's files");
        let mut result = self.finish(&log).await;
        while let Err(error) = result {
            if log.queue.quietly(|queue| queue.closed) {
                return;
            }
            stats.failing(error);
            backoff.wait().await;
            log.queue.ledger.sync().await;
            result = match Self::find(&log).await {
                Ok(Some(again)) => again.finish(&log).await,
                other => other.map(drop),
            };
            result.iter().for_each(|()| stats.recovered());
        }
        log::info!(target: stats.label(), "took over Flume's events, and removed its files");
        log.queue.update(|queue| queue.left_by_flume = None);
    }

    async fn finish(self, log: &Arc<Log>) -> Result<()> {
        let (queue, damage) = (&log.queue, self.backlog.damage.clone());
        let unreadable = copy(log, self.run, self.backlog).await?;
        let fate = |log: FlumeLog| {
            let is_damaged = unreadable.contains_key(&log.number) || damage.iter().any(|at| at.log == log.number);
            (log, if is_damaged { Fate::SetAside } else { Fate::Deleted })
        };
        let target = queue.stats.label();
        for (number, count) in &unreadable {
            let fate = self.logs.get(number).map_or("are lost with that file, which is missing".into(), set_aside);
            log::error!(target: target, "{count} events of Flume's log-{number} cannot be read, and {fate}");
        }
        for at in &damage {
            let (fate, number, offset) = (set_aside(&self.logs[&at.log]), at.log, at.offset);
            log::error!(target: target, "records before byte {offset} of Flume's log-{number} are damaged, and {fate}");
        }
        queue.stats.add(DAMAGED_EVENTS, unreadable.values().sum());
        queue.stats.add(DAMAGED_BATCHES, damage.len() as u64);

        let (fates, log) = (Vec::from_iter(self.logs.into_values().map(fate)), log.clone());
        queue.record(Fate::record(&fates));
        queue.ledger.sync().await;
        queue.env.blocking(move |disk| retire::remove_files(disk, &log.settings, &fates)).await
    }
}

/// Returns once all is synced, with how many events of each log could not be read.
async fn copy(log: &Log, run: Run, mut backlog: Backlog) -> Result<BTreeMap<u32, u64>> {
    let (queue, mut left) = (&log.queue, backlog.events);
    let (mut unreadable, mut last) = (BTreeMap::new(), Receipt::confirmed());
    for number in 0.. {
        let (part, rest) = queue.env.blocking(move |disk| (backlog.next(disk), backlog)).await;
        let Some(Part { events, unreadable: puts }) = part.doing(|| cannot_read(&log.settings))? else { break };
        backlog = rest;
        puts.iter().for_each(|put| *unreadable.entry(put.log).or_default() += 1);
        left = left.saturating_sub((events.len() + puts.len()) as u64);
        let id = BatchId { run, number };
        if !events.is_empty() && !queue.ledger.state().has_seen(id) {
            // Capacity does not count: the sooner Flume's files are gone, the sooner a way back repeats nothing.
            queue.wait_until(|state| state.closed || log.can_write()).await;
            queue.stats.add(TAKEN_OVER, events.len() as u64);
            // The log is written in order, so the last receipt answers for all.
            last = log.put(
                Offer { events: events.into(), stamp: Some(Stamp { id, floor: 0 }), awaited: false },
                Default::default(),
            );
        }
        queue.update(|state| state.left_by_flume = Some(left));
        if queue.quietly(|state| state.closed) {
            return Err(Error::retry("the agent is stopping"));
        }
    }
    last.await.map(|()| unreadable)
}

/// Those that an earlier takeover has copied, and the others.
fn part(mut logs: Logs, ledger: &Ledger) -> (Vec<(FlumeLog, Fate)>, Logs) {
    let copied: Vec<_> = logs.values().filter_map(|log| Some((log.clone(), Fate::recorded(ledger, log)?))).collect();
    logs.retain(|number, _| copied.iter().all(|(log, _)| log.number != *number));
    (copied, logs)
}

fn set_aside(log: &FlumeLog) -> String {
    format!("are set aside with that file in {}", log.folder().join(DAMAGED_FOLDER).display())
}

fn cannot_read(settings: &FileChannel) -> String {
    format!("cannot read Flume's files in {}", settings.place())
}
