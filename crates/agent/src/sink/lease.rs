//! Keeps count of what a sink has borrowed, so that a reload can take it back from one that hangs.

use async_trait::async_trait;
use flumen_core::component::{Lender, Loan, Note, NoteChange, Notebook, Part, Ticket};
use flumen_core::counts::Outcome;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub struct Lease {
    lender: Arc<dyn Lender>,
    /// `None` once it is revoked.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
struct State {
    lent: BTreeSet<Ticket>,
    /// Those of them that the prepared checkpoint finishes.
    prepared: Vec<Ticket>,
    /// The checkpoints on their way into the ledger. Their batches must not come back, so they outlast the sink.
    finishing: Vec<Shared<BoxFuture<'static, ()>>>,
}

impl State {
    fn release(&mut self, tickets: &[Ticket]) {
        tickets.iter().for_each(|ticket| _ = self.lent.remove(ticket));
    }
}

impl Lease {
    pub fn new(lender: Arc<dyn Lender>) -> Arc<Self> {
        Arc::new(Self { lender, state: Mutex::new(Some(State::default())) })
    }

    /// The sink's task has ended. Whatever it has left running changes nothing from now on.
    pub async fn revoke(&self) {
        let State { lent, finishing, .. } = self.state.lock().take().unwrap_or_default();
        self.lender.give_back(&Vec::from_iter(lent), false);
        join_all(finishing).await;
    }

    /// Runs work that takes these batches off the sink's hands.
    async fn finish_with(&self, tickets: &[Ticket], work: BoxFuture<'static, ()>) {
        let work = work.shared();
        let is_held = self.state.lock().as_mut().map(|state| {
            state.release(tickets);
            state.finishing.retain(|earlier| earlier.peek().is_none());
            state.finishing.push(work.clone());
        });
        if is_held.is_some() { work.await } else { std::future::pending().await }
    }
}

#[async_trait]
impl Lender for Lease {
    async fn take(&self, fresh: bool, bytes: usize) -> Vec<Loan> {
        let loans = self.lender.take(fresh, bytes).await;
        self.state.lock().iter_mut().for_each(|state| state.lent.extend(loans.iter().map(|loan| loan.ticket)));
        loans
    }

    async fn claim(&self, tickets: &[Ticket]) {
        self.lender.claim(tickets).await;
    }

    async fn finish(&self, tickets: Vec<Ticket>, notes: Vec<NoteChange>, part: Option<Part>, outcome: Outcome) {
        let lender = self.lender.clone();
        self.finish_with(&tickets.clone(), async move { lender.finish(tickets, notes, part, outcome).await }.boxed())
            .await;
    }

    async fn prepare(&self, tickets: Vec<Ticket>, notes: Vec<NoteChange>, part: Option<Part>, outcome: Outcome) {
        self.state.lock().iter_mut().for_each(|state| state.prepared = tickets.clone());
        let lender = self.lender.clone();
        self.finish_with(&[], async move { lender.prepare(tickets, notes, part, outcome).await }.boxed()).await;
    }

    fn prepared(&self) -> Option<Vec<NoteChange>> {
        self.lender.prepared()
    }

    async fn decide(&self, is_made: bool) {
        let tickets = self.state.lock().as_mut().map(|state| std::mem::take(&mut state.prepared));
        let lender = self.lender.clone();
        self.finish_with(&tickets.unwrap_or_default(), async move { lender.decide(is_made).await }.boxed()).await;
    }

    fn hold(&self, tickets: &[Ticket]) -> bool {
        self.lender.hold(tickets)
    }

    async fn needs_space(&self) {
        self.lender.needs_space().await;
    }

    fn give_back(&self, tickets: &[Ticket], declined: bool) {
        if let Some(state) = &mut *self.state.lock() {
            state.release(tickets);
            self.lender.give_back(tickets, declined);
        }
    }
}

#[async_trait]
impl Notebook for Lease {
    fn siblings_note(&self, key: &str) -> Option<Note> {
        self.lender.siblings_note(key)
    }

    fn notes(&self) -> BTreeMap<String, Note> {
        self.lender.notes()
    }

    fn change(&self, changes: Vec<NoteChange>) {
        if self.state.lock().is_some() {
            self.lender.change(changes);
        }
    }

    async fn sync(&self) {
        self.lender.sync().await;
    }
}
