//! Where in an event a built-in finds the text that it works on.

use flumen_core::Batch;
use flumen_core::component::Reason;
use flumen_core::settings::Section;
use flumen_fields::{JsonFinder, JsonPath, json_text};
use std::ops::Range;

#[derive(Clone, Debug)]
pub enum Input {
    Body,
    Header(String),
    /// A place in the list of paths that the [`Reader`] is given.
    Field(usize),
}

impl Input {
    /// From the keys `header` and `field`. A field joins `paths`.
    pub fn new(header: Option<&str>, field: Option<&JsonPath>, paths: &mut Vec<JsonPath>) -> Self {
        match (header, field) {
            (Some(name), _) => Self::Header(name.into()),
            (None, Some(path)) => {
                paths.push(path.clone());
                Self::Field(paths.len() - 1)
            }
            (None, None) => Self::Body,
        }
    }

    pub fn check(section: &mut Section, prefix: &str) {
        let [header, field] = ["header", "field"].map(|key| format!("{prefix}{key}"));
        if section.is_set(&header) && section.is_set(&field) {
            section.error(&field, format_args!("cannot be set together with {header}"), "remove one of them");
        }
    }
}

/// Reads inputs from the events of one batch. It parses a body once at most, if events are read in turn.
pub struct Reader<'a> {
    batch: &'a Batch,
    paths: &'a [JsonPath],
    finder: JsonFinder<'a>,
    /// The event that `fields` are of, and whether it is JSON.
    parsed: Option<(usize, Result<(), &'static str>)>,
    fields: Vec<Option<Range<usize>>>,
    scratch: String,
}

impl<'a> Reader<'a> {
    pub fn new(batch: &'a Batch, paths: &'a [JsonPath]) -> Self {
        let fields = vec![None; paths.len()];
        Self { batch, paths, finder: JsonFinder::new(paths), parsed: None, fields, scratch: String::new() }
    }

    /// Fails if the body is not JSON.
    pub fn parse(&mut self, event: usize) -> Result<(), &'static str> {
        if let Some((_, result)) = self.parsed.filter(|parsed| parsed.0 == event) {
            return result;
        }
        self.fields.fill(None);
        // Of a repeated key the last counts, as in Java's parsers.
        let found = self.finder.find(self.batch.body(event));
        let result = found.map(|found| found.iter().for_each(|it| self.fields[it.path] = Some(it.range.clone())));
        self.parsed = Some((event, result));
        result
    }

    /// `None` if the field is absent or `null`.
    pub fn field(&mut self, path: usize, event: usize) -> Result<Option<&str>, &'static str> {
        self.parse(event)?;
        Ok(self.fields[path].clone().and_then(|range| json_text(&self.batch.body(event)[range], &mut self.scratch)))
    }

    pub fn has_field(&self, path: usize, event: usize) -> bool {
        self.fields[path].clone().is_some_and(|range| &self.batch.body(event)[range] != b"null")
    }

    #[inline]
    pub fn optional(&mut self, input: &Input, event: usize) -> Result<Option<&[u8]>, &'static str> {
        Ok(match input {
            Input::Body => Some(self.batch.body(event)),
            Input::Header(name) => self.batch.header(event, name).map(str::as_bytes),
            Input::Field(path) => self.field(*path, event)?.map(str::as_bytes),
        })
    }

    #[inline]
    pub fn required(&mut self, input: &Input, event: usize) -> Result<&[u8], Reason> {
        let paths = self.paths;
        self.optional(input, event)?.ok_or_else(|| match input {
            Input::Body => unreachable!("every event has a body"),
            Input::Header(name) => format!("has no header {name}").into(),
            Input::Field(path) => lacks(&paths[*path]),
        })
    }
}

pub fn lacks(path: &JsonPath) -> Reason {
    format!("has no field {path}").into()
}
