//! What takes the place of one value.

use super::{Encrypt, Mode};
use crate::value::{Sealer, Tokenizer, UNQUOTED};
use crate::{Algorithm, Key, KeyRing};
use flumen_fields::{Delimited, write_json_escaped};

/// Serves one batch.
pub struct Protector {
    method: Method,
    scratch: Vec<u8>,
}

enum Method {
    Encrypt { sealer: Sealer, unquoted: Option<Box<Sealer>>, key: Key, algorithm: Algorithm },
    Token(Box<Tokenizer>),
    Mask { keep_first: usize, keep_last: usize },
}

impl Protector {
    pub fn new(settings: &Encrypt, ring: &KeyRing) -> Self {
        let (key, algorithm) = (ring.active.clone(), settings.algorithm);
        let method = match settings.mode {
            Mode::Encrypt => {
                Method::Encrypt { sealer: Sealer::new(&key, algorithm, &[]), unquoted: None, key, algorithm }
            }
            Mode::Token => Method::Token(Box::new(Tokenizer::new(&ring.tokens))),
            Mode::Mask => {
                Method::Mask { keep_first: settings.keep_first as usize, keep_last: settings.keep_last as usize }
            }
        };
        Self { method, scratch: Vec::new() }
    }

    #[inline]
    pub fn text(&mut self, value: &[u8], out: &mut Vec<u8>) {
        self.method.write(value, out);
    }

    /// A column in quotes. It is encrypted as it is written, so that decrypting needs to know nothing of the format.
    /// Tokens and masks are made of its `value`, so that they are the same in any format.
    pub fn quoted_column(&mut self, format: &Delimited, written: &[u8], value: &[u8], out: &mut Vec<u8>) {
        if let Method::Encrypt { sealer, .. } = &mut self.method {
            let (start, end) =
                (written.len() - written.trim_ascii_start().len() + 1, written.trim_ascii_end().len() - 1);
            out.extend_from_slice(&written[..start]);
            sealer.write(&written[start..end], out);
            out.extend_from_slice(&written[end..]);
        } else {
            format.write(self.replaced(value), out);
        }
    }

    /// As [`Self::quoted_column`]. Whatever the field was, it becomes a string.
    pub fn json(&mut self, written: &[u8], value: &[u8], out: &mut Vec<u8>) {
        out.push(b'"');
        match (&mut self.method, written) {
            (Method::Encrypt { sealer, .. }, [b'"', within @ .., _]) => sealer.write(within, out),
            (Method::Encrypt { unquoted, key, algorithm, .. }, _) => {
                unquoted.get_or_insert_with(|| Box::new(Sealer::new(key, *algorithm, UNQUOTED))).write(written, out);
            }
            _ => write_json_escaped(self.replaced(value), out),
        }
        out.push(b'"');
    }

    pub fn replaced(&mut self, value: &[u8]) -> &[u8] {
        self.scratch.clear();
        self.method.write(value, &mut self.scratch);
        &self.scratch
    }
}

impl Method {
    #[inline]
    fn write(&mut self, value: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Encrypt { sealer, .. } => sealer.write(value, out),
            Self::Token(tokenizer) => tokenizer.write(value, out),
            Self::Mask { keep_first, keep_last } => mask(value, *keep_first, *keep_last, out),
        }
    }
}

/// A star for each character. In a value that is not UTF-8, characters cannot be told, so every byte is hidden.
fn mask(value: &[u8], keep_first: usize, keep_last: usize, out: &mut Vec<u8>) {
    let stars = |count| std::iter::repeat_n(b'*', count);
    let Ok(text) = std::str::from_utf8(value) else { return out.extend(stars(value.len())) };
    let count = text.chars().count();
    let offset = |character| text.char_indices().nth(character).map_or(text.len(), |(offset, _)| offset);
    match count.saturating_sub(keep_first).saturating_sub(keep_last) {
        0 => out.extend(stars(count)),
        hidden => {
            out.extend_from_slice(&value[..offset(keep_first)]);
            out.extend(stars(hidden));
            out.extend_from_slice(&value[offset(keep_first + hidden)..]);
        }
    }
}
