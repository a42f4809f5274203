//! What commands print: reports for people or in JSON, tables and progress.

mod json;
pub mod progress;
pub mod table;

pub use progress::Progress;

use flumen_config::Printable;
use flumen_core::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use std::io::{self, Write};
use std::process::ExitCode;

/// What a shell reports of a process that SIGPIPE has ended.
const UNREAD: i32 = 141;

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Format {
    /// Print JSON, one value to a line
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `value`, or else what `text` writes of it.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        print(|out| self.write(out, value, text))
    }

    /// The same for one of many values.
    pub fn write(
        self,
        out: &mut dyn Write,
        value: &impl Serialize,
        text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.json { json::write(out, value) } else { text(out) }
    }
}

pub fn print(text: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = stdout();
    text(&mut out)?;
    Ok(out.flush()?)
}

/// Buffered. Once a reader such as `head` has seen enough, the process ends as on SIGPIPE.
pub fn stdout() -> impl Write {
    struct Quiet;

    fn end_if_unread<T>(result: io::Result<T>) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(UNREAD),
            other => other,
        }
    }

    impl Write for Quiet {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            end_if_unread(io::stdout().write(bytes))
        }

        fn flush(&mut self) -> io::Result<()> {
            end_if_unread(io::stdout().flush())
        }
    }

    io::BufWriter::new(Quiet)
}

pub fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A line of a report that has its labels in the margin.
pub fn labelled(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{label:<10}{}", Printable(text))
}

/// `format` is as for strftime.
pub fn time_in(zone: TimeZone, ms: i64, format: &str) -> String {
    Timestamp::from_millisecond(ms).unwrap_or_default().to_zoned_datetime(zone).strftime(format).to_string()
}

pub fn local_time(ms: i64, format: &str) -> String {
    time_in(TimeZone::system(), ms, format)
}
