//! What the tests of the source and the channel share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use flumen_testkit::{Agent, Checker, Config, Format, Kafka, KafkaRecord, Lines, Report, read_folder, wait_until};
use tempfile::TempDir;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// A topic of the shared broker, a group of the same name, and a folder for what agents make of it.
pub struct Topic {
    pub kafka: &'static Kafka,
    pub name: &'static str,
    pub lines: Lines,
    partitions: u32,
    dir: TempDir,
}

impl Topic {
    pub fn create(name: &'static str, partitions: u32) -> Topic {
        Topic::create_with(name, partitions, &[])
    }

    pub fn create_with(name: &'static str, partitions: u32, settings: &[(&str, &str)]) -> Topic {
        let kafka = Kafka::shared();
        kafka.create_topic_with(name, partitions, settings);
        Topic { kafka, name, lines: Lines::new(Format::Access, 0), partitions, dir: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Kafka source, memory channel, and a file_roll sink that writes to `out/agent`.
    pub fn source(&self, agent: &str) -> Config {
        let config = self.sink(agent).kafka_source(self.kafka, self.name).set("a1.channels", "c1").memory_channel();
        config.set("a1.channels.c1.transactionCapacity", 1000)
    }

    /// The same sink on a Kafka channel.
    pub fn channel(&self, agent: &str) -> Config {
        self.sink(agent).kafka_channel(self.kafka, self.name)
    }

    fn sink(&self, agent: &str) -> Config {
        let config = Config::new("a1.sinks = k1").file_roll("k1", &self.path("out").join(agent));
        config.set("a1.sinks.k1.sink.rollInterval", 0)
    }

    pub fn produce_lines(&mut self, count: u64) {
        self.kafka.produce_lines(self.name, self.partitions, &self.lines.take(count));
    }

    pub fn produce(&self, values: &[&str]) {
        self.kafka.produce(self.name, values.iter().map(|value| KafkaRecord::new(*value)), &[]);
    }

    pub fn committed(&self) -> Vec<i64> {
        self.kafka.committed(self.name, self.name)
    }

    pub fn wait_until_committed(&self) {
        let ends = self.kafka.end_offsets(self.name);
        let is_done = |(committed, &end): (i64, &i64)| committed.max(0) == end;
        wait_until("the group to reach the end", || self.committed().into_iter().zip(&ends).all(is_done));
    }

    pub fn wait_for_members(&self, shares: &[i64]) {
        wait_until(&format!("members with {shares:?} partitions"), || self.kafka.members(self.name) == shares);
    }

    /// Compares what all agents wrote with [`Self::lines`].
    pub fn report(&self) -> Report {
        let mut checker = Checker::new(Format::Access);
        read_folder(self.path("out"), &mut checker);
        checker.report([&self.lines])
    }

    #[track_caller]
    pub fn assert_exactly_once(&self) {
        let report = self.report();
        assert!(report.written > 0 && report.is_exactly_once(), "{report}");
    }

    pub fn output(&self, agent: &str) -> Vec<String> {
        lines_under(&self.path("out").join(agent))
    }

    pub fn wait_for_output(&self, agent: &str, count: usize) -> Vec<String> {
        wait_until(&format!("{count} lines from {agent}"), || self.output(agent).len() >= count);
        self.output(agent)
    }
}

pub fn start(config: &str) -> Agent {
    Agent::flumen(FLUMEN, config).start()
}

pub fn start_java(config: &str) -> Agent {
    Agent::flume(config).arg("-XX:TieredStopAtLevel=1").arg("-XX:+UseSerialGC").start()
}

/// Whether `flumen check` accepts the configuration, and what it prints.
pub fn check(config: &str) -> (bool, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let output = Command::new(FLUMEN).args(["check", "-f"]).arg(file.path()).output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

/// One agent with the flows of all, whose components `r1`, `c1` and `k1` are numbered apart.
pub fn merged(flows: impl IntoIterator<Item = Config>) -> Config {
    let (mut text, mut lists) = (String::new(), BTreeMap::<&str, String>::new());
    for (flow, number) in flows.into_iter().zip(1..) {
        let mut flow = flow.replace(" c1\n", format!(" c{number}\n")).to_string();
        for (list, letter) in [("a1.sources", 'r'), ("a1.channels", 'c'), ("a1.sinks", 'k')] {
            if flow.contains(&format!("{list}.{letter}1.")) {
                *lists.entry(list).or_default() += &format!(" {letter}{number}");
            }
            flow = flow.replace(&format!("{list}.{letter}1."), &format!("{list}.{letter}{number}."));
        }
        text += &flow;
    }
    lists.into_iter().fold(Config::new(&text), |config, (list, names)| config.set(list, names))
}

pub fn with_headers(config: Config) -> Config {
    config.set("a1.sinks.k1.sink.serializer", "header_and_text")
}

pub fn lines_under(dir: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    read_folder(dir, &mut bytes);
    String::from_utf8_lossy(&bytes).lines().map(String::from).collect()
}
