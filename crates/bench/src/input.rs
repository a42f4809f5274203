//! The files to send, and the check of what arrived.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use flumen_testkit::{Checker, Format, Lines, Report, files_under};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use crate::workload::BATCH;

/// Finished files, in the page cache and outside every tailed folder.
pub struct Input {
    pub warm_up: Files,
    pub timed: Files,
    dir: TempDir,
    format: Format,
    numbered: Vec<Lines>,
    /// With real logs: how often each line occurs.
    multiset: Option<Multiset>,
}

#[derive(Default)]
pub struct Files {
    pub paths: Vec<PathBuf>,
    pub lines: u64,
    pub bytes: u64,
}

impl Input {
    /// Generates a warm-up file for each tailer.
    pub fn warm_up(format: Format, tailers: usize, bytes: u64) -> Input {
        let dir = TempDir::with_prefix("flumen-bench-input-").expect("create the input folder");
        let (warm_up, timed) = Default::default();
        let mut input = Input { warm_up, timed, dir, format, numbered: Vec::new(), multiset: None };
        input.warm_up = input.generate(tailers, bytes);
        input
    }

    pub fn then_generate(mut self, bytes: u64) -> Input {
        self.timed = self.generate(self.warm_up.paths.len(), bytes);
        self
    }

    /// Copies real logs. A last line gets its missing line end, without which a tailer would go on waiting for it.
    pub fn then_copy(mut self, from: &Path) -> Input {
        let mut multiset = Multiset::default();
        for (n, original) in files_under(from).iter().enumerate() {
            let copy = self.dir.path().join(format!("real-{n}.log"));
            let mut bytes = fs::read(original).unwrap_or_else(|error| panic!("{}: {error}", original.display()));
            if bytes.last().is_some_and(|&last| last != b'\n') {
                bytes.push(b'\n');
            }
            fs::write(&copy, &bytes).expect("copy a log");
            self.timed.lines += multiset.expect(&copy);
            self.timed.bytes += bytes.len() as u64;
            self.timed.paths.push(copy);
        }
        assert!(self.timed.lines > 0, "{} holds no lines", from.display());
        for path in &self.warm_up.paths {
            multiset.expect(path);
        }
        self.multiset = Some(multiset);
        self
    }

    /// Compares the output, which `read` writes out, with the warm-up and timed files together.
    pub fn check(&self, read: impl FnOnce(&mut dyn Write)) -> Report {
        if let Some(multiset) = &self.multiset {
            let mut multiset = multiset.clone();
            read(&mut multiset);
            return multiset.report();
        }
        let mut checker = Checker::new(self.format);
        read(&mut checker);
        checker.report(&self.numbered)
    }

    fn generate(&mut self, count: usize, bytes: u64) -> Files {
        let line_bytes = self.format.line_bytes() as u64;
        // Whole batches, because Flume holds a partial one back for seconds.
        let each = bytes.div_ceil(line_bytes * count as u64).next_multiple_of(BATCH);
        let first = self.numbered.len();
        self.numbered.extend((first..first + count).map(|stream| Lines::new(self.format, stream as u32)));
        let paths: Vec<_> = (first..first + count).map(|n| self.dir.path().join(format!("app-{n}.log"))).collect();
        std::thread::scope(|scope| {
            for (lines, path) in self.numbered[first..].iter_mut().zip(&paths) {
                scope.spawn(move || lines.append_to(path, each));
            }
        });
        Files { paths, lines: each * count as u64, bytes: each * count as u64 * line_bytes }
    }
}

impl Files {
    /// Deals the files out to the folders, as hard links.
    pub fn link_into(&self, folders: &[PathBuf]) {
        for (path, folder) in self.paths.iter().zip(folders.iter().cycle()) {
            fs::hard_link(path, folder.join(path.file_name().expect("a file name"))).expect("link a file");
        }
    }
}

/// For each line's hash, the copies that are still owed. Output is written to it.
#[derive(Clone, Default)]
pub struct Multiset {
    owed: HashMap<u128, i64>,
    report: Report,
    partial: Vec<u8>,
}

impl Multiset {
    /// Adds a file's lines and returns their number. Taildir takes CR LF for a line end, and sinks write LF.
    fn expect(&mut self, path: &Path) -> u64 {
        let before = self.report.written;
        for line in BufReader::new(File::open(path).expect("open a log")).split(b'\n') {
            let line = line.expect("read a log");
            self.expect_line(line.strip_suffix(b"\r").unwrap_or(&line));
        }
        self.report.written - before
    }

    pub fn expect_line(&mut self, line: &[u8]) {
        *self.owed.entry(xxh3_128(line)).or_default() += 1;
        self.report.written += 1;
    }

    pub fn report(&self) -> Report {
        Report {
            lost: self.owed.values().map(|&owed| owed.max(0).unsigned_abs()).sum(),
            repeated: self.owed.values().map(|&owed| owed.min(0).unsigned_abs()).sum(),
            torn: self.report.torn + u64::from(!self.partial.is_empty()),
            ..self.report
        }
    }
}

impl Write for Multiset {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if let Some(line) = self.partial.strip_suffix(b"\n") {
                match self.owed.get_mut(&xxh3_128(line)) {
                    Some(owed) => *owed -= 1,
                    None => self.report.torn += 1,
                }
                self.partial.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_logs_are_compared_as_multisets_whatever_their_line_ends() {
        let logs = tempfile::tempdir().unwrap();
        fs::write(logs.path().join("a"), "same\r\nsame\n\nunended").unwrap();
        let input = Input::warm_up(Format::Access, 1, 0).then_copy(logs.path());
        let check = |output: &str| input.check(|out| out.write_all(output.as_bytes()).unwrap());

        check("unended\n\nsame\nsame\n").assert_exact();
        let damaged = check("same\n\n\nunended\nsam\n");
        assert_eq!((damaged.lost, damaged.repeated, damaged.torn), (1, 1, 1));
    }
}
