//! What holds one component up, judged by its own waits and errors.

use super::Verdict;
use super::window::{Lately, Window};
use crate::words::{bytes, count, span};
use crate::{Cause, Component, Peer, Restraint, Role};
use flumen_core::stats::SIGN_OF_LIFE;

/// A single wait this long, and [`TIMES_USUAL`] as long as usual, is a stall.
const STALL_SECONDS: f64 = 3.0;
const TIMES_USUAL: f64 = 4.0;
/// What takes less of a component's time than this does not hold it up.
const MUCH: f64 = 0.5;
/// A failure that the first retries mend is not worth a finding.
const LASTING_FAULT_SECONDS: f64 = 2.0;
/// Agents that send in a ring must not pass a finding round for ever.
const MOST_TIERS: usize = 8;

pub struct Suspect<'a> {
    pub window: &'a Window<'a>,
    pub it: &'a Component,
}

/// The cause, the mean wait that is slow if it is also unusual, and the one that is slow whatever is usual.
fn slowness(peer: Peer) -> Option<(Cause, f64, f64)> {
    Some(match peer {
        Peer::NameNode => (Cause::SlowNameNode, 0.1, 0.25),
        Peer::DataNode => (Cause::SlowDataNode, 0.4, 1.0),
        Peer::Broker => (Cause::SlowBroker, 0.25, 1.0),
        Peer::Server => (Cause::SlowServer, 0.5, 5.0),
        Peer::NextAgent => (Cause::SlowNextAgent, 1.0, 3.0),
        Peer::Disk => (Cause::SlowDisk, 0.4, 1.0),
        Peer::Interceptor => (Cause::SlowInterceptor, 0.5, 1.0),
        Peer::Channel => return None,
    })
}

impl Lately<'_> {
    fn is_unusual(&self, seconds: f64) -> bool {
        seconds >= self.waits.usual_seconds.unwrap_or(0.0) * TIMES_USUAL
    }

    fn is_stalled(&self) -> bool {
        self.open >= STALL_SECONDS && self.is_unusual(self.open)
    }

    /// It may be the start of a stall.
    pub fn is_doubtful(&self) -> bool {
        self.open >= 1.0 && self.is_unusual(self.open)
    }

    fn is_slow(&self) -> bool {
        slowness(self.waits.peer).is_some_and(|(_, if_unusual, always)| {
            let is_known_unusual = self.waits.usual_seconds.is_some() && self.is_unusual(self.mean);
            let is_long = self.mean >= always || self.open >= always.max(STALL_SECONDS);
            is_long || self.is_stalled() || (self.mean >= if_unusual && is_known_unusual)
        })
    }

    /// "create on router-1:8888"
    pub fn what(&self) -> String {
        match self.waits.peer {
            Peer::Interceptor => format!("interceptor {}", self.waits.address),
            _ => format!("{} on {}", self.waits.step, self.waits.address),
        }
    }
}

impl Suspect<'_> {
    /// Waits count only if `is_behind`, since a sink may wait for something that no event needs.
    pub fn verdict(&self, is_behind: bool) -> Option<Verdict> {
        let waiting = || {
            let is_held = is_behind || self.it.fault.is_some();
            is_held.then(|| self.link().or_else(|| self.next_tier()).or_else(|| self.slow_peer()))?
        };
        let trouble = waiting().or_else(|| self.fault());
        match self.it.restraint.as_ref().map(|restraint| restraint.to) {
            Some(Restraint::Paused) => self.restraint(),
            _ => trouble.filter(|it| it.cause.blames() || self.it.restraint.is_none()).or_else(|| self.restraint()),
        }
    }

    /// "Sink k1"
    fn name(&self) -> String {
        let role = match self.it.role {
            Role::Source => "Source",
            Role::Channel => "Channel",
            Role::Sink => "Sink",
        };
        format!("{role} {}", self.it.name)
    }

    fn restraint(&self) -> Option<Verdict> {
        let restraint = self.it.restraint.as_ref()?;
        let (cause, how) = match restraint.to {
            Restraint::Paused => (Cause::Paused, "paused".into()),
            Restraint::EventsPerSecond(most) => {
                (Cause::Throttled, format!("throttled to {} events/s", count(most as f64)))
            }
            Restraint::BytesPerSecond(most) => (Cause::Throttled, format!("throttled to {}/s", bytes(most))),
        };
        let reason = format!("{} has been {how} for {}.", self.name(), span(restraint.seconds));
        Some(Verdict::new(cause, &self.it.name, restraint.seconds, reason))
    }

    /// Bytes queue up in the socket although the receiver has room for them.
    fn link(&self) -> Option<Verdict> {
        self.window.waits(self.it).find_map(|Lately { waits, .. }| {
            let address = &waits.address;
            let busy: Vec<_> = self.window.links(address).filter(|link| link.network_seconds > MUCH).collect();
            let (seconds, last) = (busy.iter().map(|link| link.network_seconds).sum::<f64>(), busy.last()?);
            // A distant peer keeps bytes in flight too, but none wait behind them.
            let queued = busy.iter().filter(|link| link.unsent_bytes > 0 || link.delivered_bytes == 0).count();
            if seconds < (self.window.seconds * MUCH).max(2.0) || queued * 2 < busy.len() {
                return None;
            }
            let carried = match last.delivered_bytes {
                0 => "nothing gets through".into(),
                some => format!("it carries {}/s", bytes((some as f64 / last.network_seconds) as u64)),
            };
            let reason =
                format!("{} waits for the network to {address}, not for the receiver: {carried}.", self.name());
            Some(Verdict::new(Cause::SaturatedLink, address, seconds, reason))
        })
    }

    fn next_tier(&self) -> Option<Verdict> {
        let tier = self.it.next_tier.as_ref().filter(|tier| tier.silent_seconds < STALL_SECONDS)?;
        let there = tier.finding.as_ref().filter(|there| there.tiers.len() < MOST_TIERS)?;
        let wait = self.window.waits(self.it).find(|it| it.waits.peer == Peer::NextAgent && it.share >= MUCH / 2.0)?;
        let agent = format!("{} on {}", tier.agent, tier.host);
        let (name, address) = (self.name(), &wait.waits.address);
        Some(Verdict {
            cause: there.cause,
            culprit: there.culprit.clone(),
            seconds: wait.open,
            reason: format!(
                "{name} waits for the next tier, {agent} ({address}). There, {} {}",
                there.state, there.reason
            ),
            advice: if there.tiers.is_empty() { format!("At {agent}: {}", there.advice) } else { there.advice.clone() },
            tiers: [agent].into_iter().chain(there.tiers.iter().cloned()).collect(),
        })
    }

    fn slow_peer(&self) -> Option<Verdict> {
        let is_slow = |it: &Lately| match &self.it.next_tier {
            // A flumen agent confirms when its own sinks have, however long they rightly take.
            Some(tier) if it.waits.peer == Peer::NextAgent => {
                let is_unexplained = it.open - tier.holding_seconds.unwrap_or(0.0) >= STALL_SECONDS && it.is_stalled();
                is_unexplained || it.open.min(tier.silent_seconds) >= STALL_SECONDS
            }
            _ => it.is_slow(),
        };
        // After a time-out the next try is still young, but it goes on with the same stall.
        let slow: Vec<_> = self.window.waits(self.it).filter(|it| is_slow(it) || it.open >= 1.0).collect();
        // Calls to several routers may each take little of the time, and together all of it.
        let share = |peer| slow.iter().filter(|it| it.waits.peer == peer).map(|it| it.share).sum::<f64>().min(1.0);
        // A write waits on the first DataNode of a pipeline, but the knock at each finds the one that is frozen.
        let is_knock = |it: &Lately| it.waits.step == SIGN_OF_LIFE;
        let weight = |it: &Lately| ((share(it.waits.peer) * 10.0).round(), is_knock(it), it.open.max(it.mean));
        let worst = slow.iter().filter(|it| is_slow(it) && share(it.waits.peer) >= MUCH);
        let worst = worst.reduce(|worst, it| if weight(it) > weight(worst) { it } else { worst })?;

        let (name, what, seconds) = (self.name(), worst.what(), worst.open.max(worst.mean));
        let usual = worst.waits.usual_seconds.filter(|&usual| usual * 2.0 <= seconds);
        let usual = usual.map(|usual| format!(" (usually {})", span(usual))).unwrap_or_default();
        let mut reason = match worst.open >= worst.mean {
            true => format!("{name} has waited {} for {what}{usual}.", span(seconds)),
            false => format!("{name} waits {} each time for {what}{usual}.", span(seconds)),
        };
        reason.extend(self.it.fault.as_ref().map(|fault| format!(" Its last error: {}.", fault.message)));
        let lasted = seconds.max(share(worst.waits.peer) * self.window.seconds);
        Some(Verdict::new(slowness(worst.waits.peer)?.0, &worst.waits.address, lasted, reason))
    }

    fn fault(&self) -> Option<Verdict> {
        let fault = self.it.fault.as_ref().filter(|fault| fault.seconds >= LASTING_FAULT_SECONDS)?;
        // Its journal's writes go on meanwhile, so a disk is the last to be suspected.
        let tried = self.it.waits.iter().filter(|it| it.peer != Peer::Channel && it.peer != Peer::Interceptor);
        let tried = tried.filter(|it| it.unused_seconds <= fault.seconds + 1.0);
        let tried = tried.min_by_key(|it| {
            (it.peer == Peer::Disk, !fault.message.contains(&it.address), (it.unused_seconds * 1e6) as u64)
        });
        let is_full = self.it.fill.as_ref().is_some_and(|fill| fill.disk_room_bytes == Some(0))
            || fault.message.contains("No space left on device");
        let (cause, how, culprit) = match tried {
            Some(it) if it.peer == Peer::Disk && is_full => (Cause::FullDisk, "had no room on its disk", &it.address),
            _ if is_full => (Cause::FullDisk, "had no room on its disk", &self.it.name),
            Some(it) if it.peer == Peer::Broker => (Cause::RefusingBroker, "been refused by the broker", &it.address),
            Some(it) if it.peer != Peer::Disk => (Cause::Failing, "been failing", &it.address),
            _ => (Cause::Failing, "been failing", &self.it.name),
        };
        let reason = format!("{} has {how} for {}: {}.", self.name(), span(fault.seconds), fault.message);
        Some(Verdict::new(cause, culprit, fault.seconds, reason))
    }
}
