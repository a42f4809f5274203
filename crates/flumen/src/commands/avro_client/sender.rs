//! Drives a sink with no channel behind it. Unlike an agent, it gives up.

use super::lines::Lines;
use async_trait::async_trait;
use flumen_core::batch::Headers;
use flumen_core::component::{Context, Delivery, Note, NoteChange, Notebook, SetAside, Sink, SinkSettings};
use flumen_core::env::spawn;
use flumen_core::id::{BatchId, Stamp};
use flumen_core::stats::{Role, Stats};
use flumen_core::{Batch, Env, Error, ErrorKind, Result};
use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

const MOST_BATCHES_IN_FLIGHT: usize = 16;
/// Of a sink with several hosts, each try goes to the next.
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(500);

pub struct Sender {
    sink: Box<dyn Sink>,
    env: Env,
    headers: Headers,
    next: BatchId,
    unconfirmed: VecDeque<Delivery>,
    confirmed_events: usize,
}

impl Sender {
    pub async fn connect(settings: &dyn SinkSettings, headers: Headers) -> Result<Self> {
        let (env, stats, launch) = (Env::real(), Stats::new(Role::Sink, "avro-client"), crate::launch::get());
        let context = Context { env: env.clone(), stats, state_dir: Default::default(), launch };
        let (sink, next) =
            (settings.start(context, Arc::new(NoNotes)).await?, BatchId { run: env.new_run(), number: 0 });
        let mut sender = Self { sink, env, headers, next, unconfirmed: VecDeque::new(), confirmed_events: 0 };
        sender.deliver(false).await.map(|()| sender)
    }

    /// Returns once the far end has confirmed every line.
    pub async fn send(&mut self, input: impl Read + Send + 'static) -> Result<()> {
        let (queue, mut batches) = tokio::sync::mpsc::channel(MOST_BATCHES_IN_FLIGHT);
        let env = self.env.clone();
        let reading = spawn(async move {
            let read = move || {
                let mut lines = Lines::new(input);
                while lines.read()?.is_some_and(|batch| queue.blocking_send(batch).is_ok()) {}
                Ok(())
            };
            env.blocking(|_| read()).await
        });
        let mut group: Vec<Batch> = Vec::new();
        while batches.recv_many(&mut group, MOST_BATCHES_IN_FLIGHT).await > 0 {
            let floor = self.next.number;
            for batch in group.drain(..) {
                let events = batch.with_shared_headers(self.headers.clone()).into();
                self.unconfirmed.push_back(Delivery { stamp: Stamp { id: self.next, floor }, events });
                self.next.number += 1;
            }
            self.deliver(true).await?;
        }
        reading.await.map_err(Error::retry)?
    }

    /// Returns the number of events that were confirmed.
    pub async fn close(mut self) -> usize {
        self.sink.abandon();
        self.sink.close().await;
        self.confirmed_events
    }

    async fn deliver(&mut self, mut is_open: bool) -> Result<()> {
        for _ in 1..TRIES {
            match self.try_once(is_open).await {
                Err(error) if error.kind != ErrorKind::Rejected => log::warn!("{error}; trying again"),
                other => return other,
            }
            self.sink.abandon();
            is_open = false;
            tokio::time::sleep(PAUSE).await;
        }
        self.try_once(is_open).await
    }

    async fn try_once(&mut self, is_open: bool) -> Result<()> {
        if !is_open {
            self.sink.open().await?;
        }
        let (mut checkpoints, mut written) = (Vec::new(), Ok(()));
        for delivery in self.unconfirmed.clone() {
            match self.write(delivery).await {
                Ok(checkpoint) => checkpoints.push(spawn(checkpoint)),
                Err(error) => {
                    written = Err(error);
                    break;
                }
            }
        }
        // Also after an error, so that what has arrived is not sent again.
        for checkpoint in checkpoints {
            checkpoint.await.map_err(Error::retry)??;
            self.sink.committed();
            self.confirmed_events += self.unconfirmed.pop_front().map_or(0, |delivery| delivery.events.len());
        }
        written
    }

    async fn write(&mut self, delivery: Delivery) -> Result<flumen_core::component::Checkpoint> {
        let mut aside = SetAside::default();
        self.sink.write(vec![delivery], &mut aside).await?;
        match aside.batches.pop() {
            Some((_, reason, _)) => Err(Error::new(ErrorKind::Rejected, reason)),
            None => self.sink.checkpoint(false).await,
        }
    }
}

/// Nothing outlives the command.
struct NoNotes;

#[async_trait]
impl Notebook for NoNotes {
    fn notes(&self) -> BTreeMap<String, Note> {
        BTreeMap::new()
    }

    fn change(&self, _: Vec<NoteChange>) {}

    async fn sync(&self) {}
}
