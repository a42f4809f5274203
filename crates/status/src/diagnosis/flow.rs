//! How a flow's channel stands, and what that means when no component is at fault.

use super::Verdict;
use super::window::Window;
use crate::words::{count, events, span};
use crate::{Cause, Component, Fill, Finding, Flow, Peer, Role};

/// Sinks checkpoint each second, so a healthy flow has events that old.
const BEHIND_SECONDS: f64 = 1.9;
const NOTABLE_FRACTION: f64 = 0.1;
/// Longer than any cause needs to be found.
const STUCK_SECONDS: f64 = 15.0;
const LONGEST_BURST_SECONDS: f64 = 600.0;

pub struct Backlog<'a> {
    window: &'a Window<'a>,
    flow: &'a Flow,
    channel: &'a Component,
    fill: &'a Fill,
    /// A source spends much of its time waiting for room.
    is_pressed: bool,
}

impl<'a> Backlog<'a> {
    pub fn of(window: &'a Window<'a>, flow: &'a Flow) -> Option<Self> {
        let channel = window.now.component(Role::Channel, &flow.channel)?;
        let mut backlog = Self { window, flow, channel, fill: channel.fill.as_ref()?, is_pressed: false };
        backlog.is_pressed = (backlog.members(Role::Source).flat_map(|source| window.waits(source)))
            .any(|it| it.waits.peer == Peer::Channel && it.waits.address == flow.channel && it.share >= 0.3);
        Some(backlog)
    }

    fn members(&self, role: Role) -> impl Iterator<Item = &'a Component> + use<'a> {
        let (names, now) = (if role == Role::Sink { &self.flow.sinks } else { &self.flow.sources }, self.window.now);
        names.iter().filter_map(move |name| now.component(role, name))
    }

    /// Events a second that the sinks finish, or put into files that are finished later.
    fn outflow(&self) -> f64 {
        let held_before = self.window.at_start(self.channel).and_then(|it| it.fill.as_ref()).map_or(0, |it| it.held);
        (self.fill.take_rate + (self.fill.held as f64 - held_before as f64) / self.window.seconds).max(0.0)
    }

    pub fn is_behind(&self) -> bool {
        let is_in_kafka = self.channel.lag_events > Some(0);
        is_in_kafka || self.fill.behind_seconds >= BEHIND_SECONDS || (self.is_pressed && self.fill.events > 0)
    }

    /// "c1 is 82% full, full in 4 min."
    pub fn state(&self) -> String {
        let (name, fill) = (&self.channel.name, self.fill);
        let mut state = match fill.fraction {
            1.0.. => format!("{name} is full"),
            0.01.. => format!("{name} is {:.0}% full", (fill.fraction * 100.0).floor()),
            _ if fill.events > 0 => format!("{name} holds {}", events(fill.events)),
            _ => match self.channel.lag_events {
                Some(lag @ 1..) => format!("{name} has {} in Kafka", events(lag)),
                _ => format!("{name} is empty"),
            },
        };
        match (fill.full_in_seconds, fill.disk_full_in_seconds) {
            (channel, Some(disk)) if fill.fraction < 1.0 && channel.is_none_or(|channel| disk < channel) => {
                state += &format!(", its disk full in {}", span(disk));
            }
            (Some(channel), _) => state += &format!(", full in {}", span(channel)),
            _ => {}
        }
        if fill.behind_seconds >= BEHIND_SECONDS {
            state += &format!(". Its oldest event has waited {}", span(fill.oldest_seconds));
        }
        state + "."
    }

    /// For a flow in which neither a sink nor the channel is held up.
    pub fn verdict(&self) -> Option<Verdict> {
        let (name, fill) = (&self.channel.name, self.fill);
        if self.flow.sinks.is_empty() {
            let verdict = || Verdict::new(Cause::NoSink, name, fill.behind_seconds, format!("No sink drains {name}."));
            return (fill.behind_seconds >= BEHIND_SECONDS).then(verdict);
        }
        let is_piled_up = fill.fraction >= NOTABLE_FRACTION && fill.behind_seconds >= BEHIND_SECONDS;
        if fill.events == 0 || !(is_piled_up || self.is_pressed) {
            return None;
        }
        if self.outflow() > 0.0 {
            return (self.earlier_back_pressure().is_some() || self.flows_freely()).then(|| self.back_pressure());
        }
        (fill.behind_seconds >= STUCK_SECONDS).then(|| {
            let mut reason = "Its sinks deliver nothing, and none has an error.".to_owned();
            let doing = |sink: &Component| Some(format!(" Sink {} is {}.", sink.name, sink.doing.as_ref()?));
            reason.extend(self.members(Role::Sink).filter_map(doing));
            Verdict::new(Cause::Stuck, name, fill.behind_seconds, reason)
        })
    }

    /// The first seconds of a stall must not pass for a burst.
    fn flows_freely(&self) -> bool {
        let before = self.window.a_second_ago(self.channel).and_then(|it| it.fill.as_ref());
        let is_well = |sink| self.window.waits(sink).all(|it| !it.is_doubtful());
        before.is_some_and(|it| it.taken + it.held < self.fill.taken + self.fill.held)
            && self.members(Role::Sink).all(is_well)
    }

    fn earlier_back_pressure(&self) -> Option<&'a Finding> {
        let mut findings = self.window.earlier_findings(&self.channel.name);
        findings.find(|it| it.role == Role::Channel && matches!(it.cause, Cause::Burst | Cause::Overload))
    }

    fn back_pressure(&self) -> Verdict {
        let (name, fill, window) = (&self.channel.name, self.fill, self.window);
        let seconds =
            self.earlier_back_pressure().map_or(BEHIND_SECONDS, |it| (window.now.at_ms - it.since_ms) as f64 / 1000.0);
        let lag = |it: &Component| it.lag_bytes.or(it.lag_events);
        let catches_up =
            self.members(Role::Source).any(|it| window.at_start(it).is_some_and(|then| lag(it) < lag(then)));
        let (delivered, gain) = (count(self.outflow()), self.outflow() - self.channel.rate);
        let drains = !self.is_pressed && gain > 0.0;

        if seconds >= LONGEST_BURST_SECONDS && !drains && !catches_up {
            let mut reason =
                format!("For {}, more has come than the {delivered} events/s that its sinks deliver.", span(seconds));
            for sink in self.members(Role::Sink) {
                let most = window.waits(sink).max_by(|a, b| a.share.total_cmp(&b.share));
                reason.extend(most.map(|it| {
                    format!(" Sink {} waits {:.0}% of the time for {}.", sink.name, it.share * 100.0, it.what())
                }));
            }
            return Verdict::new(Cause::Overload, name, seconds, reason);
        }
        let outlook = match drains {
            true => format!("it will be empty in {}", span(fill.events as f64 / gain)),
            false if self.is_pressed => "senders wait their turn".into(),
            false => format!("{} events/s come in", count(self.channel.rate)),
        };
        let reason = format!(
            "This is healthy back-pressure from a burst: its sinks deliver {delivered} events/s, and {outlook}."
        );
        Verdict::new(Cause::Burst, name, seconds, reason)
    }
}
