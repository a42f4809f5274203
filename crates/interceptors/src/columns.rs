use crate::each::{REJECTS, check_length, edit_each};
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Reason, Rejects, Traits};
use flumen_core::settings::{Check, Prefixed, Section};
use flumen_core::{Batch, Result, settings};
use flumen_fields::{Column, ColumnList, Delimited, Delimiter, Quote};
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

settings! {
    /// Checks, trims and reorders the columns of a delimited line, and copies some to headers.
    pub struct Columns as "columns" {
        /// What parts the columns.
        delimiter: Delimiter = "delimiter" or ",",
        /// Columns may be within this mark, as in CSV, and then hold the delimiter.
        quote: Option<Quote> = "quote",
        /// A line with any other number of columns is rejected.
        count: Option<NonZeroU64> = "count",
        /// Remove the blanks around each column.
        trim: bool = "trim" or "false",
        /// The columns of the new body, in its order. By default, all.
        select: Option<ColumnList> = "select",
        /// What parts the columns of the new body. By default, `delimiter`.
        output_delimiter: Option<Delimiter> = "outputDelimiter",
        /// The column of the input that sets this header.
        headers: Prefixed<Column> = "headers.*",
    }
}

impl Columns {
    /// Each column that a key names, with the key.
    fn named(&self) -> impl Iterator<Item = (String, Column)> {
        let selected = self.select.iter().flat_map(|list| &list.0).map(|&column| ("select".into(), column));
        selected.chain(self.headers.0.iter().map(|(name, &column)| (format!("headers.{name}"), column)))
    }
}

impl Check for Columns {
    fn check(&self, section: &mut Section) {
        let Some(count) = self.count else { return };
        if let Some((key, _)) = self.named().find(|(_, column)| column.0 as u64 >= count.get()) {
            section.error(&key, "names a column beyond count", "columns are numbered from 1");
        }
    }
}

impl Describe for Columns {}

impl InterceptorSettings for Columns {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        let other = self.output_delimiter.as_ref().filter(|&other| *other != self.delimiter);
        Ok(Arc::new(Shaper {
            input: Delimited::new(&self.delimiter, self.quote),
            output: other.map(|other| Delimited::new(other, self.quote)),
            needed: self.named().map(|(_, column)| column.0 + 1).max().unwrap_or(0),
            headers: self.headers.0.clone().into_iter().collect(),
            settings: self.clone(),
        }))
    }

    fn traits(&self) -> Traits {
        REJECTS
    }
}

struct Shaper {
    settings: Columns,
    input: Delimited,
    /// If it differs.
    output: Option<Delimited>,
    /// How many columns the other settings take for granted.
    needed: usize,
    headers: Vec<(String, Column)>,
}

impl Interceptor for Shaper {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let (mut columns, mut scratch) = (Vec::new(), Vec::new());
        edit_each(&batch, rejects, |edit, event, line| self.add(edit, event, line, &mut columns, &mut scratch)).into()
    }
}

impl Shaper {
    #[inline]
    fn add(
        &self,
        edit: &mut Edit,
        event: usize,
        line: &[u8],
        columns: &mut Vec<Range<usize>>,
        scratch: &mut Vec<u8>,
    ) -> Result<(), Reason> {
        self.input.split(line, columns)?;
        if let Some(count) = self.settings.count.filter(|count| count.get() != columns.len() as u64) {
            return Err(format!("does not have {count} columns").into());
        } else if columns.len() < self.needed {
            return Err(format!("has fewer than {} columns", self.needed).into());
        }
        // Most lines have no blank at all, which one pass without branches shows.
        let (has_blanks, is_ascii) = line.iter().fold((false, true), |(a, b), &it| (a | (it <= b' '), b & (it < 0x80)));
        if !is_ascii && let Some((_, column)) = self.headers.iter().find(|it| !is_text(&line[columns[it.1.0].clone()]))
        {
            return Err(format!("is not UTF-8 in column {}", column.0 + 1).into());
        }
        let is_trimmed = self.settings.trim && has_blanks && (trim(line, columns) || line.ends_with(b"\r"));
        let column = |at: usize| &line[columns[at].clone()];
        match &self.settings.select {
            Some(list) => {
                edit.try_write(event, |out| self.write(list.0.iter().map(|it| column(it.0)), scratch, out))?
            }
            None if is_trimmed || self.output.is_some() => {
                edit.try_write(event, |out| self.write((0..columns.len()).map(column), scratch, out))?;
            }
            None => edit.keep(event),
        }
        for (name, at) in &self.headers {
            edit.set_header(name, str::from_utf8(self.input.value(column(at.0), scratch)).unwrap_or_default());
        }
        Ok(())
    }

    fn write<'a>(
        &self,
        columns: impl Iterator<Item = &'a [u8]>,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Reason> {
        let (start, delimiter) = (out.len(), self.output.as_ref().unwrap_or(&self.input).delimiter());
        for (place, column) in columns.enumerate() {
            if place > 0 {
                out.extend_from_slice(delimiter);
            }
            match &self.output {
                Some(output) if self.settings.quote.is_none() && output.has_delimiter(column) => {
                    return Err("holds outputDelimiter in a column, and quote is not set".into());
                }
                Some(output) => output.write(self.input.value(column, scratch), out),
                None => out.extend_from_slice(column),
            }
            check_length(out.len() - start)?;
        }
        Ok(())
    }
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok()
}

/// Returns whether any column had blanks around it.
fn trim(line: &[u8], columns: &mut [Range<usize>]) -> bool {
    columns.iter_mut().fold(false, |any, column| {
        let before = column.len();
        column.start = column.end - line[column.clone()].trim_ascii_start().len();
        column.end = column.start + line[column.clone()].trim_ascii_end().len();
        any | (column.len() < before)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, problems};

    #[test]
    fn lines_are_counted_trimmed_and_copied_to_headers() {
        let rig = Rig::of::<Columns>("delimiter = |\n count = 3\n trim = true\n headers.a = 1\n headers.c = 3");
        let out = rig.run([&b"1|2|3"[..], b"1|2", b" 4 |\t5 5| \r", b"1|2|3|", b"\xff|2|3", b"6|\xff|\xc3\xa9"]);
        assert_eq!(out.events(), ["{a=1, c=3} 1|2|3", "{a=4, c=} 4|5 5|", "{a=6, c=é} 6|\u{fffd}|é"]);
        let rejects = ["1 does not have 3 columns", "3 does not have 3 columns", "4 is not UTF-8 in column 1"];
        assert_eq!(out.rejects(), rejects);
    }

    #[test]
    fn a_byte_order_mark_and_a_carriage_return_are_in_no_column() {
        let lines = ["\"a,b\",c,d", "\u{feff}\"a,b\",c,d\r"];
        let out =
            Rig::of::<Columns>("quote = \"\n count = 3\n select = 3 1\n headers.a = 1\n headers.d = 3").run(lines);
        assert_eq!(out.events(), ["{a=a,b, d=d} d,\"a,b\""; 2]);
        assert_eq!(Rig::of::<Columns>("trim = true").run(["a,b\r"]).events(), ["a,b"]);
    }

    #[test]
    fn headers_name_columns_of_the_input() {
        let out = Rig::of::<Columns>("select = 3-4 1 1\n headers.b = 2").passing().run(["a,b,c,d,e", "a, b,c"]);
        assert_eq!(out.events(), ["{b=b} c,d,a,a", "a, b,c"]);
        assert_eq!(out.rejects(), ["1 has fewer than 4 columns"]);
    }

    #[test]
    fn a_new_delimiter_never_makes_more_columns() {
        let quoted = Rig::of::<Columns>("quote = \"\n outputDelimiter = tab\n headers.a = 1");
        assert_eq!(quoted.run(["\"a,\"\"b\",\"c\",d\te"]).events(), ["{a=a,\"b} \"a,\"\"b\"\tc\t\"d\te\""]);
        let out = Rig::of::<Columns>("outputDelimiter = 0x01").run(["a,b", "a\x01,b"]);
        assert_eq!(out.events(), ["a\x01b"]);
        assert_eq!(out.rejects(), ["1 holds outputDelimiter in a column, and quote is not set"]);
        assert_eq!(Rig::of::<Columns>("outputDelimiter = <>").run(["a<b,c", "a<b<>,c"]).events(), ["a<b<>c"]);
    }

    #[test]
    fn a_line_of_ten_megabytes_passes_and_one_of_countless_columns_does_not() {
        let long = "x".repeat(10_000_000);
        let out = Rig::of::<Columns>("trim = true").run([format!("a ,{long}"), ",".repeat(100_000)]);
        assert!(out.events() == [format!("a,{long}")]);
        assert_eq!(out.rejects(), ["1 has more than 65535 columns"]);
    }

    #[test]
    fn columns_that_cannot_exist_are_configuration_errors() {
        assert_eq!(problems::<Columns>("count = 2\n headers.a = 3"), ["headers.a names a column beyond count"]);
        assert_eq!(problems::<Columns>("headers.a = 0"), ["headers.a must be a column's number, from 1 to 65535"]);
    }
}
