//! Headers, stored without an allocation per event.

use super::Span;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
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

/// Of two with one name, the later counts.
impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(String, String)> = pairs.into_iter().map(|it| (it.0.into(), it.1.into())).collect();
        let last: BTreeMap<String, usize> = pairs.iter().map(|pair| pair.0.clone()).zip(1..).collect();
        let mut place = 0;
        pairs.retain(|pair| {
            place += 1;
            last[&pair.0] == place
        });
        pairs.into()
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
    /// For each run of events with the same headers, where its pairs end.
    runs: Vec<u32>,
    /// For each event, its run.
    run_of: Vec<u32>,
}

impl EventHeaders {
    /// Adds an event with these headers. Of two with one name, the later counts.
    pub fn push<'a>(&mut self, headers: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (name, value) in headers {
            let pair = (self.store(name), self.store(value));
            self.pairs.push(pair);
        }
        self.run_of.push(self.runs.len() as u32);
        self.runs.push(self.pairs.len() as u32);
    }

    /// Adds an event with the headers of the one before.
    pub fn repeat(&mut self) {
        self.repeat_times(1);
    }

    pub(super) fn repeat_times(&mut self, times: usize) {
        let run = *self.run_of.last().expect("an event to repeat");
        self.run_of.extend(std::iter::repeat_n(run, times));
    }

    pub fn events(&self) -> usize {
        self.run_of.len()
    }

    fn store(&mut self, text: &str) -> Span {
        self.text.push_str(text);
        (self.text.len() - text.len()..self.text.len()).into()
    }

    /// Whether the two events are known to have the same headers.
    #[inline]
    pub(super) fn are_same(&self, one: usize, other: usize) -> bool {
        self.run_of.get(one) == self.run_of.get(other)
    }

    /// The first event of each run, and its length.
    pub(super) fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        let lengths = self.run_of.chunk_by(u32::eq).map(<[u32]>::len);
        lengths.scan(0, |next, len| Some((std::mem::replace(next, *next + len), len)))
    }

    #[inline]
    pub(super) fn iter(&self, event: usize) -> impl DoubleEndedIterator<Item = (&str, &str)> + ExactSizeIterator {
        let pairs = self.run_of.get(event).map_or(&[][..], |&run| {
            let start = run.checked_sub(1).map_or(0, |before| self.runs[before as usize]);
            &self.pairs[start as usize..self.runs[run as usize] as usize]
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

    pub(super) fn select(&self, events: &[u32]) -> Self {
        let mut selected = Self::default();
        let mut previous = None;
        for event in events.iter().map(|&event| event as usize).take_while(|_| !self.runs.is_empty()) {
            match previous.replace(event).is_some_and(|previous| self.are_same(previous, event)) {
                true => selected.repeat(),
                false => selected.push(self.iter(event)),
            }
        }
        selected
    }

    pub(super) fn without(&self, mut remove: impl FnMut(&str) -> bool) -> Self {
        let mut kept = Self::default();
        for (first, len) in self.runs() {
            kept.push(self.iter(first).filter(|(name, _)| !remove(name)));
            kept.repeat_times(len - 1);
        }
        kept
    }

    /// At most. A length takes a byte, and less than one more for each 128 that it counts.
    pub(super) fn packed_bytes(&self) -> usize {
        self.text.len() * 129 / 128 + 2 * self.pairs.len() + 6 * self.runs.len()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.text.capacity()
            + self.pairs.capacity() * size_of::<(Span, Span)>()
            + (self.runs.capacity() + self.run_of.capacity()) * size_of::<u32>()
    }
}
