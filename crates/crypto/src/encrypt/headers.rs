//! Finds the headers to protect: those that are named, and those into which a protected value was copied earlier.

use super::Encrypt;
use std::collections::BTreeSet;

/// A shorter value equals an unrelated header too often, and routing may depend on that one.
const SHORTEST_COPY: usize = 6;
/// Each name that is replaced costs memory for every event of the batch, so their number has a bound.
const MOST_COPIES: usize = 16;

type Header<'a> = (&'a str, &'a str);

/// The headers of the current event.
pub struct Watched<'a> {
    always: &'a [String],
    never: &'a [String],
    named: Vec<Header<'a>>,
    others: Vec<Header<'a>>,
    /// Those of the others that hold a protected value.
    copies: Vec<Header<'a>>,
    /// The names of the copies in all events so far.
    copied_names: BTreeSet<&'a str>,
}

impl<'a> Watched<'a> {
    pub fn new(settings: &'a Encrypt) -> Self {
        let [always, never] =
            [&settings.headers, &settings.clear_headers].map(|it| it.as_ref().map_or(&[][..], |it| &it.0));
        let (named, others, copies, copied_names) = Default::default();
        Self { always, never, named, others, copies, copied_names }
    }

    #[inline]
    pub fn begin_event(&mut self, headers: impl Iterator<Item = Header<'a>>) {
        self.named.clear();
        self.others.clear();
        self.copies.clear();
        headers.for_each(|(name, value)| {
            if !value.is_empty() && self.always.iter().any(|listed| listed == name) {
                self.named.push((name, value));
            } else if value.len() >= SHORTEST_COPY && !self.never.iter().any(|listed| listed == name) {
                self.others.push((name, value));
            }
        });
        for at in 0..self.named.len() {
            self.look_for(self.named[at].1.as_bytes());
        }
    }

    #[inline]
    pub fn look_for(&mut self, value: &[u8]) {
        let value = value.trim_ascii();
        if value.len() >= SHORTEST_COPY {
            self.copies.extend(self.others.extract_if(.., |header| holds(header.1.as_bytes(), value)));
        }
    }

    /// Once all values of the event have been looked for.
    #[inline]
    pub fn end_event(&mut self) -> Result<(), &'static str> {
        if self.copies.len() > MOST_COPIES {
            return Err("has protected values in more than 16 headers");
        }
        self.copied_names.extend(self.copies.iter().map(|header| header.0));
        Ok(())
    }

    pub fn to_protect(&self) -> impl Iterator<Item = &Header<'a>> {
        self.named.iter().chain(&self.copies)
    }

    /// Whether further events should go into another batch.
    pub fn is_full(&self) -> bool {
        self.copied_names.len() > MOST_COPIES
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
