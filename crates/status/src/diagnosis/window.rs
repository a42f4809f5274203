//! What happened between the first and the last of the recent snapshots.

use crate::{Component, Finding, Link, Snapshot, Waits};
use std::collections::BTreeMap;

/// Less than this shows no trend.
const SHORTEST_SECONDS: f64 = 1.9;

pub struct Window<'a> {
    recent: &'a [Snapshot],
    /// By channel, the latest first.
    earlier_findings: BTreeMap<&'a str, Vec<&'a Finding>>,
    pub now: &'a Snapshot,
    pub seconds: f64,
}

/// One kind of wait, within the window.
pub struct Lately<'a> {
    pub waits: &'a Waits,
    /// Of the window, from 0 to 1.
    pub share: f64,
    /// Of those that ended, in seconds.
    pub mean: f64,
    /// Of the oldest that is under way, in seconds.
    pub open: f64,
}

impl<'a> Window<'a> {
    pub fn new(recent: &'a [Snapshot]) -> Option<Self> {
        let now = recent.last()?;
        let mut earlier_findings = BTreeMap::<_, Vec<_>>::new();
        for finding in recent.iter().rev().skip(1).flat_map(|snapshot| &snapshot.findings) {
            earlier_findings.entry(finding.channel.as_str()).or_default().push(finding);
        }
        Some(Self {
            recent,
            earlier_findings,
            now,
            seconds: (now.uptime_seconds - recent[0].uptime_seconds).max(SHORTEST_SECONDS),
        })
    }

    pub fn at_start(&self, component: &Component) -> Option<&'a Component> {
        self.recent[0].component(component.role, &component.name)
    }

    pub fn a_second_ago(&self, component: &Component) -> Option<&'a Component> {
        self.recent.iter().nth_back(1)?.component(component.role, &component.name)
    }

    /// The latest first.
    pub fn earlier_findings(&self, channel: &str) -> impl Iterator<Item = &'a Finding> {
        self.earlier_findings.get(channel).into_iter().flatten().copied()
    }

    pub fn waits(&self, component: &'a Component) -> impl Iterator<Item = Lately<'a>> {
        let earlier = self.at_start(component).map_or(&[][..], |it| &it.waits);
        let totals = |it: &Waits| (it.counts.iter().sum::<u64>(), it.total_seconds, it.busy_seconds);
        component.waits.iter().filter(|waits| waits.unused_seconds < self.seconds).map(move |waits| {
            let is_same = |it: &&Waits| (it.peer, &it.step, &it.address) == (waits.peer, &waits.step, &waits.address);
            let (now, then) = (totals(waits), earlier.iter().find(is_same).map(totals).unwrap_or_default());
            Lately {
                waits,
                share: ((now.2 - then.2) / self.seconds).clamp(0.0, 1.0),
                mean: (now.1 - then.1).max(0.0) / now.0.saturating_sub(then.0).max(1) as f64,
                open: waits.waiting_seconds.unwrap_or(0.0),
            }
        })
    }

    /// Each sample's figures for an address, oldest first.
    pub fn links(&self, address: &str) -> impl Iterator<Item = &'a Link> {
        let unbracketed = address.replace(['[', ']'], "");
        self.recent[1..].iter().flat_map(|snapshot| &snapshot.links).filter(move |link| link.address == unbracketed)
    }
}
