//! The example job, and small edits to a Flume configuration.

use std::fmt::{self, Display};
use std::ops::Deref;
use std::path::{Path, PathBuf};

/// The text of a configuration with one property a line. It dereferences to `str`.
#[derive(Clone, Debug)]
pub struct Config(String);

impl Config {
    pub fn new(text: &str) -> Config {
        Config(text.lines().map(|line| format!("{}\n", line.trim_start())).collect())
    }

    /// examples/collector.conf, tailing `*.log` in the folder [`Config::logs_dir`], and sending to `port`. It has
    /// no interceptor, so that a test may bring its own.
    pub fn collector(dir: &Path, port: u16) -> Config {
        std::fs::create_dir_all(Config::logs_dir(dir)).expect("create the folder of logs");
        let example = Config::new(include_str!("../../../examples/collector.conf")).without("a1.sources.r1.int");
        example.replace(" /data/", format!(" {}/", dir.display())).set("a1.sinks.k1.port", port)
    }

    pub fn logs_dir(dir: &Path) -> PathBuf {
        dir.join("app/logs")
    }

    /// How far the position file of [`Config::collector`] has come, in all logs together.
    pub fn tailed_bytes(dir: &Path) -> u64 {
        let Ok(text) = std::fs::read(dir.join("flume/taildir_position.json")) else { return 0 };
        let files: Vec<serde_json::Value> = serde_json::from_slice(&text).expect("a whole position file");
        files.iter().filter_map(|file| file["pos"].as_u64()).sum()
    }

    /// examples/aggregator.conf, listening on `port`, queueing in `dir`, and writing below `/data/logs` in HDFS. It
    /// goes by its own clock, so that any sender will do, and its open files are not hidden.
    pub fn aggregator(dir: &Path, port: u16) -> Config {
        let example = Config::new(include_str!("../../../examples/aggregator.conf"))
            .set("a1.sinks.k1.hdfs.useLocalTimeStamp", true)
            .without("a1.sinks.k1.hdfs.inUsePrefix");
        example.replace(" /data/flume", format!(" {}/flume", dir.display())).set("a1.sources.r1.port", port)
    }

    /// Makes the channel `c1` a memory channel.
    #[must_use]
    pub fn memory_channel(self) -> Config {
        let keys = self.without("a1.channels.c1.checkpointDir").without("a1.channels.c1.dataDirs");
        keys.set("a1.channels.c1.type", "memory").set("a1.channels.c1.capacity", 20_000)
    }

    /// Makes the channel `c1` a file channel in `dir`.
    #[must_use]
    pub fn file_channel(self, dir: &Path) -> Config {
        self.set("a1.channels.c1.type", "file")
            .set("a1.channels.c1.checkpointDir", dir.join("checkpoint").display())
            .set("a1.channels.c1.dataDirs", dir.join("data").display())
            .set("a1.channels.c1.capacity", 1_000_000)
    }

    /// Makes `sink` a file_roll sink on `c1` that writes to `dir`, which is created.
    #[must_use]
    pub fn file_roll(self, sink: &str, dir: &Path) -> Config {
        std::fs::create_dir_all(dir).expect("create the output folder");
        self.new_sink(sink, "file_roll").set(&format!("a1.sinks.{sink}.sink.directory"), dir.display())
    }

    /// Makes `sink` an avro sink on `c1` that sends to a loopback port.
    #[must_use]
    pub fn avro_sink(self, sink: &str, port: u16) -> Config {
        let key = |name| format!("a1.sinks.{sink}.{name}");
        self.new_sink(sink, "avro").set(&key("hostname"), "127.0.0.1").set(&key("port"), port)
    }

    fn new_sink(self, sink: &str, kind: &str) -> Config {
        let key = |name| format!("a1.sinks.{sink}.{name}");
        self.without(&key("")).set(&key("type"), kind).set(&key("channel"), "c1")
    }

    /// Replaces the property's value, or adds the property.
    #[must_use]
    pub fn set(self, key: &str, value: impl Display) -> Config {
        let Config(rest) = self.retain(|other| other != key);
        Config(format!("{rest}{key} = {value}\n"))
    }

    #[must_use]
    pub fn set_all(self, properties: &[(&str, String)]) -> Config {
        properties.iter().fold(self, |config, (key, value)| config.set(key, value))
    }

    /// The properties by which `r1` gives a line that begins with `name=value` that header.
    pub fn header_extractor(name: &str) -> Vec<(&'static str, String)> {
        vec![
            ("a1.sources.r1.interceptors", "i1".into()),
            ("a1.sources.r1.interceptors.i1.type", "regex_extractor".into()),
            ("a1.sources.r1.interceptors.i1.regex", format!("^{name}=([^ ]+)")),
            ("a1.sources.r1.interceptors.i1.serializers", "s1".into()),
            ("a1.sources.r1.interceptors.i1.serializers.s1.name", name.into()),
        ]
    }

    /// Drops every property whose key starts with `prefix`.
    #[must_use]
    pub fn without(self, prefix: &str) -> Config {
        self.retain(|key| !key.starts_with(prefix))
    }

    /// Replaces `from`, which must occur, everywhere.
    #[must_use]
    pub fn replace(self, from: &str, to: impl Display) -> Config {
        assert!(self.contains(from), "the configuration has no {from}");
        Config(self.0.replace(from, &to.to_string()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.lines().map(split).rfind(|(other, _)| *other == key).map(|(_, value)| value)
    }

    fn retain(self, keep: impl Fn(&str) -> bool) -> Config {
        Config(self.split_inclusive('\n').filter(|line| keep(split(line).0)).collect())
    }
}

fn split(line: &str) -> (&str, &str) {
    let (key, value) = line.split_once([' ', '=']).unwrap_or((line, ""));
    (key, value.trim_start_matches([' ', '=']).trim_end())
}

impl Deref for Config {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}
