//! The agent's own log: one line for each message, on standard error.

mod output;
mod repeats;

use flumen_config::Printable;
use jiff::Timestamp;
use log::{Level, LevelFilter, Metadata, Record};
use output::Output;
use parking_lot::Mutex;
use repeats::{Line, Repeats};
use std::time::{Duration, Instant};

/// A message can quote what a peer sent.
const LONGEST_MESSAGE: usize = 4096;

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
        let logger = Logger { format: self.log_format, own_crates, repeats: Mutex::default(), output: Output::start() };
        let logger: &Logger = Box::leak(Box::new(logger));
        log::set_logger(logger).expect("the log is installed once");
        log::set_max_level(self.log_level.to_level_filter());
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(Duration::from_secs(5));
                logger.write_chosen(|repeats| repeats.due(Instant::now()));
                if let dropped @ 1.. = logger.output.take_dropped() {
                    log::warn!("{dropped} lines are missing from this log, as nothing was reading it");
                }
            }
        });
    }
}

struct Logger {
    format: Format,
    own_crates: Vec<&'static str>,
    repeats: Mutex<Repeats>,
    output: Output,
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
        let mut line = Line { level: record.level(), target: target.into(), message: record.args().to_string() };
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
    }

    fn flush(&self) {
        self.write_chosen(Repeats::drain);
    }
}

impl Logger {
    fn write_chosen(&self, choose: impl FnOnce(&mut Repeats) -> Vec<(Line, u64)>) {
        let lines = choose(&mut self.repeats.lock());
        for (line, repeats) in lines {
            self.output.write(self.format.render(Timestamp::now(), &line, repeats));
        }
    }
}

impl Format {
    fn render(self, time: Timestamp, Line { level, target, message }: &Line, repeats: u64) -> String {
        let time = format!("{time:.3}");
        let (target, message) = (Printable(target).to_string(), Printable(message));
        match self {
            Self::Text => {
                let colon = if target.is_empty() { "" } else { ": " };
                let count = match repeats {
                    0 => String::new(),
                    1 => " (repeated once)".into(),
                    _ => format!(" (repeated {repeats} times)"),
                };
                format!("{time} {level:<5} {target}{colon}{message}{count}\n")
            }
            Self::Json => {
                let (level, message) = (level.as_str(), message.to_string());
                let mut object = serde_json::json!({ "time": time, "level": level, "message": message });
                if !target.is_empty() {
                    object["target"] = target.into();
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
