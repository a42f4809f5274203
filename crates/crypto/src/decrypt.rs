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
    derived: HashMap<Box<[u8]>, Gcm>,
    scratch: Vec<u8>,
}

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
        Self { keys, ring: keys.current(), derived: HashMap::default(), scratch: Vec::new() }
    }

    /// Appends the text with each value decrypted. After an error, a part of it may have been appended.
    pub fn decrypt(&mut self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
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
            let plain = match self.ring.named(found.name) {
                Some(key) => (found.open(&text[start..end], key, &mut self.derived, &mut self.scratch))
                    .ok_or_else(|| wrong(format!("was changed, or encrypted with another key named {name}")))?,
                // A host's name may have this shape.
                None if found.digits.len() < LEAST_DIGITS => continue,
                None => return Err(wrong(format!("needs key {name}, which is not in the key file"))),
            };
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

    fn open<'s>(
        &self,
        text: &[u8],
        key: &Key,
        derived: &mut HashMap<Box<[u8]>, Gcm>,
        scratch: &'s mut Vec<u8>,
    ) -> Option<&'s [u8]> {
        scratch.clear();
        BASE64.decode_vec(self.digits, scratch).ok()?;
        let (salt, rest) = scratch.split_first_chunk_mut()?;
        let (counter, sealed) = rest.split_first_chunk_mut()?;
        let prefix = &text[..text.len() - self.digits.len() + SALT_DIGITS];
        if let Some(gcm) = derived.get(prefix) {
            return gcm.open(u32::from_be_bytes(*counter), &[], sealed);
        }
        if derived.len() == REMEMBERED_KEYS {
            derived.clear();
        }
        let gcm = derived.entry(prefix.into()).or_insert(Gcm::derive(key, self.algorithm, self.purpose, salt));
        gcm.open(u32::from_be_bytes(*counter), &[], sealed)
    }
}

fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    // Without a branch for each byte, this becomes a few vector instructions.
    let is_whole = |block: &&[u8; 16]| block.iter().fold(true, |all, &byte| all & is_word(byte));
    let whole = 16 * text.as_chunks().0.iter().take_while(is_whole).count();
    text.split_at(whole + text[whole..].iter().take_while(|&&byte| is_word(byte)).count())
}
