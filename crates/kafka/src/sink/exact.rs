//! With transactions: a `read_committed` consumer sees each event once.
//!
//! 1. Batches are written into the open transaction, after the channel has recorded that they are this sink's.
//! 2. The ledger gets a note for each, which names the transaction, and is synced.
//! 3. The transaction is committed, together with a mark that names it.
//! 4. The ledger finishes each batch and removes its note, in one step.
//!
//! After a crash or any error, the sink shuts out its earlier self and reads the mark. A batch whose note it confirms
//! is finished without being written when the channel lends it again.

use super::notes::{self, Mark, Written};
use super::{Refused, Sender, set_aside};
use async_trait::async_trait;
use flumen_core::component::{Checkpoint, Delivery, Notebook, Pace, SetAside, Sink};
use flumen_core::{Batch, Env, Error, ErrorKind, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// The least time between commits. Each costs a sync and several round trips, so under load it covers many batches.
const COMMIT_GAP: Duration = Duration::from_millis(50);

pub struct Exact {
    env: Env,
    transactions: Arc<Mutex<Transactions>>,
    /// By the key of their note, the batches that were committed before `open` and are not finished.
    delivered: BTreeMap<String, Refused>,
    /// The keys of the batches since the last checkpoint.
    written: Vec<String>,
    /// The transaction that holds the last of them, and when it may be committed.
    awaited: Option<(u64, Instant)>,
}

/// Shared with the checkpoints, the first of which commits for all.
struct Transactions {
    env: Env,
    sender: Sender,
    notebook: Arc<dyn Notebook>,
    /// Of the open transaction. All before it are committed.
    mark: Mark,
    batches: Vec<(String, Refused)>,
    next_commit: Instant,
    /// What ended the open transaction.
    failure: Option<Error>,
}

impl Exact {
    pub(super) fn new(env: Env, sender: Sender, notebook: Arc<dyn Notebook>) -> Self {
        let (mark, next_commit) = (Mark::first(&env), Instant::now());
        let transactions =
            Transactions { env: env.clone(), sender, notebook, mark, batches: Vec::new(), next_commit, failure: None };
        let transactions = Arc::new(Mutex::new(transactions));
        Self { env, transactions, delivered: BTreeMap::new(), written: Vec::new(), awaited: None }
    }
}

#[async_trait]
impl Sink for Exact {
    async fn open(&mut self) -> Result<()> {
        let mut guard = self.transactions.lock().await;
        let transactions = &mut *guard;
        transactions.sender.connect().await?;
        let producer = &mut transactions.sender.producer;
        self.delivered = notes::recover(&*transactions.notebook, producer, self.env.now_ms()).await?;
        (transactions.mark, transactions.failure) = (Mark::first(&self.env), None);
        transactions.batches.clear();
        (self.written, self.awaited) = (Vec::new(), None);
        Ok(())
    }

    fn pace(&self) -> Pace {
        Pace::Hop
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        for delivery in deliveries {
            let batch = delivery.unpack(&self.env, aside).await;
            let key = notes::key(delivery.stamp.id, batch.len());
            let refused = match self.delivered.remove(&key) {
                Some(refused) => refused,
                None => {
                    let mut transactions = self.transactions.lock().await;
                    self.awaited = Some((transactions.mark.number, transactions.next_commit));
                    transactions.add(&key, &batch).await?
                }
            };
            set_aside(&batch, &refused, aside);
            self.written.push(key);
        }
        Ok(())
    }

    async fn checkpoint(&mut self, _last: bool) -> Result<Checkpoint> {
        let (transactions, awaited) = (self.transactions.clone(), self.awaited.take());
        let removals = self.written.drain(..).map(|key| (key, None)).collect();
        Ok(Box::pin(async move {
            if let Some((number, due)) = awaited {
                sleep_until(due).await;
                transactions.lock().await.commit_through(number).await?;
            }
            Ok(removals)
        }))
    }
}

impl Transactions {
    async fn add(&mut self, key: &str, batch: &Batch) -> Result<Refused> {
        if let Some(failure) = &self.failure {
            return Err(declined(failure));
        }
        let sent = async {
            self.sender.queue(std::slice::from_ref(batch)).await?;
            self.sender.flush(1).await
        };
        let refused = sent.await.map_err(|error| self.failure.insert(declined(&error)).clone())?.remove(0);
        self.batches.push((key.into(), refused.clone()));
        Ok(refused)
    }

    async fn commit_through(&mut self, number: u64) -> Result<()> {
        if number == self.mark.number && self.failure.is_none() {
            self.failure = self.commit().await.err();
        }
        self.failure.clone().filter(|_| number == self.mark.number).map_or(Ok(()), Err)
    }

    async fn commit(&mut self) -> Result<()> {
        let (batches, producer) = (std::mem::take(&mut self.batches), &mut self.sender.producer);
        // If every event was refused, nothing was begun.
        if let Some(topic) = producer.marked_topic() {
            let _activity = self.sender.stats.doing("committing a transaction");
            let (doubt, at_ms) = (Some((topic.clone(), self.mark)), self.env.now_ms());
            let note = |(key, refused)| Written { doubt: doubt.clone(), at_ms, refused }.under(key);
            self.notebook.change(batches.into_iter().map(note).collect());
            let mark = self.mark.to_string();
            let ((), marked) = tokio::join!(self.notebook.sync(), producer.mark(&topic, &mark));
            marked.map_err(|error| declined(&error))?;
            producer.commit().await?;
        }
        self.mark.number += 1;
        self.next_commit = Instant::now() + COMMIT_GAP;
        Ok(())
    }
}

/// A transaction whose commit was never asked for can only be aborted, so another sink may take its batches at once.
fn declined(error: &Error) -> Error {
    Error::new(ErrorKind::Declined, error)
}
