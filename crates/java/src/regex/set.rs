//! A character class, compiled so that a run of its members is crossed without decoding them.

use super::class::{all_but, contains};
use super::text::char_at;
use super::tree::UNBOUNDED;
use regex_syntax::hir::ClassUnicode;

pub struct Set {
    class: ClassUnicode,
    /// The bytes that can only be part of a member.
    passes: [bool; 256],
    /// The other bytes.
    stops: Vec<u8>,
}

impl Set {
    pub fn new(class: &ClassUnicode) -> Self {
        let outside = Starts::of(&all_but(class.clone()));
        let passes = std::array::from_fn(|byte| !outside.has(byte as u8));
        Self { class: class.clone(), passes, stops: (0..=255).filter(|&byte| outside.has(byte)).collect() }
    }

    /// Past one member.
    #[inline]
    pub fn step(&self, text: &[u8], at: usize) -> Option<usize> {
        let (char, end) = char_at(text, at)?;
        let is_member = if char.is_ascii() { self.passes[char as usize] } else { contains(&self.class, char) };
        is_member.then_some(end)
    }

    /// Past as many members as there are, up to `most`.
    #[inline]
    pub fn run(&self, text: &[u8], mut at: usize, most: usize) -> usize {
        if most != UNBOUNDED {
            for _ in 0..most {
                let Some(end) = self.step(text, at) else { break };
                at = end;
            }
            return at;
        }
        loop {
            at = self.next_stop(&text[at..]).map_or(text.len(), |stop| at + stop);
            match self.step(text, at) {
                Some(end) => at = end,
                None => return at,
            }
        }
    }

    #[inline]
    fn next_stop(&self, text: &[u8]) -> Option<usize> {
        match self.stops[..] {
            [] => None,
            [one] => memchr::memchr(one, text),
            [one, two] => memchr::memchr2(one, two, text),
            [one, two, three] => memchr::memchr3(one, two, three, text),
            _ => {
                let passes = |&byte: &u8| self.passes[usize::from(byte)];
                // One branch for four bytes.
                let fours = text.as_chunks::<4>().0.iter();
                let crossed =
                    4 * fours.take_while(|four| four.iter().fold(true, |all, byte| all & passes(byte))).count();
                text[crossed..].iter().position(|byte| !passes(byte)).map(|stop| crossed + stop)
            }
        }
    }
}

/// The bytes with which a match of something may start. It may have too many, never too few.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Starts([u64; 4]);

impl Starts {
    pub const NONE: Self = Self([0; 4]);
    pub const ANY: Self = Self([u64::MAX; 4]);

    pub fn of(class: &ClassUnicode) -> Self {
        let lead = |char: char| char.encode_utf8(&mut [0; 4]).as_bytes()[0];
        let leads = class.iter().flat_map(|range| lead(range.start())..=lead(range.end()));
        let broken = contains(class, char::REPLACEMENT_CHARACTER).then_some(0x80..=0xff);
        let mut starts = Self::NONE;
        for byte in leads.chain(broken.into_iter().flatten()) {
            starts.0[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        starts
    }

    pub fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(one, other)| one & other != 0)
    }

    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }

    /// The end of the text is never ruled out.
    #[inline]
    pub fn allows(&self, text: &[u8], at: usize) -> bool {
        text.get(at).is_none_or(|&byte| self.has(byte))
    }
}
