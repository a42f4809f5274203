//! Emptying an agent for good: unlike a stop, it waits however long that takes, and for postponed events too.

use crate::shutdown::Phase;
use crate::sink::Closer;
use crate::{Agent, OpenChannel};
use std::time::Duration;

/// Long enough to recover a file that a crash left open in HDFS.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(25);

/// What an agent has yet to do before it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkLeft {
    /// Changes whenever the work gets on.
    pub measure: u64,
    /// In words, one component to a line.
    pub lines: Vec<String>,
}

impl Agent {
    /// Ends the intake. The sinks go on, if [`Self::move_sinks_on`] is called now and then.
    pub fn begin_drain(&mut self) {
        self.end_intake(Phase::Emptying);
    }

    pub fn work_left(&self) -> WorkLeft {
        let mut left = WorkLeft::default();
        // In the order of the flow, so that no event slips past the count.
        for feed in self.feeds.iter().filter(|feed| !feed.has_ended()) {
            left.lines.push(format!("{} waits for its last events to be confirmed", feed.context.stats.label()));
        }
        for open @ OpenChannel { channel, stats, .. } in &self.channels {
            let events @ 1.. = channel.backlog().events else { continue };
            let sinks = self.sinks_for(open);
            let faults = [&stats].into_iter().chain(&sinks).filter_map(|it| Some((it.label(), it.fault()?.0)));
            let why: String = faults.map(|(label, fault)| format!("; {label}: {fault}")).collect();
            let no_sink = if sinks.is_empty() { ", and has no sink" } else { "" };
            left.measure += events;
            left.lines.push(format!("{} holds {events} events{no_sink}{why}", stats.label()));
        }
        for sink in &self.sinks {
            let bytes @ 1.. = sink.bytes_to_replay() else { continue };
            left.measure += bytes;
            left.lines.push(format!("{} has yet to replay events that it set aside", sink.stats.label()));
        }
        left.lines.extend(self.closers.iter().map(Closer::in_words));
        left
    }

    /// Stops a drained agent. Returns what could not be finished, in words.
    pub async fn end_drain(self) -> Vec<String> {
        let late = self.close(CLOSE_TIMEOUT).await;
        late.iter().map(|sink| format!("{sink} could not close its files")).collect()
    }
}
