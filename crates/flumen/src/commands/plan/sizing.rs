//! The arithmetic of `flumen plan`.

use crate::control::Rolling;
use serde::Serialize;

/// A memory channel may take a quarter of the agent's memory.
const MEMORY_FOR_EACH_BYTE: f64 = 4.0;
/// What a channel keeps beside each body, at most: its span, and its line's end.
const BYTES_BESIDE_EVENT: f64 = 9.0;
/// Above it, a file channel is proposed.
const MOST_IN_MEMORY: f64 = 256e6;
/// The default `minimumRequiredSpace`, and a log file at each end of the backlog that is partly spent.
const DISK_RESERVE: f64 = ((500 + 2 * 64) << 20) as f64;
/// HDFS's usual block.
pub const GOOD_FILE: f64 = (128 << 20) as f64;
const SMALL_FILE: f64 = GOOD_FILE / 8.0;
/// Longer than this, readers are kept waiting for too long.
const LONGEST_ROLL: f64 = 3600.0;

/// Rates are events a second, and times seconds.
#[derive(Debug, Default, Serialize)]
pub struct Load {
    pub event_bytes: f64,
    /// Into the whole tier.
    pub rate: f64,
    pub peak: f64,
    pub peak_seconds: f64,
    pub outage_seconds: f64,
    pub catch_up_seconds: f64,
    /// Out of one agent. Where it is unknown, the sinks are taken to keep up with the usual rate and no more.
    pub sink_rate: Option<f64>,
    pub agents: Option<u64>,
    pub headroom_percent: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelType {
    Memory,
    File,
    Kafka,
}

/// Of each agent's channel.
#[derive(Debug, Serialize)]
pub struct Sizing {
    pub agents: u64,
    /// The fewest that keep up, and catch up in time.
    pub agents_needed: Option<u64>,
    /// The fewest for which the peak makes no backlog.
    pub agents_for_peak: Option<u64>,
    pub capacity: u64,
    pub backlog_bytes: u64,
    /// `None` if the backlog is never known to clear.
    pub catch_up_seconds: Option<f64>,
    pub channel_type: ChannelType,
    /// What the agent must have, with a memory channel.
    pub memory_bytes: u64,
    /// With a file channel.
    pub disk_bytes: u64,
}

impl Load {
    /// A channel that keeps its events on a disk keeps its type.
    pub fn sizing(&self, present: ChannelType) -> Sizing {
        let Self { rate, peak, peak_seconds, outage_seconds: outage, .. } = *self;
        // At worst the peak falls within the outage, and what is left of it follows at once.
        let peak_within = peak_seconds.min(outage);
        let of_outage = rate * outage + (peak - rate) * peak_within;
        let peak_after = peak_seconds - peak_within;
        let agents_needed = self.sink_rate.map(|sink| {
            let owed = of_outage + (peak - rate) * peak_after.min(self.catch_up_seconds);
            let to_catch_up = if outage > 0.0 { owed / self.catch_up_seconds } else { 0.0 };
            // Sinks that only match the usual rate would never clear a backlog.
            whole((rate + to_catch_up) / sink).max((rate / sink + 1.0) as u64)
        });
        let agents = self.agents.or(agents_needed).unwrap_or(1);
        let drain = self.sink_rate.map_or(rate, |sink| sink * agents as f64);
        let backlog = of_outage + (peak - drain).max(0.0) * peak_after;
        // From the end of the outage, or else of the peak.
        let catch_up = match of_outage + (peak - drain) * peak_after {
            _ if outage == 0.0 => backlog / (drain - rate),
            left if left < 0.0 => of_outage / (drain - peak),
            left => peak_after + left / (drain - rate),
        };
        let capacity = whole(backlog / agents as f64 * (1.0 + self.headroom_percent / 100.0));
        let stored = capacity as f64 * (self.event_bytes + BYTES_BESIDE_EVENT);
        Sizing {
            agents,
            agents_needed,
            agents_for_peak: self.sink_rate.map(|sink| whole(peak / sink)),
            capacity,
            backlog_bytes: whole(capacity as f64 * self.event_bytes),
            catch_up_seconds: (drain > rate).then_some(catch_up),
            channel_type: match present {
                ChannelType::Memory if outage > 0.0 || stored > MOST_IN_MEMORY => ChannelType::File,
                present => present,
            },
            memory_bytes: whole(stored * MEMORY_FOR_EACH_BYTE),
            disk_bytes: whole(stored + DISK_RESERVE),
        }
    }
}

/// Rounds up, but not for the sake of a rounding error.
fn whole(number: f64) -> u64 {
    (number - 1e-6).ceil() as u64
}

/// A sink of each agent that writes files.
pub struct Writer {
    pub sink: String,
    pub rolling: Rolling,
    /// The files over which an agent's events are spread at one time.
    pub open_files: f64,
    /// Those that share them evenly, this one among them.
    pub sinks: f64,
    pub compression: f64,
}

#[derive(Debug, Serialize)]
pub struct Files {
    pub sink: String,
    pub bytes: u64,
    pub seconds: f64,
    pub closed_by: &'static str,
    /// Of the whole tier.
    pub per_day: u64,
    pub are_small: bool,
    /// For small files: keys of the sink that make them larger, and the size that those give.
    pub better_keys: Vec<(String, u64)>,
    pub better_bytes: Option<u64>,
}

impl Writer {
    /// `None` if its files are never closed.
    pub fn files(&self, load: &Load, agents: u64) -> Option<Files> {
        let Rolling { prefix, seconds, bytes, events } = &self.rolling;
        let all_files = self.open_files * agents as f64;
        let of_peak = load.sink_rate.map_or(load.peak, |sink| load.peak.min(sink * agents as f64));
        let rate = if load.rate > 0.0 { load.rate } else { of_peak } / all_files;
        let limits = [
            ("rollInterval", seconds * rate),
            ("rollSize", bytes.unwrap_or(0.0) / load.event_bytes),
            ("rollCount", events.unwrap_or(0.0)),
        ];
        let (closed_by, held) = limits.into_iter().filter(|it| it.1 > 0.0).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let (held, stored) = (whole(held).max(1) as f64, load.event_bytes / self.compression);
        let are_small = held * stored < SMALL_FILE;

        let interval = (GOOD_FILE / (rate * stored)).ceil().clamp(1.0, LONGEST_ROLL);
        let better_bytes = Some(interval * rate * stored).filter(|&it| are_small && it > 2.0 * held * stored);
        let keys = [
            ("rollInterval", Some(interval)),
            ("rollSize", bytes.and(Some(0.0))),
            ("rollCount", events.and(Some(0.0))),
        ];
        let key = |(name, value): (_, Option<f64>)| Some((format!("{prefix}{name}"), better_bytes.and(value)? as u64));
        Some(Files {
            sink: self.sink.clone(),
            bytes: whole(held * stored),
            seconds: held / rate,
            closed_by,
            per_day: whole(86_400.0 * rate / held * all_files / self.sinks),
            are_small,
            better_keys: keys.into_iter().filter_map(key).collect(),
            better_bytes: better_bytes.map(whole),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays the seconds through, with the peak at each time around the outage.
    fn highest_backlog(load: &Load, drain: f64) -> f64 {
        let play = |peak_start: i32| {
            let is_within = |second, start, seconds: f64| (start..start + seconds as i32).contains(&second);
            let step = |held: &mut f64, second| {
                *held += if is_within(second, peak_start, load.peak_seconds) { load.peak } else { load.rate };
                *held = (*held - if is_within(second, 0, load.outage_seconds) { 0.0 } else { drain }).max(0.0);
                Some(*held)
            };
            (-50..100).scan(0.0, step).fold(0.0, f64::max)
        };
        (-50..50).map(play).fold(0.0, f64::max)
    }

    #[test]
    fn the_capacity_is_the_highest_backlog_wherever_the_peak_falls() {
        for seed in 0..200 {
            let mut chance = fastrand::Rng::with_seed(seed);
            let mut up_to = |most| f64::from(chance.u32(0..=most));
            let (rate, sink) = (up_to(1000), 1.0 + up_to(1000));
            let load = Load {
                event_bytes: 100.0,
                rate,
                peak: rate + up_to(3000),
                peak_seconds: up_to(40),
                outage_seconds: up_to(40) * up_to(1),
                catch_up_seconds: 1.0 + up_to(100),
                sink_rate: Some(sink),
                ..Load::default()
            };
            let Sizing { agents, capacity, catch_up_seconds, .. } = load.sizing(ChannelType::Memory);
            let highest = highest_backlog(&load, sink * agents as f64);
            assert_eq!(capacity, whole(highest / agents as f64), "{load:?}");
            let catch_up = catch_up_seconds.expect("the agents keep up");
            assert!(load.outage_seconds == 0.0 || catch_up <= load.catch_up_seconds + 1e-6, "{load:?}");
        }
    }

    #[test]
    fn a_peak_that_outlasts_the_outage_slows_the_catching_up() {
        let load = |agents| Load {
            rate: 1000.0,
            peak: 10_000.0,
            peak_seconds: 3600.0,
            outage_seconds: 600.0,
            catch_up_seconds: 600.0,
            sink_rate: Some(1000.0),
            agents,
            ..Load::default()
        };
        let sized = [None, Some(11)].map(|agents| load(agents).sizing(ChannelType::File));
        assert_eq!(sized.map(|it| (it.agents, it.catch_up_seconds)), [(20, Some(600.0)), (11, Some(3300.0))]);
    }
}
