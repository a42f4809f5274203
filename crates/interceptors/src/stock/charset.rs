//! Bodies to UTF-8, for a pattern to search, and back.

use encoding_rs::{EncoderResult, Encoding, UTF_8, WINDOWS_1252};
use flumen_core::settings::{Section, Value};

#[derive(Clone, Copy, Debug)]
pub enum Charset {
    /// Needs no conversion, so bytes that are no character stay as they are.
    Utf8,
    /// Each byte up to this one is the character of that code: US-ASCII and ISO-8859-1.
    CodesTo(u8),
    Other(&'static Encoding),
}

impl Value for Charset {
    const EXPECTS: &'static str = "a character set, such as UTF-8, GBK or ISO-8859-1";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match Encoding::for_label_no_replacement(text.as_bytes()).ok_or_else(String::new)? {
            encoding if encoding == UTF_8 => Ok(Self::Utf8),
            encoding if encoding.output_encoding() != encoding => Err("UTF-16 is not supported".into()),
            // The library follows the browsers, which take these two for windows-1252.
            encoding if encoding == WINDOWS_1252 && !text.contains("1252") => {
                Ok(Self::CodesTo(if text.to_ascii_lowercase().contains("ascii") { 0x7f } else { 0xff }))
            }
            encoding => Ok(Self::Other(encoding)),
        }
    }
}

impl Charset {
    /// Also tells whether encoding the text would give the body back.
    pub fn decode<'a>(self, body: &'a [u8], scratch: &'a mut String) -> (&'a [u8], bool) {
        scratch.clear();
        let is_whole = match self {
            Self::Utf8 => return (body, true),
            Self::CodesTo(last) => {
                scratch.extend(body.iter().map(|&byte| char::from(byte)));
                body.iter().all(|&byte| byte <= last)
            }
            Self::Other(encoding) => {
                let mut decoder = encoding.new_decoder_without_bom_handling();
                scratch.reserve(decoder.max_utf8_buffer_length(body.len()).expect("a body is far below 4 GiB"));
                let (_, _, had_errors) = decoder.decode_to_string(body, scratch, true);
                !had_errors
            }
        };
        (scratch.as_bytes(), is_whole)
    }

    /// Appends the UTF-8 that `write` appends. As in Java, a character that the set lacks becomes `?`.
    pub fn encode<T>(self, scratch: &mut Vec<u8>, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        scratch.clear();
        let result = write(if matches!(self, Self::Utf8) { &mut *out } else { &mut *scratch });
        let mut text = str::from_utf8(scratch).expect("decoded text is cut only between characters");
        match self {
            Self::Utf8 => {}
            Self::CodesTo(last) => {
                out.extend(text.chars().map(|char| u8::try_from(char).ok().filter(|&it| it <= last).unwrap_or(b'?')));
            }
            Self::Other(encoding) => {
                let (mut encoder, mut piece) = (encoding.new_encoder(), [0; 1024]);
                loop {
                    let (state, read, written) = encoder.encode_from_utf8_without_replacement(text, &mut piece, true);
                    out.extend_from_slice(&piece[..written]);
                    text = &text[read..];
                    match state {
                        EncoderResult::InputEmpty => break,
                        EncoderResult::OutputFull => {}
                        EncoderResult::Unmappable(_) => out.push(b'?'),
                    }
                }
            }
        }
        result
    }
}
