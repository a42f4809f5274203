//! A write sends, and its checkpoint waits for the receipts, so that many writes are under way at once.

use crate::PulsarSink;
use crate::cluster::Cluster;
use crate::producer::Producer;
use async_trait::async_trait;
use flumen_core::component::{Checkpoint, Context, Delivery, Describe, Notebook, SetAside, Sink, SinkSettings, Trial};
use flumen_core::{Doing, Result};
use std::sync::Arc;

impl Describe for PulsarSink {
    fn place(&self) -> String {
        format!("{} on {}", self.topic.0, self.service)
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let cluster = Cluster::new(context.clone(), self.clone().into());
        vec![Trial::new(format_args!("write to {}", self.place()), cluster.try_out())]
    }
}

#[async_trait]
impl SinkSettings for PulsarSink {
    async fn start(&self, context: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Running { context, settings: self.clone().into(), producer: None }))
    }
}

struct Running {
    context: Context,
    settings: Arc<PulsarSink>,
    producer: Option<Producer>,
}

impl Running {
    /// One that the broker closed with nothing under way, as when a topic moves, is replaced without an error.
    async fn producer(&mut self) -> Result<&mut Producer> {
        let producer = match self.producer.take().filter(|producer| !producer.ended_cleanly()) {
            Some(producer) => producer,
            None => Producer::open(&self.context, &self.settings).await.doing(|| cannot_write(&self.settings))?,
        };
        Ok(self.producer.insert(producer))
    }
}

fn cannot_write(settings: &PulsarSink) -> String {
    format!("cannot write to {}", settings.topic.0)
}

#[async_trait]
impl Sink for Running {
    async fn open(&mut self) -> Result<()> {
        self.producer().await.map(drop)
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        let mut batches = Vec::with_capacity(deliveries.len());
        for delivery in &deliveries {
            batches.push(delivery.unpack(&self.context.env, aside).await);
        }
        self.producer().await?.send(batches.into(), aside).await.doing(|| cannot_write(&self.settings))
    }

    async fn checkpoint(&mut self, _last: bool) -> Result<Checkpoint> {
        let (stored, settings) = (self.producer.as_mut().map(Producer::stored), self.settings.clone());
        Ok(Box::pin(async move {
            if let Some(stored) = stored {
                stored.await.doing(|| cannot_write(&settings))?;
            }
            Ok(Vec::new())
        }))
    }

    fn abandon(&mut self) {
        self.producer = None;
    }

    async fn close(&mut self) {
        self.abandon();
    }
}
