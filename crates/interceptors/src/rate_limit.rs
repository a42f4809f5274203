use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::{Check, Section};
use flumen_core::{Batch, Result, settings};
use parking_lot::Mutex;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

settings! {
    /// Slows its source to a rate. It drops nothing.
    pub struct RateLimit as "rate_limit" {
        /// The most events in a second.
        events: Option<NonZeroU64> = "eventsPerSecond",
        /// The most bytes of bodies in a second.
        bytes: Option<NonZeroU64> = "bytesPerSecond",
    }
}

/// How far a source that was idle may run ahead.
const BURST: Duration = Duration::from_secs(1);
/// A batch is let through in parts that are each worth this long, so that a backlog flows evenly.
const STEP_SECONDS: f64 = 0.1;

impl RateLimit {
    fn seconds_for(&self, events: usize, bytes: usize) -> f64 {
        let seconds = |amount, rate: Option<NonZeroU64>| rate.map_or(0.0, |rate| amount as f64 / rate.get() as f64);
        seconds(events, self.events).max(seconds(bytes, self.bytes))
    }
}

impl Check for RateLimit {
    fn check(&self, section: &mut Section) {
        if self.events.is_none() && self.bytes.is_none() {
            section.error("eventsPerSecond", "is required", "set it, or bytesPerSecond");
        }
    }
}

impl Describe for RateLimit {}

impl InterceptorSettings for RateLimit {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(Limiter { rates: self.clone(), paid_at: Mutex::new(Instant::now()) }))
    }

    fn traits(&self) -> Traits {
        Traits { splits: true, ..Traits::PLAIN }
    }
}

struct Limiter {
    rates: RateLimit,
    /// When the rate will have caught up with all batches so far.
    paid_at: Mutex<Instant>,
}

impl Interceptor for Limiter {
    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let (rates, mut start) = (self.rates.clone(), 0);
        Parts::lazy(move |_| {
            let (mut end, mut bytes) = (start, 0);
            while end < batch.len() && rates.seconds_for(end - start, bytes) < STEP_SECONDS {
                (end, bytes) = (end + 1, bytes + batch.body(end).len());
            }
            (start < end).then(|| batch.part(std::mem::replace(&mut start, end)..end))
        })
    }

    fn pause(&self, batch: &Batch) -> Duration {
        let cost = self.rates.seconds_for(batch.len(), batch.body_bytes(0..batch.len()));
        let (now, mut paid_at) = (Instant::now(), self.paid_at.lock());
        *paid_at = now.max(*paid_at) + Duration::from_secs_f64(cost);
        paid_at.saturating_duration_since(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, problems};

    #[test]
    fn a_backlog_is_cut_into_tenths_of_a_second() {
        let out = Rig::of::<RateLimit>("eventsPerSecond = 20").run(["a", "b", "c", "d", "e"]);
        assert_eq!(out.events(), ["a", "b", "c", "d", "e"]);
        assert_eq!(out.parts.iter().map(Batch::len).collect::<Vec<_>>(), [2, 2, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_stricter_rate_holds_and_idling_earns_one_second() {
        let rig = Rig::of::<RateLimit>("eventsPerSecond = 100\n bytesPerSecond = 1000");
        let pause = |events, len| rig.interceptor.pause(&Batch::from_bodies(vec![vec![0; len]; events])).as_millis();
        assert_eq!([pause(50, 1), pause(50, 1), pause(50, 1), pause(1, 2000)], [0, 0, 500, 2500]);
        tokio::time::advance(Duration::from_secs(3600)).await;
        assert_eq!([pause(100, 1), pause(100, 1)], [0, 1000]);
        assert_eq!(problems::<RateLimit>(""), ["eventsPerSecond is required"]);
    }
}
