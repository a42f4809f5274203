use crate::each::REJECTS;
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::{Check, Section, Setting, Value};
use flumen_core::stats::Metric;
use flumen_core::{Batch, Result, settings};
use flumen_java::{JodaFormat, Pattern, TooHard, Zone};
use std::fmt::Write;
use std::sync::{Arc, Once};

/// Groups that a millis serializer could not read.
pub const TIMES_UNPARSED: Metric = Metric("UnparsedTimeCount");

settings! {
    /// Searches the body for a pattern, and sets headers to the groups of the first match.
    pub struct RegexExtractor as "regex_extractor" | "org.apache.flume.interceptor.RegexExtractorInterceptor$Builder" {
        /// Searched for anywhere in the body. An event without a match passes unchanged.
        pattern: Pattern = "regex",
        /// A label for each group, in order. `serializers.LABEL.name` is the group's header. With
        /// `serializers.LABEL.type = org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer`, the group
        /// is a time as the Joda-Time pattern in `serializers.LABEL.pattern` says, and the header gets its milliseconds.
        serializers: Serializers = "serializers",
    }
}

#[derive(Clone, Debug)]
struct Serializers(Vec<Serializer>);

#[derive(Clone, Debug)]
struct Serializer {
    header: String,
    time: Option<JodaFormat>,
}

impl Setting for Serializers {
    const EXPECTS: &'static str = "labels parted by blanks";
    const REQUIRED: bool = true;

    fn read(section: &mut Section, key: &str, _: Option<&str>) -> Option<Self> {
        let Some(labels) = section.take(key) else {
            section.error(key, "is required", "set it to a label for each group, as in s1 s2");
            return None;
        };
        // A label may stand twice, so these are not `Words`.
        let read = |label| Serializer::read(section, &format!("{key}.{label}"));
        let all: Vec<_> = labels.split_ascii_whitespace().map(read).collect();
        all.into_iter().collect::<Option<_>>().map(Self)
    }
}

impl Serializer {
    fn read(section: &mut Section, prefix: &str) -> Option<Self> {
        let header = String::read(section, &format!("{prefix}.name"), None);
        let time = match Kind::read(section, &format!("{prefix}.type"), Some("default"))? {
            Kind::Text => None,
            Kind::Millis => Some(JodaFormat::read(section, &format!("{prefix}.pattern"), None)?),
        };
        Some(Self { header: header?, time })
    }
}

enum Kind {
    Text,
    Millis,
}

impl Value for Kind {
    const EXPECTS: &'static str = "default or org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.strip_prefix("org.apache.flume.interceptor.RegexExtractorInterceptor") {
            Some("MillisSerializer") => Ok(Self::Millis),
            Some("PassThroughSerializer") => Ok(Self::Text),
            _ if text.eq_ignore_ascii_case("default") => Ok(Self::Text),
            _ => Err(String::new()),
        }
    }
}

impl Check for RegexExtractor {
    fn check(&self, section: &mut Section) {
        if let Some(idle) = self.serializers.0.get(self.pattern.groups()) {
            let message = format_args!("has more labels than regex has groups, so {} is never set", idle.header);
            section.warn("serializers", message, "put the part to extract in parentheses");
        }
    }
}

impl Describe for RegexExtractor {}

impl InterceptorSettings for RegexExtractor {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        if self.serializers.0.iter().any(|serializer| serializer.time.is_some()) {
            context.stats.declare(&[TIMES_UNPARSED]);
        }
        let zone = Zone::of_machine(&context.launch);
        Ok(Arc::new(Running { settings: self.clone(), zone, context: context.clone(), warning: Once::new() }))
    }

    fn traits(&self) -> Traits {
        REJECTS
    }
}

struct Running {
    settings: RegexExtractor,
    zone: Zone,
    context: Context,
    warning: Once,
}

impl Interceptor for Running {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let (mut matcher, now_ms) = (self.settings.pattern.matcher(), self.context.env.now_ms());
        let mut serializers: Vec<_> = (self.settings.serializers.0.iter())
            .map(|Serializer { header, time }| (header, time.as_ref().map(|format| format.parser(&self.zone, now_ms))))
            .collect();
        let (mut edit, mut scratch, mut unparsed) = (Edit::new(&batch), String::new(), 0);
        for (event, body) in batch.bodies().enumerate() {
            let found = matcher.find(body);
            if found.is_ok() || rejects.add(event, TooHard::REASON) {
                edit.keep(event);
            }
            if found != Ok(true) {
                continue;
            }
            for (group, (header, parser)) in (1..).zip(&mut serializers) {
                let Some(text) = matcher.group(group).map(|range| &body[range]) else { continue };
                match parser.as_mut().map(|parser| parser.parse(text)) {
                    None => edit.set_header(header, as_text(text, &mut scratch)),
                    Some(Some(millis)) => {
                        scratch.clear();
                        write!(scratch, "{millis}").expect("a string takes any text");
                        edit.set_header(header, &scratch);
                    }
                    Some(None) => unparsed += 1,
                }
            }
        }
        if unparsed > 0 {
            self.count_unparsed(unparsed);
        }
        edit.finish().into()
    }
}

impl Running {
    fn count_unparsed(&self, times: u64) {
        let stats = &self.context.stats;
        stats.add(TIMES_UNPARSED, times);
        self.warning.call_once(|| {
            log::warn!(
                target: stats.label(),
                "regex_extractor found a time that does not fit its serializer's pattern; \
                 such events pass without that header, and {} counts them",
                TIMES_UNPARSED.0
            );
        });
    }
}

/// `String::from_utf8_lossy`, without its allocation for each event of a log that is not UTF-8.
fn as_text<'a>(bytes: &'a [u8], scratch: &'a mut String) -> &'a str {
    str::from_utf8(bytes).unwrap_or_else(|_| {
        scratch.clear();
        for chunk in bytes.utf8_chunks() {
            scratch.extend([chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }]);
        }
        scratch
    })
}
