mod format;

use crate::each::{REJECTS, edit_each};
use crate::input::{Input, Reader};
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::{Check, Prefixed, Section, Value};
use flumen_core::{Batch, Env, Result, settings};
use flumen_fields::JsonPath;
use flumen_java::{Pattern, TooHard, Zone};
use format::Format;
use std::sync::Arc;

settings! {
    /// Sets the `timestamp` header from the time that the event itself names.
    pub struct EventTime as "event_time" {
        /// The header that holds the time. Without this or `field`, the body does.
        header: Option<String> = "header",
        /// The JSON field that holds the time.
        field: Option<JsonPath> = "field",
        /// Finds the time within that text: its first group, or else all that it matches.
        pattern: Option<Pattern> = "pattern",
        /// How the time is written.
        format: Format = "format",
        /// More formats, tried in the order of their names if the first does not fit.
        more_formats: Prefixed<Format> = "format.*",
        /// For times that name no zone. By default, the machine's.
        zone: Option<KnownZone> = "timeZone",
        /// The header to set, in milliseconds since 1970.
        to_header: String = "toHeader" or "timestamp",
    }
}

/// Java takes a misspelt zone for GMT, which here would shift every event.
#[derive(Clone, Debug)]
struct KnownZone(Zone);

impl Value for KnownZone {
    const EXPECTS: &'static str = Zone::EXPECTS;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        Zone::parse(text, section).map(Self)
    }
}

impl Check for EventTime {
    fn check(&self, section: &mut Section) {
        Input::check(section, "");
    }
}

impl Describe for EventTime {}

impl InterceptorSettings for EventTime {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        let mut paths = Vec::new();
        Ok(Arc::new(Stamper {
            input: Input::new(self.header.as_deref(), self.field.as_ref(), &mut paths),
            paths,
            zone: self.zone.clone().map_or_else(|| Zone::of_machine(&context.launch), |zone| zone.0),
            settings: self.clone(),
            env: context.env.clone(),
        }))
    }

    fn traits(&self) -> Traits {
        REJECTS
    }
}

struct Stamper {
    settings: EventTime,
    input: Input,
    paths: Vec<JsonPath>,
    zone: Zone,
    env: Env,
}

impl Interceptor for Stamper {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let EventTime { pattern, format, more_formats, to_header, .. } = &self.settings;
        let (formats, now_ms) = ([format].into_iter().chain(more_formats.0.values()), self.env.now_ms());
        let mut parsers: Vec<_> = formats.map(|format| format.parser(&self.zone, now_ms)).collect();
        let mut matcher = pattern.as_ref().map(|pattern| (pattern.matcher(), pattern.groups().min(1)));
        let (mut reader, mut recent) = (Reader::new(&batch, &self.paths), Recent([None; 64]));
        // For each event that stays. Those that were rejected and pass have none.
        let mut times = Vec::with_capacity(batch.len());
        let kept = edit_each(&batch, rejects, |edit, event, _| {
            let mut text = reader.required(&self.input, event)?;
            if let Some((matcher, group)) = &mut matcher {
                let is_found = matcher.find(text).map_err(|_| TooHard::REASON)?;
                text = &text[is_found.then(|| matcher.group(*group)).flatten().ok_or("does not match pattern")?];
            }
            let ms = recent.get_or(text, || parsers.iter_mut().find_map(|parser| parser.parse(text.trim_ascii())));
            let ms = ms.ok_or("has a time that does not fit format")?;
            times.resize(edit.len(), None);
            times.push(Some(ms));
            edit.keep(event);
            Ok(())
        });
        times.resize(kept.len(), None);
        if !times.contains(&None) {
            return kept.with_number_header(to_header, times.iter().map(|ms| ms.unwrap_or_default()).collect()).into();
        }
        let mut edit = Edit::new(&kept);
        for (event, ms) in times.into_iter().enumerate() {
            edit.keep(event);
            ms.inspect(|ms| edit.set_header(to_header, &ms.to_string()));
        }
        edit.finish().into()
    }
}

/// The events of a batch name few distinct times, though seldom in order.
struct Recent([Option<(Key, i64)>; 64]);

/// A text of 8 to 32 bytes, as its length and four words that together cover it.
type Key = [u64; 5];

impl Recent {
    #[inline]
    fn get_or(&mut self, text: &[u8], parse: impl FnOnce() -> Option<i64>) -> Option<i64> {
        if !(8..=32).contains(&text.len()) {
            return parse();
        }
        let word = |at: usize| text[at.min(text.len() - 8)..].first_chunk().map_or(0, |&it| u64::from_le_bytes(it));
        let key = [text.len() as u64, word(0), word(8), word(16), word(24)];
        let hash =
            key.iter().fold(0u64, |hash, word| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let slot = &mut self.0[(hash >> 58) as usize];
        if slot.is_none_or(|(known, _)| known != key) {
            *slot = Some((key, parse()?));
        }
        slot.map(|(_, ms)| ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, batch, problems};

    /// 2027-01-01 01:30:00 UTC.
    const TIME: i64 = 1_798_767_000_000;

    fn times(properties: &str, bodies: &[&str]) -> Vec<Option<i64>> {
        let out = Rig::of::<EventTime>(properties).passing().run(bodies);
        (0..bodies.len())
            .map(|event| Some(out.parts[0].header(event, "timestamp")?.parse::<i64>().unwrap() - TIME))
            .collect()
    }

    #[test]
    fn a_header_is_read_in_its_zone_and_an_impossible_time_is_rejected() {
        let rig = Rig::of::<EventTime>("header = t\n format = yyyyMMddHHmmss\n timeZone = Asia/Shanghai");
        let events = batch(&[(&[("t", "20271301093000")], "a"), (&[("t", "20270101093000")], "b"), (&[], "c")]);
        let out = rig.run_batch(events);
        assert_eq!(out.events(), [format!("{{t=20270101093000, timestamp={TIME}}} b")]);
        assert_eq!(out.parts[0].numbers("timestamp"), Some(&[TIME][..]));
        assert_eq!(out.rejects(), ["0 has a time that does not fit format", "2 has no header t"]);
    }

    #[test]
    fn counts_since_1970_may_be_numbers_or_strings_with_fractions() {
        let bodies = [r#"{"ts":1798767000}"#, r#"{"ts":1798767000000}"#, r#"{"ts":"1798767000.2509"}"#, r#"{"ts":-1}"#];
        assert_eq!(times("field = ts\n format = epochSeconds", &bodies), [Some(0), None, Some(250), None]);
        let either = "field = ts\n format = epochSeconds\n format.2 = epochMillis";
        assert_eq!(times(either, &bodies), [Some(0), Some(0), Some(250), None]);
        assert_eq!(times("format = epochMillis", &["1798767000001", "", "1e3"]), [Some(1), None, None]);
        assert_eq!(times("format = epochNanos", &["1798767000001999999"]), [Some(1)]);
    }

    #[test]
    fn a_pattern_finds_the_time_and_formats_are_tried_in_turn() {
        let properties =
            "pattern = \\[(.*?)\\]\n format = dd/MMM/yyyy:HH:mm:ss Z\n format.2 = iso8601\n timeZone = GMT+1";
        let bodies =
            ["a [01/Jan/2027:09:30:01 +0800] b", "[2027-01-01T01:30:00.002Z]", "[2027-01-01 02:30:03]", "none"];
        assert_eq!(times(properties, &bodies), [Some(1000), Some(2), Some(3000), None]);
    }

    #[test]
    fn times_that_differ_in_one_byte_are_not_confused() {
        let mut rng = fastrand::Rng::with_seed(1);
        let offsets: Vec<_> = (0..5000).map(|_| rng.i64(0..3) * 10i64.pow(rng.u32(..12))).collect();
        let texts: Vec<_> = offsets.iter().map(|it| format!("{:01$}", TIME + it, rng.usize(13..40))).collect();
        let found = times("format = epochMillis", &texts.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(found.into_iter().eq(offsets.into_iter().map(Some)));
    }

    #[test]
    fn nothing_is_guessed() {
        assert_eq!(problems::<EventTime>("field = ts"), ["format is required"]);
        assert!(problems::<EventTime>("format = iso8601\n timeZone = Asia/Beijing")[0].ends_with("or GMT+8"));
        let both = problems::<EventTime>("format = iso8601\n header = a\n field = b");
        assert_eq!(both, ["field cannot be set together with header"]);
    }
}
