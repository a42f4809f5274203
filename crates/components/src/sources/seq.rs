//! Counts, for trying out a flow.

use async_trait::async_trait;
use flumen_core::component::{Context, Describe, Intake, Offer, Source, SourcePromise, SourceSettings, Stop};
use flumen_core::settings::Check;
use flumen_core::{Batch, Env, Result, settings};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

/// About 160 KiB with their spans.
const EVENTS_PER_BATCH: u64 = 10_000;

settings! {
    /// Makes events whose bodies are 0, 1, 2 and so on, as fast as they are taken. Each start begins at 0.
    pub struct Seq as "seq" | "org.apache.flume.source.SequenceGeneratorSource" {
        /// Stop after this many events. Without it, there is no end.
        total: Option<u64> = "totalEvents",
    }
    unneeded {
        "batchSize" => "batches are sized for speed",
        "backoffSleepIncrement" => "it never polls",
        "maxBackoffSleep" => "it never polls",
    }
}

impl Check for Seq {}
impl Describe for Seq {}

#[async_trait]
impl SourceSettings for Seq {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(Counter { total: self.total.unwrap_or(u64::MAX), env: context.env }))
    }
}

struct Counter {
    total: u64,
    env: Env,
}

#[async_trait]
impl Source for Counter {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        for first in (0..self.total).step_by(EVENTS_PER_BATCH as usize) {
            let numbers = first..self.total.min(first.saturating_add(EVENTS_PER_BATCH));
            let events = self.env.blocking(|_| batch_of(numbers)).await.into();
            let offer = intake.offer(Offer { events, stamp: None, awaited: false });
            let Some(receipt) = stop.run_until_cancelled(offer).await else { break };
            // A receipt fails only when the agent stops.
            if receipt.await.is_err() {
                break;
            }
        }
        stop.cancelled().await;
        Ok(())
    }
}

fn batch_of(numbers: Range<u64>) -> Batch {
    let mut text = Vec::new();
    numbers.for_each(|number| writeln!(text, "{number}").expect("a vector takes any write"));
    Batch::from_lines(text)
}
