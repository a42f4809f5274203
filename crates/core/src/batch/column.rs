//! One header for all events of a batch. Adding one costs a few bytes an event, and touches no other header.

use super::Span;
use std::fmt::Write;
use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub(super) struct Column {
    pub name: Box<str>,
    pub values: Values,
}

#[derive(Debug)]
pub(super) enum Values {
    Text(Texts),
    /// Written out when they are first read as text, which a path's time escapes never do.
    Numbers(Vec<i64>, OnceLock<Texts>),
}

/// A value for some or all events. Neighbours that were given equal values have equal spans.
#[derive(Debug)]
pub(super) struct Texts {
    text: Arc<String>,
    spans: Vec<Span>,
}

/// Lies within no text.
const ABSENT: Span = Span { start: 1, end: 0 };

impl Column {
    pub fn numbers(name: &str, numbers: Vec<i64>) -> Self {
        Self { name: name.into(), values: Values::Numbers(numbers, OnceLock::new()) }
    }

    #[inline]
    pub fn get(&self, event: usize) -> Option<&str> {
        let texts = match &self.values {
            Values::Text(texts) => texts,
            Values::Numbers(numbers, texts) => texts.get_or_init(|| render(numbers)),
        };
        texts.text.get(texts.spans[event].range())
    }

    /// Whether the event is known to have the value of the one before it.
    #[inline]
    pub fn repeats_at(&self, event: usize) -> bool {
        match &self.values {
            Values::Text(texts) => texts.spans[event] == texts.spans[event - 1],
            Values::Numbers(numbers, _) => numbers[event] == numbers[event - 1],
        }
    }

    pub fn select(&self, events: &[u32]) -> Self {
        let events = events.iter().map(|&event| event as usize);
        let texts = match &self.values {
            Values::Numbers(numbers, _) => return Self::numbers(&self.name, events.map(|at| numbers[at]).collect()),
            // A few events must not keep the text of all alive.
            Values::Text(all) if events.len() < all.spans.len() / 8 => events.map(|event| self.get(event)).collect(),
            Values::Text(all) => Texts { text: all.text.clone(), spans: events.map(|at| all.spans[at]).collect() },
        };
        texts.named(&self.name)
    }

    /// Where this has no value, `beneath` shows through.
    pub fn over<'a>(mut self, beneath: impl Fn(usize) -> Option<&'a str>) -> Self {
        let Values::Text(Texts { text, spans }) = &mut self.values else { return self };
        // A long value that many events share is stored once.
        let mut last = ("", Span { start: 0, end: 0 });
        for (event, span) in spans.iter_mut().enumerate().filter(|(_, span)| **span == ABSENT) {
            let Some(value) = beneath(event) else { continue };
            if !std::ptr::eq(value, last.0) {
                let text = Arc::make_mut(text);
                text.push_str(value);
                last = (value, (text.len() - value.len()..text.len()).into());
            }
            *span = last.1;
        }
        self
    }

    /// At most. A value is written again, with its length, unless the event before has it too.
    pub fn packed_bytes(&self) -> usize {
        let of_run = |run: &[Span]| run.len() + 1 + run[0].range().len() * 129 / 128;
        let of_values = match &self.values {
            Values::Text(texts) => texts.spans.chunk_by(Span::eq).map(of_run).sum(),
            Values::Numbers(numbers, _) => 10 * numbers.len(),
        };
        self.name.len() + 5 + of_values
    }

    /// The same before and after numbers are written out.
    pub fn held_bytes(&self) -> usize {
        match &self.values {
            Values::Text(texts) => texts.text.capacity() + texts.spans.capacity() * size_of::<Span>(),
            Values::Numbers(numbers, _) => numbers.capacity() * size_of::<i64>(),
        }
    }
}

fn render(numbers: &[i64]) -> Texts {
    let (mut texts, mut digits) = (TextsBuilder::default(), String::new());
    for run in numbers.chunk_by(i64::eq) {
        digits.clear();
        write!(digits, "{}", run[0]).expect("writing to memory");
        run.iter().for_each(|_| texts.push(Some(&digits)));
    }
    texts.finish(numbers.len())
}

impl Texts {
    pub fn named(self, name: &str) -> Column {
        Column { name: name.into(), values: Values::Text(self) }
    }
}

impl<'a> FromIterator<Option<&'a str>> for Texts {
    fn from_iter<I: IntoIterator<Item = Option<&'a str>>>(values: I) -> Self {
        let mut texts = TextsBuilder::default();
        values.into_iter().for_each(|value| texts.push(value));
        let events = texts.spans.len();
        texts.finish(events)
    }
}

#[derive(Default)]
pub(super) struct TextsBuilder {
    text: String,
    spans: Vec<Span>,
    /// Where the value that was stored last starts.
    last: usize,
}

impl TextsBuilder {
    /// Events are set in order. Those that are skipped have no value.
    #[inline]
    pub fn set(&mut self, event: usize, value: &str) {
        if self.spans.len() != event {
            self.spans.resize(event, ABSENT);
        }
        self.push(Some(value));
    }

    #[inline]
    pub fn push(&mut self, value: Option<&str>) {
        let Some(value) = value else { return self.spans.push(ABSENT) };
        if self.text.as_bytes()[self.last..] != *value.as_bytes() {
            self.last = self.text.len();
            self.text.push_str(value);
        }
        self.spans.push((self.last..self.text.len()).into());
    }

    /// Adds an event with the value of the one before.
    pub fn repeat(&mut self) {
        self.spans.push(self.spans.last().copied().unwrap_or(ABSENT));
    }

    pub fn finish(mut self, events: usize) -> Texts {
        self.spans.resize(events, ABSENT);
        Texts { text: Arc::new(self.text), spans: self.spans }
    }
}
