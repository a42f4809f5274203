//! Reads the components' figures into a snapshot.

use crate::arrivals::Arrivals;
use crate::links::Links;
use crate::model::*;
use flumen_agent::View;
use flumen_core::Env;
use flumen_core::plan::{Ends, PlannedChannel};
use flumen_core::stats::{self, Metric, Stats, Timing};
use std::collections::{BTreeMap, BTreeSet};
use tokio::time::Instant;

/// Five seconds, with both ends.
const WINDOW_SAMPLES: usize = 6;
const MOST_OPEN_FILES: usize = 100;
const LONGEST_TEXT: usize = 600;
const ERRORS: [Metric; 5] = [
    stats::EVENT_READ_FAIL,
    stats::CHANNEL_WRITE_FAIL,
    stats::GENERIC_PROCESSING_FAIL,
    stats::EVENT_WRITE_FAIL,
    stats::CHANNEL_READ_FAIL,
];

pub struct Sampler {
    env: Env,
    host: String,
    started: Instant,
    /// Oldest first.
    recent: Vec<Snapshot>,
    /// By channel: of all its events, and of those that no open file holds.
    arrivals: BTreeMap<String, [Arrivals; 2]>,
    links: Links,
}

/// Without secrets, and of bounded length.
pub fn safe(text: &str) -> String {
    let text = flumen_config::without_secrets(text);
    text[..text.floor_char_boundary(LONGEST_TEXT)].into()
}

impl Sampler {
    pub fn new(env: Env) -> Self {
        let host = env.machine.host_name();
        let (recent, arrivals, links) = Default::default();
        Self { env, host, started: Instant::now(), recent, arrivals, links }
    }

    /// Stands in for the samples of a rest, which would have been like the last. Otherwise the first rates after it
    /// would be spread over all of it.
    pub fn pass_over(&mut self, seconds: f64) {
        let last = self.recent.pop().expect("a rest follows a sample");
        self.recent = (0..WINDOW_SAMPLES - 1).rev().map(|before| last.later(seconds - before as f64)).collect();
    }

    /// All but the collectors.
    pub fn sample(&mut self, view: &View) -> Snapshot {
        if self.recent.len() == WINDOW_SAMPLES {
            self.recent.remove(0);
        }
        let (plan, uptime) = (&view.plan, self.started.elapsed().as_secs_f64());
        let present = BTreeSet::from_iter(plan.channels.iter().map(|channel| &channel.name));
        self.arrivals.retain(|name, _| present.contains(name));
        let sources = plan.sources.iter().map(|it| (it.type_name, it.settings.place())).zip(&view.sources);
        let channels = plan.channels.iter().map(|it| (it.type_name, it.settings.place()));
        let sinks = plan.sinks.iter().map(|it| (it.type_name, it.settings.place())).zip(&view.sinks);
        let all = sources.chain(channels.zip(view.channels.iter().map(|it| &it.stats))).chain(sinks);
        let components = all.map(|((type_name, place), stats)| Component {
            type_name: type_name.into(),
            place: safe(&place),
            ..self.component(stats, uptime)
        });
        let components = components.collect();
        let flow = |(channel, ends): (&PlannedChannel, Ends)| Flow {
            channel: channel.name.clone(),
            sources: ends.sources.iter().map(|&at| plan.sources[at].name.clone()).collect(),
            sinks: ends.sinks.iter().map(|&at| plan.sinks[at].name.clone()).collect(),
        };
        self.recent.push(Snapshot {
            agent: plan.agent.clone(),
            host: self.host.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            config_hash: plan.hash.clone(),
            at_ms: self.env.now_ms(),
            uptime_seconds: uptime,
            last_reload: view.last_reload.as_ref().map(|reload| Reload {
                at_ms: reload.at_ms,
                error: reload.outcome.as_ref().err().map(|error| safe(error)),
            }),
            unfinished_reload: view.unfinished.iter().map(|part| safe(part)).collect(),
            flows: plan.channels.iter().zip(plan.ends()).map(flow).collect(),
            components,
            links: self.links.sample(self.env.net.sockets()),
            ..Snapshot::default()
        });
        let findings = crate::diagnose(&self.recent);
        let now = self.recent.last_mut().expect("it was just added");
        now.findings = findings;
        now.clone()
    }

    fn component(&mut self, stats: &Stats, uptime: f64) -> Component {
        let (role, name, values) = (stats.role(), stats.name(), stats.values());
        let value = |metric| values.get(&metric).copied();
        let count = |metric| value(metric).unwrap_or(0);
        let events = count(match role {
            Role::Source => stats::EVENT_ACCEPTED,
            Role::Channel => stats::EVENT_PUT_SUCCESS,
            Role::Sink => stats::EVENT_DRAIN_SUCCESS,
        });
        let earlier = self.recent.iter().filter_map(|it| Some((uptime - it.uptime_seconds, it.component(role, name)?)));
        let earlier: Vec<_> = earlier.collect();
        let fill = (role == Role::Channel).then(|| {
            let (events, taken) = (count(stats::CHANNEL_SIZE), count(stats::EVENT_TAKE_SUCCESS));
            let share = |part: u64, whole: u64| if whole == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) };
            let capacity = count(stats::CHANNEL_CAPACITY);
            let by_bytes = share(count(stats::CHANNEL_BYTES), count(stats::CHANNEL_BYTE_CAPACITY));
            let held = count(stats::CHANNEL_HELD).min(events);
            let [all, unheld] = self.arrivals.entry(name.into()).or_default();
            let fill = Fill {
                events,
                capacity,
                fraction: share(value(stats::CHANNEL_WAITING).unwrap_or(events), capacity).max(by_bytes),
                taken,
                oldest_seconds: all.oldest_age(uptime, taken, events),
                held,
                behind_seconds: unheld.oldest_age(uptime, taken + held, events - held),
                disk_room_bytes: value(stats::DISK_ROOM),
                ..Fill::default()
            };
            with_trend(fill, &earlier)
        });
        let open_file = |file: stats::FileFacts| OpenFile {
            path: safe(&file.path),
            bytes: file.bytes,
            open_seconds: file.opened.elapsed().as_secs_f64(),
        };
        Component {
            events,
            rate: earlier.first().map_or(0.0, |(ago, then)| events.saturating_sub(then.events) as f64 / ago.max(1.0)),
            errors: ERRORS.into_iter().map(count).sum(),
            fault: stats
                .fault()
                .map(|(message, lasted)| Fault { message: safe(&message), seconds: lasted.as_secs_f64() }),
            doing: stats.activities().first().map(|(what, _)| safe(what)),
            marker: stats.marks().lock().held_back.as_deref().map(safe),
            restraint: stats.restraint().map(|(to, lasted)| Restrained { to, seconds: lasted.as_secs_f64() }),
            fill,
            lag_bytes: value(stats::UNREAD_BYTES),
            lag_events: value(stats::CONSUMER_LAG),
            dead_letters: count(stats::DEAD_LETTERED),
            dead_letter_bytes: count(stats::DEAD_LETTER_BYTES),
            waits: stats.timings().iter().map(waits).collect(),
            open_files: stats.open_files(MOST_OPEN_FILES).into_iter().map(open_file).collect(),
            next_tier: (role == Role::Sink).then(|| crate::reports::next_tier(stats)).flatten(),
            ..Component::new(role, name)
        }
    }
}

/// Adds what follows from the channel's earlier samples, each given with how long ago it was.
fn with_trend(now: Fill, earlier: &[(f64, &Component)]) -> Fill {
    let fills: Vec<_> =
        earlier.iter().filter_map(|(ago, channel)| Some((ago.max(1.0), channel.fill.as_ref()?))).collect();
    let Some(&(ago, first)) = fills.first() else { return now };
    // A level that goes up and down foretells nothing, so only its last steady rise counts.
    let mut next = now.events;
    let rise = fills.iter().rev().take_while(|it| it.1.events <= std::mem::replace(&mut next, it.1.events)).count();
    let rise = &fills[fills.len() - rise..];
    let runs_out = |room: fn(&Fill) -> Option<f64>| {
        let left = room(&now).filter(|&left| rise.len() > 1 && now.behind_seconds >= 1.0 && left > 0.0)?;
        // From the last sample before it began to shrink.
        let (ago, then) = rise.iter().take_while(|it| room(it.1) == room(rise[0].1)).last()?;
        Some(room(then)? - left).filter(|&used| used > 0.0).map(|used| left / used * ago)
    };
    Fill {
        take_rate: now.taken.saturating_sub(first.taken) as f64 / ago,
        full_in_seconds: runs_out(|fill| Some(1.0 - fill.fraction)),
        disk_full_in_seconds: runs_out(|fill| fill.disk_room_bytes.map(|bytes| bytes as f64)),
        ..now
    }
}

fn waits(timing: &Timing) -> Waits {
    Waits {
        peer: timing.peer,
        step: timing.step.into(),
        address: safe(&timing.address),
        counts: timing.counts.into(),
        total_seconds: timing.total().as_secs_f64(),
        usual_seconds: timing.usual().map(|it| it.as_secs_f64()),
        waiting_seconds: timing.waiting().map(|it| it.as_secs_f64()),
        busy_seconds: timing.busy().as_secs_f64(),
        unused_seconds: timing.unused_for().as_secs_f64(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trend(levels: [u64; 4]) -> Fill {
        let fill = |events: u64| Fill {
            events,
            fraction: events as f64 / 1024.0,
            behind_seconds: 3.0,
            disk_room_bytes: Some(10_000 - 10 * events),
            ..Fill::default()
        };
        let channels =
            levels.map(|events| Component { fill: Some(fill(events)), ..Component::new(Role::Channel, "c") });
        with_trend(fill(levels[3]), &[(3.0, &channels[0]), (2.0, &channels[1]), (1.0, &channels[2])])
    }

    #[test]
    fn a_rising_channel_is_full_at_the_rate_since_it_began_to_rise() {
        let rising = trend([0, 0, 128, 256]);
        assert_eq!((rising.full_in_seconds, rising.disk_full_in_seconds), (Some(6.0), Some(5.8125)));
        assert_eq!(trend([50, 0, 128, 256]).full_in_seconds, Some(6.0));
        assert_eq!([trend([0, 500, 100, 256]).full_in_seconds, trend([256; 4]).full_in_seconds], [None, None]);
    }
}
