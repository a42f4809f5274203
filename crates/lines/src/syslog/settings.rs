//! The kinds of value that the syslog sources share.

use flumen_core::limits::MAX_EVENT_BYTES;
use flumen_core::settings::{IfWrong, Section, Value};
use flumen_java::Charset;
use std::borrow::Cow;

/// The parts of a message's header that stay in the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepFields {
    None,
    All,
    Some { priority: bool, version: bool, time: bool, host: bool },
}

impl Value for KeepFields {
    const EXPECTS: &'static str = "none, all, or any of priority, version, timestamp and hostname";
    const IF_WRONG: IfWrong = IfWrong::UseDefault;

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        match (&*text, ["priority", "version", "timestamp", "hostname"].map(|word| text.contains(word))) {
            ("none" | "false", _) => Ok(Self::None),
            ("all" | "true", _) => Ok(Self::All),
            (_, [false, false, false, false]) => Err(String::new()),
            (_, [priority, version, time, host]) => Ok(Self::Some { priority, version, time, host }),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct EventSize(pub usize);

impl Value for EventSize {
    const EXPECTS: &'static str = "a number of bytes";

    /// Flume too raises it to 10.
    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        Ok(Self(i64::parse(text, section)?.clamp(10, MAX_EVENT_BYTES as i64) as usize))
    }
}

/// A character set in which lines can be found, and headers read, without converting the text.
#[derive(Clone, Copy, Debug, Default)]
pub struct AsciiBased(pub Charset);

impl Value for AsciiBased {
    const EXPECTS: &'static str = "a character set that contains ASCII, such as UTF-8 or GBK";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        Some(Self(Charset::parse(text, section)?)).filter(|it| it.0.unit_bytes() == 1).ok_or_else(String::new)
    }
}

impl AsciiBased {
    #[inline]
    pub fn text(self, bytes: &[u8]) -> Cow<'_, str> {
        match str::from_utf8(bytes) {
            Ok(text) if text.is_ascii() => text.into(),
            _ => String::from_utf8_lossy(self.0.decode(bytes, &mut Vec::new())).into_owned().into(),
        }
    }
}
