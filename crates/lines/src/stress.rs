//! Load, for measuring a flow.

use crate::pump::{Block, Feed, Pump};
use async_trait::async_trait;
use flumen_core::component::{Context, Describe, Intake, Source, SourcePromise, SourceSettings, Stop, until};
use flumen_core::limits::{BATCH_TARGET_BYTES, MAX_EVENT_BYTES};
use flumen_core::settings::{Check, Section};
use flumen_core::{Batch, Result, settings};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

const BATCHES_PER_SECOND: u64 = 20;
/// After a wait for room, no more than this is made up for.
const LONGEST_BURST: Duration = Duration::from_secs(1);

settings! {
    /// Makes events of one size as fast as they are taken. Each start counts from 0.
    pub struct Stress as "stress" | "org.apache.flume.source.StressSource" {
        /// The length of each body, whose bytes are all 0x7F.
        size: u64 = "size" or "500",
        /// Stop after this many events. A negative number is no limit.
        max_total: i64 = "maxTotalEvents" or "-1",
        /// Stop after this many events, rounded up to a multiple of `batchSize`. A negative number is no limit.
        max_successful: i64 = "maxSuccessfulEvents" or "-1",
        /// Only rounds `maxSuccessfulEvents`: batches are sized for speed.
        batch_size: NonZeroU64 = "batchSize" or "1",
        /// The most events in a second. 0 is no limit.
        rate: i64 = "maxEventsPerSecond" or "0",
    }
    unneeded {
        "backoffSleepIncrement" => "it never polls",
        "maxBackoffSleep" => "it never polls",
    }
}

impl Check for Stress {
    fn check(&self, section: &mut Section) {
        if self.size > MAX_EVENT_BYTES as u64 {
            section.error("size", format_args!("must be at most {MAX_EVENT_BYTES}"), "");
        }
    }
}

impl Describe for Stress {}

#[async_trait]
impl SourceSettings for Stress {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(Started(self.clone(), context)))
    }
}

struct Started(Stress, Context);

#[async_trait]
impl Source for Started {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self(Stress { size, max_total, max_successful, batch_size, rate }, context) = *self;
        let successful = u64::try_from(max_successful).map(|most| most.next_multiple_of(batch_size.get()));
        let left = u64::try_from(max_total).unwrap_or(u64::MAX).min(successful.unwrap_or(u64::MAX));
        let rate = u64::try_from(rate).ok().filter(|&rate| rate > 0);
        let at_once = (BATCH_TARGET_BYTES as u64 / (size + 16)).min(rate.unwrap_or(u64::MAX) / BATCHES_PER_SECOND);
        let line = [vec![0x7f; size as usize], vec![b'\n']].concat();
        let batch = Batch::from_lines(line.repeat(at_once.max(1) as usize));
        Pump::new(&context, intake).run(&mut Load { batch, left, rate, due: Instant::now(), stop: &stop }, None).await;
        stop.cancelled().await;
        Ok(())
    }
}

struct Load<'a> {
    batch: Batch,
    left: u64,
    rate: Option<u64>,
    due: Instant,
    stop: &'a Stop,
}

impl Feed for Load<'_> {
    async fn next(&mut self) -> Option<Block> {
        let count @ 1.. = self.left.min(self.batch.len() as u64) else { return None };
        if let Some(rate) = self.rate {
            until(self.stop, sleep_until(self.due)).await?;
            self.due += self.due.elapsed().saturating_sub(LONGEST_BURST);
            self.due += Duration::from_secs_f64(count as f64 / rate as f64);
        }
        self.left -= count;
        let events = if self.left == 0 { self.batch.part(0..count as usize) } else { self.batch.clone() };
        (!self.stop.is_cancelled()).then(|| events.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_rate_is_kept_and_a_long_wait_is_not_made_up_for() {
        let (batch, stop) = (Batch::from_bodies([""; 5]), Stop::new());
        let mut load = Load { batch, left: 1002, rate: Some(100), due: Instant::now(), stop: &stop };
        tokio::time::sleep(Duration::from_secs(60)).await;
        let (began, mut events) = (Instant::now(), 0);
        while let Some(block) = load.next().await {
            events += block.events.len();
        }
        assert_eq!((events, began.elapsed().as_secs()), (1002, 9));
    }
}
