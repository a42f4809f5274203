use async_trait::async_trait;
use flumen::settings::{Check, Millis, Section};
use flumen::source::{Intake, Offer, Source, SourcePromise, SourceSettings, Stop, until};
use flumen::{Batch, Context, Describe, Result, settings};
use std::sync::Arc;

settings! {
    /// Makes an event at a steady pace, with its number in the header `beat`.
    pub struct Heartbeat as "heartbeat" | "com.example.HeartbeatSource" {
        /// The body of each event.
        text: String = "text",
        /// Milliseconds from one event to the next.
        period: Millis = "period" or "1000",
    }
}

impl Check for Heartbeat {
    fn check(&self, section: &mut Section) {
        if self.period.0.is_zero() {
            section.error("period", "must be at least 1", "give it in milliseconds");
        }
    }
}

impl Describe for Heartbeat {}

#[async_trait]
impl SourceSettings for Heartbeat {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        log::info!(target: context.stats.label(), "beating every {:?}", self.period.0);
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Source for Heartbeat {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let mut clock = tokio::time::interval(self.period.0);
        for number in 0_u64.. {
            let batch = Batch::from_bodies([&self.text]).with_header("beat", &number.to_string());
            let beat = async {
                clock.tick().await;
                // This waits while the channel is full.
                intake.offer(Offer { events: batch.into(), stamp: None, awaited: false }).await
            };
            let Some(receipt) = until(&stop, beat).await else { break };
            // Once it resolves, a source may acknowledge its sender. It fails only if the agent stops first.
            if receipt.await.is_err() {
                break;
            }
        }
        Ok(())
    }
}
