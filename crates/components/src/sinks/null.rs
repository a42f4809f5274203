//! Discards events.

use async_trait::async_trait;
use flumen_core::component::{Context, Delivery, Describe, Notebook, SetAside, Sink, SinkPromise, SinkSettings};
use flumen_core::settings::Check;
use flumen_core::{Result, settings};
use std::sync::Arc;

settings! {
    /// Discards every event.
    pub struct Null as "null" | "org.apache.flume.sink.NullSink" {}
    unneeded {
        "batchSize" => "it takes whole batches",
        "logEveryNEvents" => "`/metrics` has the count",
    }
}

impl Check for Null {}
impl Describe for Null {}

#[async_trait]
impl SinkSettings for Null {
    fn promise(&self) -> SinkPromise {
        SinkPromise::Discards
    }

    async fn start(&self, _: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Self {}))
    }
}

#[async_trait]
impl Sink for Null {
    async fn write(&mut self, _: Vec<Delivery>, _: &mut SetAside) -> Result<()> {
        Ok(())
    }
}
