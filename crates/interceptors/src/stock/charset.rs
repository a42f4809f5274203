//! Bodies to UTF-8, for a pattern to search, and back.

use flumen_core::settings::{Section, Value};

/// UTF-8 needs no conversion, so there bytes that are no character stay as they are.
#[derive(Clone, Copy, Debug)]
pub struct Charset(flumen_java::Charset);

impl Value for Charset {
    const EXPECTS: &'static str = "a character set, such as UTF-8, GBK or ISO-8859-1";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let charset = flumen_java::Charset::parse(text, section)?;
        if charset.unit_bytes() == 1 { Ok(Self(charset)) } else { Err("UTF-16 is not supported".into()) }
    }
}

impl Charset {
    /// Also tells whether encoding the text would give the body back.
    pub fn decode<'a>(self, body: &'a [u8], scratch: &'a mut Vec<u8>) -> (&'a [u8], bool) {
        if self.0.is_utf8() {
            return (body, true);
        }
        scratch.clear();
        let is_whole = self.0.decode_into(body, None, scratch).is_ok();
        (if is_whole { scratch } else { self.0.decode(body, scratch) }, is_whole)
    }

    /// Appends the UTF-8 that `write` appends.
    pub fn encode<T>(self, scratch: &mut Vec<u8>, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        if self.0.is_utf8() {
            return write(out);
        }
        scratch.clear();
        let result = write(scratch);
        self.0.encode_into(str::from_utf8(scratch).expect("decoded text is cut only between characters"), out);
        result
    }
}
