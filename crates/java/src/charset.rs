//! Character sets: where lines and characters end, and the way to UTF-8 and back.

use encoding_rs::{DecoderResult, EncoderResult, Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flumen_core::settings::{Section, Value};
use std::ops::Range;

/// `None` passes bytes unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charset(Option<&'static Encoding>, Quirk);

/// Where Java differs from the library, which follows the browsers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Quirk {
    #[default]
    None,
    /// Each byte up to this one is the character of that code: US-ASCII and ISO-8859-1.
    CodesTo(u8),
    /// Plain "UTF-16" is written with a byte order mark.
    Marked,
}

impl Value for Charset {
    const EXPECTS: &'static str = "a character set, such as GBK or UTF-16";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        // Without a byte order mark, UTF-16 is big-endian to Java.
        let label = if text.eq_ignore_ascii_case("UTF-16") { "UTF-16BE" } else { text };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding == ISO_2022_JP => {
                Err("this one cannot be read from the middle of a file".into())
            }
            Some(encoding) if encoding == WINDOWS_1252 && !text.contains("1252") => {
                let last = if text.to_ascii_lowercase().contains("ascii") { 0x7f } else { 0xff };
                Ok(Self(Some(encoding), Quirk::CodesTo(last)))
            }
            Some(encoding) => Ok(Self(Some(encoding), if label == text { Quirk::None } else { Quirk::Marked })),
            None => Err(String::new()),
        }
    }
}

impl Charset {
    /// The character set of a file that begins so, and the length of its byte order mark.
    pub fn of_file(self, head: &[u8]) -> (Self, usize) {
        let marked = self.0.and_then(|_| Encoding::for_bom(head));
        marked.map_or((self, 0), |(encoding, len)| (Self(Some(encoding), Quirk::None), len))
    }

    pub fn name(self) -> &'static str {
        match self.1 {
            Quirk::None => self.0.map_or("", Encoding::name),
            Quirk::CodesTo(0x7f) => "US-ASCII",
            Quirk::CodesTo(_) => "ISO-8859-1",
            Quirk::Marked => "UTF-16",
        }
    }

    pub fn is_utf8(self) -> bool {
        self.0 == Some(UTF_8)
    }

    /// For text that comes in pieces. It obeys a byte order mark.
    pub fn stream_decoder(self) -> Option<encoding_rs::Decoder> {
        self.0.map(Encoding::new_decoder)
    }

    pub fn converts(self) -> bool {
        self.0.is_some()
    }

    /// The bytes of a line feed, and of a carriage return.
    #[inline]
    fn endings(self) -> (&'static [u8], &'static [u8]) {
        match self.0 {
            Some(encoding) if encoding == UTF_16LE => (b"\n\0", b"\r\0"),
            Some(encoding) if encoding == UTF_16BE => (b"\0\n", b"\0\r"),
            _ => (b"\n", b"\r"),
        }
    }

    pub fn unit_bytes(self) -> usize {
        self.endings().0.len()
    }

    /// Where the first line's ending lies, with one carriage return before it.
    #[inline]
    pub fn line_end(self, text: &[u8]) -> Option<Range<usize>> {
        match self.endings() {
            // With their length known to the compiler, a line costs no division and no call of memcmp.
            ([_], _) => line_end(text, b"\n", b"\r"),
            (feed, carriage_return) => line_end(text, feed, carriage_return),
        }
    }

    /// The length of the whole lines that the text begins with.
    pub fn whole_lines(self, text: &[u8]) -> usize {
        let feed = self.endings().0;
        let mut units = memchr::memrchr_iter(b'\n', text).map(|at| at - at % feed.len());
        units.find(|&at| text[at..].starts_with(feed)).map_or(0, |at| at + feed.len())
    }

    /// The longest start of the text, up to the limit, that ends between characters. The text is longer than that.
    pub fn split_point(self, text: &[u8], limit: usize) -> usize {
        let is_boundary = |&at: &usize| match self.0 {
            Some(encoding) if self.unit_bytes() == 2 => {
                at % 2 == 0 && text[at - 1 - usize::from(encoding == UTF_16BE)] & 0xfc != 0xd8
            }
            Some(encoding) if encoding != UTF_8 => {
                // These cannot be read backwards, so ask the decoder.
                encoding.decode_without_bom_handling_and_without_replacement(&text[..at]).is_some()
            }
            _ => text[at] & 0xc0 != 0x80,
        };
        (limit - 3..=limit).rev().find(is_boundary).unwrap_or(limit - limit % self.unit_bytes())
    }

    /// The line as it is sent. Bytes that are no character become U+FFFD.
    pub fn decode<'a>(self, line: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if !self.converts() {
            return line;
        }
        scratch.clear();
        let _ = self.decode_into(line, Some("\u{fffd}"), scratch);
        scratch
    }

    /// Appends the text as UTF-8, with `stand_in` for bytes that are no character. Without one, the error is their offset.
    pub fn decode_into(self, bytes: &[u8], stand_in: Option<&str>, out: &mut Vec<u8>) -> Result<(), usize> {
        if let Quirk::CodesTo(last) = self.1 {
            let mut end = 0;
            for run in bytes.split(|&byte| byte > last) {
                if end > 0 {
                    out.extend(stand_in.ok_or(end - 1)?.as_bytes());
                }
                out.extend(encoding_rs::mem::decode_latin1(run).as_bytes());
                end += run.len() + 1;
            }
            return Ok(());
        }
        let (mut decoder, mut done) = (self.0.unwrap_or(UTF_8).new_decoder_without_bom_handling(), 0);
        loop {
            // Bounded, since room is made again after each bad byte.
            let (start, rest) = (out.len(), &bytes[done..]);
            out.resize(start + rest.len().min(1024) * 3 / 2 + 16, 0);
            let (state, read, written) = decoder.decode_to_utf8_without_replacement(rest, &mut out[start..], true);
            out.truncate(start + written);
            done += read;
            match state {
                DecoderResult::InputEmpty => return Ok(()),
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(bad, past) => {
                    out.extend(stand_in.ok_or(done - usize::from(bad + past))?.as_bytes())
                }
            }
        }
    }

    /// Appends the text's bytes. As in Java, a character that the set lacks becomes `?`.
    pub fn encode_into(self, mut text: &str, out: &mut Vec<u8>) {
        let encoding = self.0.unwrap_or(UTF_8);
        if let Quirk::CodesTo(last) = self.1 {
            let code = |char| u8::try_from(char).ok().filter(|&it| it <= last).unwrap_or(b'?');
            return out.extend(text.chars().map(code));
        } else if self.unit_bytes() == 2 {
            let mark = (self.1 == Quirk::Marked && !text.is_empty()).then_some(0xfeff);
            let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return out.extend(mark.into_iter().chain(text.encode_utf16()).flat_map(bytes));
        }
        let (mut encoder, mut room) = (encoding.new_encoder(), [0; 1024]);
        loop {
            let (state, read, written) = encoder.encode_from_utf8_without_replacement(text, &mut room, true);
            out.extend_from_slice(&room[..written]);
            text = &text[read..];
            match state {
                EncoderResult::InputEmpty => return,
                EncoderResult::OutputFull => {}
                EncoderResult::Unmappable(_) => out.push(b'?'),
            }
        }
    }
}

#[inline(always)]
fn line_end(text: &[u8], feed: &[u8], carriage_return: &[u8]) -> Option<Range<usize>> {
    let mut units = memchr::memchr_iter(b'\n', text).map(|at| at - at % feed.len());
    let at = units.find(|&at| text[at..].starts_with(feed))?;
    Some(text[..at].strip_suffix(carriage_return).map_or(at, <[u8]>::len)..at + feed.len())
}
