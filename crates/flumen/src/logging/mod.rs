//! The agent's own log: one line for each message, on standard error.

mod output;
mod repeats;

use flumen_config::Printable;
use jiff::Timestamp;
use log::{Level, LevelFilter, Metadata, Record};
use output::Output;
use parking_lot::Mutex;
use repeats::{Line, Repeats};
use std::fmt::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A message can quote what a peer sent.
const LONGEST_MESSAGE: usize = 4096;
/// Room for this much saves growing a line, which counts for the logger sink.
const USUAL_LINE: usize = 256;
const TIDYING_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
pub struct LogArgs {
    /// How each line on standard error looks
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// The least that is shown: error, warn, info, debug or trace. Libraries are heard from debug on
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogArgs {
    /// The lines of `own_crates` are treated as flumen's, and not as a library's.
    pub fn install(self, own_crates: Vec<&'static str>) {
        let (format, output, is_tidied) = (self.log_format, Output::start(), AtomicBool::new(false));
        let logger = LOGGER.get_or_init(|| Logger { format, own_crates, repeats: Mutex::default(), output, is_tidied });
        log::set_logger(logger).expect("the log is installed once");
        log::set_max_level(self.log_level.to_level_filter());
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    }
}

static LOGGER: OnceLock<Logger> = OnceLock::new();

struct Logger {
    format: Format,
    own_crates: Vec<&'static str>,
    repeats: Mutex<Repeats>,
    output: Output,
    /// Whether a thread is in [`Self::tidy`]. It changes only under the lock of `repeats`.
    is_tidied: AtomicBool,
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        let module = record.module_path().unwrap_or_default();
        let is_ours =
            module.starts_with("flumen") || module.split("::").next().is_some_and(|it| self.own_crates.contains(&it));
        // What fails in a library comes back as an error, and is logged in our own words.
        if !is_ours && log::max_level() < LevelFilter::Debug {
            return;
        }
        let target = if is_ours && record.target() == module { "" } else { record.target() };
        let mut message = String::with_capacity(USUAL_LINE);
        let _ = message.write_fmt(*record.args());
        let mut line = Line { level: record.level(), target: target.into(), message };
        if module == flumen_components::EVENT_LOG_MODULE {
            // Events must not be dropped, and their sink writes from a thread that may block.
            return output::write_now(&self.format.render(Timestamp::now(), &line, 0));
        }
        if line.message.len() > LONGEST_MESSAGE {
            // A secret that is cut would not be recognised later.
            line.message = flumen_config::without_secrets(&line.message).into_owned();
            line.message = format!("{}...", &line.message[..line.message.floor_char_boundary(LONGEST_MESSAGE)]);
        }
        self.write_chosen(|repeats| repeats.add(line, Instant::now()));
        let repeats = self.repeats.lock();
        if self.has_untold(&repeats) && !self.is_tidied.load(Relaxed) {
            let thread = std::thread::Builder::new().spawn(|| LOGGER.wait().tidy());
            self.is_tidied.store(thread.is_ok(), Relaxed);
        }
    }

    fn flush(&self) {
        self.write_chosen(Repeats::drain);
    }
}

impl Logger {
    fn has_untold(&self, repeats: &Repeats) -> bool {
        repeats.has_counts() || self.output.has_dropped()
    }

    /// Tells of repeated and dropped lines, and ends when there are none, so that a quiet log wakes nobody.
    fn tidy(&self) {
        loop {
            std::thread::sleep(TIDYING_PERIOD);
            self.write_chosen(|repeats| repeats.due(Instant::now()));
            if let dropped @ 1.. = self.output.take_dropped() {
                log::warn!("{dropped} lines are missing from this log, as nothing was reading it");
            }
            let repeats = self.repeats.lock();
            if !self.has_untold(&repeats) {
                return self.is_tidied.store(false, Relaxed);
            }
        }
    }

    fn write_chosen(&self, choose: impl FnOnce(&mut Repeats) -> Vec<(Line, u64)>) {
        let lines = choose(&mut self.repeats.lock());
        for (line, repeats) in lines {
            self.output.write(self.format.render(Timestamp::now(), &line, repeats));
        }
    }
}

impl Format {
    fn render(self, time: Timestamp, Line { level, target, message }: &Line, repeats: u64) -> String {
        let colon = if target.is_empty() { "" } else { ": " };
        let (target, message) = (Printable(target), Printable(message));
        match self {
            Self::Text => {
                let mut text = String::with_capacity(USUAL_LINE);
                let _ = write!(text, "{time:.3} {level:<5} {target}{colon}{message}");
                let _ = match repeats {
                    0 => writeln!(text),
                    1 => writeln!(text, " (repeated once)"),
                    _ => writeln!(text, " (repeated {repeats} times)"),
                };
                text
            }
            Self::Json => {
                let (time, level, message) = (format!("{time:.3}"), level.as_str(), message.to_string());
                let mut object = serde_json::json!({ "time": time, "level": level, "message": message });
                if !target.0.is_empty() {
                    object["target"] = target.to_string().into();
                }
                if repeats > 0 {
                    object["repeats"] = repeats.into();
                }
                format!("{object}\n")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_forge_a_line_or_steer_the_terminal() {
        let line = Line { level: Level::Warn, target: "sink k1".into(), message: "é\nERROR \x1b[2J\u{9b}".into() };
        let time = "1970-01-01T00:00:00.000Z";
        let shown = r"é\nERROR \u{1b}[2J\u{9b}";
        assert_eq!(
            Format::Text.render(Timestamp::UNIX_EPOCH, &line, 3),
            format!("{time} WARN  sink k1: {shown} (repeated 3 times)\n")
        );
        assert_eq!(
            Format::Json.render(Timestamp::UNIX_EPOCH, &line, 3).parse::<serde_json::Value>().unwrap(),
            serde_json::json!({ "time": time, "level": "WARN", "target": "sink k1", "message": shown, "repeats": 3 })
        );
    }
}
