//! Reads unfinished records from the log into the queue, a little ahead of the sinks, and sets damaged ones aside.

use super::record::{Head, Scanner, Step};
use super::{DAMAGED_BATCHES, DAMAGED_EVENTS, Log, TAKE_ERRORS};
use crate::ledger::{Change, LogEnd, Ranges};
use crate::queue::{Entry, Origin};
use flumen_core::batch::Packed;
use flumen_core::component::Ticket;
use flumen_core::env::{Disk, Open};
use flumen_core::id::Stamp;
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::Peer;
use flumen_core::{Doing, Error, Events, Result};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const READ_AHEAD_BYTES: usize = 2 * MIB;
pub const BYTES_AT_ONCE: usize = MIB;
/// In the channel's home folder.
pub const DAMAGED_FOLDER: &str = "damaged";

pub struct Reader {
    log: Arc<Log>,
    damaged_folder: PathBuf,
    scanner: Option<Scanner>,
    next_record: u64,
    /// The events in the log before the next record. Unknown until the first read, and after damage to a head.
    events_before: Option<u64>,
    /// What `events_before` was when the queue's count of unread events was last set.
    counted_events: u64,
}

/// What one blocking read found.
#[derive(Default)]
struct Found {
    records: Vec<(Head, Packed)>,
    /// Every record below this is in `records`, finished or lost.
    reached: u64,
    events_reached: Option<u64>,
    lost: Vec<Lost>,
    log_end: LogEnd,
}

struct Lost {
    records: Range<u64>,
    events: Option<u64>,
    /// The file with a copy of the bad bytes, if there are any.
    copy: Option<io::Result<PathBuf>>,
}

impl Reader {
    /// Counts the backlog, so that the channel's size is right before it takes anything in.
    pub async fn start(log: Arc<Log>, home: PathBuf) -> Self {
        let end = log.state.lock().end;
        let next_record = log.queue.ledger.state().finished.next_missing(0);
        let segment = log.state.lock().segments.holding(next_record, end.records).0.cloned();
        let find_first = move |disk: &dyn Disk| {
            let mut scanner = Scanner::open(disk, &segment?, Open::Read).ok()?;
            loop {
                let offset = scanner.offset;
                if let Step::Record(head, _) = scanner.step(|_| false).ok()??
                    && head.id.number == next_record
                {
                    return Some((Scanner { offset, ..scanner }, head.events_before));
                }
            }
        };
        let (scanner, events_before) = match next_record < end.records {
            true => log.queue.env.blocking(find_first).await.unzip(),
            false => (None, Some(end.events)),
        };
        let events_before = events_before.or((next_record == 0).then_some(0));
        let counted_events = events_before.unwrap_or(end.events);
        log.queue.update(|queue| queue.unread_events = end.events.saturating_sub(counted_events));
        Self { log, damaged_folder: home.join(DAMAGED_FOLDER), scanner, next_record, events_before, counted_events }
    }

    pub async fn run(mut self) {
        let (log, mut backoff) = (self.log.clone(), Backoff::default());
        let mut failed = false;
        loop {
            // Nothing is read before a sink asks, since only then are all sinks there to take up their old claims.
            log.queue
                .wait_until(|queue| {
                    queue.is_lending
                        && queue.ready_bytes < log.queue.env.budget.scaled(READ_AHEAD_BYTES) as u64
                        && self.next_record < log.state.lock().end.records
                })
                .await;
            match self.read().await {
                Ok(found) => {
                    self.hand_over(found);
                    if std::mem::take(&mut failed) {
                        log.queue.stats.recovered();
                        backoff.reset();
                    }
                }
                Err(error) => {
                    failed = true;
                    log.queue.stats.add(TAKE_ERRORS, 1);
                    log.queue.stats.failing(error);
                    backoff.wait().await;
                }
            }
        }
    }

    async fn read(&mut self) -> Result<Found> {
        let (segment, end, log_end, finished) = {
            let log = self.log.state.lock();
            let finished = self.log.queue.ledger.state().finished.clone();
            let wanted = finished.next_missing(self.next_record);
            if wanted > self.next_record {
                (self.next_record, self.events_before) = (wanted, None);
            }
            let (segment, end) = log.segments.holding(wanted, log.end.records);
            (segment.cloned(), end, log.end, finished)
        };
        let mut found =
            Found { reached: self.next_record, events_reached: self.events_before, log_end, ..Found::default() };
        if let Some(segment) = segment.filter(|_| found.reached < end) {
            let (scanner, folder, name) = (self.scanner.take(), self.damaged_folder.clone(), segment.path.clone());
            let log = self.log.clone();
            let _wait = self.log.queue.stats.waiting(Peer::Disk, "a read", &segment.folder().to_string_lossy());
            let read = self.log.queue.env.blocking(move |disk| {
                let key = segment.key_in(log.keys().as_deref())?;
                let scanner = match scanner.filter(|scanner| scanner.segment.path == segment.path) {
                    Some(scanner) => Ok(scanner),
                    None => Scanner::open(disk, &segment, Open::Read),
                };
                let scanner = scanner.map(|scanner| Scanner { segment, key, ..scanner });
                let scanner = found.read(disk, scanner, end, &finished, &folder)?;
                Ok::<_, Error>((found, scanner))
            });
            (found, self.scanner) = read.await.doing(|| format!("cannot read {}", name.display()))?;
        } else {
            found.lose_up_to(end, None, None, &finished);
        }
        if found.reached >= log_end.records {
            found.events_reached = Some(log_end.events);
        }
        Ok(found)
    }

    fn hand_over(&mut self, found: Found) {
        let queue = &self.log.queue;
        for Lost { records, events, copy } in found.lost {
            let batches = records.end - records.start;
            queue.stats.add(DAMAGED_BATCHES, batches);
            queue.stats.add(DAMAGED_EVENTS, events.unwrap_or(0));
            let events = events.map_or("an unknown number of".into(), |events| events.to_string());
            let fate = match copy {
                None => "are missing from the log".into(),
                Some(Ok(copy)) => format!("are damaged, and set aside in {}", copy.display()),
                // Draining is what frees a full disk, so it cannot wait for the copy.
                Some(Err(error)) => format!("are damaged, and no copy could be kept ({error})"),
            };
            log::error!(target: queue.stats.label(), "{batches} batches with {events} events {fate}; the rest flows on");
            queue.record(Change::GivenUp { records });
        }
        (self.next_record, self.events_before) = (found.reached, found.events_reached);
        let counted = found.events_reached.unwrap_or(self.counted_events);
        queue.update(|state| {
            state.unread_events = (state.unread_events + self.counted_events).saturating_sub(counted);
            for (head, packed) in found.records {
                let entry = Entry::new(Stamp { id: head.id, floor: 0 }, Events::Packed(packed), Origin::Log);
                queue.push(state, Ticket(head.id.number), entry);
            }
        });
        self.counted_events = counted;
    }
}

impl Found {
    /// Reads on in a segment whose records end before `end`. Returns the scanner, unless the file is gone.
    fn read(
        &mut self,
        disk: &dyn Disk,
        scanner: io::Result<Scanner>,
        end: u64,
        finished: &Ranges,
        damaged_folder: &Path,
    ) -> io::Result<Option<Scanner>> {
        let mut scanner = match scanner {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.lose_up_to(end, None, None, finished);
                return Ok(None);
            }
            other => other?,
        };
        let (mut bytes, mut bad) = (0, None::<Range<u64>>);
        while bytes < BYTES_AT_ONCE && self.reached < end {
            let is_wanted =
                |head: &Head| (self.reached..end).contains(&head.id.number) && !finished.contains(head.id.number);
            let good = match scanner.step(is_wanted)? {
                Some(Step::Bad(range, _)) => {
                    bad = Some(bad.map_or(range.start, |earlier| earlier.start)..range.end);
                    continue;
                }
                Some(Step::Record(head, packed)) => Some((head, packed)).filter(|_| head.id.number < end),
                None => None,
            };
            let next = good.as_ref().map_or(end, |(head, _)| head.id.number);
            let bad = bad.take().filter(|_| finished.next_missing(self.reached) < next);
            let copy = bad.map(|bad| set_aside(disk, &scanner, bad, damaged_folder));
            self.lose_up_to(next, good.as_ref().map(|(head, _)| head.events_before), copy, finished);
            if let Some((head, packed)) = good.filter(|(head, _)| head.id.number == self.reached) {
                (self.reached, self.events_reached) = (self.reached + 1, Some(head.events_after()));
                bytes += packed.as_ref().map_or(0, Packed::encoded_len);
                self.records.extend(packed.map(|packed| (head, packed)));
            }
        }
        Ok(Some(scanner))
    }

    /// Moves on to `record`, before which the log has so many `events`.
    fn lose_up_to(&mut self, record: u64, events: Option<u64>, copy: Option<io::Result<PathBuf>>, finished: &Ranges) {
        if record <= self.reached {
            return;
        }
        let records = finished.next_missing(self.reached)..record;
        let events = events.or((record == self.log_end.records).then_some(self.log_end.events));
        if !records.is_empty() {
            let lost_events = events.zip(self.events_reached).map(|(after, before)| after.saturating_sub(before));
            self.lost.push(Lost { records, events: lost_events, copy });
        }
        (self.reached, self.events_reached) = (record, events);
    }
}

fn set_aside(disk: &dyn Disk, scanner: &Scanner, bad: Range<u64>, folder: &Path) -> io::Result<PathBuf> {
    let name = scanner.segment.path.file_stem().unwrap_or_default().display();
    let path = folder.join(format!("{name}-at-{}", bad.start));
    disk.create_folders(folder)?;
    disk.replace_as(Open::CreatePrivate, &path, &scanner.read(bad.start, (bad.end - bad.start) as usize)?)?;
    Ok(path)
}
