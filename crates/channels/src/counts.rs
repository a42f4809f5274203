//! A channel's hourly counts. The ledger has those of the present hour. Earlier ones move to files, so that neither a
//! checkpoint nor a start pays for them.
//!
//! A filing is three steps: the ledger sets the counts apart under a new id, the files with that id are written, and
//! the ledger lets go. Until the last step those files are ignored, and a start writes them again.

use crate::ledger::{self, Change, Ledger};
use crate::queue::{Queue, REPEATS_DROPPED};
use flumen_core::component::{Receipt, Receipts};
use flumen_core::counts::{Counts, Hour, Page, Row};
use flumen_core::env::Disk;
use flumen_core::id::Stamp;
use flumen_core::journal::Journal;
use flumen_core::value_file::{self, VERSION};
use flumen_core::{Doing, Events, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const FOLDER: &str = "counts";
/// Of hours with counts, so that neither a long stop nor a wrong clock wipes them.
const HOURS_KEPT: usize = 100 * 24;
const RETRY: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
pub struct Book {
    pub open: Counts,
    /// Set apart for the latest filing, until its files are synced.
    leaving: Counts,
    filing: u64,
    /// No file has this hour or a later one.
    filed_before: Option<Hour>,
}

#[derive(Serialize, Deserialize)]
pub enum Filing {
    Begun { id: u64, before: Hour },
    Done,
}

impl Book {
    pub fn apply(&mut self, step: Filing) {
        self.leaving = match step {
            Filing::Begun { id, before } => {
                (self.filing, self.filed_before) = (id, self.filed_before.max(Some(before)));
                self.open.take_before(before)
            }
            Filing::Done => Counts::default(),
        };
    }
}

impl Queue {
    /// The receipt for what the ledger has just been told. A sender that heard sooner might never offer the batch
    /// again, while a power cut takes its counts back.
    fn receipt_when_synced(&self, is_urgent: bool) -> Receipt {
        let mut receipts = Receipts::default();
        let receipt = receipts.issue();
        self.ledger.confirm_when_synced(receipts, is_urgent);
        receipt
    }

    /// Records the id of a batch of which the channel gets no events. Without counts its sender need not wait: if the
    /// record is lost, the batch may be repeated at worst.
    pub fn record_empty(&self, stamp: Option<Stamp>, counts: Counts, awaited: bool) -> Receipt {
        let must_wait = (stamp.is_some() && !counts.is_empty()) || !counts.vanished.is_empty();
        self.record(Change::seen(Vec::from_iter(stamp), counts));
        if must_wait { self.receipt_when_synced(awaited) } else { Receipt::confirmed() }
    }

    /// Drops a repeat. `original` is the receipt of the batch, if that is still under way.
    pub fn record_repeat(&self, events: &Events, original: Option<Receipt>) -> Receipt {
        let (mut counts, count) = (Counts::default(), events.len() as u64);
        self.stats.add(REPEATS_DROPPED, count);
        counts.add(events.tag().filter(|_| count > 0), |it| it.repeats = count);
        if !counts.is_empty() {
            self.record(Change::seen(Vec::new(), counts));
        }
        original.unwrap_or_else(|| self.receipt_when_synced(true))
    }

    pub async fn counts(&self, hour: Hour) -> Result<Page> {
        loop {
            let moment = self.quietly(|state| {
                let mut moment = Moment::of(&self.ledger.state(), hour);
                state.count_entries(hour, &mut moment.counts, &mut moment.in_memory);
                moment
            });
            let (home, filing) = (self.home.clone(), moment.filing);
            let page = self.env.blocking(move |disk| moment.with_files(disk, &home, hour)).await;
            // Otherwise the files may hold what the ledger still had.
            if self.ledger.state().book.filing == filing {
                return page;
            }
        }
    }
}

/// What a channel that is not open has counted for one hour.
pub fn read_counts(disk: &dyn Disk, home: &Path, hour: Hour) -> Result<Page> {
    let (ledger, _) = Journal::<Ledger>::peek(disk, &home.join(ledger::FILE_NAME))?;
    Moment::of(&ledger, hour).with_files(disk, home, hour)
}

/// One hour, as the ledger has it at one moment.
struct Moment {
    counts: Counts,
    /// What a memory channel holds, as `queued`.
    in_memory: Counts,
    filing: u64,
    is_filed: bool,
    /// The present hour is asked for every few seconds, and must not cost more as files gather.
    may_have_files: bool,
    first_unfinished: u64,
}

impl Moment {
    fn of(Ledger { book, finished, .. }: &Ledger, hour: Hour) -> Self {
        let (mut counts, first_unfinished) = (book.open.of_hour(hour), finished.next_missing(0));
        counts += &book.leaving.of_hour(hour);
        let (in_memory, is_filed) = (Counts::default(), book.leaving.is_empty());
        let may_have_files = book.filed_before.is_none_or(|before| hour < before);
        Self { counts, in_memory, filing: book.filing, is_filed, may_have_files, first_unfinished }
    }

    fn with_files(mut self, disk: &dyn Disk, home: &Path, hour: Hour) -> Result<Page> {
        let folder = home.join(FOLDER);
        let unfinished = (!self.is_filed).then(|| path(&folder, hour, self.filing));
        let files = if self.may_have_files { list(disk, &folder)? } else { Vec::new() };
        for (_, file) in files.iter().filter(|it| it.0 == hour && Some(&it.1) != unfinished.as_ref()) {
            self.counts += &value_file::read(disk, file)?.unwrap_or_default();
        }
        let Counts { rows, vanished } = self.counts.of_hour(hour);
        let row = |(tag, figures): (_, flumen_core::counts::Figures)| {
            let waiting = match figures.log_end > self.first_unfinished {
                true => figures.queued.saturating_sub(figures.taken),
                false => self.in_memory.rows.get(&tag).map_or(0, |held| held.queued),
            };
            Row { tag, figures, waiting }
        };
        Ok(Page { rows: rows.into_iter().map(row).collect(), vanished })
    }
}

/// Files the earlier hours at the start, and whenever an hour has ended.
pub async fn file_hours(queue: Arc<Queue>) {
    loop {
        let now_ms = queue.env.now_ms();
        let pause = match file_before(&queue, Hour::of(now_ms)).await {
            Ok(()) => Duration::from_millis(Hour::of(now_ms).end_ms().abs_diff(now_ms)),
            Err(error) => {
                log::warn!(target: queue.stats.label(), "{error}; the ledger keeps those counts meanwhile");
                RETRY
            }
        };
        tokio::time::sleep(pause).await;
    }
}

async fn file_before(queue: &Queue, before: Hour) -> Result<()> {
    if !queue.ledger.state().book.leaving.is_empty() {
        write_leaving(queue).await?;
    }
    if queue.ledger.state().book.open.hours().any(|hour| hour < before) {
        queue.record(Change::Filing(Filing::Begun { id: queue.env.machine.random(), before }));
        write_leaving(queue).await?;
    }
    Ok(())
}

async fn write_leaving(queue: &Queue) -> Result<()> {
    queue.ledger.sync().await;
    let (counts, id) = {
        let book = &queue.ledger.state().book;
        (book.leaving.clone(), book.filing)
    };
    let folder = queue.home.join(FOLDER);
    let write = move |disk: &dyn Disk| {
        for hour in counts.hours().collect::<BTreeSet<_>>() {
            value_file::write(disk, &path(&folder, hour, id), &counts.of_hour(hour))?;
        }
        forget_oldest(disk, &folder)
    };
    queue.env.blocking(write).await?;
    queue.record(Change::Filing(Filing::Done));
    Ok(())
}

/// Of one hour's file in a folder of such files.
pub fn path(folder: &Path, hour: Hour, id: u64) -> PathBuf {
    folder.join(format!("{}-{id:016x}.{VERSION}", hour.0))
}

pub fn forget_oldest(disk: &dyn Disk, folder: &Path) -> Result<()> {
    let files = list(disk, folder)?;
    let oldest_kept = BTreeSet::from_iter(files.iter().map(|it| it.0)).into_iter().nth_back(HOURS_KEPT - 1);
    for (_, file) in files.iter().filter(|(hour, _)| Some(*hour) < oldest_kept) {
        value_file::check_version(file)?;
        disk.remove(file).doing(|| format!("cannot delete {}", file.display()))?;
    }
    Ok(())
}

fn list(disk: &dyn Disk, folder: &Path) -> Result<Vec<(Hour, PathBuf)>> {
    let entries = match disk.list(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other.doing(|| format!("cannot list {}", folder.display()))?,
    };
    let names = entries.iter().filter_map(|entry| entry.name.to_str()).filter(|name| !name.ends_with(".new"));
    let mut files =
        Vec::from_iter(names.filter_map(|it| Some((Hour(it.split_once('-')?.0.parse().ok()?), folder.join(it)))));
    files.sort();
    Ok(files)
}
