//! A user's own form of message, which is tried before the two RFCs.

use super::header::Fields;
use flumen_core::limits::KIB;
use flumen_core::settings;
use flumen_core::settings::{Check, Section, Setting, Settings, Spec};
use flumen_java::{DateParser, Matcher, Pattern, Replacement, SimpleDateFormat, Zone};

const LONGEST_TIME: usize = KIB;

settings! {
    /// A form of message that is tried before those of RFC 5424 and RFC 3164.
    pub struct Keys as "format" {
        /// Must match all of a message. Its groups 1 to 5 are the priority, version, time, host and body.
        pattern: Option<Pattern> = "format.regex",
        /// What to replace in the time before it is parsed.
        search: Option<Pattern> = "format.search",
        /// What replaces it.
        replace: Option<String> = "format.replace",
        /// The form of the time. Without it, such messages get no `timestamp`.
        date: Option<SimpleDateFormat> = "format.dateFormat",
    }
}

impl Check for Keys {}

/// `None` unless `format.regex` is set.
#[derive(Clone, Debug, Default)]
pub struct CustomFormat(pub Option<Custom>);

#[derive(Clone, Debug)]
pub struct Custom {
    pattern: Pattern,
    edit: Option<(Pattern, Replacement)>,
    date: Option<SimpleDateFormat>,
}

impl Setting for CustomFormat {
    const EXPECTS: &'static str = "";
    const PART: Option<&'static Spec> = Some(Keys::SPEC);

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        let Keys { pattern, search, replace, date } = Keys::read(section)?;
        let Some(pattern) = pattern else {
            for key in section.keys_matching("format.*").iter().filter(|key| Keys::SPEC.names().any(|it| it == *key)) {
                section.warn(key, "is ignored without format.regex", "");
            }
            return Some(Self(None));
        };
        let edit = match search {
            // An empty value is the same as none.
            Some(search) => match Replacement::new(&replace.unwrap_or_default(), &search) {
                Ok(replacement) => Some((search, replacement)),
                Err(error) => {
                    section.error("format.replace", error, "");
                    return None;
                }
            },
            None => None,
        };
        Some(Self(Some(Custom { pattern: pattern.whole(), edit, date })))
    }
}

impl Custom {
    /// Make one for each batch.
    pub fn parser<'a>(&'a self, zone: &'a Zone, now_ms: i64) -> CustomParser<'a> {
        CustomParser {
            matcher: self.pattern.matcher(),
            edit: self.edit.as_ref().map(|(search, replacement)| (search.matcher(), replacement)),
            dates: self.date.as_ref().map(|date| date.parser(zone, now_ms)),
            edited: Vec::new(),
        }
    }
}

pub struct CustomParser<'a> {
    matcher: Matcher<'a>,
    edit: Option<(Matcher<'a>, &'a Replacement)>,
    dates: Option<DateParser<'a>>,
    edited: Vec<u8>,
}

impl CustomParser<'_> {
    /// A message that is too hard for the pattern does not match it.
    pub fn parse<'m>(&mut self, message: &'m [u8]) -> Option<Fields<'m>> {
        self.matcher.find(message).ok()?.then_some(())?;
        let [priority, version, time, host, body] =
            [1, 2, 3, 4, 5].map(|at| self.matcher.group(at).unwrap_or_default());
        let [priority, version, time, host] = [priority, version, time, host].map(|range| &message[range]);
        Some(Fields { priority, version, time, host, body, millis: self.millis(time) })
    }

    fn millis(&mut self, time: &[u8]) -> Option<i64> {
        let dates = self.dates.as_mut()?;
        let Some((search, replacement)) = &mut self.edit else { return dates.parse(time) };
        if !search.find(time).ok()? {
            return dates.parse(time);
        }
        self.edited.clear();
        replacement.apply(search, time, &mut self.edited, LONGEST_TIME).ok()?.then(|| dates.parse(&self.edited))?
    }
}
