//! What a channel must remember through a crash besides the events: which batches it has seen, claimed and finished,
//! and how far its sinks' files reach.

mod ranges;

pub use ranges::Ranges;

use crate::counts::{Book, Filing};
use flumen_core::component::{Note, NoteChange};
use flumen_core::counts::Counts;
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::journal::State;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// The journal's name in the channel's home folder.
pub const FILE_NAME: &str = "ledger";
/// Counted in days on which the channel worked, so that neither a long stop nor a wrong clock wipes the ledger.
const FORGET_AFTER_DAYS: u32 = 30;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The senders' batches that a file channel has synced, or that a memory channel has finished.
    seen: BTreeMap<Run, Seen>,
    /// Batches that may have reached a sink's far end.
    claims: BTreeMap<BatchId, Claim>,
    /// Batches whose first events are finished.
    begun: BTreeMap<BatchId, (Begun, u32)>,
    /// By sink.
    pub prepared: BTreeMap<String, Prepared>,
    /// By sink, then by key.
    pub notes: BTreeMap<String, BTreeMap<String, Note>>,
    /// The records of a file channel's log that need no more delivering.
    pub finished: Ranges,
    /// How far `seen` covers a file channel's log.
    pub log_end: LogEnd,
    pub book: Book,
    date: i64,
    working_days: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// With everything below the sender's floor.
    numbers: Ranges,
    working_day: u32,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    sink: String,
    working_day: u32,
}

/// A checkpoint that waits until its files are published.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    /// With the batch that it divides. They take little room, which matters on a full disk.
    pub numbers: BTreeMap<Run, Ranges>,
    pub divided: Option<BatchId>,
    pub checkpoint: Box<Change>,
}

impl Prepared {
    pub fn ids(&self) -> impl Iterator<Item = BatchId> {
        self.numbers.iter().flat_map(|(&run, numbers)| numbers.iter().map(move |number| BatchId { run, number }))
    }

    pub fn notes(&self) -> &[NoteChange] {
        if let Change::Checkpoint { notes, .. } = &*self.checkpoint { notes } else { &[] }
    }
}

/// So many of a batch's events are finished.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Begun {
    pub done: usize,
    pub of: usize,
}

/// A place in a file channel's log, and what lies before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEnd {
    pub segment: u64,
    pub offset: u64,
    pub records: u64,
    pub events: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// A file channel has synced its log this far.
    Entered {
        stamps: Vec<Stamp>,
        end: LogEnd,
        counts: Counts,
    },
    Claimed {
        sink: String,
        ids: Vec<BatchId>,
    },
    Released {
        ids: Vec<BatchId>,
    },
    /// One step: the batches that a sink has finished, and the state of its files with them.
    Checkpoint {
        sink: String,
        notes: Vec<NoteChange>,
        seen: Vec<Stamp>,
        records: Vec<u64>,
        /// The finished batches that were claimed or begun.
        claims: Vec<BatchId>,
        begun: Option<(BatchId, Begun)>,
        counts: Counts,
    },
    Prepared {
        sink: String,
        prepared: Prepared,
    },
    Decided {
        sink: String,
        is_made: bool,
    },
    /// These records are damaged or missing.
    GivenUp {
        records: Range<u64>,
    },
    /// Checkpoints may have been lost.
    NotesMayBeOld,
    /// Days since 1970.
    Date(i64),
    Filing(Filing),
}

impl Change {
    /// These batches have entered, and need no delivering.
    pub fn seen(seen: Vec<Stamp>, counts: Counts) -> Self {
        let (sink, notes, records, claims, begun) = Default::default();
        Self::Checkpoint { sink, notes, seen, records, claims, begun, counts }
    }
}

impl Ledger {
    pub fn has_seen(&self, id: BatchId) -> bool {
        self.seen.get(&id.run).is_some_and(|seen| seen.numbers.contains(id.number))
    }

    pub fn senders(&self) -> usize {
        self.seen.len()
    }

    pub fn claimant(&self, id: BatchId) -> Option<&str> {
        self.preparer(id).or_else(|| self.claims.get(&id).map(|claim| claim.sink.as_str()))
    }

    /// The sink whose prepared checkpoint has this batch.
    pub fn preparer(&self, id: BatchId) -> Option<&str> {
        let has_it = |prepared: &Prepared| prepared.numbers.get(&id.run).is_some_and(|it| it.contains(id.number));
        self.prepared.iter().find(|(_, prepared)| has_it(prepared)).map(|(sink, _)| sink.as_str())
    }

    /// None of them if the batch has come back with another length, since it may then hold other events.
    pub fn events_done(&self, id: BatchId, events: usize) -> usize {
        let fits = |begun: &Begun| begun.of == events && begun.done <= events;
        self.begun.get(&id).filter(|(begun, _)| fits(begun)).map_or(0, |(begun, _)| begun.done)
    }

    /// The change to make first if the date is not the ledger's.
    pub fn new_date(&self, now_ms: i64) -> Option<Change> {
        Some(now_ms / 86_400_000).filter(|&date| date != self.date).map(Change::Date)
    }

    fn see(&mut self, stamps: Vec<Stamp>) {
        for Stamp { id, floor } in stamps {
            let seen = self.seen.entry(id.run).or_default();
            seen.numbers.insert(0..floor);
            seen.numbers.insert(id.number..id.number.saturating_add(1));
            seen.working_day = self.working_days;
        }
    }

    fn release(&mut self, ids: Vec<BatchId>) {
        for id in ids {
            self.claims.remove(&id);
        }
    }
}

impl State for Ledger {
    type Change = Change;
    const VERSION: u32 = 1;

    fn apply(&mut self, change: Change) {
        let today = self.working_days;
        match change {
            Change::Entered { stamps, end, mut counts } => {
                counts.rows.values_mut().for_each(|figures| figures.log_end = end.records);
                self.book.open += &counts;
                self.see(stamps);
                self.log_end = end;
            }
            Change::Claimed { sink, ids } => {
                self.claims.extend(ids.into_iter().map(|id| (id, Claim { sink: sink.clone(), working_day: today })));
            }
            Change::Released { ids } => self.release(ids),
            Change::Checkpoint { sink, notes, seen, records, claims, begun, counts } => {
                self.see(seen);
                self.book.open += &counts;
                self.begun.retain(|id, _| !claims.contains(id));
                self.begun.extend(begun.map(|(id, begun)| (id, (begun, today))));
                self.release(claims);
                records.into_iter().for_each(|record| self.finished.insert(record..record.saturating_add(1)));
                let kept = self.notes.entry(sink).or_default();
                for (key, value) in notes {
                    match value {
                        Some(value) => kept.insert(key, Note { value, may_be_old: false }),
                        None => kept.remove(&key),
                    };
                }
                self.notes.retain(|_, notes| !notes.is_empty());
            }
            Change::Prepared { sink, prepared } => drop(self.prepared.insert(sink, prepared)),
            Change::Decided { sink, is_made } => {
                if let Some(prepared) = self.prepared.remove(&sink).filter(|_| is_made) {
                    self.apply(*prepared.checkpoint);
                }
            }
            Change::GivenUp { records } => self.finished.insert(records),
            Change::NotesMayBeOld => {
                self.notes.values_mut().flat_map(BTreeMap::values_mut).for_each(|note| note.may_be_old = true);
            }
            Change::Filing(step) => self.book.apply(step),
            Change::Date(date) => {
                (self.date, self.working_days) = (date, today.saturating_add(1));
                let is_recent = |working_day| today.saturating_sub(working_day) < FORGET_AFTER_DAYS;
                self.seen.retain(|_, seen| is_recent(seen.working_day));
                self.claims.retain(|_, claim| is_recent(claim.working_day));
                self.begun.retain(|_, (_, working_day)| is_recent(*working_day));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u64) -> BatchId {
        BatchId { run: Run([1; 16]), number }
    }

    fn entered(number: u64, floor: u64) -> Change {
        Change::Entered {
            stamps: vec![Stamp { id: id(number), floor }],
            end: LogEnd::default(),
            counts: Counts::default(),
        }
    }

    #[test]
    fn a_batch_counts_as_seen_once_it_has_entered_or_the_floor_has_passed_it() {
        let mut ledger = Ledger::default();
        ledger.apply(entered(7, 5));
        assert_eq!([4, 5, 6, 7, 8].map(|number| ledger.has_seen(id(number))), [true, false, false, true, false]);
    }

    #[test]
    fn a_run_is_forgotten_after_thirty_working_days_and_not_by_a_jump_of_the_clock() {
        let mut ledger = Ledger::default();
        ledger.apply(entered(0, 0));
        (1..=30).for_each(|day| ledger.apply(Change::Date(day * 1000)));
        assert!(ledger.has_seen(id(0)));
        ledger.apply(Change::Date(5));
        assert_eq!(ledger.senders(), 0);
    }

    #[test]
    fn a_sender_that_was_seen_on_a_later_day_than_today_is_remembered() {
        let mut ledger = Ledger { working_days: u32::MAX, ..Ledger::default() };
        ledger.see(vec![Stamp::default()]);
        ledger.apply(Change::Date(1));
        ledger.working_days = 0;
        ledger.apply(Change::Date(2));
        assert!(ledger.has_seen(BatchId::default()));
    }
}
