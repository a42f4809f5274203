//! One pass over a batch.

use super::headers::Watched;
use super::protector::Protector;
use super::{Rules, Target};
use flumen_core::Batch;
use flumen_core::batch::Edit;
use flumen_core::component::Rejects;
use flumen_core::limits::{MAX_EVENT_BYTES, MIB};
use flumen_fields::{Delimited, JsonFinder, json_text};
use std::ops::Range;

/// Short values grow many times over, so a large batch could pass the limit of a batch.
const PART_BYTES: usize = 16 * MIB;
/// About what a value gains besides base64's third. Parts are cut by this, so that a replay under another key has the
/// same.
const GROWTH: usize = 64;
const TOO_LONG: &str = "would be longer than 64 MiB once it is protected";

/// Protects the events from `start` on, until a part is full. Returns the part, and the first event beyond it.
pub fn part(rules: &Rules, batch: &Batch, start: usize, rejects: &mut Rejects) -> (Batch, usize) {
    let mut pass = Pass::new(rules);
    let mut edit = Edit::new(batch);
    // Numbers, such as an offset or a time, count only if they are named.
    let named = rules.settings.headers.iter().flat_map(|names| &names.0);
    let numbers = Vec::from_iter(named.filter(|name| batch.numbers(name).is_some()));
    for event in start..batch.len() {
        if pass.bytes >= PART_BYTES || pass.headers.is_full() {
            return (edit.finish(), event);
        }
        let numbers = numbers.iter().filter_map(|&name| Some((&**name, batch.header(event, name)?)));
        pass.headers.begin_event(batch.text_headers(event).chain(numbers));
        if let Err(reason) = pass.event(event, batch.body(event), &mut edit)
            && rejects.add(event, reason)
        {
            edit.keep(event);
        }
    }
    (edit.finish(), batch.len())
}

struct Pass<'a> {
    target: &'a Target,
    protector: Protector,
    headers: Watched<'a>,
    /// An estimate of what has been written.
    bytes: usize,
    finder: JsonFinder<'a>,
    columns: Vec<Range<usize>>,
    column_scratch: Vec<u8>,
    field_scratch: String,
}

type Outcome = Result<(), &'static str>;

impl<'a> Pass<'a> {
    fn new(rules: &'a Rules) -> Self {
        let protector = Protector::new(&rules.settings, &rules.cipher.keys.current());
        let finder = JsonFinder::new(if let Target::Fields { paths, .. } = &rules.target { paths } else { &[] });
        let headers = Watched::new(&rules.settings);
        let (bytes, columns, column_scratch, field_scratch) = Default::default();
        Self { target: &rules.target, protector, headers, bytes, finder, columns, column_scratch, field_scratch }
    }

    #[inline]
    fn event(&mut self, event: usize, body: &[u8], edit: &mut Edit) -> Outcome {
        match self.target {
            Target::Nothing => self.headers.end_event().map(|()| edit.keep(event))?,
            _ => edit.try_write(event, |out| self.body(body, out))?,
        }
        self.bytes += body.len();
        for (name, value) in self.headers.to_protect() {
            edit.set_header(name, &String::from_utf8_lossy(self.protector.replaced(value.as_bytes())));
            self.bytes += value.len() + GROWTH;
        }
        Ok(())
    }

    /// Empty values stay empty: their length tells all, and as tokens they would join with each other.
    #[inline]
    fn body(&mut self, body: &[u8], out: &mut Vec<u8>) -> Outcome {
        let limit = out.len() + MAX_EVENT_BYTES;
        match self.target {
            Target::Columns { format, numbers, count } => self.columns(format, numbers, *count, body, out)?,
            Target::Fields { required, .. } => self.fields(*required, body, out, limit)?,
            _ if body.is_empty() => {}
            _ => {
                self.headers.look_for(body);
                self.protector.text(body, out);
                self.bytes += GROWTH;
            }
        }
        if out.len() > limit { Err(TOO_LONG) } else { self.headers.end_event() }
    }

    #[inline]
    fn columns(
        &mut self,
        format: &Delimited,
        numbers: &[usize],
        count: usize,
        body: &[u8],
        out: &mut Vec<u8>,
    ) -> Outcome {
        format.split(body, &mut self.columns)?;
        if self.columns.len() != count {
            return Err("has another number of columns than count");
        }
        let mut copied = 0;
        for &number in numbers {
            let range = self.columns[number].clone();
            let written = &body[range.clone()];
            let value = format.value(written, &mut self.column_scratch);
            if value.is_empty() {
                continue;
            }
            self.headers.look_for(value);
            out.extend_from_slice(&body[copied..range.start]);
            match value.len() == written.len() {
                true => self.protector.text(value, out),
                false => self.protector.quoted_column(format, written, value, out),
            }
            (copied, self.bytes) = (range.end, self.bytes + GROWTH);
        }
        out.extend_from_slice(&body[copied..]);
        Ok(())
    }

    fn fields(&mut self, required: usize, body: &[u8], out: &mut Vec<u8>, limit: usize) -> Outcome {
        let found = self.finder.find(body)?;
        // A misspelt or renamed field would otherwise pass in clear.
        if !(0..required).all(|path| found.iter().any(|field| field.path == path)) {
            return Err("lacks a field that must be protected");
        }
        let mut copied = 0;
        for range in found.iter().map(|field| field.range.clone()) {
            let written = &body[range.clone()];
            let Some(value) = json_text(written, &mut self.field_scratch).filter(|it| !it.is_empty()) else { continue };
            self.headers.look_for(value.as_bytes());
            // It lies within a field that is protected already.
            if range.start < copied {
                continue;
            }
            out.extend_from_slice(&body[copied..range.start]);
            self.protector.json(written, value.as_bytes(), out);
            (copied, self.bytes) = (range.end, self.bytes + GROWTH);
            if out.len() > limit {
                return Err(TOO_LONG);
            }
        }
        out.extend_from_slice(&body[copied..]);
        Ok(())
    }
}
