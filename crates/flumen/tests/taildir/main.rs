//! The taildir source in the real binary, and beside Java Flume.

use flumen_testkit::{Agent, Checker, Config, Format, Lines, read_folder, wait_until};
use std::fs;
use std::path::{Path, PathBuf};

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

struct Folders(tempfile::TempDir);

impl Folders {
    fn new() -> Self {
        let folders = Self(tempfile::tempdir().unwrap());
        ["logs", "out"].iter().for_each(|name| fs::create_dir(folders.path(name)).unwrap());
        folders
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn config(&self) -> String {
        let config = Config::new(
            "a1.sources = r1\na1.channels = c1\na1.sinks = k1\n\
             a1.sources.r1.type = TAILDIR\na1.sources.r1.filegroups = f1\na1.sources.r1.channels = c1\n\
             a1.channels.c1.type = memory\na1.channels.c1.capacity = 10000\na1.channels.c1.keep-alive = 1\n\
             a1.sinks.k1.type = file_roll\na1.sinks.k1.sink.rollInterval = 0\na1.sinks.k1.channel = c1\n",
        );
        config
            .set("a1.sources.r1.filegroups.f1", self.path("logs/.*[.]log").display())
            .set("a1.sources.r1.positionFile", self.path("position.json").display())
            .set("a1.sinks.k1.sink.directory", self.path("out").display())
            .to_string()
    }

    fn output(&self) -> Vec<u8> {
        let mut output = Vec::new();
        read_folder(self.path("out"), &mut output);
        output
    }

    fn wait_for_lines(&self, count: usize) {
        let lines = || self.output().iter().filter(|&&byte| byte == b'\n').count();
        wait_until(&format!("{count} lines"), || lines() >= count);
    }
}

#[test]
fn users_can_switch_from_java_flume_and_back() {
    let (folders, mut lines) = (Folders::new(), Lines::new(Format::Access, 0));
    // Flume escapes these characters in its position file, and we do not.
    let log = folders.path("logs/a=b&c.log");
    for turn in 1..=4 {
        lines.append_to(&log, 500);
        let config = folders.config();
        let mut agent = if turn % 2 == 1 { Agent::flume(&config) } else { Agent::flumen(FLUMEN, &config) }.start();
        folders.wait_for_lines(turn * 500);
        agent.terminate();
    }
    let mut checker = Checker::new(Format::Access);
    read_folder(folders.path("out"), &mut checker);
    checker.report([&lines]).assert_exact();
}

/// Reads the files and then a live one under the limit, deletes them, and sees the position file shrink.
fn many_files(count: usize, descriptors: usize) {
    let folders = Folders::new();
    let paths: Vec<_> = (0..count).map(|number| folders.path(format!("logs/job-{number}.log"))).collect();
    paths.iter().enumerate().for_each(|(number, path)| fs::write(path, format!("{number}\n")).unwrap());
    let limit = ["prlimit".to_string(), format!("--nofile={descriptors}")];
    let mut agent = Agent::flumen(FLUMEN, &folders.config()).wrapper(limit).start();
    folders.wait_for_lines(count);
    fs::write(folders.path("logs/live.log"), format!("{count}\n")).unwrap();
    folders.wait_for_lines(count + 1);

    paths.iter().for_each(|path| fs::remove_file(path).unwrap());
    wait_until("one tracked file", || agent.metrics().get("SOURCE.r1", "TrackedFileCount") == 1);
    assert!(agent.terminate().success());
    let positions: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(folders.path("position.json")).unwrap()).unwrap();
    assert_eq!(positions.len(), 1);
    let mut numbers: Vec<usize> =
        String::from_utf8(folders.output()).unwrap().lines().map(|n| n.parse().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..=count));
    assert!(!agent.log().contains("Too many open files"), "{}", agent.log());
}

#[test]
fn five_hundred_files_are_read_with_64_descriptors() {
    many_files(500, 64);
}

#[test]
#[ignore = "slow: creates 100,000 files"]
fn a_hundred_thousand_files_are_read_with_1024_descriptors() {
    many_files(100_000, 1024);
}

#[test]
fn files_stay_open_as_far_as_the_connections_and_the_memory_limit_leave_room() {
    let folders = Folders::new();
    (0..1100).for_each(|number| fs::write(folders.path(format!("logs/{number}.log")), format!("{number}\n")).unwrap());
    let start = |memory| {
        let options = Agent::flumen(FLUMEN, &folders.config()).arg(format!("-Dflumen.memory={memory}"));
        options.wrapper(["prlimit", "--nofile=5120"]).start()
    };
    let wait_for_open = |agent: &Agent, count| {
        let open = || agent.descriptors().iter().filter(|path| path.starts_with(folders.path("logs"))).count();
        wait_until(&format!("{count} open logs"), || open() == count);
    };
    let mut agent = start("64MiB");
    folders.wait_for_lines(1100);
    wait_for_open(&agent, 1024);
    assert!(agent.terminate().success());

    // A file that ends in half a line is never finished.
    (0..1100)
        .for_each(|number| fs::write(folders.path(format!("logs/{number}.log")), format!("{number}\nhalf")).unwrap());
    let agent = start("1GiB");
    wait_for_open(&agent, 1100);
    let netcat = "a1.sources = r1 r2\na1.sources.r2.type = netcat\na1.sources.r2.channels = c1\n\
                  a1.sources.r2.bind = 127.0.0.1\na1.sources.r2.port = 0\n";
    fs::write(agent.config_file(), folders.config().replace("a1.sources = r1\n", netcat)).unwrap();
    wait_for_open(&agent, 5120 / 8 / 2);
}

#[test]
fn bytes_that_vanish_are_named_in_the_log() {
    let folders = Folders::new();
    fs::write(folders.path("logs/app.log"), "whole\nhalf").unwrap();
    let mut agent = Agent::flumen(FLUMEN, &folders.config()).start();
    folders.wait_for_lines(1);
    agent.terminate();
    fs::write(folders.path("logs/app.log"), "other\n").unwrap();
    agent.restart();
    agent.wait_for_log(&format!("4 bytes of {} vanished", folders.path("logs/app.log").display()));
    agent.wait_for_metric("SOURCE.r1", "BytesVanishedCount", 4);
}
