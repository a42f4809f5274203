//! Compares output with the numbered lines that were written, in one bit of memory a line.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, Write};

use crate::{Format, Lines};

/// Takes output through [`Write`], in pieces of any size. A flush marks the end of a file, where a line must end too.
pub struct Checker {
    format: Format,
    streams: BTreeMap<u32, Stream>,
    partial: Vec<u8>,
    expected: Vec<u8>,
    report: Report,
}

#[derive(Default)]
struct Stream {
    seen: Vec<u64>,
    previous: u64,
}

/// Counts of lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub written: u64,
    /// Written, and never seen whole.
    pub lost: u64,
    /// Copies after the first.
    pub repeated: u64,
    /// Not, byte for byte, a line that was written.
    pub torn: u64,
    /// First copies that came right after a later line of their stream.
    pub out_of_order: u64,
}

impl Checker {
    pub fn new(format: Format) -> Checker {
        Checker {
            format,
            streams: BTreeMap::new(),
            partial: Vec::new(),
            expected: Vec::new(),
            report: Report::default(),
        }
    }

    /// Compares the output so far with all that `written` have given out.
    pub fn report<'a>(&self, written: impl IntoIterator<Item = &'a Lines>) -> Report {
        let mut report = self.report;
        let mut arrived = 0;
        for lines in written {
            report.written += lines.count();
            arrived += self.streams.get(&lines.stream()).map_or(0, |stream| stream.count_below(lines.count()));
        }
        let distinct: u64 = self.streams.values().map(|stream| stream.count_below(u64::MAX)).sum();
        report.lost = report.written - arrived;
        report.torn += distinct - arrived + u64::from(!self.partial.is_empty());
        report
    }

    fn check(&mut self, line: &[u8]) {
        let whole = self.format.id_of(line).filter(|&(stream, number)| {
            self.expected.clear();
            self.format.push_line(stream, number, &mut self.expected);
            self.expected == line
        });
        let Some((stream, number)) = whole else {
            self.report.torn += 1;
            return;
        };
        let stream = self.streams.entry(stream).or_default();
        let (word, bit) = ((number / 64) as usize, 1 << (number % 64));
        if stream.seen.len() <= word {
            stream.seen.resize(word + 1, 0);
        }
        if stream.seen[word] & bit != 0 {
            self.report.repeated += 1;
            return;
        }
        stream.seen[word] |= bit;
        self.report.out_of_order += u64::from(number < stream.previous);
        stream.previous = number;
    }
}

impl Write for Checker {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            if self.partial.is_empty() {
                self.check(&bytes[start..=end]);
            } else {
                let line = [&std::mem::take(&mut self.partial), &bytes[start..=end]].concat();
                self.check(&line);
            }
            start = end + 1;
        }
        self.partial.extend_from_slice(&bytes[start..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.report.torn += u64::from(!self.partial.is_empty());
        self.partial.clear();
        Ok(())
    }
}

impl Stream {
    fn count_below(&self, end: u64) -> u64 {
        let in_word = |(index, word): (usize, &u64)| {
            let bits = end.saturating_sub(64 * index as u64).min(64) as u32;
            u64::from((word & !u64::MAX.unbounded_shl(bits)).count_ones())
        };
        self.seen.iter().enumerate().map(in_word).sum()
    }
}

impl Report {
    /// Every line arrived once and whole, in whatever order.
    pub fn is_exactly_once(&self) -> bool {
        self.lost + self.repeated + self.torn == 0
    }

    /// Every line arrived once, whole and in order.
    pub fn is_exact(&self) -> bool {
        self.is_exactly_once() && self.out_of_order == 0
    }

    #[track_caller]
    pub fn assert_exact(&self) {
        assert!(self.written > 0 && self.is_exact(), "{self}");
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { written, lost, repeated, torn, out_of_order } = self;
        write!(f, "{written} lines: {lost} lost, {repeated} repeated, {torn} torn, {out_of_order} out of order")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes 100 lines, lets `damage` rearrange them, and returns (lost, repeated, torn, out of order).
    fn check(damage: impl FnOnce(&mut Vec<Vec<u8>>)) -> (u64, u64, u64, u64) {
        let mut lines = Lines::new(Format::Access, 3);
        let mut output = (0..100).map(|_| lines.take(1)).collect();
        damage(&mut output);
        let mut checker = Checker::new(Format::Access);
        for piece in output.concat().chunks(333) {
            checker.write_all(piece).unwrap();
        }
        let report = checker.report([&lines]);
        (report.lost, report.repeated, report.torn, report.out_of_order)
    }

    #[test]
    fn each_kind_of_damage_is_counted() {
        assert_eq!(check(|_| ()), (0, 0, 0, 0));
        assert_eq!(check(|lines| lines.truncate(90)), (10, 0, 0, 0));
        assert_eq!(check(|lines| lines.extend_from_within(60..70)), (0, 10, 0, 0));
        assert_eq!(check(|lines| lines[5][30] ^= 1), (1, 0, 1, 0));
        assert_eq!(check(|lines| lines[5].truncate(50)), (2, 0, 1, 0));
        assert_eq!(check(|lines| lines[99].truncate(199)), (1, 0, 1, 0));
        assert_eq!(check(|lines| lines.swap(7, 8)), (0, 0, 0, 1));
        assert_eq!(check(|lines| lines.push(Lines::new(Format::Access, 4).take(1))), (0, 0, 1, 0));
    }
}
