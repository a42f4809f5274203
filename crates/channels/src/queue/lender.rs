//! Lends a queue's batches to one sink, and takes them back finished or not.

use super::{BATCHES_REROUTED, Borrower, Claim, EVENTS_REROUTED, Entry, Origin, Queue, State};
use crate::ledger::{Begun, Change, Prepared};
use async_trait::async_trait;
use flumen_core::component::{Delivery, Lender, Loan, Note, NoteChange, Notebook, Part, Ticket};
use flumen_core::counts::Outcome;
use flumen_core::id::Stamp;
use flumen_core::limits::LIGHT_BATCH_BYTES;
use flumen_core::stats;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The least time between small loans, so that a sink does not wake for each call of a fast sender.
const REST: Duration = Duration::from_millis(1);

pub struct QueueLender {
    queue: Arc<Queue>,
    name: String,
    /// The sink's place among the queue's.
    sink: usize,
}

impl QueueLender {
    pub fn register(queue: &Arc<Queue>, name: &str, doubt_timeout: Duration) -> Arc<dyn Lender> {
        let borrower = Borrower {
            name: name.into(),
            doubt_timeout,
            in_doubt: Default::default(),
            doubt_ends: Instant::now() + doubt_timeout,
            wants_fresh: false,
            turn: 0,
            rests_until: Instant::now(),
        };
        let sink = queue.update(|state| {
            let sink = state.sinks.iter().position(|earlier| earlier.name == name).unwrap_or_else(|| {
                state.sinks.push(borrower);
                state.sinks.len() - 1
            });
            state.sinks[sink].doubt_timeout = doubt_timeout;
            sink
        });
        Arc::new(Self { queue: queue.clone(), name: name.into(), sink })
    }

    fn others<'a>(&self, state: &'a State) -> impl Iterator<Item = (usize, &'a Borrower)> {
        state.sinks.iter().enumerate().filter(|&(other, _)| other != self.sink)
    }

    fn may_take_ready(&self, state: &State) -> bool {
        let me = &state.sinks[self.sink];
        let is_ahead = |(_, other): (usize, &Borrower)| other.wants_fresh && other.turn < me.turn;
        me.wants_fresh && state.has_ready() && !self.others(state).any(is_ahead)
    }

    /// The other sink whose batches in doubt fall to this one first, and when.
    fn next_doubt_to_end(&self, state: &State) -> Option<(Instant, usize)> {
        let waiting = self.others(state).filter(|(_, other)| !other.in_doubt.is_empty());
        waiting
            .map(|(other, borrower)| (borrower.doubt_ends, other))
            .min()
            .filter(|_| state.sinks[self.sink].wants_fresh)
    }

    fn stop_waiting_for(&self, state: &mut State, other: usize) {
        let tickets = std::mem::take(&mut state.sinks[other].in_doubt);
        self.queue.decide(state, other, false);
        let (mut events, mut ids) = (0, Vec::new());
        for &ticket in &tickets {
            let entry = state.entry(ticket);
            entry.claim = None;
            events += entry.len as u64;
            ids.push(entry.stamp.id);
            state.shelve(ticket);
        }
        self.queue.record(Change::Released { ids });
        self.queue.stats.add(BATCHES_REROUTED, tickets.len() as u64);
        self.queue.stats.add(EVENTS_REROUTED, events);
        log::warn!(
            target: self.queue.stats.label(),
            "sink {} has not come back; {events} events that it may have delivered go to another sink, and may repeat",
            state.sinks[other].name,
        );
    }

    fn lend(&self, state: &mut State, bytes: usize) -> Vec<Loan> {
        let (mut loans, mut lent_bytes, mut events) = (Vec::new(), 0, 0);
        let (floor, may_take_ready) = (state.floor(), self.may_take_ready(state));
        while lent_bytes < bytes
            && let Some(ticket) =
                state.sinks[self.sink].in_doubt.pop_first().or_else(|| may_take_ready.then(|| state.pop_ready())?)
        {
            let entry = state.entry(ticket);
            let stamp = if entry.origin == Origin::Replayable { entry.stamp } else { Stamp { floor, ..entry.stamp } };
            let delivery = Delivery { stamp, events: entry.rest() };
            lent_bytes += delivery.events.plain_bytes();
            events += delivery.events.len() as u64;
            loans.push(Loan { ticket, delivery, awaited: entry.awaited, is_urgent: entry.origin == Origin::Awaited });
        }
        if !loans.is_empty() {
            state.sinks[self.sink].turn = state.sinks.iter().map(|sink| sink.turn).max().unwrap_or(0) + 1;
            state.sinks[self.sink].rests_until = Instant::now() + REST;
            self.queue.stats.add(stats::EVENT_TAKE_ATTEMPT, events);
        }
        loans
    }

    fn checkpoint(
        &self,
        state: &mut State,
        tickets: &[Ticket],
        notes: Vec<NoteChange>,
        part: Option<Part>,
        outcome: Outcome,
    ) -> Change {
        let Outcome { is_forwarded, mut counts } = outcome;
        let mut count = |entry: &Entry, left: usize| {
            let taken = (entry.len - left).saturating_sub(entry.done) as u64;
            counts += &entry.counts;
            counts.add(entry.tag.as_ref(), |it| (it.taken, it.forwarded) = (taken, taken * u64::from(is_forwarded)));
        };
        let (mut seen, mut records, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for &ticket in tickets {
            let entry = state.entry(ticket);
            count(entry, 0);
            match entry.origin {
                Origin::Replayable => seen.push(entry.stamp),
                Origin::Log => records.push(ticket.0),
                Origin::Unsaved | Origin::Awaited => {}
            }
            claims.extend((entry.claim.is_some() || entry.done > 0).then_some(entry.stamp.id));
        }
        let begun = part.map(|part| {
            let entry = state.entry(part.ticket);
            count(entry, part.events_left);
            (entry.stamp.id, Begun { done: entry.len - part.events_left, of: entry.len })
        });
        Change::Checkpoint { sink: self.name.clone(), notes, seen, records, claims, begun, counts }
    }

    /// Removes and confirms the batches that the ledger has just been told of.
    async fn release(&self, tickets: &[Ticket], must_sync: bool) {
        if must_sync {
            self.queue.ledger.sync().await;
        }
        let entries: Vec<_> = self.queue.update(|state| tickets.iter().map(|&ticket| state.remove(ticket)).collect());
        self.queue.stats.add(stats::EVENT_TAKE_SUCCESS, entries.iter().map(|entry| entry.len as u64).sum());
        for entry in entries {
            // Once its sender has heard, only the ledger has its counts.
            if entry.origin == Origin::Replayable && !must_sync {
                self.queue.ledger.confirm_when_synced(entry.receipts, entry.awaited);
            } else {
                entry.receipts.confirm();
            }
        }
    }
}

/// Keeps a sink's place in the round while it waits.
struct Waiting<'a>(&'a QueueLender);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Self(QueueLender { queue, sink, .. }) = self;
        if queue.quietly(|state| std::mem::take(&mut state.sinks[*sink].wants_fresh) && state.has_ready()) {
            queue.wake();
        }
    }
}

#[async_trait]
impl Lender for QueueLender {
    async fn take(&self, fresh: bool, bytes: usize) -> Vec<Loan> {
        let _waiting = Waiting(self);
        let was_lending = self.queue.quietly(|state| {
            state.sinks[self.sink].wants_fresh = fresh;
            std::mem::replace(&mut state.is_lending, true)
        });
        if !was_lending {
            self.queue.wake();
        }
        loop {
            let doubt = self.queue.quietly(|state| self.next_doubt_to_end(state));
            let something_new = self.queue.wait_until(|state| {
                !state.sinks[self.sink].in_doubt.is_empty()
                    || self.may_take_ready(state)
                    || self.next_doubt_to_end(state) != doubt
            });
            match doubt {
                Some((ends, _)) => drop(tokio::time::timeout_at(ends, something_new).await),
                None => something_new.await,
            }
            let small = bytes.min(LIGHT_BATCH_BYTES);
            let rest =
                self.queue.quietly(|state| state.may_gather(small).then_some(state.sinks[self.sink].rests_until));
            if let Some(until) = rest.filter(|&until| until > Instant::now()) {
                tokio::time::sleep_until(until).await;
            }
            let loans = self.queue.update(|state| {
                if let Some((_, other)) = self.next_doubt_to_end(state).filter(|(ends, _)| *ends <= Instant::now()) {
                    self.stop_waiting_for(state, other);
                }
                self.lend(state, bytes)
            });
            if !loans.is_empty() {
                return loans;
            }
        }
    }

    async fn claim(&self, tickets: &[Ticket]) {
        let ids = self.queue.quietly(|state| {
            let mut ids = Vec::new();
            // A channel's only sink gets every batch again anyway.
            for &ticket in if state.sinks.len() > 1 { tickets } else { &[] } {
                let entry = state.entry(ticket);
                entry.claim.get_or_insert_with(|| {
                    ids.push(entry.stamp.id);
                    Claim { sink: self.sink, in_doubt: false }
                });
            }
            ids
        });
        if !ids.is_empty() {
            self.queue.record(Change::Claimed { sink: self.name.clone(), ids });
            self.queue.ledger.sync().await;
        }
    }

    async fn finish(&self, tickets: Vec<Ticket>, notes: Vec<NoteChange>, part: Option<Part>, outcome: Outcome) {
        // Without notes, a crash takes nothing back: the events stay delivered, whether or not the ledger knows.
        let must_sync = !notes.is_empty();
        if must_sync || !tickets.is_empty() {
            self.queue.quietly(|state| {
                self.queue.record(self.checkpoint(state, &tickets, notes, part, outcome));
                tickets.iter().for_each(|&ticket| state.entry(ticket).finish_but(0));
                part.into_iter().for_each(|part| state.entry(part.ticket).finish_but(part.events_left));
            });
        }
        self.release(&tickets, must_sync).await;
    }

    async fn prepare(&self, tickets: Vec<Ticket>, notes: Vec<NoteChange>, part: Option<Part>, outcome: Outcome) {
        self.queue.quietly(|state| {
            let checkpoint = self.checkpoint(state, &tickets, notes, part, outcome);
            self.queue.prepare(state, self.sink, &tickets, part, checkpoint);
        });
        self.queue.ledger.sync().await;
    }

    fn prepared(&self) -> Option<Vec<NoteChange>> {
        self.queue.ledger.state().prepared.get(&self.name).map(|prepared| prepared.notes().into())
    }

    async fn decide(&self, is_made: bool) {
        let finished = self.queue.update(|state| self.queue.decide(state, self.sink, is_made));
        self.release(&finished, true).await;
    }

    fn hold(&self, tickets: &[Ticket]) -> bool {
        self.queue.quietly(|state| {
            tickets.iter().for_each(|&ticket| state.hold(ticket));
            self.queue.stats.set(stats::CHANNEL_HELD, state.on_hold.events);
            state.on_hold.is_below(&state.most_held)
        })
    }

    async fn needs_space(&self) {
        self.queue.wait_until(|state| state.needs_space).await;
    }

    fn give_back(&self, tickets: &[Ticket], declined: bool) {
        self.queue.update(|state| {
            let mut released = Vec::new();
            for &ticket in tickets {
                let entry = state.entry(ticket);
                if entry.claim.take_if(|claim| declined && !claim.in_doubt).is_some() {
                    released.push(entry.stamp.id);
                }
                entry.claim.iter_mut().for_each(|claim| claim.in_doubt = true);
                state.shelve(ticket);
            }
            if !declined && !tickets.is_empty() {
                let me = &mut state.sinks[self.sink];
                me.doubt_ends = Instant::now() + me.doubt_timeout;
            }
            if !released.is_empty() {
                self.queue.record(Change::Released { ids: released });
            }
        });
    }
}

#[async_trait]
impl Notebook for QueueLender {
    fn siblings_note(&self, key: &str) -> Option<Note> {
        let state = self.queue.ledger.state();
        state.notes.iter().filter(|(sink, _)| **sink != self.name).find_map(|(_, notes)| notes.get(key).cloned())
    }

    fn notes(&self) -> BTreeMap<String, Note> {
        let ledger = self.queue.ledger.state();
        let mut notes = ledger.notes.get(&self.name).cloned().unwrap_or_default();
        for (key, _) in ledger.prepared.get(&self.name).map_or(&[][..], Prepared::notes) {
            notes.remove(key);
        }
        notes
    }

    fn change(&self, notes: Vec<NoteChange>) {
        self.queue.record(self.queue.quietly(|state| self.checkpoint(state, &[], notes, None, Outcome::default())));
    }

    async fn sync(&self) {
        self.queue.ledger.sync().await;
    }
}
