//! Runs interceptors on all cores, and keeps the order of batches and of their parts.
//!
//! Each batch that is let in has a task that makes its parts, a few ahead, and each part a task that finishes it.
//! One more task puts the parts into the channels, in order. So a full channel stops all of them.

use super::chain::{Chain, Rejected, Step, Walk};
use super::outlet::{Outlet, Shares};
use super::tags::Arrival;
use super::unpack;
use flumen_core::Batch;
use flumen_core::component::{Offer, OnError, Receipt, Receipts, until};
use flumen_core::counts::Tag;
use flumen_core::env::{Task, spawn};
use flumen_core::fair::FairLine;
use flumen_core::id::{BatchId, Stamp};
use flumen_core::limits::MAX_BATCH_BYTES;
use flumen_core::retry::Backoff;
use flumen_core::stats::{EVENT_ACCEPTED, GENERIC_PROCESSING_FAIL};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::{JoinError, JoinSet};

const MOST_BATCHES: usize = 32;
const MOST_PARTS_AHEAD: usize = 8;
/// Each try of an interceptor that is out of order may start a process.
const LONGEST_REST: Duration = Duration::from_secs(10);

pub struct Pipeline {
    outlet: Arc<Outlet>,
    line: FairLine,
    places: Arc<Semaphore>,
    all_places: u32,
    parts_ahead: usize,
    jobs: mpsc::UnboundedSender<Job>,
    open: Arc<Mutex<Open>>,
    _putter: Task,
}

/// The batches that are let in and not yet confirmed.
#[derive(Default)]
struct Open {
    receipts: BTreeMap<Key, Receipts>,
    without_id: u64,
    /// Hangs up when the latest batch has passed the interceptors that need order.
    latest: Option<oneshot::Receiver<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Id(BatchId),
    Arrival(u64),
}

struct Job {
    key: Key,
    stamp: Option<Stamp>,
    events: u64,
    arrival: Arrival,
    awaited: bool,
    parts: mpsc::Receiver<Part>,
    maker: Task,
    _place: OwnedSemaphorePermit,
}

type Part = (mpsc::Receiver<Shares>, Task);

impl Pipeline {
    pub fn new(outlet: Arc<Outlet>) -> Self {
        let (cores, budget) = (outlet.env.machine.cores(), &outlet.env.budget);
        // One more than the cores, since the oldest may only be waiting for room. Each may unpack to the limit.
        let places = budget.scaled(cores + 1).min(budget.memory_bytes() / (2 * MAX_BATCH_BYTES)).clamp(2, MOST_BATCHES);
        let ((jobs, due), open) = (mpsc::unbounded_channel(), Arc::<Mutex<Open>>::default());
        Self {
            _putter: spawn(put_in_order(outlet.clone(), due, open.clone())),
            line: FairLine::default(),
            places: Arc::new(Semaphore::new(places)),
            all_places: places as u32,
            parts_ahead: budget.scaled(cores.min(MOST_PARTS_AHEAD)),
            outlet,
            jobs,
            open,
        }
    }

    /// Waits until every batch that was let in is in its channels.
    pub async fn flush(&self) {
        drop(self.places.acquire_many(self.all_places).await);
    }

    /// Waits until every batch that was let in is confirmed, or has failed.
    pub async fn settled(&self) {
        let receipts: Vec<_> = self.open.lock().receipts.values_mut().map(Receipts::issue).collect();
        futures_util::future::join_all(receipts).await;
    }

    /// Returns once the batch is let in. Safe to cancel.
    pub async fn offer(&self, offer: Offer, chain: &Chain) -> Receipt {
        let _turn = self.line.turn(offer.events.held_bytes()).await;
        let _place = self.places.clone().acquire_owned().await.expect("it is never closed");
        let mut open = self.open.lock();
        open.without_id += 1;
        let key = offer.stamp.map_or(Key::Arrival(open.without_id), |stamp| Key::Id(stamp.id));
        // A repeat might fall into fewer parts, and must not be confirmed before all of the original's are.
        if let Some(original) = open.receipts.get_mut(&key) {
            return original.issue();
        }
        let (events, awaited, (made, parts)) =
            (offer.events.len() as u64, offer.awaited, mpsc::channel(self.parts_ahead));
        let (stamp, arrival) = (offer.stamp, self.outlet.tagger.arrival(&offer));
        let (passing, passed) = oneshot::channel();
        let earlier = chain.needs_order().then(|| open.latest.replace(passed)).flatten();
        let making = make_parts(self.outlet.clone(), chain.halves(), (offer, arrival.tag.clone()), made);
        let maker = spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            making.await;
            drop(passing);
        });
        match self.jobs.send(Job { key, stamp, events, arrival, awaited, parts, maker, _place }) {
            Ok(()) => open.receipts.entry(key).or_default().issue(),
            Err(_) => Receipt::declined(),
        }
    }
}

async fn make_parts(
    outlet: Arc<Outlet>,
    (head, tail): (Chain, Chain),
    (offer, tag): (Offer, Arc<Tag>),
    made: mpsc::Sender<Part>,
) {
    let mut numbers = 0..;
    let mut start = |place: mpsc::Permit<Part>, batch, rejected| {
        let stamp = outlet.stamp(offer.stamp, numbers.next().expect("numbers do not run out"));
        let (finished, shares) = mpsc::channel(1);
        place.send((
            shares,
            spawn(finish_part(outlet.clone(), tail.walk(batch), rejected, (stamp, tag.clone()), finished)),
        ));
    };
    let Ok(mut place) = made.reserve().await else { return };
    let mut walk = match unpack(&outlet.env, offer.events).await {
        Ok(batch) if head.is_empty() => return start(place, batch, Vec::new()),
        Ok(batch) => head.walk(batch),
        Err((events, reason)) => {
            let (interceptor, passed, on_error) = (String::new(), Arc::default(), OnError::DeadLetter);
            let rejected = Rejected { interceptor, passed, on_error, reason: reason.into(), events };
            return start(place, Batch::default(), vec![rejected]);
        }
    };
    while let (rest, Some((batch, rejected))) = next_part(&outlet, walk, false, |rest, part| (rest, part)).await {
        start(place, batch, rejected);
        if rest.is_spent() {
            return;
        }
        let Ok(next) = made.reserve().await else { return };
        (walk, place) = (rest, next);
    }
}

/// Gives shares at least once, even if no event is left, and more often only if an interceptor splits the part again.
async fn finish_part(
    outlet: Arc<Outlet>,
    mut walk: Walk,
    rejected: Vec<Rejected>,
    (stamp, tag): (Option<Stamp>, Arc<Tag>),
    finished: mpsc::Sender<Shares>,
) {
    let mut first = Some(rejected);
    while let Ok(place) = finished.reserve().await {
        let (divider, earlier, tag) = (outlet.clone(), first.take(), tag.clone());
        // They may be many, however small the part is, and sealing them reads key files.
        let has_rejected = earlier.as_ref().is_some_and(|rejected| !rejected.is_empty());
        let divide = move |rest, part: Option<(Batch, Vec<Rejected>)>| {
            let (batch, mut rejected) = part.or_else(|| earlier.is_some().then(Default::default))?;
            rejected.splice(..0, earlier.unwrap_or_default());
            Some((rest, divider.divide(&batch.compacted(), &rejected, stamp, Some(&tag))))
        };
        let Some((rest, shares)) = next_part(&outlet, walk, has_rejected, divide).await else { return };
        place.send(shares);
        walk = rest;
        if walk.is_spent() {
            return;
        }
    }
}

/// Walks on to the next part, and calls `then` on the same thread.
async fn next_part<T: Send + 'static>(
    outlet: &Outlet,
    mut walk: Walk,
    is_then_heavy: bool,
    mut then: impl FnOnce(Walk, Option<(Batch, Vec<Rejected>)>) -> T + Send + 'static,
) -> T {
    let mut backoff = None;
    loop {
        // Any other selector looks at each event.
        let is_light = (walk.is_light() || walk.is_through() && outlet.router.is_replicating()) && !is_then_heavy;
        let step = move || match walk.next() {
            Some(Step::Pause(pause)) => ControlFlow::Continue((Ok(pause), walk, then)),
            Some(Step::Failed(error)) => ControlFlow::Continue((Err(error), walk, then)),
            Some(Step::Part(batch, rejected)) => ControlFlow::Break(then(walk, Some((batch, rejected)))),
            None => ControlFlow::Break(then(walk, None)),
        };
        match if is_light { step() } else { outlet.env.blocking(|_| step()).await } {
            ControlFlow::Break(result) => {
                if backoff.is_some() {
                    outlet.stats.recovered();
                }
                return result;
            }
            ControlFlow::Continue((pause, rest, later)) => {
                (walk, then) = (rest, later);
                match pause {
                    // A stop that ran out of time would leave a call half delivered, and its sender would repeat it.
                    Ok(pause) => _ = until(&outlet.stop, until(&outlet.replaced, tokio::time::sleep(pause))).await,
                    Err(error) => {
                        outlet.stats.add(GENERIC_PROCESSING_FAIL, 1);
                        outlet.stats.failing(error);
                        backoff.get_or_insert_with(|| Backoff::up_to(LONGEST_REST)).wait().await;
                    }
                }
            }
        }
    }
}

async fn put_in_order(outlet: Arc<Outlet>, mut jobs: mpsc::UnboundedReceiver<Job>, open: Arc<Mutex<Open>>) {
    let mut confirming = JoinSet::new();
    while let Some(job) = jobs.recv().await {
        let (key, open) = (job.key, open.clone());
        let receipt = job.put(&outlet).await.unwrap_or_else(|panic| {
            outlet.stats.add(GENERIC_PROCESSING_FAIL, 1);
            log::error!(target: outlet.stats.label(), "internal error, so a batch is not confirmed: {panic}");
            Receipt::declined()
        });
        while confirming.try_join_next().is_some() {}
        confirming.spawn(async move {
            let is_safe = receipt.await.is_ok();
            let receipts = open.lock().receipts.remove(&key);
            receipts.filter(|_| is_safe).into_iter().for_each(Receipts::confirm);
        });
    }
}

impl Job {
    async fn put(mut self, outlet: &Outlet) -> Result<Receipt, JoinError> {
        let (mut receipt, mut number) = (Receipt::confirmed(), 0);
        while let Some((mut finished, finisher)) = self.parts.recv().await {
            while let Some(shares) = finished.recv().await {
                let stamp = if outlet.keeps_id(&shares) { self.stamp } else { outlet.stamp(self.stamp, number) };
                receipt = receipt.and(outlet.put(shares, stamp, self.awaited, &mut self.arrival).await);
                number += 1;
            }
            finisher.await?;
        }
        self.maker.await?;
        outlet.stats.add(EVENT_ACCEPTED, self.events);
        Ok(receipt)
    }
}
