//! Folds a line that comes again and again, whatever comes in between, into one count a minute.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);
const MOST_REMEMBERED: usize = 512;

/// Each method returns the lines to write, with the number of repeats that each stands for, or 0 for a new one.
#[derive(Default)]
pub struct Repeats {
    /// The one seen last is at the back, so that a flood of new lines pushes out those that do not repeat.
    recent: VecDeque<Recent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub level: log::Level,
    pub target: String,
    pub message: String,
}

struct Recent {
    line: Line,
    written: Instant,
    repeats: u64,
}

impl Repeats {
    pub fn add(&mut self, line: Line, now: Instant) -> Vec<(Line, u64)> {
        let seen = self.recent.iter().rposition(|recent| recent.line == line);
        if let Some(recent) = seen.and_then(|at| self.recent.remove(at)).filter(|it| it.repeats > 0 || !it.is_due(now))
        {
            self.recent.push_back(Recent { repeats: recent.repeats + 1, ..recent });
            return Vec::new();
        }
        let is_full = self.recent.len() == MOST_REMEMBERED;
        let forgotten = self.recent.pop_front_if(|_| is_full).and_then(Recent::into_count);
        self.recent.push_back(Recent { line: line.clone(), written: now, repeats: 0 });
        forgotten.into_iter().chain([(line, 0)]).collect()
    }

    /// The counts of the lines last written a period ago.
    pub fn due(&mut self, now: Instant) -> Vec<(Line, u64)> {
        let report = |recent: &mut Recent| {
            recent.written = now;
            (recent.line.clone(), std::mem::take(&mut recent.repeats))
        };
        self.recent.iter_mut().filter(|recent| recent.repeats > 0 && recent.is_due(now)).map(report).collect()
    }

    pub fn has_counts(&self) -> bool {
        self.recent.iter().any(|recent| recent.repeats > 0)
    }

    pub fn drain(&mut self) -> Vec<(Line, u64)> {
        self.recent.drain(..).filter_map(Recent::into_count).collect()
    }
}

impl Recent {
    fn is_due(&self, now: Instant) -> bool {
        now - self.written >= PERIOD
    }

    fn into_count(self) -> Option<(Line, u64)> {
        (self.repeats > 0).then_some((self.line, self.repeats))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(message: impl ToString) -> Line {
        Line { level: log::Level::Warn, target: String::new(), message: message.to_string() }
    }

    #[test]
    fn interleaved_lines_are_written_once_then_counted() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let written: Vec<_> = "ababac".chars().flat_map(|message| repeats.add(line(message), start)).collect();
        assert_eq!(written, [(line("a"), 0), (line("b"), 0), (line("c"), 0)]);
        assert_eq!(repeats.due(start + PERIOD / 2), []);
        assert_eq!(repeats.due(start + PERIOD), [(line("b"), 1), (line("a"), 2)]);
        assert!(!repeats.has_counts());

        assert_eq!(repeats.add(line("a"), start + PERIOD), []);
        assert_eq!(repeats.add(line("c"), start + PERIOD), [(line("c"), 0)]);
        assert_eq!(repeats.drain(), [(line("a"), 1)]);
    }

    #[test]
    fn memory_is_bounded_and_no_count_is_lost() {
        let (mut repeats, now, mut random) = (Repeats::default(), Instant::now(), fastrand::Rng::with_seed(1));
        let mut written = Vec::new();
        for _ in 0..5000 {
            written.extend(repeats.add(line(random.usize(..2 * MOST_REMEMBERED)), now));
            assert!(repeats.recent.len() <= MOST_REMEMBERED);
        }
        written.extend(repeats.drain());
        assert_eq!(written.iter().map(|(_, repeats)| (*repeats).max(1)).sum::<u64>(), 5000);
    }
}
