//! Reads a table as spreadsheets and editors save it. Errors name lines, never cells, which may be sensitive.

use encoding_rs::Encoding;
use flumen_fields::{Delimited, Delimiter, Quote, UNCLOSED_QUOTE};
use foldhash::HashMap;
use std::collections::hash_map::Entry;

/// How far down the row of titles may be, and how many lines one row may take.
const MAX_LINES: usize = 100;

/// For each key, the cells of the wanted columns.
pub struct Table(HashMap<Box<[u8]>, Row>);

struct Row {
    line: usize,
    cells: Box<[Box<str>]>,
}

impl Table {
    /// The first title is that of the keys.
    pub fn parse(bytes: &[u8], charset: &'static Encoding, titles: &[&str]) -> Result<Self, String> {
        let (text, charset, is_malformed) = charset.decode(bytes);
        if is_malformed {
            return Err(format!("it is not {}: set charset to its encoding, such as GBK", charset.name()));
        }
        let text = text.replace("\r\n", "\n");
        let lines: Vec<_> = text.split(['\n', '\r']).collect();
        let heading = Heading::find(&lines, titles).ok_or_else(|| {
            format!(
                "no row near its top has the titles {}, parted by commas, semicolons, tabs or bars",
                titles.join(", ")
            )
        })?;

        let (mut rows, mut next) = (HashMap::default(), heading.lines);
        while next < lines.len() {
            let line = next + 1;
            let (cells, taken) = row(&heading.format, &lines[next..]).map_err(|why| format!("line {line} {why}"))?;
            next += taken;
            if cells.iter().skip(heading.width).any(|cell| !cell.is_empty()) {
                return Err(format!(
                    "line {line} has more cells than there are titles: quote those that hold the delimiter"
                ));
            }
            let mut wanted = heading.places.iter().map(|&place| cells.get(place).map_or("", String::as_str));
            let Some(key) = wanted.next().filter(|key| !key.is_empty()) else { continue };
            let cells = wanted.map(Box::from).collect();
            match rows.entry(key.as_bytes().into()) {
                Entry::Vacant(entry) => _ = entry.insert(Row { line, cells }),
                Entry::Occupied(first) if first.get().cells == cells => {}
                Entry::Occupied(first) => {
                    return Err(format!("lines {} and {line} give one key different values", first.get().line));
                }
            }
        }
        Ok(Self(rows))
    }

    pub fn get(&self, key: &[u8]) -> Option<&[Box<str>]> {
        self.0.get(key.trim_ascii()).map(|row| &*row.cells)
    }

    pub fn keys(&self) -> usize {
        self.0.len()
    }
}

/// The row of titles. Finding it also tells the delimiter, and skips whatever stands above it.
struct Heading {
    format: Delimited,
    /// Up to its end.
    lines: usize,
    width: usize,
    /// Of each wanted title.
    places: Vec<usize>,
}

impl Heading {
    fn find(lines: &[&str], titles: &[&str]) -> Option<Self> {
        let at = |line: usize, delimiter: &str| {
            let format = Delimited::new(&Delimiter(delimiter.into()), Some(Quote(b'"')));
            let (cells, taken) = row(&format, &lines[line..]).ok()?;
            let place = |title: &&str| {
                let exact = cells.iter().position(|cell| cell == title);
                exact.or_else(|| cells.iter().position(|cell| cell.to_lowercase() == title.to_lowercase()))
            };
            let places = titles.iter().map(place).collect::<Option<_>>()?;
            Some(Self { format, lines: line + taken, width: cells.len(), places })
        };
        (0..lines.len().min(MAX_LINES)).find_map(|line| [",", ";", "\t", "|"].iter().find_map(|it| at(line, it)))
    }
}

/// The cells of the row that starts the lines, and how many lines it takes.
fn row(format: &Delimited, lines: &[&str]) -> Result<(Vec<String>, usize), &'static str> {
    let (mut text, mut columns, mut scratch) = (String::new(), Vec::new(), Vec::new());
    for (taken, line) in (1..=MAX_LINES).zip(lines) {
        text += line;
        match format.split(text.as_bytes(), &mut columns) {
            Err(UNCLOSED_QUOTE) => text.push('\n'),
            Err(why) => return Err(why),
            Ok(()) => {
                let cell = |column| {
                    let value = String::from_utf8_lossy(format.value(&text.as_bytes()[column], &mut scratch));
                    value.trim_matches(|it: char| it.is_whitespace() || matches!(it, '\0' | '\u{feff}')).into()
                };
                return Ok((columns.into_iter().map(cell).collect(), taken));
            }
        }
    }
    Err(UNCLOSED_QUOTE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use encoding_rs::{GBK, UTF_8};

    fn city(bytes: &[u8], charset: &'static Encoding) -> Result<String, String> {
        Table::parse(bytes, charset, &["code", "city"]).map(|table| table.get(b"0755").unwrap()[0].to_string())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let utf16 =
            "\u{feff}code\tcity\r\n0755\t深圳\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        assert_eq!(city(&utf16, UTF_8).unwrap(), "深圳");
        assert_eq!(city(&GBK.encode("code,city\n0755,深圳").0, GBK).unwrap(), "深圳");
        for text in [
            "\u{feff}code,city\r\n0755,深圳\r\n",
            "code,city\r0755,深圳\r",
            "sep=;\nArea codes;;\n\nCity;Code;\n;;\n深圳\u{a0};0755 ;\n深圳;0755\n",
            "\"note\", \"code\", \"city\"\n\"two\nlines, \"\"quoted\"\"\", \"0755\", \"深圳\",,\n",
        ] {
            assert_eq!(city(text.as_bytes(), UTF_8).unwrap(), "深圳", "{text:?}");
        }
    }

    #[test]
    fn what_cannot_be_read_without_guessing_is_named() {
        for (bytes, error) in [
            (&b"code,city\n0755,\xc9\xee"[..], "it is not UTF-8"),
            (b"0755,Shenzhen", "no row near its top has the titles code, city"),
            (b"code,city\n0755,A\n\n0755,B", "lines 2 and 4 give one key different values"),
            (b"code,city\n0755,Shenzhen, China", "line 2 has more cells than there are titles"),
            (b"code,city\n0755,\"Shenzhen\n010,Beijing", "line 2 has a quote that is not closed"),
        ] {
            assert!(city(bytes, UTF_8).unwrap_err().starts_with(error), "{error}");
        }
    }
}
