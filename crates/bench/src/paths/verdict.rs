//! Judges a row by its target. What was not measured is not judged.

use super::figures::{Figures, Finding, RowResult, short};
use super::limit::Limit;
use super::row::{Row, System};

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// Twice the best peer's events per CPU second, or within 20% of the limit.
    Usual,
    /// So many `times` the fastest peer's speed, or a share of the limit's; and a share of the thriftiest peer's CPU.
    Faster {
        times: f64,
        or_of_limit: Option<f64>,
        cpu: Option<f64>,
    },
    MainJob,
    Idle,
    Delay,
    Watching,
}

/// Ten milliseconds in half a minute, which is the least that `top` can show.
const NO_CPU_PERCENT: f64 = 0.033;

pub fn judge(row: &Row, result: &RowResult, earlier: &[RowResult]) -> Vec<Finding> {
    let Some(ours) = result.of(System::Flumen) else { return Vec::new() };
    let (speed, cpu) = (ours.megabytes_per_second(), ours.cpu_per_gigabyte());
    let limit = |share| {
        let (limit, figures) = (row.limit?, result.of(System::Limit)?);
        // A codec has one core, and the agent all.
        let (ratio, what) = match limit {
            Limit::Codec(_) | Limit::Cipher | Limit::Sm4 => (figures.cpu_per_gigabyte() / cpu, "bytes per CPU second"),
            _ => (speed / figures.megabytes_per_second(), "speed"),
        };
        Some(at_least(ratio, &format!("× the {what} of {}", limit.name()), share))
    };
    let faster = |name, theirs: f64, times| at_least(speed / theirs, &format!("× the speed of {name}"), times);
    let thriftiest = result.best_peer(Figures::cpu_per_gigabyte);
    let thriftier = |times| {
        thriftiest
            .map(|(name, theirs)| at_least(theirs / cpu, &format!("× the events per CPU second of {name}"), times))
    };
    // Without the peers that the row has, a miss of the limit says nothing.
    let peer_or_limit = |peer: Option<Finding>, limit: Option<Finding>| {
        let is_decided = peer.is_some() || row.flumes.is_empty();
        either(peer, limit).filter(|finding| is_decided || finding.is_met)
    };
    let findings = match row.target {
        Target::None => vec![],
        Target::Usual => vec![peer_or_limit(thriftier(2.0), limit(0.8))],
        Target::Faster { times, or_of_limit, cpu } => {
            let fastest = result.best_peer(|figures| -figures.megabytes_per_second());
            let of_peer = fastest.map(|(name, negated)| faster(name, -negated, times));
            vec![peer_or_limit(of_peer, or_of_limit.and_then(limit)), cpu.and_then(|share| thriftier(1.0 / share))]
        }
        Target::MainJob => {
            let flume = result.of(System::FlumeAsWritten).map(Figures::megabytes_per_second);
            vec![flume.map(|theirs| faster(System::FlumeAsWritten.name(), theirs, 75.0)), limit(2.0 / 3.0)]
        }
        Target::Idle => vec![
            Some(at_most(ours.megabytes_of_memory(), " MB", 10.0)),
            Some(at_most(ours.percent_of_core(), "% of a core", NO_CPU_PERCENT)),
        ],
        Target::Delay => vec![ours.delay_ms.map(|delay| at_most(delay, " ms for 99% of lines", 200.0))],
        Target::Watching => {
            vec![ours.watching_percent.map(|it| at_most(it, "% of the CPU that it uses flat out", 2.0))]
        }
    };
    let tenfold = row.tenth.iter().map(|&name| {
        let other = earlier.iter().find(|other| other.name == name)?;
        let growth = |system| Some(result.of(system)?.cpu_per_gigabyte() / other.of(system)?.cpu_per_gigabyte());
        let mut finding = at_most(growth(System::Flumen)?, &format!("× the CPU per event of {name}"), 1.2);
        if let (Some(limit @ Limit::SyncedCopy(2..)), Some(growth)) = (row.limit, growth(System::Limit)) {
            finding.text += &format!(", and {} takes {}×", limit.name(), short(growth));
        }
        Some(finding)
    });
    findings.into_iter().chain(tenfold).flatten().collect()
}

fn at_least(value: f64, what: &str, target: f64) -> Finding {
    Finding { text: format!("{}{what} (at least {})", short(value), rounded(target)), is_met: value >= target }
}

fn at_most(value: f64, what: &str, target: f64) -> Finding {
    Finding { text: format!("{}{what} (at most {})", short(value), rounded(target)), is_met: value <= target }
}

fn rounded(target: f64) -> f64 {
    (target * 1e3).round() / 1e3
}

fn either(a: Option<Finding>, b: Option<Finding>) -> Option<Finding> {
    let both =
        |a: Finding, b: Finding| Finding { text: format!("{}, or {}", a.text, b.text), is_met: a.is_met || b.is_met };
    a.into_iter().chain(b).reduce(both)
}

#[cfg(test)]
mod tests {
    use super::super::figures::Entry;
    use super::super::row::row;
    use super::*;
    use crate::cost::Cost;

    /// Each system moves a gigabyte in so many seconds and CPU seconds.
    fn met(row: &Row, systems: &[(System, f64, f64)]) -> Vec<bool> {
        let entry = |&(system, seconds, cpu_seconds): &(System, f64, f64)| {
            let cost = Cost { seconds, cpu_seconds, memory: 0 };
            let figures = Ok(Figures { bytes: 1_000_000_000, cost, ..Figures::default() });
            Entry { system, name: system.name().into(), syncs: String::new(), figures }
        };
        let entries = systems.iter().map(entry).collect();
        let result = RowResult { group: String::new(), name: String::new(), entries, findings: vec![] };
        judge(row, &result, &[]).iter().map(|finding| finding.is_met).collect()
    }

    #[test]
    fn flumen_is_held_against_the_best_peer_for_each_figure_or_else_the_limit() {
        let (ours, peers) = ((System::Flumen, 1.0, 1.0), [(System::Flume, 1.5, 9.0), (System::Vector, 9.0, 1.5)]);
        let with_limit = |seconds| [&[ours, (System::Limit, seconds, 1.0)], &peers[..]].concat();
        let faster = row("").target(Target::Faster { times: 2.0, or_of_limit: Some(0.8), cpu: Some(0.5) });
        assert_eq!(met(&faster, &with_limit(0.5)), [false, false]);
        assert_eq!(met(&faster, &with_limit(0.9)), [true, false]);
        assert_eq!(met(&row(""), &with_limit(0.5)), [false]);
        assert_eq!(met(&row(""), &[ours, peers[0]]), [true]);
        assert!(met(&row(""), &[ours, (System::Limit, 0.5, 1.0)]).is_empty());
    }
}
