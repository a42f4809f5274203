//! Where lines and characters end in a file's character set.

use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};
use flumen_core::settings::{Section, Value};
use std::ops::Range;

/// `None` passes bytes unchanged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charset(Option<&'static Encoding>);

impl Value for Charset {
    const EXPECTS: &'static str = "a character set, such as GBK or UTF-16";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        // Without a byte order mark, UTF-16 is big-endian to Java.
        let label = if text.eq_ignore_ascii_case("UTF-16") { "UTF-16BE" } else { text };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding == ISO_2022_JP => {
                Err("this one cannot be read from the middle of a file".into())
            }
            Some(encoding) => Ok(Self(Some(encoding))),
            None => Err(String::new()),
        }
    }
}

impl Charset {
    /// The character set of a file that begins so, and the length of its byte order mark.
    pub fn of_file(self, head: &[u8]) -> (Self, usize) {
        let marked = self.0.and_then(|_| Encoding::for_bom(head));
        marked.map_or((self, 0), |(encoding, len)| (Self(Some(encoding)), len))
    }

    pub fn name(self) -> &'static str {
        self.0.map_or("", Encoding::name)
    }

    /// For text that comes in pieces. It obeys a byte order mark.
    pub fn stream_decoder(self) -> Option<encoding_rs::Decoder> {
        self.0.map(Encoding::new_decoder)
    }

    pub fn converts(self) -> bool {
        self.0.is_some()
    }

    /// The bytes of a line feed, and of a carriage return.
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
    pub fn line_end(self, text: &[u8]) -> Option<Range<usize>> {
        let (feed, carriage_return) = self.endings();
        let mut units = memchr::memchr_iter(b'\n', text).map(|at| at - at % feed.len());
        let at = units.find(|&at| text[at..].starts_with(feed))?;
        Some(text[..at].strip_suffix(carriage_return).map_or(at, <[u8]>::len)..at + feed.len())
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
    pub fn decode<'a>(self, line: &'a [u8], scratch: &'a mut String) -> &'a [u8] {
        let Some(encoding) = self.0 else { return line };
        let mut decoder = encoding.new_decoder_without_bom_handling();
        scratch.clear();
        scratch.reserve(decoder.max_utf8_buffer_length(line.len()).expect("a line is far below 4 GiB"));
        let _ = decoder.decode_to_string(line, scratch, true);
        scratch.as_bytes()
    }
}
