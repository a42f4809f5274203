//! The Pulsar sink on a real broker, read back by Pulsar's Java client.

mod messages;
mod recovery;
mod security;

use std::fs::File;
use std::io::Write;

use flumen_testkit::{Agent, Config, Pulsar, Trials};
use tempfile::TempDir;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// taildir, a memory channel and a Pulsar sink. The fields `key` and `host` of a JSON line become headers.
struct Job {
    config: Config,
    dir: TempDir,
}

impl Job {
    /// To the shared broker, unless the keys say otherwise.
    fn new(topic: &str, keys: &[(&str, &str)]) -> Job {
        Job::to(&format!("localhost:{}", Pulsar::shared().port()), topic, keys)
    }

    fn to(url: &str, topic: &str, keys: &[(&str, &str)]) -> Job {
        let dir = tempfile::tempdir().unwrap();
        let usual = [("type", "org.apache.flume.sink.pulsar.PulsarSink"), ("serviceUrl", url), ("topicName", topic)];
        let keys = Vec::from_iter(usual.iter().chain(keys).map(|&(key, value)| (key, value.into())));
        Job { config: Config::tail_to(dir.path(), &keys).without("a1.sources.r1.interceptors"), dir }
    }

    fn with_headers(mut self) -> Job {
        self.config = self.config.set("a1.sources.r1.interceptors", "json");
        for (key, value) in
            [("type", "json"), ("optional", "key host"), ("headers.key", "key"), ("headers.host", "host")]
        {
            self.config = self.config.set(&format!("a1.sources.r1.interceptors.json.{key}"), value);
        }
        self
    }

    fn append(&self, lines: &[impl AsRef<str>]) {
        let log = File::options().create(true).append(true).open(Config::logs_dir(self.dir.path()).join("app.log"));
        let text = String::from_iter(lines.iter().flat_map(|line| [line.as_ref(), "\n"]));
        log.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn start(&self) -> Agent {
        Agent::flumen(FLUMEN, &self.config).start()
    }

    /// Starts an agent, and waits until it is rid of the lines.
    fn deliver(&self, lines: &[impl AsRef<str>]) -> Agent {
        self.append(lines);
        let agent = self.start();
        wait_for_events(&agent, lines.len());
        agent
    }

    #[track_caller]
    fn assert_trial(&self, failure: Option<&str>) {
        let logs = ("sources.r1", None);
        Trials::run(FLUMEN, &self.config, |command| command).assert(&[logs, ("sinks.k1", failure)]);
    }
}

fn wait_for_events(agent: &Agent, events: usize) {
    agent.wait_for_metric("CHANNEL.c1", "EventTakeSuccessCount", events as u64);
}

fn failures(agent: &Agent) -> u64 {
    agent.metrics().get("SINK.k1", "EventWriteFail")
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("line {number} of a log that says much the same in each")).collect()
}

fn keyed(keys: &[impl AsRef<str>]) -> Vec<String> {
    keys.iter().enumerate().map(|(n, key)| serde_json::json!({ "key": key.as_ref(), "n": n }).to_string()).collect()
}

fn values(pulsar: &Pulsar, topic: &str) -> Vec<String> {
    pulsar.read(topic).into_iter().map(|message| String::from_utf8(message.value).unwrap()).collect()
}

fn dead_letters(agent: &Agent) -> String {
    agent.dead_letters(&["show"])
}
