//! A snapshot as lines of text.

use crate::control::in_words;
use crate::output;
use flumen_config::Printable;
use flumen_status::words::{bytes, count, span};
use flumen_status::{Cause, Collector, Component, Role, Snapshot};

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Heading,
    /// It waits, but nothing needs mending.
    Held,
    Bad,
}

#[derive(Clone)]
pub struct Line {
    pub tone: Tone,
    /// Nothing in it can steer a terminal.
    pub text: String,
    is_prose: bool,
}

impl Line {
    pub fn new(tone: Tone, text: &str) -> Self {
        Self { tone, text: Printable(text).to_string(), is_prose: true }
    }

    /// Prose is broken between words, and a table's row is cut off.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        let mut rows = vec![String::new()];
        for word in self.text.split_inclusive(' ') {
            let row = rows.last_mut().expect("there is one");
            if self.is_prose && !row.is_empty() && row.chars().count() + word.trim_end().chars().count() > width {
                rows.push(word.into());
            } else {
                row.push_str(word);
            }
        }
        rows.iter().map(|row| Self { text: row.chars().take(width).collect(), ..*self }).collect()
    }
}

pub fn lines(snapshot: &Snapshot) -> Vec<Line> {
    let Snapshot { agent, host, version, config_hash, .. } = snapshot;
    let (time, up) = (output::local_time(snapshot.at_ms, "%T"), span(snapshot.uptime_seconds));
    let title = format!("{time}  {agent} on {host}, up {up}, flumen {version}, configuration {config_hash}");
    let headings = ["COMPONENT", "TYPE", "EVENTS/S", "HELD", "FILL", "LAG", "ERRORS", "DEAD", "STATE"];
    let components = table(headings, snapshot.components.iter().map(component));

    let mut remarks = Vec::new();
    // The table has the pauses and throttles.
    for finding in snapshot.findings.iter().filter(|it| !matches!(it.cause, Cause::Paused | Cause::Throttled)) {
        let tone = if finding.cause.blames() { Tone::Bad } else { Tone::Held };
        remarks.push(Line::new(tone, format!("{} {}", finding.state, finding.reason).trim()));
    }
    for it in &snapshot.components {
        let is_told = |message: &str| {
            snapshot.findings.iter().any(|found| found.component == it.name && found.reason.contains(message))
        };
        let fault = it.fault.as_ref().filter(|fault| !is_told(&fault.message));
        let fault = fault.map(|fault| format!("{} {}: {}", it.role.word(), it.name, fault.message));
        remarks.extend(fault.map(|text| Line::new(Tone::Bad, &text)));
    }
    let refusal = snapshot.last_reload.as_ref().and_then(|reload| reload.error.as_ref());
    remarks.extend(refusal.map(|error| Line::new(Tone::Bad, &format!("The last reload was refused: {error}"))));

    let headings = ["COLLECTOR", "VERSION", "EVENTS/S", "LAG", "UNREAD", "STATE"];
    let collectors = table(headings, snapshot.collectors.iter().map(|it| collector(it, snapshot.at_ms)));
    let parts = [vec![Line::new(Tone::Plain, &title)], components, remarks, collectors];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&Line::new(Tone::Plain, ""))
}

fn component(it: &Component) -> (Tone, [String; 9]) {
    let (tone, state) = match (&it.restraint, &it.fault, &it.fill) {
        (Some(restraint), ..) => (Tone::Held, in_words(Some(restraint.to))),
        (_, Some(fault), _) => (Tone::Bad, format!("failing for {}", span(fault.seconds))),
        (.., Some(fill)) => (Tone::Plain, format!("{}/s out", count(fill.take_rate))),
        _ => (Tone::Plain, String::new()),
    };
    let fill = it.fill.as_ref();
    let lag = (it.lag_bytes.map(bytes))
        .or(it.lag_events.filter(|&events| events > 0 || it.role == Role::Source).map(|events| count(events as f64)))
        .or(fill.map(|fill| span(fill.oldest_seconds)));
    let cells = [
        format!("{} {}", it.role.word(), it.name),
        it.type_name.clone(),
        count(it.rate),
        fill.map(|fill| count(fill.events as f64)).unwrap_or_default(),
        fill.map(|fill| format!("{:.0}%", fill.fraction * 100.0)).unwrap_or_default(),
        lag.unwrap_or_default(),
        count(it.errors as f64),
        count(it.dead_letters as f64),
        state,
    ];
    (tone, cells)
}

fn collector(it: &Collector, now_ms: i64) -> (Tone, [String; 6]) {
    let (tone, state) = match it.is_silent {
        true => (Tone::Bad, format!("silent for {}", span(now_ms.saturating_sub(it.last_seen_ms) as f64 / 1e3))),
        false => (Tone::Plain, String::new()),
    };
    let name = format!("{} on {}", it.agent, it.host);
    (tone, [name, it.version.clone(), count(it.rate), span(it.lag_seconds), bytes(it.lag_bytes), state])
}

/// The first two columns and the last hold words, and those between them figures. Without rows there is no table.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = (Tone, [String; N])>) -> Vec<Line> {
    let mut rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        rows.insert(0, (Tone::Heading, headings.map(String::from)));
    }
    let lines = output::table::lines(rows.iter().map(|(_, cells)| cells), 2..N - 1);
    rows.iter().zip(lines).map(|(&(tone, _), text)| Line { tone, text, is_prose: false }).collect()
}
