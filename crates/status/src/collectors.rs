//! The agents that send to this one, remembered for a week and across restarts.

use crate::{Collector, TARGET, WEEK_MS};
use bytes::Bytes;
use flumen_core::stats::Stats;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

pub const FILE_NAME: &str = "collectors.json";
const VERSION: u32 = 1;
const MOST_COLLECTORS: usize = 10_000;
const LONGEST_NAME: usize = 255;
/// A collector that is only connecting anew is back sooner.
const SILENCE_SECONDS: f64 = 8.0;
const RATE_SAMPLES: usize = 5;
const SOONEST_SAVE_SECONDS: f64 = 5.0;
/// Bounds how old `last_seen_ms` is after a crash.
const LATEST_SAVE_SECONDS: f64 = 3600.0;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    collectors: Vec<Collector>,
}

/// Host, agent, instance, sink, and the source here.
type Key = [String; 5];

#[derive(Default)]
pub struct Collectors {
    /// Each with the uptime at which it was last connected.
    known: BTreeMap<Key, (Collector, f64)>,
    /// By source and number.
    connections: BTreeMap<(String, u64), Connection>,
    is_changed: bool,
    saved: Option<f64>,
    /// The file is a newer flumen's.
    is_read_only: bool,
}

#[derive(Default)]
struct Connection {
    report: Bytes,
    collector: Option<Collector>,
    /// Uptime and events at the last few samples.
    counts: VecDeque<(f64, u64)>,
}

fn key(it: &Collector) -> Key {
    [&it.host, &it.agent, &it.instance, &it.sink, &it.source].map(String::clone)
}

impl Collectors {
    /// Adds those that an earlier process saved.
    pub fn restore(&mut self, file: &[u8]) {
        let stored = serde_json::from_slice::<serde_json::Value>(file);
        let version = stored.iter().find_map(|it| it["version"].as_u64()).unwrap_or(0);
        if version > u64::from(VERSION) {
            self.is_read_only = true;
            log::warn!(target: TARGET, "{FILE_NAME} has version {version}, of a newer flumen, and is left alone");
            return;
        }
        match stored.and_then(Stored::deserialize) {
            Ok(Stored { collectors, .. }) => {
                for collector in collectors {
                    self.known.entry(key(&collector)).or_insert((collector, 0.0));
                }
            }
            Err(error) => {
                log::warn!(target: TARGET, "{FILE_NAME} is damaged ({error}); silent collectors are forgotten")
            }
        }
    }

    pub fn sample(&mut self, sources: &[Stats], at_ms: i64, uptime: f64) -> Vec<Collector> {
        let mut before = std::mem::take(&mut self.connections);
        self.known.values_mut().for_each(|(collector, _)| collector.rate = 0.0);
        for source in sources {
            for neighbour in source.neighbours() {
                let id = (source.name().to_owned(), neighbour.connection);
                let mut connection = before.remove(&id).unwrap_or_default();
                if connection.report != neighbour.report {
                    connection.collector = read(&neighbour.report, source.name(), neighbour.address);
                    connection.report = neighbour.report;
                }
                connection.counts.push_back((uptime, neighbour.events));
                let (then, events_then) = connection.counts[0];
                if connection.counts.len() > RATE_SAMPLES {
                    connection.counts.pop_front();
                }
                if let Some(reported) = &connection.collector {
                    let rate = (neighbour.events - events_then) as f64 / (uptime - then).max(1.0);
                    self.saw(Collector { rate, last_seen_ms: at_ms, is_silent: false, ..reported.clone() }, uptime);
                }
                self.connections.insert(id, connection);
            }
        }
        self.known.retain(|_, (collector, connected)| {
            if !collector.is_silent && uptime - *connected >= SILENCE_SECONDS {
                (collector.is_silent, self.is_changed) = (true, true);
            }
            at_ms.saturating_sub(collector.last_seen_ms) < WEEK_MS
        });
        self.list()
    }

    /// Whether time alone can make none of them silent, and none waits to be saved.
    pub fn are_calm(&self, uptime: f64) -> bool {
        let is_settled = |(collector, connected): &(Collector, f64)| {
            (collector.is_silent || *connected == uptime) && collector.rate == 0.0
        };
        (!self.is_changed || self.is_read_only) && self.known.values().all(is_settled)
    }

    /// They were calm, and those that were connected have stayed so for this long.
    pub fn pass_over(&mut self, seconds: f64) {
        for (collector, connected) in self.known.values_mut().filter(|(collector, _)| !collector.is_silent) {
            *connected += seconds;
            collector.last_seen_ms += (seconds * 1000.0) as i64;
        }
        self.connections.values_mut().flat_map(|it| &mut it.counts).for_each(|(uptime, _)| *uptime += seconds);
    }

    fn saw(&mut self, collector: Collector, uptime: f64) {
        let key = key(&collector);
        if self.known.len() >= MOST_COLLECTORS && !self.known.contains_key(&key) {
            return;
        }
        let is_same = |(known, _): &(Collector, f64)| !known.is_silent && known.config_hash == collector.config_hash;
        self.is_changed |= !self.known.get(&key).is_some_and(is_same);
        self.known.insert(key, (collector, uptime));
    }

    fn list(&self) -> Vec<Collector> {
        self.known.values().map(|(collector, _)| collector.clone()).collect()
    }

    /// The file's contents, if it is time to write it.
    pub fn take_unsaved(&mut self, uptime: f64, is_last: bool) -> Option<Vec<u8>> {
        let period = if self.is_changed { SOONEST_SAVE_SECONDS } else { LATEST_SAVE_SECONDS };
        let is_due = is_last || self.saved.is_none_or(|saved| uptime - saved >= period);
        let has_news = self.is_changed || self.known.values().any(|(collector, _)| !collector.is_silent);
        (is_due && has_news && !self.is_read_only).then(|| {
            (self.saved, self.is_changed) = (Some(uptime), false);
            serde_json::to_vec(&Stored { version: VERSION, collectors: self.list() }).expect("they are valid JSON")
        })
    }
}

fn read(report: &[u8], source: &str, address: String) -> Option<Collector> {
    let it = Collector { source: source.into(), address, ..serde_json::from_slice(report).ok()? };
    let texts = [&it.agent, &it.host, &it.sink, &it.instance, &it.version, &it.config_hash];
    texts.iter().all(|text| text.len() <= LONGEST_NAME).then_some(it)
}

#[cfg(test)]
mod tests {
    use super::*;
    use flumen_core::stats::Role;

    #[test]
    fn a_collector_that_connects_anew_after_a_rest_is_not_silent() {
        let (sources, mut collectors) = ([Stats::new(Role::Source, "r1")], Collectors::default());
        let neighbour = sources[0].neighbour("10.0.0.7".into());
        neighbour.reported(r#"{"agent":"a1"}"#.into());
        collectors.sample(&sources, 0, 0.0);
        assert!(!collectors.are_calm(0.0) && collectors.take_unsaved(0.0, false).is_some() && collectors.are_calm(0.0));
        drop(neighbour);
        collectors.pass_over(49.0);
        let listed = collectors.sample(&sources, 50_000, 50.0);
        assert_eq!((listed[0].is_silent, listed[0].last_seen_ms, collectors.are_calm(50.0)), (false, 49_000, false));
    }

    #[test]
    fn a_collector_that_left_is_silent_after_a_restart_and_forgotten_after_a_week() {
        let (sources, mut collectors) = ([Stats::new(Role::Source, "r1")], Collectors::default());
        let (neighbour, stranger) = (sources[0].neighbour("10.0.0.7".into()), sources[0].neighbour("10.0.0.8".into()));
        neighbour.reported(r#"{"agent":"a1","host":"web-7","newer":1}"#.into());
        stranger.reported("not JSON".into());
        collectors.sample(&sources, 0, 0.0);
        neighbour.sent(1000);
        let listed = collectors.sample(&sources, 2000, 2.0);
        assert_eq!((listed.len(), &*listed[0].host, listed[0].rate), (1, "web-7", 500.0));

        let mut restarted = Collectors::default();
        restarted.restore(&collectors.take_unsaved(2.0, false).unwrap());
        assert_eq!(collectors.take_unsaved(600.0, false), None);
        assert!(!restarted.sample(&[], 9000, 1.0)[0].is_silent);
        let silent = &restarted.sample(&[], 19_000, 11.0)[0];
        assert_eq!((silent.is_silent, silent.last_seen_ms, silent.rate), (true, 2000, 0.0));
        assert_eq!(restarted.sample(&[], 2000 + WEEK_MS, 12.0), []);
    }
}
