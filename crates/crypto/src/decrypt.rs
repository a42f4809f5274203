//! Finds encrypted values in any text, and puts back what stood there.

use crate::gcm::{Algorithm, COUNTER_BYTES, Gcm, SALT_BYTES, TAG_BYTES};
use crate::key::{MAX_NAME_BYTES, is_word};
use crate::value::{BASE64, UNQUOTED};
use crate::{Key, KeyRing, Keys};
use base64::Engine;
use flumen_core::{Error, Result};
use foldhash::HashMap;
use std::ops::Range;
use std::sync::Arc;

const SALT_DIGITS: usize = SALT_BYTES * 4 / 3;
const LEAST_DIGITS: usize = (SALT_BYTES + COUNTER_BYTES + TAG_BYTES) * 4 / 3;
/// Enough for the batches that a merged file interleaves.
const REMEMBERED_KEYS: usize = 4096;

pub struct Decrypter<'k> {
    keys: &'k Keys,
    ring: Arc<KeyRing>,
    /// By a value's text up to and with its salt.
    derived: Derived,
    /// That text and its key, of the last value that was a whole line.
    of_last_line: Option<(Box<[u8]>, Arc<Gcm>)>,
    scratch: Vec<u8>,
}

type Derived = HashMap<Box<[u8]>, Arc<Gcm>>;

/// What looks like a value.
struct Found<'a> {
    range: Range<usize>,
    algorithm: Algorithm,
    /// The marker's last digit.
    version: u8,
    purpose: &'static [u8],
    name: &'a [u8],
    digits: &'a [u8],
}

impl<'k> Decrypter<'k> {
    pub fn new(keys: &'k Keys) -> Self {
        Self { keys, ring: keys.current(), derived: Derived::default(), of_last_line: None, scratch: Vec::new() }
    }

    /// Appends the text with each value decrypted. After an error, a part of it may have been appended.
    pub fn decrypt(&mut self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let line = text.trim_ascii_end();
        // The bodies of one batch begin alike, and decoding them shows what a search would.
        if let Some((prefix, gcm)) = &self.of_last_line
            && let Some(plain) = line.strip_prefix(&**prefix).and_then(|digits| open(gcm, digits, &mut self.scratch))
        {
            out.extend_from_slice(plain);
            out.extend_from_slice(&text[line.len()..]);
            return Ok(());
        }
        let mut copied = 0;
        for dot in memchr::memchr_iter(b'.', text) {
            let Some(found) = Found::at(text, dot).filter(|found| found.range.start >= copied) else { continue };
            let (Range { start, end }, name) = (found.range.clone(), found.name.escape_ascii());
            let wrong = |what: String| Error::retry(format_args!("the value at byte {} {what}", start + 1));
            if found.version != b'1' {
                return Err(wrong(format!("has version {}, of a newer flumen", char::from(found.version))));
            }
            // A live stream may have moved on to a new key.
            if self.ring.named(found.name).is_none() && found.digits.len() >= LEAST_DIGITS {
                self.ring = self.keys.current();
            }
            let key = match self.ring.named(found.name) {
                Some(key) => key,
                // A host's name may have this shape.
                None if found.digits.len() < LEAST_DIGITS => continue,
                None => return Err(wrong(format!("needs key {name}, which is not in the key file"))),
            };
            let changed = || wrong(format!("was changed, or encrypted with another key named {name}"));
            let digits = found.digits.get(SALT_DIGITS..).ok_or_else(changed)?;
            let prefix = &text[start..end - digits.len()];
            let gcm = found.gcm(prefix, key, &mut self.derived).ok_or_else(changed)?;
            let plain = open(&gcm, digits, &mut self.scratch).ok_or_else(changed)?;
            if found.range == (0..line.len()) {
                self.of_last_line = Some((prefix.into(), gcm));
            }
            let is_quoted = text[copied..start].ends_with(b"\"") && text[end..].starts_with(b"\"");
            let quotes = usize::from(found.purpose == UNQUOTED && is_quoted);
            out.extend_from_slice(&text[copied..start - quotes]);
            out.extend_from_slice(plain);
            copied = end + quotes;
        }
        out.extend_from_slice(&text[copied..]);
        Ok(())
    }
}

impl<'a> Found<'a> {
    /// The value whose marker ends at this dot.
    fn at(text: &'a [u8], dot: usize) -> Option<Self> {
        let purpose = if text[..dot].ends_with(UNQUOTED) { UNQUOTED } else { &[] };
        let before = &text[..dot - purpose.len()];
        let (&version, family) = before.split_last().filter(|(last, _)| matches!(**last, b'1'..=b'9'))?;
        let is_of = |it: &Algorithm| it.marker().split_last().is_some_and(|(_, own)| family.ends_with(own));
        let algorithm = Algorithm::ALL.into_iter().find(is_of)?;
        let (name, rest) = split_word(&text[dot + 1..]);
        let (digits, rest) = split_word(rest.strip_prefix(b".")?);
        let range = before.len() - algorithm.marker().len()..text.len() - rest.len();
        let is_value = (1..=MAX_NAME_BYTES).contains(&name.len()) && (version == b'1' || digits.len() >= LEAST_DIGITS);
        is_value.then_some(Self { range, algorithm, version, purpose, name, digits })
    }

    /// `prefix` is the value's text up to and with its salt.
    fn gcm(&self, prefix: &[u8], key: &Key, derived: &mut Derived) -> Option<Arc<Gcm>> {
        if let Some(gcm) = derived.get(prefix) {
            return Some(gcm.clone());
        }
        if derived.len() == REMEMBERED_KEYS {
            derived.clear();
        }
        let salt = BASE64.decode(&self.digits[..SALT_DIGITS]).ok()?.try_into().ok()?;
        let gcm = Arc::new(Gcm::derive(key, self.algorithm, self.purpose, &salt));
        derived.insert(prefix.into(), gcm.clone());
        Some(gcm)
    }
}

/// `digits` are those after the salt.
#[inline]
fn open<'s>(gcm: &Gcm, digits: &[u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
    // It only grows, so it is not cleared for each value.
    scratch.resize(scratch.len().max(digits.len()), 0);
    let len = BASE64.decode_slice(digits, scratch).ok()?;
    let (counter, sealed) = scratch[..len].split_first_chunk_mut()?;
    gcm.open(u32::from_be_bytes(*counter), &[], sealed)
}

fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    // Without a branch for each byte, this becomes a few vector instructions.
    let is_whole = |block: &&[u8; 16]| block.iter().fold(true, |all, &byte| all & is_word(byte));
    let whole = 16 * text.as_chunks().0.iter().take_while(is_whole).count();
    text.split_at(whole + text[whole..].iter().take_while(|&&byte| is_word(byte)).count())
}
