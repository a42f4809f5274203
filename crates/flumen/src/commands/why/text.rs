//! The report in plain words.

use crate::output::local_time;
use flumen_config::Printable;
use flumen_status::words::{bytes, count, events, span};
use flumen_status::{Episode, Finding, Level, Past, Role, Snapshot};

const MOST_SILENT_COLLECTORS: usize = 10;
const MOST_NEARBY: usize = 10;

pub fn present(now: &Snapshot) -> String {
    let mut lines = vec![format!("Agent {} on {}, {}", now.agent, now.host, date(now.at_ms)), String::new()];
    for finding in &now.findings {
        let lasted = between(finding.since_ms, now.at_ms);
        lines.extend(paragraph(finding, format!("Since {} ({lasted}).", time_beside(finding.since_ms, now.at_ms))));
    }
    let is_free = |level: &Level| now.findings.iter().all(|finding| finding.channel != level.name);
    for level in now.components.iter().filter_map(Level::of).filter(is_free) {
        lines.push(format!("Nothing holds {} back. It {}.", level.name, standing(&level)));
    }
    for component in &now.components {
        let name = format!("{} {}", component.role.word(), component.name);
        if let Some(lag) = component.lag_bytes.filter(|&lag| lag > 0 && !now.findings.is_empty()) {
            lines.push(format!("The files of {name} have {} that it has not read yet.", bytes(lag)));
        }
        // A file that cannot be read holds up nothing else, so it makes no finding.
        if component.role == Role::Source && component.errors > 0 && component.fault.is_none() {
            lines.push(format!("The log has errors of {name}: {} since it started.", count(component.errors as f64)));
        }
        lines.extend(component.marker.iter().map(|held_back| format!("In {name}, {held_back}.")));
        if component.dead_letter_bytes > 0 {
            lines.push(format!("Events that {name} has set aside take {}.", bytes(component.dead_letter_bytes)));
        }
    }
    let silent: Vec<_> = now.collectors.iter().filter(|it| it.is_silent).collect();
    for it in silent.iter().take(MOST_SILENT_COLLECTORS) {
        let since = time_beside(it.last_seen_ms, now.at_ms);
        lines.push(format!("Collector {} on {} has been silent since {since}.", it.agent, it.host));
    }
    if silent.len() > MOST_SILENT_COLLECTORS {
        lines.push(format!("The status page lists all {} silent collectors.", silent.len()));
    }
    let refused = now.last_reload.as_ref().and_then(|reload| reload.error.as_ref());
    lines.extend(refused.map(|error| format!("The last reload was refused: {error}")));
    lines.extend(now.unfinished_reload.iter().map(|part| format!("A reload is not finished: {part}")));
    printable(&lines)
}

pub fn past(past: &Past) -> String {
    let asked = past.asked_ms;
    let mut lines = vec![format!("At {}", date(asked)), String::new()];
    let distance = |it: &&Episode| it.finding.since_ms.saturating_sub(asked).max(asked.saturating_sub(it.until_ms));
    let goes_on = |it: &Episode| !it.is_over && !past.was_down && it.finding.since_ms <= asked;
    let (then, mut nearby): (Vec<_>, Vec<_>) = past.nearby.iter().partition(|it| distance(it) <= 0 || goes_on(it));
    let episode = |Episode { finding, until_ms, is_over, .. }: &Episode| {
        let [from, to] = [finding.since_ms, *until_ms].map(|ms| time_beside(ms, asked));
        let at_least = if *is_over { "" } else { "at least " };
        paragraph(finding, format!("From {from} to {at_least}{to} ({}).", between(finding.since_ms, *until_ms)))
    };
    match &past.moment {
        _ if !then.is_empty() => lines.extend(then.into_iter().flat_map(episode)),
        None => lines.push("The history has nothing for that time. It covers a week, while the agent ran.".into()),
        Some(last) if past.was_down => {
            lines.push(format!("The agent was not running. Its last record is of {}.", time_beside(last.at_ms, asked)));
        }
        Some(last) => {
            lines.push("Nothing held a flow back.".into());
            let at = time_beside(last.at_ms, asked);
            lines.extend(
                last.channels.iter().map(|level| format!("Record of {at}: {} {}.", level.name, standing(level))),
            );
        }
    }
    if !nearby.is_empty() {
        let some =
            if nearby.len() > MOST_NEARBY { format!(", the nearest of {}", nearby.len()) } else { String::new() };
        lines.pop_if(|line| line.is_empty());
        lines.extend([String::new(), format!("Within half an hour of that{some}:"), String::new()]);
        nearby.sort_by_key(distance);
        nearby.truncate(MOST_NEARBY);
        nearby.sort_by_key(|it| it.finding.since_ms);
        lines.extend(nearby.into_iter().flat_map(episode));
    }
    printable(&lines)
}

fn paragraph(finding: &Finding, when: String) -> [String; 5] {
    let Finding { state, reason, advice, .. } = finding;
    [state.clone(), format!("  {reason}"), format!("  {when}"), format!("  Try: {advice}"), String::new()]
}

/// Completes "c1".
fn standing(level: &Level) -> String {
    if level.events == 0 && level.put_rate + level.take_rate == 0.0 {
        return "is idle and empty".into();
    }
    let [put, take] = [level.put_rate, level.take_rate].map(|rate| count(rate.into()));
    format!("holds {}, with {put} a second coming in and {take} going out", events(level.events))
}

fn printable(lines: &[String]) -> String {
    lines.iter().map(|line| Printable(line).to_string()).collect::<Vec<_>>().join("\n").trim_end().into()
}

fn between(from_ms: i64, to_ms: i64) -> String {
    span((to_ms.saturating_sub(from_ms) as f64 / 1000.0).round().max(1.0))
}

fn date(ms: i64) -> String {
    local_time(ms, "%F %T %Z")
}

/// With its date, unless that is the other time's.
fn time_beside(ms: i64, other_ms: i64) -> String {
    local_time(ms, if local_time(ms, "%F") == local_time(other_ms, "%F") { "%T" } else { "%F %T" })
}
