//! Says what holds each flow back. Only what was measured is blamed: a full channel alone blames nothing.

mod advice;
mod flow;
mod suspect;
#[cfg(test)]
mod tests;
mod window;

use crate::{Cause, Finding, Role, Snapshot};
use flow::Backlog;
use suspect::Suspect;
use window::Window;

/// What holds one component up.
struct Verdict {
    cause: Cause,
    culprit: String,
    tiers: Vec<String>,
    /// How long it is known to have lasted.
    seconds: f64,
    reason: String,
    advice: String,
}

impl Verdict {
    fn new(cause: Cause, culprit: &str, seconds: f64, reason: String) -> Self {
        let advice = advice::for_cause(cause, culprit);
        Self { cause, culprit: culprit.into(), tiers: Vec::new(), seconds, reason, advice }
    }
}

/// The findings for the last of some snapshots, which are about a second apart and oldest first.
/// The findings of the earlier ones tell since when each has lasted.
pub fn diagnose(recent: &[Snapshot]) -> Vec<Finding> {
    let Some(window) = Window::new(recent) else { return Vec::new() };
    let mut findings = Vec::new();
    for flow in &window.now.flows {
        let Some(backlog) = Backlog::of(&window, flow) else { continue };
        let sinks = flow.sinks.iter().map(|name| (Role::Sink, name));
        let sources = flow.sources.iter().map(|name| (Role::Source, name));
        let mut verdicts: Vec<_> = (sinks.chain([(Role::Channel, &flow.channel)]).chain(sources))
            .filter_map(|(role, name)| {
                let suspect = Suspect { window: &window, it: window.now.component(role, name)? };
                Some((role, name, suspect.verdict(role != Role::Sink || backlog.is_behind())?))
            })
            .collect();
        if verdicts.iter().all(|(role, ..)| *role == Role::Source) {
            verdicts.extend(backlog.verdict().map(|verdict| (Role::Channel, &flow.channel, verdict)));
        }
        for (role, name, Verdict { cause, culprit, tiers, seconds, reason, advice }) in verdicts {
            let (channel, component, state) = (flow.channel.clone(), name.clone(), backlog.state());
            let since_ms = window.now.at_ms - (seconds * 1000.0) as i64;
            let mut finding =
                Finding { channel, role, component, cause, culprit, tiers, since_ms, state, reason, advice };
            if let Some(earlier) = window.earlier_findings(&flow.channel).find(|earlier| finding.continues(earlier)) {
                finding.since_ms = earlier.since_ms;
            }
            findings.push(finding);
        }
    }
    findings.sort_by_key(|finding| (!finding.cause.blames(), finding.cause == Cause::Burst));
    findings
}
