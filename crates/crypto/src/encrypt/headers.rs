//! Finds the headers to protect: those that are named, and those into which a protected value was copied earlier.

use super::Encrypt;
use flumen_core::settings::Words;

/// A shorter value equals an unrelated header too often, and routing may depend on that one.
const SHORTEST_COPY: usize = 6;

/// The headers of a run of events.
#[derive(Default)]
pub struct Watched<'a> {
    named: Vec<(&'a str, &'a str)>,
    others: Vec<(&'a str, &'a str)>,
    /// Those of the others that hold a value of the current event.
    copies: Vec<(&'a str, &'a str)>,
}

impl<'a> Watched<'a> {
    #[inline]
    pub fn begin_run(&mut self, settings: &Encrypt, headers: impl Iterator<Item = (&'a str, &'a str)>) {
        let lists =
            |names: &Option<Words>, name| names.as_ref().is_some_and(|names| names.0.iter().any(|it| it == name));
        self.named.clear();
        self.others.clear();
        for (name, value) in headers {
            if !value.is_empty() && lists(&settings.headers, name) {
                self.named.push((name, value));
            } else if value.len() >= SHORTEST_COPY && !lists(&settings.clear_headers, name) {
                self.others.push((name, value));
            }
        }
    }

    /// A named header's value is protected, and so its copies are.
    #[inline]
    pub fn begin_event(&mut self) {
        self.copies.clear();
        for at in 0..self.named.len() {
            self.look_for(self.named[at].1.as_bytes());
        }
    }

    #[inline]
    pub fn look_for(&mut self, value: &[u8]) {
        let value = value.trim_ascii();
        for header in &self.others {
            if value.len() >= SHORTEST_COPY && holds(header.1.as_bytes(), value) && !self.copies.contains(header) {
                self.copies.push(*header);
            }
        }
    }

    pub fn to_protect(&self) -> impl Iterator<Item = &(&'a str, &'a str)> {
        self.named.iter().chain(&self.copies)
    }
}

/// Within a longer word or number, such as a timestamp, a value is taken to appear by chance.
#[inline]
fn holds(header: &[u8], value: &[u8]) -> bool {
    let is_word = |at: usize| header.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let stands_alone = |at: usize| !is_word(at + value.len()) && !is_word(at.wrapping_sub(1));
    match header.len().checked_sub(value.len()) {
        None => false,
        // Setting up a search costs more than these few places.
        Some(last @ ..16) => (0..last + 1).any(|at| stands_alone(at) && header[at..].starts_with(value)),
        Some(_) => memchr::memmem::find_iter(header, value).any(stands_alone),
    }
}
