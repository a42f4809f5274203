//! An application that writes `app.log`, and the logrotate beside it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use flumen_testkit::{Config, Format, Lines, output_of};

pub const FORMAT: Format = Format::Access;
const STREAMS_PER_LOG: u32 = 1900;

pub struct AppLog {
    /// Lines a second.
    pub rate: f64,
    /// What was written to each file, the present one last.
    pub written: Vec<Lines>,
    folder: PathBuf,
    file: File,
    /// Those that still exist, oldest first.
    rotated: Vec<PathBuf>,
    /// The rest of a half-written line.
    unwritten: Vec<u8>,
    lines_due: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rotation {
    /// To a name that the collector's pattern matches.
    RenameInPattern,
    RenameOutOfPattern,
    /// The copy's name is out of the pattern. The application waits meanwhile, so that it loses nothing itself.
    CopyTruncate,
    /// Renamed out of the pattern, and replaced by a gzip file at once.
    Compress,
}

impl AppLog {
    /// The log of the collector that `Config::collector(dir, ..)` configures.
    pub fn new(dir: &Path, index: u32, rate: f64) -> AppLog {
        let folder = Config::logs_dir(dir);
        AppLog {
            rate,
            written: vec![Lines::new(FORMAT, index * STREAMS_PER_LOG)],
            file: open(&folder),
            folder,
            rotated: Vec::new(),
            unwritten: Vec::new(),
            lines_due: 0.0,
        }
    }

    /// Writes what the rate asks for in `seconds`, and often stops within a line, as a buffered writer does.
    pub fn advance(&mut self, seconds: f64, rng: &mut Rng) {
        self.lines_due += self.rate * seconds;
        let count = self.lines_due as u64;
        self.lines_due = self.lines_due.fract();
        if count > 0 {
            let fresh = self.lines().take(count);
            self.unwritten.extend(fresh);
            self.write_all_but(if rng.bool() { rng.usize(..FORMAT.line_bytes()) } else { 0 });
        }
    }

    /// Writes `count` whole lines at once.
    pub fn burst(&mut self, count: u64) {
        self.end_line();
        let path = self.folder.join(NAME);
        self.lines().append_to(path, count);
    }

    /// Writes one line, and returns it.
    pub fn probe(&mut self) -> Vec<u8> {
        let line = self.lines().take(1);
        self.unwritten.extend(&line);
        self.end_line();
        line
    }

    pub fn end_line(&mut self) {
        self.write_all_but(0);
    }

    pub fn rotate(&mut self, rotation: Rotation) {
        self.end_line();
        let (path, number) = (self.folder.join(NAME), self.written.len());
        let is_inside = rotation == Rotation::RenameInPattern;
        let mut old =
            self.folder.join(if is_inside { format!("app-{number}.log") } else { format!("{NAME}.{number}") });
        let rotated = match rotation {
            Rotation::CopyTruncate => fs::copy(path, &old).and_then(|_| self.file.set_len(0)),
            _ => fs::rename(path, &old),
        };
        rotated.expect("rotate the log");
        if rotation == Rotation::Compress {
            output_of(Command::new("gzip").arg("-1").arg(&old));
            old.as_mut_os_string().push(".gz");
        }
        self.rotated.push(old);
        self.file = open(&self.folder);
        assert!(number < STREAMS_PER_LOG as usize, "too many rotations for one log");
        let next = Lines::new(FORMAT, self.lines().stream() + 1);
        self.written.push(next);
    }

    /// Deletes the oldest of the rotated files.
    pub fn delete_all_but(&mut self, kept: usize) {
        let old = self.rotated.drain(..self.rotated.len().saturating_sub(kept));
        old.for_each(|path| fs::remove_file(path).expect("delete a rotated log"));
    }

    fn lines(&mut self) -> &mut Lines {
        self.written.last_mut().expect("there is always a present file")
    }

    fn write_all_but(&mut self, kept: usize) {
        let end = self.unwritten.len() - kept;
        self.file.write_all(self.unwritten.drain(..end).as_slice()).expect("write the log");
    }
}

const NAME: &str = "app.log";

fn open(folder: &Path) -> File {
    File::options().create(true).append(true).open(folder.join(NAME)).expect("open the log")
}
