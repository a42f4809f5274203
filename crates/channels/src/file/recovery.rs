//! Brings the ledger up to date with the log at start. The work depends on the last moments before the stop, not on
//! the backlog.

use super::record::{Scanner, Step};
use super::segment::{Segments, are_reachable};
use crate::ledger::{Change, LogEnd};
use crate::queue::Queue;
use flumen_core::counts::Counts;
use flumen_core::env::{Disk, Open};
use flumen_core::id::Stamp;
use flumen_core::{Doing, Error, Result};
use std::io;
use std::ops::Range;
use std::path::PathBuf;

/// Returns the segments and the log's end. All of it is synced.
pub async fn recover(queue: &Queue, folders: Vec<PathBuf>) -> Result<(Segments, LogEnd)> {
    let known = queue.ledger.state().log_end;
    let finished = queue.ledger.state().finished.clone();
    if !are_reachable([known.segment, known.offset, known.records, known.events, finished.end()]) {
        return Err(Error::retry("its ledger counts further than any log can, so flumen did not write it"));
    }
    let (segments, Tail { mut end, records, cut_bytes }) =
        queue.env.blocking(move |disk| read_tail(disk, &folders, known)).await?;
    if cut_bytes > 0 {
        log::info!(target: queue.stats.label(), "cut {cut_bytes} bytes of an unfinished write from the end of the log");
    }
    end.records = end.records.max(finished.end());
    if end != known {
        let (stamps, mut counts) = (records.iter().filter_map(|record| record.0).collect(), Counts::default());
        records.into_iter().for_each(|record| counts += &record.1);
        queue.record(Change::Entered { stamps, end, counts });
    }
    // A segment goes only after its records are finished. If the ledger has not heard of that, it is an old copy.
    let mut next_sequence = 0;
    for segment in &segments.0 {
        let follows_gap = segment.sequence > std::mem::replace(&mut next_sequence, segment.sequence + 1);
        if follows_gap && segment.first_record.checked_sub(1).is_some_and(|before| !finished.contains(before)) {
            queue.record(Change::NotesMayBeOld);
        }
    }
    Ok((segments, end))
}

/// What the log holds beyond the ledger's knowledge.
struct Tail {
    end: LogEnd,
    records: Vec<(Option<Stamp>, Counts)>,
    cut_bytes: u64,
}

fn read_tail(disk: &dyn Disk, folders: &[PathBuf], known: LogEnd) -> Result<(Segments, Tail)> {
    for folder in folders {
        disk.sync_folder(folder).doing(|| format!("cannot sync {}", folder.display()))?;
    }
    let mut segments = Segments::list(disk, folders)?;
    let mut tail = Tail { end: known, records: Vec::new(), cut_bytes: 0 };
    for (segment, records) in segments.with_records(u64::MAX).filter(|(segment, _)| segment.sequence >= known.segment) {
        let offset = if segment.sequence == known.segment { known.offset } else { 0 };
        tail.end =
            LogEnd { segment: segment.sequence, offset, records: tail.end.records.max(records.start), ..tail.end };
        Scanner::open(disk, segment, Open::Write)
            .and_then(|scanner| tail.read(Scanner { offset, ..scanner }, records))
            .doing(|| format!("cannot recover {}", segment.path.display()))?;
    }
    if let Some(newest) = segments.0.last_mut() {
        newest.len -= tail.cut_bytes;
    }
    Ok((segments, tail))
}

impl Tail {
    fn read(&mut self, mut scanner: Scanner, records: Range<u64>) -> io::Result<()> {
        // Every record of an older segment was synced before the next segment began.
        let (is_newest, unknown_from) = (records.end == u64::MAX, scanner.offset);
        // Where the log ends if the first bad bytes that nothing vouches for are a torn write.
        let mut before_tear: Option<(LogEnd, usize)> = None;
        while let Some(step) = scanner.step(|_| is_newest)? {
            let (Step::Record(head, _) | Step::Bad(_, Some(head))) = step else {
                before_tear.get_or_insert((self.end, self.records.len()));
                continue;
            };
            // The bad bytes had been synced when this record was written, so they are damage. The reader reports it.
            before_tear.take_if(|(end, _)| head.synced_records > end.records);
            if head.id.number >= records.end {
                break;
            }
            match step {
                Step::Bad(..) => drop(before_tear.get_or_insert((self.end, self.records.len()))),
                Step::Record(..) => self.records.push((head.sender, scanner.counts(&head)?)),
            }
            self.end =
                LogEnd { offset: scanner.offset, records: head.id.number + 1, events: head.events_after(), ..self.end };
        }
        if !is_newest {
            return Ok(());
        }
        if let Some((end, kept)) = before_tear {
            self.end = end;
            self.records.truncate(kept);
            self.cut_bytes = scanner.segment.len - end.offset;
            scanner.file.set_len(end.offset)?;
        }
        // A killed process may have left records unsynced, and their repeats are about to be confirmed.
        scanner.file.adopt(unknown_from)
    }
}
