//! Makes events of messages, with Flume's headers.

use super::Dialect::{self, Multiport, Plain};
use super::custom::{Custom, CustomParser};
use super::header::{self, Fields, NIL};
use super::settings::{AsciiBased, KeepFields};
use super::time::Calendar;
use crate::pump::SMALL_BYTES;
use flumen_core::Batch;
use flumen_core::batch::Edit;
use flumen_core::component::Context;
use flumen_core::stats::{EVENT_READ_FAIL, Metric};
use flumen_java::Zone;
use jiff::tz::TimeZone;
use std::fmt::Write;

const INVALID: Metric = Metric("InvalidEventCount");
const INCOMPLETE: Metric = Metric("IncompleteEventCount");
const STATUS: &str = "flume.syslog.status";
const TIMESTAMP: &str = "timestamp";

/// How much of a message an event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    First,
    Later,
}

/// How one source reads messages.
pub struct Format {
    dialect: Dialect,
    keep: KeepFields,
    custom: Option<Custom>,
    zone: Zone,
    /// The text of every facility and severity.
    numerals: Vec<String>,
    pub context: Context,
}

impl Format {
    pub fn new(dialect: Dialect, keep: KeepFields, custom: Option<Custom>, context: &Context) -> Self {
        context.stats.declare(&[INVALID, INCOMPLETE]);
        let zone = if dialect == Plain { Zone::of_machine(&context.launch) } else { Zone(TimeZone::UTC) };
        let numerals = (0..=999 / 8).map(|number: u32| number.to_string()).collect();
        Self { dialect, keep, custom, zone, numerals, context: context.clone() }
    }

    pub fn is_heavy(&self, bytes: usize) -> bool {
        bytes > SMALL_BYTES || self.custom.is_some()
    }

    /// `first` keeps a message's first part, whose headers its later parts get. Those beyond `parts` are whole.
    pub fn events(&self, messages: &Batch, parts: &[Part], first: &mut Vec<u8>, charset: AsciiBased) -> Batch {
        if messages.is_empty() {
            return Batch::default();
        }
        let now_ms = self.context.env.now_ms();
        let mut maker = Maker {
            format: self,
            charset,
            calendar: Calendar::new(self.dialect, &self.zone.0, now_ms),
            custom: self.custom.as_ref().map(|custom| custom.parser(&self.zone, now_ms)),
            edit: Edit::new(messages),
            times: Vec::with_capacity(messages.len()),
            invalid: 0,
            incomplete: 0,
        };
        for (event, message) in messages.bodies().enumerate() {
            let part = parts.get(event).copied().unwrap_or(Part::Whole);
            if part == Part::First {
                message.clone_into(first);
            }
            maker.add(event, if part == Part::Later { first } else { message }, part);
        }
        self.report(maker.invalid, maker.incomplete);
        with_times(maker.edit.finish(), maker.times)
    }

    fn report(&self, invalid: u64, incomplete: u64) {
        let stats = &self.context.stats;
        if invalid > 0 {
            stats.add(INVALID, invalid);
            stats.add(EVENT_READ_FAIL, if self.dialect == Multiport { invalid } else { 0 });
            log::warn!(target: stats.label(), "a message is not syslog, and is marked Invalid");
        }
        if incomplete > 0 {
            stats.add(INCOMPLETE, incomplete);
            log::warn!(target: stats.label(), "a message is longer than eventSize or broken off, and is marked Incomplete");
        }
    }
}

struct Maker<'a> {
    format: &'a Format,
    charset: AsciiBased,
    calendar: Calendar<'a>,
    custom: Option<CustomParser<'a>>,
    edit: Edit,
    times: Vec<Option<i64>>,
    invalid: u64,
    incomplete: u64,
}

impl Maker<'_> {
    fn add(&mut self, event: usize, message: &[u8], part: Part) {
        let Format { dialect, numerals, .. } = self.format;
        let priority = header::priority(message);
        let fields = priority.and_then(|priority| {
            let custom = self.custom.as_mut().and_then(|custom| custom.parse(message));
            custom.or_else(|| header::fields(message, priority, *dialect, &mut self.calendar))
        });
        self.times.push(fields.as_ref().and_then(|fields| fields.millis));
        match &fields {
            Some(fields) if part != Part::Later => self.add_body(event, message, fields),
            _ => self.edit.keep(event),
        }

        let is_valid = if *dialect == Plain { priority.is_some() } else { fields.is_some() };
        if is_valid || *dialect == Plain {
            let number = priority.and_then(header::number).unwrap_or(0) as usize;
            self.edit.set_header("Facility", &numerals[number / 8]);
            self.edit.set_header("Severity", &numerals[number % 8]);
        }
        if let Some(Fields { priority, version, host, .. }) = fields {
            let names = if *dialect == Plain { ["priority", "version"] } else { ["Priority", "Version"] };
            let host = if *dialect == Plain && host == NIL { &[] } else { host };
            for (name, value) in [(names[0], priority), (names[1], version), ("host", host)] {
                if !value.is_empty() {
                    self.edit.set_header(name, &self.charset.text(value));
                }
            }
        }
        if !is_valid {
            self.invalid += 1;
            self.edit.set_header(STATUS, "Invalid");
        } else if part != Part::Whole {
            self.incomplete += 1;
            self.edit.set_header(STATUS, "Incomplete");
        }
    }

    fn add_body(&mut self, event: usize, message: &[u8], fields: &Fields) {
        let has_body = !fields.body.is_empty();
        match self.format.keep {
            KeepFields::None if has_body => self.edit.slice(event, fields.body.clone()),
            KeepFields::Some { priority, version, time, host } if has_body || self.format.dialect == Plain => {
                self.edit.write(event, |out| {
                    if priority {
                        [b"<", fields.priority, b">"].iter().for_each(|piece| out.extend_from_slice(piece));
                    }
                    for (is_kept, field) in [(version, fields.version), (time, fields.time), (host, fields.host)] {
                        if is_kept && !field.is_empty() {
                            out.extend_from_slice(field);
                            out.push(b' ');
                        }
                    }
                    out.extend_from_slice(&message[fields.body.clone()]);
                });
            }
            _ => self.edit.keep(event),
        }
    }
}

/// Times stay numbers, unless some event has none.
fn with_times(events: Batch, times: Vec<Option<i64>>) -> Batch {
    if !times.contains(&None) {
        return events.with_number_header(TIMESTAMP, times.into_iter().map(Option::unwrap_or_default).collect());
    }
    let (mut edit, mut digits) = (Edit::new(&events), String::new());
    for (event, time) in times.into_iter().enumerate() {
        edit.keep(event);
        if let Some(time) = time {
            digits.clear();
            write!(digits, "{time}").expect("writing to memory");
            edit.set_header(TIMESTAMP, &digits);
        }
    }
    edit.finish()
}
