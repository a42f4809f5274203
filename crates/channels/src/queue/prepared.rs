//! Checkpoints in two steps, for files that can vanish until they are published.
//!
//! The ledger keeps the prepared checkpoint aside, and its batches count as claimed by its sink. So a crash between the
//! steps leaves the batches in the channel, where they wait until the sink has found out what became of its files.

use super::{Claim, Entry, Origin, Queue, State};
use crate::ledger::{Change, Prepared};
use flumen_core::component::{Part, Ticket};
use flumen_core::id::BatchId;

impl Queue {
    pub fn prepare(&self, state: &mut State, sink: usize, tickets: &[Ticket], part: Option<Part>, checkpoint: Change) {
        let divided = part.map(|part| state.entry(part.ticket).stamp.id);
        let mut prepared = Prepared { numbers: Default::default(), divided, checkpoint: checkpoint.into() };
        for ticket in tickets.iter().copied().chain(part.map(|part| part.ticket)) {
            let entry = state.entry(ticket);
            entry.claim = Some(Claim { sink, in_doubt: true });
            let BatchId { run, number } = entry.stamp.id;
            prepared.numbers.entry(run).or_default().insert(number..number.saturating_add(1));
        }
        self.record(Change::Prepared { sink: state.sinks[sink].name.clone(), prepared });
    }

    /// Returns the tickets that this finishes. They count as lent until the caller removes them.
    pub fn decide(&self, state: &mut State, sink: usize, is_made: bool) -> Vec<Ticket> {
        let name = state.sinks[sink].name.clone();
        let prepared = self.ledger.state().prepared.get(&name).map(|it| (Vec::from_iter(it.ids()), it.divided));
        let Some((ids, divided)) = prepared else { return Vec::new() };
        self.record(Change::Decided { sink: name, is_made });
        let mut finished = Vec::new();
        for id in ids {
            // After a crash, some have yet to come back, and some never will.
            let Some(ticket) = state.ticket(id) else { continue };
            let was_waiting = state.sinks[sink].in_doubt.remove(&ticket);
            let entry = state.entry(ticket);
            entry.claim = None;
            if is_made && divided != Some(id) {
                entry.finish_but(0);
                finished.push(ticket);
                continue;
            }
            if is_made {
                entry.finish_but(entry.len - self.ledger.state().events_done(id, entry.len));
            }
            if was_waiting {
                state.shelve(ticket);
            }
        }
        finished
    }

    /// Looks at a batch that enters. Returns whether it still needs delivering.
    pub fn meet_prepared(&self, state: &State, ticket: Ticket, entry: &mut Entry) -> bool {
        let preparer = self.ledger.state().preparer(entry.stamp.id).map(String::from);
        match preparer {
            Some(sink) if state.sinks.iter().all(|present| present.name != sink) => {
                log::warn!(target: self.stats.label(), "sink {sink} is gone; the events of its last objects may repeat");
                self.record(Change::Decided { sink, is_made: false });
            }
            // They can be many, and will hardly be needed.
            Some(_) if entry.origin == Origin::Log => entry.events = None,
            _ => {}
        }
        // The checkpoint may have been made while the record was being read.
        entry.origin != Origin::Log || !self.ledger.state().finished.contains(ticket.0)
    }
}
