//! The avro source and sink in the real binary, against each other and against Java Flume.

mod acknowledge;
mod bad_input;
mod connect;
mod hop;
mod java;

use flumen_testkit::{Agent, Checker, Config, Format, Lines, Report, files_under, read_folder, wait_until};
use std::path::Path;

fn flumen(config: &str) -> Agent {
    Agent::flumen(env!("CARGO_BIN_EXE_flumen"), config).start()
}

/// One source, one memory channel and one sink, with these keys.
fn flow(source: &[(&str, String)], sink: &[(&str, String)]) -> Config {
    let config = Config::new(
        "a1.sources = r1
         a1.channels = c1
         a1.sinks = k1
         a1.sources.r1.channels = c1
         a1.channels.c1.type = memory
         a1.channels.c1.capacity = 10000
         a1.channels.c1.transactionCapacity = 1000
         a1.sinks.k1.channel = c1",
    );
    let config = source.iter().fold(config, |config, (key, value)| config.set(&format!("a1.sources.r1.{key}"), value));
    sink.iter().fold(config, |config, (key, value)| config.set(&format!("a1.sinks.k1.{key}"), value))
}

/// Tails `app.log` in `dir`.
fn taildir(dir: &Path) -> Vec<(&'static str, String)> {
    vec![
        ("type", "TAILDIR".into()),
        ("positionFile", format!("{}/positions.json", dir.display())),
        ("filegroups", "f1".into()),
        ("filegroups.f1", format!("{}/app.log", dir.display())),
    ]
}

fn avro_source(port: u16, compression: &str) -> Vec<(&'static str, String)> {
    vec![
        ("type", "avro".into()),
        ("bind", "127.0.0.1".into()),
        ("port", port.to_string()),
        ("compression-type", compression.into()),
    ]
}

fn avro_sink(port: u16, compression: &str) -> Vec<(&'static str, String)> {
    vec![
        ("type", "avro".into()),
        ("hostname", "127.0.0.1".into()),
        ("port", port.to_string()),
        ("compression-type", compression.into()),
    ]
}

fn file_roll(out: &Path) -> Vec<(&'static str, String)> {
    std::fs::create_dir_all(out).unwrap();
    vec![("type", "file_roll".into()), ("sink.directory", out.display().to_string()), ("sink.rollInterval", "0".into())]
}

fn bytes_in(out: &Path) -> u64 {
    files_under(out).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// Waits until as many bytes as the lines have are below `out`.
fn wait_for_lines(out: &Path, lines: &Lines) {
    wait_until("all lines", || bytes_in(out) >= lines.count() * Format::Access.line_bytes() as u64);
}

fn report(out: &Path, lines: &Lines) -> Report {
    let mut checker = Checker::new(Format::Access);
    read_folder(out, &mut checker);
    checker.report([lines])
}
