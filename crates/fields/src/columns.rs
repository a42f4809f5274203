//! Delimited columns, with optional CSV quoting.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use flumen_core::limits::MAX_COLUMNS;
use flumen_core::settings::{Section, Value};
use memchr::memmem;
use std::ops::Range;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
pub const UNCLOSED_QUOTE: &str = "has a quote that is not closed";
const TOO_MANY: &str = "has more than 65535 columns";

/// How a line is parted into columns.
#[derive(Clone, Debug)]
pub struct Delimited {
    delimiter: Box<[u8]>,
    quote: Option<u8>,
}

impl Delimited {
    pub fn new(delimiter: &Delimiter, quote: Option<Quote>) -> Self {
        Self { delimiter: delimiter.0.as_bytes().into(), quote: quote.map(|quote| quote.0) }
    }

    pub fn delimiter(&self) -> &[u8] {
        &self.delimiter
    }

    #[inline]
    pub fn has_delimiter(&self, text: &[u8]) -> bool {
        // Preparing the search for several bytes costs more than a short column does.
        memchr::memchr(self.delimiter[0], text).is_some_and(|at| memmem::find(&text[at..], &self.delimiter).is_some())
    }

    /// Replaces `columns` with where each column lies, its quotes and blanks included. An empty line has one column.
    /// A byte order mark at the start and a carriage return at the end belong to none.
    #[inline]
    pub fn split(&self, line: &[u8], columns: &mut Vec<Range<usize>>) -> Result<(), &'static str> {
        let line = line.strip_suffix(b"\r").filter(|_| !self.delimiter.ends_with(b"\r")).unwrap_or(line);
        let Some(rest) = line.strip_prefix(BYTE_ORDER_MARK) else { return self.split_bare(line, columns) };
        self.split_bare(rest, columns)?;
        columns.iter_mut().for_each(|it| *it = it.start + BYTE_ORDER_MARK.len()..it.end + BYTE_ORDER_MARK.len());
        Ok(())
    }

    #[inline]
    fn split_bare(&self, line: &[u8], columns: &mut Vec<Range<usize>>) -> Result<(), &'static str> {
        columns.clear();
        if let Some(quote) = self.quote.filter(|&quote| memchr::memchr(quote, line).is_some()) {
            return self.split_quoted(line, quote, columns);
        } else if line.len() >= MAX_COLUMNS && memmem::find_iter(line, &self.delimiter).nth(MAX_COLUMNS - 1).is_some() {
            return Err(TOO_MANY);
        }
        let mut start = 0;
        let mut cut = |at| {
            columns.push(start..at);
            start = at + self.delimiter.len();
        };
        match *self.delimiter {
            [byte] => dispatch!(Level::new(), simd => each_position(simd, byte, line, &mut cut)),
            _ => memmem::find_iter(line, &self.delimiter).for_each(&mut cut),
        }
        cut(line.len());
        Ok(())
    }

    fn split_quoted(&self, line: &[u8], quote: u8, columns: &mut Vec<Range<usize>>) -> Result<(), &'static str> {
        let is_end = |at: usize| at == line.len() || line[at..].starts_with(&self.delimiter);
        let skip_blanks = |from| (from..).find(|&at| is_end(at) || !line[at].is_ascii_whitespace()).unwrap_or(from);
        let mut start = 0;
        loop {
            let mut at = skip_blanks(start);
            if line.get(at) == Some(&quote) {
                // A doubled quote reads as the end of one quoted stretch and the start of the next.
                while line.get(at) == Some(&quote) {
                    at += memchr::memchr(quote, &line[at + 1..]).ok_or(UNCLOSED_QUOTE)? + 2;
                }
                at = Some(skip_blanks(at)).filter(|&at| is_end(at)).ok_or("has text after a closing quote")?;
            } else {
                at = (at..).find(|&at| is_end(at)).unwrap_or(at);
            }
            columns.push(start..at);
            if at == line.len() {
                return Ok(());
            } else if columns.len() == MAX_COLUMNS {
                return Err(TOO_MANY);
            }
            start = at + self.delimiter.len();
        }
    }

    /// What a column that [`Self::split`] found stands for: itself, or if it is quoted, what is within the quotes.
    #[inline]
    pub fn value<'a>(&self, column: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let Some(quote) = self.quote else { return column };
        match column.trim_ascii() {
            [first, within @ .., _] if *first == quote => {
                scratch.clear();
                let mut bytes = within.iter();
                while let Some(&byte) = bytes.next() {
                    scratch.push(byte);
                    if byte == quote {
                        bytes.next();
                    }
                }
                scratch
            }
            _ => column,
        }
    }

    /// Appends a value as a column, in quotes if there are quotes and it needs them.
    pub fn write(&self, value: &[u8], out: &mut Vec<u8>) {
        let is_special = |quote, byte: &u8| [quote, b'\n', b'\r'].contains(byte) || self.delimiter.contains(byte);
        match self.quote.filter(|&quote| value.iter().any(|byte| is_special(quote, byte))) {
            Some(quote) => Quote(quote).write(value, out),
            None => out.extend_from_slice(value),
        }
    }
}

/// Columns are short, so one `memchr` for each costs more than this. Inlined, to be compiled for the instruction set.
#[inline(always)]
fn each_position<S: Simd>(simd: S, byte: u8, line: &[u8], mut found: impl FnMut(usize)) {
    for (number, block) in line.chunks(64).enumerate() {
        let mut padded = [0; 64];
        // The line's last 64 bytes spare a copy of its short last block.
        let whole = block.first_chunk().or(line.last_chunk()).unwrap_or_else(|| {
            padded[64 - block.len()..].copy_from_slice(block);
            &padded
        });
        let mut bits = u8x64::from_slice(simd, whole).simd_eq(byte).to_bitmask() >> (64 - block.len());
        while bits != 0 {
            found(number * 64 + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

/// What parts two columns or records. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delimiter(pub String);

impl Value for Delimiter {
    const EXPECTS: &'static str = "text, or tab, space, or a byte such as 0x01";

    // A value loses the blanks and control characters at its ends, so those need names.
    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let byte = text.strip_prefix("0x").and_then(|hex| u8::from_str_radix(hex, 16).ok());
        match (text.to_ascii_lowercase().as_str(), byte) {
            ("", _) => Err(String::new()),
            ("tab" | "\\t", _) => Ok(Self("\t".into())),
            ("space", _) => Ok(Self(" ".into())),
            (_, Some(byte)) if byte.is_ascii() => Ok(Self(char::from(byte).into())),
            (_, Some(_)) => Err("the byte must be below 0x80".into()),
            _ => Ok(Self(text.into())),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quote(pub u8);

impl Quote {
    /// Appends a value within quotes, with its own quotes doubled.
    pub fn write(self, value: &[u8], out: &mut Vec<u8>) {
        out.push(self.0);
        value.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == self.0))));
        out.push(self.0);
    }
}

impl Value for Quote {
    const EXPECTS: &'static str = "a quotation mark, double or single";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.as_bytes() {
            &[quote @ (b'"' | b'\'')] => Ok(Self(quote)),
            _ => Err(String::new()),
        }
    }
}

/// A column's place. Users count from 1, and this from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column(pub usize);

impl Value for Column {
    const EXPECTS: &'static str = "a column's number, from 1 to 65535";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        text.parse::<u16>()
            .ok()
            .and_then(|number| number.checked_sub(1))
            .map(|at| Self(at.into()))
            .ok_or_else(String::new)
    }
}

/// Columns in the order given, with any repeats. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnList(pub Vec<Column>);

impl Value for ColumnList {
    const EXPECTS: &'static str = "column numbers from 1, or ranges such as 4-8, parted by blanks";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let mut columns = Vec::new();
        for item in text.split([' ', '\t', ',']).filter(|item| !item.is_empty()) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (Column::parse(first, section)?, Column::parse(last, section)?);
            if first > last {
                return Err("a range must run upwards".into());
            } else if columns.len() + last.0 - first.0 >= MAX_COLUMNS {
                return Err(format!("it {TOO_MANY}"));
            }
            columns.extend((first.0..=last.0).map(Column));
        }
        if columns.is_empty() { Err(String::new()) } else { Ok(Self(columns)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    fn values(format: &Delimited, line: &[u8]) -> Result<Vec<Vec<u8>>, &'static str> {
        let mut columns = Vec::new();
        format.split(line, &mut columns)?;
        Ok(columns.into_iter().map(|column| format.value(&line[column], &mut Vec::new()).to_vec()).collect())
    }

    #[test]
    fn a_line_of_any_length_splits_at_each_delimiter() {
        let (mut rng, format) = (Rng::with_seed(1), Delimited::new(&Delimiter("|".into()), None));
        for len in (0..200).cycle().take(2000) {
            let line: Vec<u8> = (0..len).map(|_| *rng.choice(b"|}{\xfc\0a").unwrap()).collect();
            assert_eq!(values(&format, &line).unwrap(), line.split(|&byte| byte == b'|').collect::<Vec<_>>());
        }
    }

    #[test]
    fn written_values_read_back() {
        let mut rng = Rng::with_seed(2);
        for delimiter in [",", "\t", " ", "||", "|,"].repeat(400) {
            let format = Delimited::new(&Delimiter(delimiter.into()), Some(Quote(b'"')));
            let written: Vec<Vec<u8>> = (0..rng.usize(1..5))
                .map(|_| (0..rng.usize(..5)).map(|_| *rng.choice(b"a,|\" \t\n").unwrap()).collect())
                .collect();
            let mut line = Vec::new();
            for value in &written {
                format.write(value, &mut line);
                line.extend(format.delimiter());
            }
            assert_eq!(values(&format, &line[..line.len() - delimiter.len()]).unwrap(), written);
        }
    }

    #[test]
    fn quotes_count_only_at_the_start_of_a_column() {
        let format = Delimited::new(&Delimiter(",".into()), Some(Quote(b'"')));
        assert_eq!(values(&format, br#"5" disk, "a,b" ,"""#).unwrap(), [&b"5\" disk"[..], b"a,b", b""]);
        assert_eq!(values(&format, br#"a,"b"#), Err("has a quote that is not closed"));
        assert_eq!(values(&format, br#""a"b,c"#), Err("has text after a closing quote"));
    }
}
