//! The batches that a channel has in memory, from their arrival until a sink finishes them.

mod entry;
mod lender;
mod prepared;
mod state;

pub use entry::{Entry, Origin};
pub use lender::QueueLender;
pub use state::State;

use crate::ledger::{self, Change, Ledger};
use entry::Claim;
use flumen_core::component::{Context, Ticket};
use flumen_core::counts::Counts;
use flumen_core::journal::Journal;
use flumen_core::stats::{self, Metric, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Env, Result};
use state::Borrower;
use std::path::{Path, PathBuf};

pub const REPEATS_DROPPED: Metric = Metric("RepeatedEventsDropped");
const IN_DOUBT: Metric = Metric("InDoubtBatches");
const BATCHES_REROUTED: Metric = Metric("InDoubtBatchesRerouted");
const EVENTS_REROUTED: Metric = Metric("InDoubtEventsRerouted");

pub struct Queue {
    pub env: Env,
    pub stats: Stats,
    pub home: PathBuf,
    /// Locked after `state` where both are needed.
    pub ledger: Journal<Ledger>,
    state: Watch<State>,
}

impl Queue {
    /// `home` exists, and the caller has locked it.
    pub async fn open(context: &Context, home: &Path, capacity: u64) -> Result<Self> {
        let Context { env, stats, .. } = context.clone();
        let ledger = Journal::open(&env, &stats, home.join(ledger::FILE_NAME)).await?;
        if ledger.was_damaged() {
            ledger.append(Change::NotesMayBeOld);
        }
        stats.declare(&[REPEATS_DROPPED, stats::CHANNEL_HELD, IN_DOUBT, BATCHES_REROUTED, EVENTS_REROUTED]);
        stats.set(stats::CHANNEL_CAPACITY, capacity);
        Ok(Self { env, stats, home: home.into(), ledger, state: Watch::new(State::new(capacity)) })
    }

    pub fn resize(&self, capacity: u64) {
        self.stats.set(stats::CHANNEL_CAPACITY, capacity);
        self.update(|state| (state.capacity, state.most_held.events) = (capacity, capacity));
    }

    pub fn record(&self, change: Change) {
        let new_date = self.ledger.state().new_date(self.env.now_ms());
        new_date.into_iter().chain([change]).for_each(|change| self.ledger.append(change));
    }

    /// For what no waiter needs to hear of.
    pub fn quietly<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        look(&mut self.state.lock())
    }

    /// Changes the state, and wakes whoever waits.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.stats.set(stats::CHANNEL_SIZE, state.backlog().events);
        self.stats.set(stats::CHANNEL_WAITING, state.ready_events + state.unread_events);
        self.stats.set(stats::CHANNEL_BYTES, state.ready_bytes);
        self.stats.set(stats::CHANNEL_HELD, state.on_hold.events);
        self.stats.set(IN_DOUBT, state.sinks.iter().map(|sink| sink.in_doubt.len() as u64).sum());
        drop(state);
        self.wake();
        result
    }

    /// For a change outside the state that a waiter's condition looks at.
    pub fn wake(&self) {
        self.state.wake();
    }

    pub async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        self.state.wait_for(condition).await;
    }

    /// Adds a batch. If an earlier process had claimed it for a sink, it is in doubt.
    pub fn push(&self, state: &mut State, ticket: Ticket, mut entry: Entry) {
        if !self.meet_prepared(state, ticket, &mut entry) {
            return;
        }
        let claimant = (self.ledger.state().claimant(entry.stamp.id))
            .and_then(|name| state.sinks.iter().position(|sink| sink.name == name));
        entry.claim = claimant.map(|sink| Claim { sink, in_doubt: true });
        entry.done = self.ledger.state().events_done(entry.stamp.id, entry.len);
        if entry.done > 0 {
            entry.counts = Counts::default();
        }
        state.insert(ticket, entry);
    }

    pub async fn close(&self) {
        self.update(State::close);
        self.ledger.sync().await;
    }
}
