//! The protocol of a source that replays. What an id stands for is recorded in a journal, and the batch is offered
//! only once that record is synced. After a crash, the source reads what is unconfirmed again, under the old ids.

use crate::Batch;
use crate::component::{Intake, Offer, Receipt, Stop};
use crate::counts::Vanished;
use crate::id::{BatchId, Stamp};
use crate::journal::{Journal, State};
use crate::limits::MIB;
use crate::stats::{APPEND_BATCH_ACCEPTED, APPEND_BATCH_RECEIVED, Stats};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::mpsc::{self, Receiver, UnboundedReceiver};

/// What one sync serves under load. One round is read and synced while the one before is offered.
pub const ROUND_BYTES: usize = 3 * MIB;
/// The least time between rounds that are not full, so that a trickle costs no sync for each event.
pub const ROUND_GAP: Duration = Duration::from_millis(50);
/// The journal tries a failing disk for ever, but starting and stopping must end.
pub const DISK_PATIENCE: Duration = Duration::from_secs(5);

/// The state in such a source's journal.
pub trait Replays: State {
    /// What an id stands for.
    type Sent;

    fn unconfirmed(&self) -> &BTreeMap<BatchId, Self::Sent>;
    /// The change that takes a batch out of the unconfirmed.
    fn settled(id: BatchId) -> Self::Change;

    /// For a batch that is unconfirmed.
    fn stamp(&self, id: BatchId) -> Stamp {
        let lowest = self.unconfirmed().range(BatchId { number: 0, ..id }..=id).next();
        Stamp { id, floor: lowest.map_or(id.number, |(lowest, _)| lowest.number) }
    }
}

/// The state of a source that replays from files, which it knows by numbers of its own.
pub trait ReplaysFiles: Replays {
    /// Each file that a batch was read from, and where.
    fn starts(sent: &Self::Sent) -> impl Iterator<Item = (u64, u64)>;
    /// The losses that no channel has counted yet.
    fn vanished(&self) -> &[Vanished];
    /// The change that takes the first so many off that list.
    fn counted(losses: usize) -> Self::Change;

    /// Where the first unconfirmed batch of each file begins.
    fn unconfirmed_from(&self) -> BTreeMap<u64, u64> {
        let mut firsts = BTreeMap::new();
        for (file, start) in self.unconfirmed().values().flat_map(Self::starts) {
            firsts.entry(file).and_modify(|first| *first = start.min(*first)).or_insert(start);
        }
        firsts
    }
}

/// What one sync serves.
pub struct Round<T = Batch> {
    synced: BoxFuture<'static, ()>,
    batches: Vec<(BatchId, T)>,
}

impl<T> Round<T> {
    /// Of batches that the journal has been told of.
    pub fn new(journal: &Journal<impl Replays>, batches: Vec<(BatchId, T)>) -> Self {
        Self { synced: journal.sync().boxed(), batches }
    }

    /// Returns the batches once they may be offered.
    pub async fn synced(self) -> Vec<(BatchId, T)> {
        self.synced.await;
        self.batches
    }
}

/// Offers the rounds until `stop`, and then waits for the receipts. What is left unoffered is in the journal, and goes
/// after the next start.
pub async fn deliver(
    journal: &Journal<impl Replays>,
    intake: &dyn Intake,
    stats: &Stats,
    mut rounds: Receiver<Round>,
    stop: &Stop,
) {
    let (receipts, issued) = mpsc::unbounded_channel();
    let offering = async move {
        while let Some(round) = rounds.recv().await {
            for (id, batch) in round.synced().await {
                let stamp = Some(journal.state().stamp(id));
                stats.add(APPEND_BATCH_RECEIVED, 1);
                let receipt = intake.offer(Offer { events: batch.into(), stamp, awaited: false }).await;
                let _ = receipts.send((id, receipt));
            }
        }
    };
    let count = |_, is_confirmed: bool| stats.add(APPEND_BATCH_ACCEPTED, is_confirmed.into());
    tokio::join!(stop.run_until_cancelled(offering), confirm(journal, issued, count));
}

/// Has the channels count the losses in the journal. After a crash they may get one twice, and know it by its id.
pub async fn count_vanished<S: ReplaysFiles>(journal: &Journal<S>, intake: &dyn Intake, stop: &Stop) {
    let losses = journal.state().vanished().to_vec();
    let count @ 1.. = losses.len() else { return };
    let receipt = stop.run_until_cancelled(tokio::time::timeout(DISK_PATIENCE, intake.vanished(losses)));
    if let Some(Ok(Ok(()))) = receipt.await {
        journal.append(S::counted(count));
    }
}

/// Settles each batch that is confirmed, until no more receipts can come. `ended` hears of each, and whether it was.
///
/// A confirmation needs no sync: if it is lost, the batch is offered again and dropped as a repeat.
pub async fn confirm<S: Replays>(
    journal: &Journal<S>,
    mut issued: UnboundedReceiver<(BatchId, Receipt)>,
    ended: impl Fn(BatchId, bool),
) {
    let mut receipts = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some((id, receipt)) = issued.recv() => receipts.push(receipt.map(move |result| (id, result.is_ok()))),
            Some((id, is_confirmed)) = receipts.next() => {
                if is_confirmed {
                    journal.append(S::settled(id));
                }
                ended(id, is_confirmed);
            }
            else => return,
        }
    }
}
