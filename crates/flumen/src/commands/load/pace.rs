//! When events are due, and the loop that sends them then.

use super::events::{Generator, MOST_EVENTS, Run};
use crate::quantity::{self, Rate};
use flumen_core::component::Stop;
use flumen_core::limits::MIB;
use flumen_core::{Env, Error, Result};
use serde::Serialize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const DEFAULT_SECONDS: f64 = 30.0;
/// A rate is held while no event is later than this.
const LATE_SECONDS: f64 = 1.0;
const PAUSE: Duration = Duration::from_millis(5);
const BYTES_AT_ONCE: usize = MIB;

#[derive(clap::Args)]
#[command(next_help_heading = "The load")]
#[group(skip)]
pub struct Args {
    /// Events a second (5000, 5k), or bytes (15MB/s)
    #[arg(long, value_parser = quantity::rate, conflicts_with = "check")]
    #[arg(required_unless_present_any = ["peak", "flat_out", "check"])]
    rate: Option<Rate>,
    /// The rate in a burst. The run begins with one
    #[arg(long, value_name = "RATE", value_parser = quantity::rate, requires = "peak_for", conflicts_with = "check")]
    peak: Option<Rate>,
    /// How long a burst lasts
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds, requires = "peak")]
    peak_for: Option<f64>,
    /// From the start of one burst to that of the next [default: there is only one]
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds, requires = "peak")]
    peak_every: Option<f64>,
    /// As fast as the events are taken
    #[arg(long, conflicts_with_all = ["rate", "peak", "check"])]
    flat_out: bool,
    /// Stop after this time [default: 30s, or with --events no limit]
    #[arg(long = "for", value_name = "TIME", value_parser = quantity::seconds, conflicts_with = "check")]
    seconds: Option<f64>,
    /// Stop after so many
    #[arg(long, value_name = "COUNT", conflicts_with = "check")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MOST_EVENTS))]
    events: Option<u64>,
}

/// Rates are events a second.
pub struct Pace {
    /// `None` is flat out.
    rates: Option<(f64, f64)>,
    peak_seconds: f64,
    period_seconds: f64,
    seconds: f64,
    events: u64,
}

/// Log files, or a port.
pub trait Target: Send {
    /// Adds the lines to `taken`. After an error, that counts those which are certain to have arrived.
    fn send(&mut self, lines: Vec<u8>, taken: &AtomicU64) -> Result<()>;

    /// Waits until that is so of all.
    fn finish(&mut self, _taken: &AtomicU64) -> Result<()> {
        Ok(())
    }

    /// Returns how often events were sent again.
    fn close(self: Box<Self>) -> u64 {
        0
    }
}

#[derive(Serialize)]
pub struct Sent {
    pub events: u64,
    pub event_bytes: usize,
    pub seconds: f64,
    /// From then until the receiver had confirmed all.
    pub confirm_seconds: f64,
    pub rate: f64,
    /// The mean, with the bursts. Flat out has none.
    pub wanted_rate: Option<f64>,
    pub held: Option<bool>,
    pub most_events_behind: u64,
    pub resends: u64,
    /// What ended it early.
    pub error: Option<String>,
}

impl Args {
    pub fn pace(&self, event_bytes: usize) -> Result<Pace> {
        let in_events = |rate: Rate| rate.in_events(event_bytes as f64);
        let (rate, peak) = (self.rate.map_or(0.0, in_events), self.peak.map_or(0.0, in_events));
        let pace = Pace {
            rates: (!self.flat_out).then_some((rate, peak)),
            peak_seconds: self.peak_for.unwrap_or(0.0),
            period_seconds: self.peak_every.unwrap_or(f64::MAX),
            seconds: self.seconds.unwrap_or(if self.events.is_some() { 1e15 } else { DEFAULT_SECONDS }),
            events: self.events.unwrap_or(MOST_EVENTS),
        };
        let mistake = if pace.period_seconds <= pace.peak_seconds {
            "--peak-every must be longer than --peak-for"
        } else if self.peak.is_some() && peak < rate {
            "--peak must be at least --rate"
        } else if pace.seconds == 0.0 || pace.due(pace.seconds) == 0 {
            "not one event is due in that time at that rate"
        } else if self.seconds.is_none() && self.events.is_some_and(|events| pace.due(pace.seconds) < events) {
            "one burst does not make that many --events; add --rate or --peak-every"
        } else {
            return Ok(pace);
        };
        Err(Error::retry(mistake))
    }
}

impl Pace {
    pub fn top_rate(&self) -> f64 {
        self.rates.map_or(f64::MAX, |(rate, peak)| rate.max(peak))
    }

    /// How many events should have been sent by then.
    fn due(&self, seconds: f64) -> u64 {
        let Some((rate, peak)) = self.rates else { return self.events };
        let seconds = seconds.clamp(0.0, self.seconds);
        let bursts = (seconds / self.period_seconds).floor();
        let at_peak = bursts * self.peak_seconds + (seconds - bursts * self.period_seconds).min(self.peak_seconds);
        ((peak * at_peak + rate * (seconds - at_peak)).round() as u64).min(self.events)
    }

    /// The same without limits, as a mean rate.
    fn wanted_rate(&self, seconds: f64) -> f64 {
        let seconds = seconds.clamp(1e-3, self.seconds.max(1e-3));
        Self { events: u64::MAX, ..*self }.due(seconds) as f64 / seconds
    }

    /// Blocks. Events that are late are made up for, until the time is over.
    pub fn send(&self, run: Run, mut target: Box<dyn Target>, taken: &AtomicU64, stop: &Stop) -> Sent {
        let (generator, env, is_paced) = (Generator::new(run), Env::real(), self.rates.is_some());
        let at_once = (BYTES_AT_ONCE / run.event_bytes) as u64;
        let end = self.seconds + if is_paced { LATE_SECONDS } else { 0.0 };
        let (start, mut held, mut behind, mut error) = (Instant::now(), true, 0, None);
        let now = || start.elapsed().as_secs_f64();
        while error.is_none() && !stop.is_cancelled() {
            let (seconds, sent) = (now(), taken.load(Relaxed));
            let due = self.due(seconds);
            if sent == self.events || seconds >= if sent < due { end } else { self.seconds } {
                break;
            } else if sent < due {
                error = target.send(generator.lines(sent..due.min(sent + at_once), env.now_ms()), taken).err();
                held &= sent >= self.due(now() - LATE_SECONDS);
                behind = behind.max(self.due(now()) - taken.load(Relaxed));
            }
            if due <= sent + at_once {
                std::thread::sleep(PAUSE);
            }
        }
        let (seconds, events) = (now(), taken.load(Relaxed));
        held &= error.is_none() && (stop.is_cancelled() || events >= self.due(seconds));
        let error = error.or_else(|| target.finish(taken).err());
        Sent {
            events: taken.load(Relaxed),
            event_bytes: run.event_bytes,
            seconds,
            confirm_seconds: now() - seconds,
            rate: events as f64 / seconds,
            wanted_rate: is_paced.then(|| self.wanted_rate(seconds)),
            held: is_paced.then_some(held),
            most_events_behind: if is_paced { behind } else { 0 },
            resends: target.close(),
            error: error.map(|error| error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_come_at_the_start_of_each_period() {
        let rates = Some((10.0, 1000.0));
        let pace = Pace { rates, peak_seconds: 2.0, period_seconds: 10.0, seconds: 21.0, events: MOST_EVENTS };
        assert_eq!(
            [-1.0, 1.0, 2.0, 10.0, 11.0, 20.0, 99.0].map(|it| pace.due(it)),
            [0, 1000, 2000, 2080, 3080, 4160, 5160]
        );
        assert_eq!(Pace { period_seconds: f64::MAX, ..pace }.due(21.0), 2190);
        assert_eq!(Pace { events: 1500, ..pace }.due(5.0), 1500);
        assert_eq!(Pace { peak_seconds: 0.1, period_seconds: 0.2, ..pace }.due(1.0), 505);
    }
}
