//! The Kafka sink, read back by Kafka's Java consumer.

mod crashes;
mod distant;
mod records;
mod recovery;
mod security;
mod settings;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use flumen_testkit::{Agent, AgentOptions, Checker, Config, Format, Kafka, Lines, Report};
use tempfile::TempDir;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
const SINK: &str = "SINK.k1";

/// taildir, a memory channel and a Kafka sink.
struct Flow {
    config: Config,
    dir: TempDir,
}

impl Flow {
    fn to(servers: &str, topic: &str) -> Flow {
        let dir = tempfile::tempdir().unwrap();
        let config =
            Config::collector(dir.path(), 0).memory_channel().without("a1.sinks.").without("a1.sources.r1.int");
        let flow = Flow { config, dir }.with("type", "org.apache.flume.sink.kafka.KafkaSink").with("channel", "c1");
        flow.with("kafka.bootstrap.servers", servers).with("kafka.topic", topic)
    }

    /// To a new topic of the shared broker.
    fn shared(topic: &str, partitions: u32) -> Flow {
        Kafka::shared().create_topic(topic, partitions);
        Flow::to(&Kafka::shared().servers(), topic)
    }

    /// Sets a key of the sink.
    fn with(self, key: &str, value: impl ToString) -> Flow {
        self.edit(|config| config.set(&format!("a1.sinks.k1.{key}"), value.to_string()))
    }

    fn producer(self, key: &str, value: impl ToString) -> Flow {
        self.with(&format!("kafka.producer.{key}"), value)
    }

    fn edit(self, edit: impl FnOnce(Config) -> Config) -> Flow {
        Flow { config: edit(self.config), dir: self.dir }
    }

    fn file_channel(self) -> Flow {
        Flow { config: self.config.file_channel(self.dir.path()), dir: self.dir }
    }

    /// The lines are JSON, and these of their fields become headers.
    fn json_headers(self, names: &str) -> Flow {
        self.edit(|config| {
            let key = |name: &str| format!("a1.sources.r1.interceptors.json.{name}");
            let config = config.set("a1.sources.r1.interceptors", "json").set(&key("type"), "json");
            names.split(' ').fold(config.set(&key("optional"), names), |config, name| {
                config.set(&key(&format!("headers.{name}")), name)
            })
        })
    }

    fn log_file(&self) -> PathBuf {
        Config::logs_dir(self.dir.path()).join("app.log")
    }

    fn append(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let text: String = lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect();
        File::options().create(true).append(true).open(self.log_file()).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn options(&self) -> AgentOptions {
        Agent::flumen(FLUMEN, &self.config)
    }

    fn start(&self) -> Agent {
        self.options().start()
    }

    /// Runs until the channel is rid of that many events.
    fn deliver(&self, events: usize) -> Agent {
        let agent = self.start();
        agent.wait_for_metric("CHANNEL.c1", "EventTakeSuccessCount", events as u64);
        agent
    }
}

fn report(kafka: &Kafka, topic: &str, lines: &Lines) -> Report {
    let mut checker = Checker::new(Format::Access);
    kafka.read_lines(topic, &mut checker);
    checker.report([lines])
}

fn values(kafka: &Kafka, topic: &str) -> Vec<String> {
    kafka.read(topic).iter().map(|record| record.text()).collect()
}

/// What `flumen deadletter show` prints.
fn dead_letters(agent: &Agent, flags: &[&str]) -> String {
    agent.dead_letters(&[&["show"], flags].concat())
}
