//! The transactions that Flume committed after its checkpoint, in the order of their commits across all logs.

use super::checkpoint::Checkpoint;
use super::logs::Logs;
use super::records::{Action, Pointer, Record, Records};
use flumen_core::env::Disk;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

#[derive(Default)]
pub struct Transaction {
    pub puts: Vec<Pointer>,
    pub takes: Vec<Pointer>,
    /// It was open where a log is damaged, so its commit may be what was lost.
    is_in_doubt: bool,
}

pub struct Commits {
    logs: Logs,
    after: u64,
    /// Logs that the merge has not reached, the next one last: their first order, number and offset.
    waiting: Vec<(u64, u32, u64)>,
    /// About one for each data folder.
    cursors: Vec<Cursor>,
    open: BTreeMap<u64, Transaction>,
    /// The first good record after each stretch of bad bytes.
    pub damage: BTreeSet<Pointer>,
}

struct Cursor {
    records: Records,
    offset: u64,
    /// With whether it follows damage.
    next: (Record, bool),
}

impl Commits {
    pub fn new(disk: &dyn Disk, logs: &Logs, checkpoint: &Checkpoint) -> io::Result<Self> {
        let (after, mut waiting, mut open) = (checkpoint.order, Vec::new(), BTreeMap::<_, Transaction>::new());
        for log in logs.values() {
            let start = log.start_after(after);
            let first = Records::open(disk, log)?.next(&mut { start })?;
            waiting.extend(first.map(|(record, _)| (record.order, log.number, start)));
        }
        waiting.sort_by(|one, other| other.cmp(one));
        checkpoint.open_puts.iter().for_each(|(&id, puts)| open.entry(id).or_default().puts.extend(puts));
        checkpoint.open_takes.iter().for_each(|(&id, takes)| open.entry(id).or_default().takes.extend(takes));
        Ok(Self { logs: logs.clone(), after, waiting, cursors: Vec::new(), open, damage: BTreeSet::new() })
    }

    pub fn next(&mut self, disk: &dyn Disk) -> io::Result<Option<Transaction>> {
        while let Some((record, follows_damage)) = self.next_record(disk)? {
            if record.order <= self.after {
                continue;
            }
            if follows_damage {
                self.damage.insert(record.at);
                self.open.values_mut().for_each(|open| open.is_in_doubt = true);
            }
            match record.action {
                Action::Put => self.open.entry(record.transaction).or_default().puts.push(record.at),
                Action::Take(put) => self.open.entry(record.transaction).or_default().takes.push(put),
                Action::Rollback => drop(self.open.remove(&record.transaction)),
                Action::Commit if let Some(done) = self.open.remove(&record.transaction) => return Ok(Some(done)),
                Action::Commit => {}
            }
        }
        // In doubt, repeat: puts count as committed, and takes do not.
        let in_doubt = std::iter::from_fn(|| self.open.pop_first()).find(|(_, open)| open.is_in_doubt);
        Ok(in_doubt.map(|(_, open)| Transaction { takes: Vec::new(), ..open }))
    }

    fn next_record(&mut self, disk: &dyn Disk) -> io::Result<Option<(Record, bool)>> {
        loop {
            let earliest = self.cursors.iter().enumerate().map(|(at, cursor)| (cursor.next.0.order, at)).min();
            match (self.waiting.last(), earliest) {
                (Some(&(order, number, mut offset)), _) if earliest.is_none_or(|(earliest, _)| order <= earliest) => {
                    let mut records = Records::open(disk, &self.logs[&number])?;
                    self.cursors.extend(records.next(&mut offset)?.map(|next| Cursor { records, offset, next }));
                    self.waiting.pop();
                }
                (_, Some((_, at))) => {
                    let Cursor { records, offset, next } = &mut self.cursors[at];
                    return Ok(Some(match records.next(offset)? {
                        Some(following) => std::mem::replace(next, following),
                        None => self.cursors.swap_remove(at).next,
                    }));
                }
                (_, None) => return Ok(None),
            }
        }
    }
}
