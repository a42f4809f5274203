//! Compares the lines that arrived with those that were owed, by their hashes.

use std::io::{self, Write};

use flumen_testkit::Report;
use twox_hash::XxHash3_64;

/// Adds what one line of input should become.
pub type Expect = fn(&[u8], &mut Owed);

/// Lines with their line ends. Each belongs in a *place*: the number of an output.
#[derive(Default)]
pub struct Owed {
    hashes: Vec<u64>,
    pub bytes: u64,
}

/// Output is written to it.
#[derive(Default)]
pub struct Arrived {
    /// That of what is written next.
    pub place: u64,
    lines: Owed,
    partial: Vec<u8>,
}

impl Owed {
    pub fn add(&mut self, place: u64, line: &[u8]) {
        self.hashes.push(XxHash3_64::oneshot_with_seed(place, line));
        self.bytes += line.len() as u64;
    }

    pub fn extend(&mut self, other: &Owed) {
        self.hashes.extend(&other.hashes);
        self.bytes += other.bytes;
    }

    pub fn lines(&self) -> u64 {
        self.hashes.len() as u64
    }

    /// Lines are out of order if they arrived at another position than their own.
    pub fn compare(self, arrived: Arrived) -> Report {
        let mut report = Report { written: self.lines(), torn: (!arrived.partial.is_empty()).into(), ..<_>::default() };
        let (mut owed, mut arrived) = (self.hashes, arrived.lines.hashes);
        if owed == arrived {
            return report;
        }
        report.out_of_order = owed.iter().zip(&arrived).filter(|(a, b)| a != b).count() as u64;
        std::thread::scope(|scope| {
            scope.spawn(|| owed.sort_unstable());
            arrived.sort_unstable();
        });
        let (mut next, mut found) = (0, 0);
        for hash in arrived {
            next += owed[next..].iter().take_while(|&&other| other < hash).count();
            if owed.get(next) == Some(&hash) {
                (next, found) = (next + 1, found + 1);
            } else if owed[..next].last() == Some(&hash) {
                report.repeated += 1;
            } else {
                report.torn += 1;
            }
        }
        Report { lost: report.written - found, ..report }
    }
}

impl Write for Arrived {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            if self.partial.is_empty() {
                self.lines.add(self.place, &bytes[start..=end]);
            } else {
                self.partial.extend_from_slice(&bytes[start..=end]);
                self.lines.add(self.place, &self.partial);
                self.partial.clear();
            }
            start = end + 1;
        }
        self.partial.extend_from_slice(&bytes[start..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn describe(report: Report) -> String {
    match report {
        _ if report.is_exact() => "each once, in order".into(),
        _ if report.is_exactly_once() => "each once".into(),
        Report { written, lost, repeated, torn, .. } => {
            format!("of {written}: {lost} lost, {repeated} repeated, {torn} torn")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(place: u64, output: &str) -> String {
        let (mut owed, mut arrived) = (Owed::default(), Arrived { place, ..Arrived::default() });
        ["same\n", "same\n", "other\n"].iter().for_each(|line| owed.add(0, line.as_bytes()));
        output.as_bytes().chunks(3).for_each(|piece| arrived.write_all(piece).unwrap());
        describe(owed.compare(arrived))
    }

    #[test]
    fn each_kind_of_damage_is_found() {
        assert_eq!(compare(0, "same\nsame\nother\n"), "each once, in order");
        assert_eq!(compare(0, "same\nother\nsame\n"), "each once");
        assert_eq!(compare(0, "same\nother\nother\nsam\n"), "of 3: 1 lost, 1 repeated, 1 torn");
        assert_eq!(compare(0, "same\nsame\nother"), "of 3: 1 lost, 0 repeated, 1 torn");
        assert_eq!(compare(1, "same\nsame\nother\n"), "of 3: 3 lost, 0 repeated, 3 torn");
    }
}
