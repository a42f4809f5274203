//! The outcome of a run, in words and as an exit code.

use super::output::Found;
use super::pace::Sent;
use super::watch::Watch;
use crate::output::labelled;
use crate::quantity::rate_in_words;
use flumen_status::words::{bytes, count, events, span};
use serde::Serialize;
use std::io::{self, Write};
use std::process::ExitCode;

/// 2 is for wrong options.
const TOO_SLOW: u8 = 3;

#[derive(Serialize)]
pub struct Report {
    pub ticket: String,
    pub sent: Option<Sent>,
    pub chain: Option<Watch>,
    pub output: Option<Found>,
    /// Why the output could not be read.
    pub error: Option<String>,
}

type Lines = Vec<(&'static str, String)>;

impl Report {
    pub fn exit_code(&self) -> ExitCode {
        let (sent, output) = (self.sent.as_ref(), self.output.as_ref());
        if self.error.is_some()
            || sent.is_some_and(|it| it.error.is_some())
            || output.is_some_and(|it| it.counts.lost > 0 || it.interrupted)
        {
            return ExitCode::FAILURE;
        }
        let verdicts = [sent.and_then(|it| it.held), self.chain.as_ref().and_then(|it| it.drained)];
        if verdicts.contains(&Some(false)) { TOO_SLOW.into() } else { ExitCode::SUCCESS }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut lines = Lines::new();
        if let (Some(sent), Some(chain)) = (&self.sent, &self.chain) {
            describe_load(sent, &mut lines);
            describe_chain(chain, sent, &mut lines);
        }
        self.output.iter().for_each(|found| self.describe_output(found, &mut lines));
        lines.extend(self.error.clone().map(|error| ("Error", error)));
        if self.sent.is_some() {
            let label = if self.output.is_some() { "Again" } else { "Check" };
            lines.push((label, format!("flumen load --check {} --output PLACE", self.ticket)));
        }
        lines.iter().try_for_each(|(label, text)| labelled(out, label, text))
    }

    fn describe_output(&self, found: &Found, lines: &mut Lines) {
        let counts = &found.counts;
        let [lost, repeated, torn, files] =
            [counts.lost, counts.repeated, counts.torn, found.files].map(|it| count(it as f64));
        let files = format!("{files} file{}", if found.files == 1 { "" } else { "s" });
        let whole = events(counts.found);
        lines.push(("Output", format!("{whole} in {files}: {lost} lost, {repeated} repeated, {torn} torn")));
        lines.extend(found.problems.iter().map(|problem| ("Unread", problem.clone())));
        lines.extend(found.interrupted.then(|| ("Note", "the reading was interrupted".into())));
        if counts.lost == 0 {
            return;
        }
        let gap =
            |&(first, last): &(u64, u64)| if first == last { first.to_string() } else { format!("{first} to {last}") };
        let listed: u64 = counts.first_gaps.iter().map(|(first, last)| last - first + 1).sum();
        let gaps = counts.first_gaps.iter().map(gap).collect::<Vec<_>>().join(", ");
        lines.push(("Lost", format!("numbers {gaps}{}", if listed < counts.lost { " and more" } else { "" })));
        let doubts = [
            (self.chain.as_ref().is_some_and(|it| it.drained == Some(false)), "they may still be on their way"),
            (found.open_files > 0, "they may be in files that are still open"),
            (found.unreadable_files > 0, "they may be in the files that could not be read"),
            (counts.found + counts.torn == 0, "none came: is it the right place, and does a source read the load?"),
        ];
        lines.extend(doubts.iter().filter(|doubt| doubt.0).map(|doubt| ("Note", doubt.1.into())));
    }
}

fn describe_load(sent: &Sent, lines: &mut Lines) {
    let (size, time) = (bytes(sent.event_bytes as u64), span(sent.seconds));
    lines.push(("Sent", format!("{} of {size} in {time}", events(sent.events))));
    let verdict = match (sent.held, sent.wanted_rate) {
        (Some(false), Some(wanted)) => {
            format!(
                "not held: {} events/s were wanted, and it fell {} behind",
                count(wanted),
                events(sent.most_events_behind)
            )
        }
        (Some(_), _) => "held".into(),
        (None, _) => "flat out".into(),
    };
    lines.push(("Rate", format!("{}, {verdict}", rate_in_words(sent.rate, sent.event_bytes as f64))));
    if sent.resends > 0 {
        let times = count(sent.resends as f64);
        lines.push(("Resent", format!("after {times} failed calls; one that only lost its answer repeats events")));
    }
    lines.extend(sent.error.clone().map(|error| ("Error", error)));
}

fn describe_chain(chain: &Watch, sent: &Sent, lines: &mut Lines) {
    for agent in &chain.agents {
        let name = &agent.name;
        if agent.most_unread_bytes > 0 {
            let (most, now) = (bytes(agent.most_unread_bytes), bytes(agent.unread_bytes));
            lines.push(("Files", format!("up to {most} were unread, and {now} now, by {name}")));
        }
        for (channel, fill) in &agent.channels {
            let [most, capacity, now] = [fill.most_events, fill.capacity, fill.events].map(|it| count(it as f64));
            lines.push((
                "Channel",
                format!("{channel} held up to {most} of {capacity} events, and {now} now, in {name}"),
            ));
        }
        lines.extend(agent.error.clone().map(|error| ("Silent", error)));
    }
    let (time, overall) = (span(chain.drain_seconds), sent.events as f64 / (sent.seconds + chain.drain_seconds));
    let drained = match chain.drained {
        None => "unknown, since no agent was watched; give --url".into(),
        Some(false) if chain.took_nothing() && chain.held_events() == 0 => {
            "no; the watched agents took no event: is a source paused, or does none read the load?".into()
        }
        Some(false) => "no; `flumen why` says what holds the events back".into(),
        Some(true) => {
            format!("{time} after the load, so the chain carried {}", rate_in_words(overall, sent.event_bytes as f64))
        }
    };
    lines.push(("Drained", drained));
}
