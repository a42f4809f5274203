//! Without transactions: a write returns once the brokers have its events.

use super::{Refused, Sender, set_aside};
use async_trait::async_trait;
use flumen_core::component::{Delivery, SetAside, Sink};
use flumen_core::id::BatchId;
use flumen_core::limits::SINK_WINDOW_BYTES;
use flumen_core::{Env, Result};

pub struct Plain {
    env: Env,
    sender: Sender,
    /// The first batches of a write that failed, and what was refused of each. They are wholly delivered.
    delivered: Vec<(BatchId, Refused)>,
    /// The batches after those, which the producer has delivered in part.
    queued: Vec<BatchId>,
}

impl Plain {
    pub(super) fn new(env: Env, sender: Sender) -> Self {
        Self { env, sender, delivered: Vec::new(), queued: Vec::new() }
    }

    async fn flush(&mut self) -> Result<()> {
        let refused = self.sender.flush(self.queued.len()).await?;
        self.delivered.extend(self.queued.drain(..).zip(refused));
        Ok(())
    }
}

#[async_trait]
impl Sink for Plain {
    async fn open(&mut self) -> Result<()> {
        self.sender.connect().await
    }

    /// A write costs a round trip whatever its size.
    fn window_bytes(&self) -> usize {
        if self.sender.producer.is_distant() { 4 * SINK_WINDOW_BYTES } else { SINK_WINDOW_BYTES }
    }

    /// If it is given the batches of a failed write again, it goes on where that stopped. Otherwise one partition
    /// without a leader would make the others get the same records at every try.
    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        let ids: Vec<_> = deliveries.iter().map(|delivery| delivery.stamp.id).collect();
        let mut batches = Vec::with_capacity(ids.len());
        for delivery in &deliveries {
            batches.push(delivery.unpack(&self.env, aside).await);
        }
        let repeated = self.delivered.iter().zip(&ids).take_while(|((before, _), id)| before == *id).count();
        self.delivered.truncate(repeated);
        if !self.queued.is_empty() && ids[repeated..].starts_with(&self.queued) {
            self.flush().await?;
        }
        self.queued.clear();
        self.sender.queue(&batches[self.delivered.len()..]).await?;
        self.queued.extend(&ids[self.delivered.len()..]);
        self.flush().await?;
        batches
            .iter()
            .zip(self.delivered.drain(..))
            .for_each(|(batch, (_, refused))| set_aside(batch, &refused, aside));
        Ok(())
    }
}
