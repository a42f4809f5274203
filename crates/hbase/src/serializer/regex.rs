//! A column for each group of a regular expression.

use super::{Format, ROW_KEY, Serializer};
use crate::encoder::{Draft, Reason};
use crate::row_key::{Piece, RowKey};
use flumen_core::settings;
use flumen_core::settings::{Check, Section, Settings};
use flumen_java::{Charset, Pattern, TooHard};

const COLUMNS: &str = "serializer.colNames";
const KEY_INDEX: &str = "serializer.rowKeyIndex";

settings! {
    /// With `serializer = regex`: a column for each group of a regular expression.
    pub struct Keys as "regex HBase serializer" {
        /// For `regex`: it must match the whole body. A dot matches a line's end too.
        pattern: Pattern = "serializer.regex" or "(.*)",
        /// For `regex`: whether ASCII letters match in either case.
        ignores_case: bool = "serializer.regexIgnoreCase" or "false",
        /// For `regex`: a column for each group, parted by commas.
        columns: String = "serializer.colNames" or "payload",
        /// For `regex`: which of them, from 0, is the row's key and no column. It must be named `ROW_KEY`.
        key_index: i64 = "serializer.rowKeyIndex" or "-1",
        /// For `regex`: whether each header becomes a column too.
        deposits_headers: bool = "serializer.depositHeaders" or "false",
        /// For `regex`: that of the body, the names and the headers. Groups are stored in UTF-8.
        charset: Charset = "serializer.charset" or "UTF-8",
    }
}

impl Keys {
    /// As Java splits them: untrimmed, and without empty ones at the end.
    fn names(&self) -> Vec<&str> {
        self.columns.trim_end_matches(',').split(',').collect()
    }

    fn key_name(&self) -> Option<&str> {
        self.names().get(usize::try_from(self.key_index).ok()?).copied()
    }
}

impl Check for Keys {
    fn check(&self, section: &mut Section) {
        let (names, groups) = (self.names(), self.pattern.groups());
        if names.len() != groups {
            let message = format_args!("has {} names for {groups} groups, so Flume stores no event", names.len());
            section.error(COLUMNS, message, "name each group of serializer.regex, or write (?:...) for one to skip");
        }
        if names.iter().any(|name| name.trim() != *name) {
            section.warn(COLUMNS, "has blanks around a name, and they become part of it, as in Flume", "");
        }
        if self.key_index >= 0 && !self.key_name().is_some_and(|name| name.eq_ignore_ascii_case("ROW_KEY")) {
            section.error(KEY_INDEX, format_args!("must be the place, from 0, of ROW_KEY in {COLUMNS}"), "");
        }
    }
}

#[derive(Clone, Debug)]
pub struct Regex {
    pattern: Pattern,
    /// Each with its group.
    columns: Vec<(usize, Vec<u8>)>,
    /// For each field of the row's key.
    key_groups: Vec<usize>,
    deposits_headers: bool,
    charset: Charset,
}

pub fn read(section: &mut Section, template: Option<RowKey>) -> Option<Serializer> {
    let keys = Keys::read_checked(section)?;
    let names = keys.names();
    let group_of = |field: &String| match names.iter().position(|name| name == field) {
        Some(place) => Some(place + 1),
        None => {
            section.error(ROW_KEY, format_args!("has a %(field) that is not in {COLUMNS}"), "");
            None
        }
    };
    let (key_groups, row_key) = match (template, keys.key_name()) {
        (Some(template), _) => (template.fields.iter().map(group_of).collect::<Option<_>>()?, template),
        (None, Some(name)) => (vec![keys.key_index as usize + 1], RowKey::of_field(name)),
        (None, None) => (Vec::new(), RowKey::of([Piece::Serial])),
    };
    let columns = (1..).zip(&names).filter(|&(group, _)| group as i64 - 1 != keys.key_index);
    let columns: Vec<_> =
        columns.map(|(group, name)| (group, encoded(keys.charset, name, &mut Vec::new()).into())).collect();
    if columns.is_empty() && !keys.deposits_headers {
        section.error(COLUMNS, "names no column besides the row's key", "");
    }
    let flags = if keys.ignores_case { "(?si)" } else { "(?s)" };
    let pattern = Pattern::new(&format!("{flags}{}", keys.pattern.as_str()));
    let pattern = pattern.map_err(|wrong| section.error("serializer.regex", wrong, "")).ok()?.whole();
    let Keys { deposits_headers, charset, .. } = keys;
    Some(Serializer {
        format: Format::Regex(Regex { pattern, columns, key_groups, deposits_headers, charset }),
        row_key,
    })
}

impl Regex {
    pub fn filler(&self) -> impl FnMut(Draft) -> Result<(), Reason> {
        let (mut matcher, mut decoded, mut name, mut value) =
            (self.pattern.matcher(), Vec::new(), Vec::new(), Vec::new());
        move |mut draft| {
            let (batch, event) = (&draft.source.batch, draft.event);
            let text = self.charset.decode(batch.body(event), &mut decoded);
            if !matcher.find(text).map_err(|TooHard| format!("the event {}", TooHard::REASON))? {
                return Err("the event does not match serializer.regex".into());
            }
            let group = |group| matcher.group(group).map(|range| &text[range]);
            let mut row = draft.keyed(|field, key| group(self.key_groups[field]).map(|it| key.extend(it)).is_some())?;
            for (number, column) in &self.columns {
                group(*number).inspect(|value| row.add(column, value));
            }
            if self.deposits_headers {
                for header in batch.headers(event) {
                    row.add(encoded(self.charset, header.0, &mut name), encoded(self.charset, header.1, &mut value));
                }
            }
            Ok(())
        }
    }
}

fn encoded<'a>(charset: Charset, text: &str, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    scratch.clear();
    charset.encode_into(text, scratch);
    scratch
}
