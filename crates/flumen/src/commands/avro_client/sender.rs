//! Drives a sink with no channel behind it. Unlike an agent, it gives up.

use super::lines::Lines;
use crate::output::Progress;
use flumen_core::batch::Headers;
use flumen_core::component::{Delivery, NoNotes, NoteChange, SetAside, Sink, SinkSettings};
use flumen_core::env::{Task, spawn};
use flumen_core::id::{BatchId, Stamp};
use flumen_core::stats::Role;
use flumen_core::{Batch, Env, Error, ErrorKind, Result};
use flumen_status::words;
use std::collections::VecDeque;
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
    /// Of those at its front that are written.
    checkpoints: VecDeque<Task<Result<Vec<NoteChange>>>>,
    queued_events: usize,
    confirmed_events: usize,
    is_open: bool,
    failures: u64,
}

impl Sender {
    pub async fn connect(settings: &dyn SinkSettings, headers: Headers) -> Result<Self> {
        let (env, context) = (Env::real(), crate::launch::context(Role::Sink, "avro-client"));
        let (sink, next) =
            (settings.start(context, Arc::new(NoNotes)).await?, BatchId { run: env.new_run(), number: 0 });
        let (unconfirmed, checkpoints, queued_events, confirmed_events, is_open, failures) = Default::default();
        let mut sender = Self {
            sink,
            env,
            headers,
            next,
            unconfirmed,
            checkpoints,
            queued_events,
            confirmed_events,
            is_open,
            failures,
        };
        sender.deliver(0).await.map(|()| sender)
    }

    /// Returns once the far end has confirmed every line.
    pub async fn send(&mut self, input: impl Read + Send + 'static, mut progress: Progress) -> Result<()> {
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
            let headers = self.headers.clone();
            self.queue(group.drain(..).map(|batch| batch.with_shared_headers(headers.clone())));
            self.deliver(0).await?;
            progress.show(|| format!("sent {}", words::events(self.confirmed_events as u64)));
        }
        reading.await.map_err(Error::retry)?
    }

    pub fn queue(&mut self, batches: impl Iterator<Item = Batch>) {
        let floor = self.next.number - self.unconfirmed.len() as u64;
        for batch in batches {
            self.queued_events += batch.len();
            self.unconfirmed.push_back(Delivery { stamp: Stamp { id: self.next, floor }, events: batch.into() });
            self.next.number += 1;
        }
    }

    pub fn confirmed_events(&self) -> usize {
        self.confirmed_events
    }

    /// How often events were left to be sent again.
    pub fn failures(&self) -> u64 {
        self.failures
    }

    /// Returns the number of events that were confirmed.
    pub async fn close(mut self) -> usize {
        self.sink.abandon();
        self.sink.close().await;
        self.confirmed_events
    }

    /// Writes all that is queued, and waits until at most `window` events are unconfirmed. May be called after an error.
    pub async fn deliver(&mut self, window: usize) -> Result<()> {
        for _ in 1..TRIES {
            match self.try_once(window).await {
                Err(error) if error.kind != ErrorKind::Rejected => log::warn!("{error}; trying again"),
                other => return other,
            }
            tokio::time::sleep(PAUSE).await;
        }
        self.try_once(window).await
    }

    async fn try_once(&mut self, window: usize) -> Result<()> {
        let outcome = self.write_all(window).await;
        self.is_open = outcome.is_ok();
        if !self.is_open {
            self.failures += u64::from(!self.unconfirmed.is_empty());
            self.checkpoints.clear();
            self.sink.abandon();
        }
        outcome
    }

    async fn write_all(&mut self, window: usize) -> Result<()> {
        if !self.is_open {
            self.sink.open().await?;
        }
        let mut written = Ok(());
        while let Some(delivery) = self.unconfirmed.get(self.checkpoints.len()).filter(|_| written.is_ok()) {
            written =
                self.write(delivery.clone()).await.map(|checkpoint| self.checkpoints.push_back(spawn(checkpoint)));
        }
        // Also after an error, so that what has arrived is not sent again.
        while let is_due = (written.is_err() || self.queued_events - self.confirmed_events > window)
            && let Some(checkpoint) = self.checkpoints.pop_front_if(|it| is_due || it.is_finished())
        {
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
