//! Headers, stored without an allocation per event.

use super::Span;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The headers common to all events of a batch. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(String, String)>", into = "Vec<(String, String)>")]
pub struct Headers(Arc<Vec<(String, String)>>);

impl Headers {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|header| header.0 == name).map(|header| header.1)
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        let (headers, name) = (Arc::make_mut(&mut self.0), name.into());
        headers.retain(|header| header.0 != name);
        headers.push((name, value.into()));
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(super) fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| size_of::<(String, String)>() + name.len() + value.len()).sum()
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self::default();
        pairs.into_iter().for_each(|(name, value)| headers.set(name, value));
        headers
    }
}

impl From<Vec<(String, String)>> for Headers {
    fn from(pairs: Vec<(String, String)>) -> Self {
        Self(Arc::new(pairs))
    }
}

impl From<Headers> for Vec<(String, String)> {
    fn from(headers: Headers) -> Self {
        Arc::unwrap_or_clone(headers.0)
    }
}

/// The headers that vary within a batch, added event by event. Neighbours with the same headers share one copy.
#[derive(Clone, Debug, Default)]
pub struct EventHeaders {
    text: String,
    /// Name and value, in `text`.
    pairs: Vec<(Span, Span)>,
    runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    events_end: u32,
    pairs_end: u32,
}

impl EventHeaders {
    /// Adds an event with these headers. Of two with one name, the later counts.
    pub fn push<'a>(&mut self, headers: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (name, value) in headers {
            let pair = (self.store(name), self.store(value));
            self.pairs.push(pair);
        }
        self.runs.push(Run { events_end: self.events() as u32 + 1, pairs_end: self.pairs.len() as u32 });
    }

    /// Adds an event with the headers of the one before.
    pub fn repeat(&mut self) {
        self.repeat_times(1);
    }

    /// As `push`, but the event joins the run before it if that has the same headers.
    pub(super) fn push_or_repeat(&mut self, headers: &[(&str, &str)]) {
        match self.runs.len().checked_sub(1) {
            Some(last) if self.of_run(last).eq(headers.iter().copied()) => self.repeat(),
            _ => self.push(headers.iter().copied()),
        }
    }

    pub(super) fn repeat_times(&mut self, times: u32) {
        self.runs.last_mut().expect("an event to repeat").events_end += times;
    }

    pub fn events(&self) -> usize {
        self.runs.last().map_or(0, |run| run.events_end as usize)
    }

    fn store(&mut self, text: &str) -> Span {
        self.text.push_str(text);
        (self.text.len() - text.len()..self.text.len()).into()
    }

    fn run_of(&self, event: usize) -> usize {
        // Where every event differs, as with a timestamp header, there is nothing to search.
        if self.runs.len() == self.events() {
            return event;
        }
        self.runs.partition_point(|run| run.events_end as usize <= event)
    }

    pub(super) fn end_of_run(&self, event: usize) -> Option<usize> {
        self.runs.get(self.run_of(event)).map(|run| run.events_end as usize)
    }

    pub(super) fn iter(&self, event: usize) -> impl DoubleEndedIterator<Item = (&str, &str)> + ExactSizeIterator {
        self.of_run(self.run_of(event))
    }

    fn of_run(&self, run: usize) -> impl DoubleEndedIterator<Item = (&str, &str)> + ExactSizeIterator {
        let pairs = self.runs.get(run).map_or(&[][..], |this| {
            let start = run.checked_sub(1).map_or(0, |before| self.runs[before].pairs_end);
            &self.pairs[start as usize..this.pairs_end as usize]
        });
        pairs.iter().map(|(name, value)| (&self.text[name.range()], &self.text[value.range()]))
    }

    /// Of all events, with repeats.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.pairs.iter().map(|(name, _)| &self.text[name.range()])
    }

    pub(super) fn get(&self, event: usize, name: &str) -> Option<&str> {
        self.iter(event).rfind(|header| header.0 == name).map(|header| header.1)
    }

    pub(super) fn select(&self, events: impl Iterator<Item = usize>) -> Self {
        let mut selected = Self::default();
        let mut previous = None;
        for event in events.take_while(|_| !self.runs.is_empty()) {
            match previous.replace(self.run_of(event)) == previous {
                true => selected.repeat(),
                false => selected.push(self.iter(event)),
            }
        }
        selected
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.text.capacity()
            + self.pairs.capacity() * size_of::<(Span, Span)>()
            + self.runs.capacity() * size_of::<Run>()
    }
}
