//! The configurations of flumen and Flume for a row.
//!
//! Short keys are parted by `;`. They begin with a component (`r1`, `c1`, `k1`, `i1`, `g1`), or are one of the agent's
//! lists. A later one replaces an earlier, and an empty value removes the key. `c2` and `k2` have the keys of `c1` and
//! `k1`, unless they have their own. [`super::site`] fills in the words that begin with `@`.

use std::collections::BTreeMap;

use super::row::{Row, Source, System, Timed};

const BASE: &str = "sources = r1; channels = c1; sinks = k1; r1.channels = c1; k1.channel = c1; c1.type = memory; \
    c1.capacity = 20000; c1.transactionCapacity = 1000";
/// Some of Flume's sources drop what does not fit, so there is room for all that the senders have under way.
const ROOMY: &str = "c1.capacity = 200000";
const AVRO_SINK: &str = "k1.type = avro; k1.hostname = 127.0.0.1; k1.port = @hop";
const AVRO_SOURCE: &str = "r1.type = avro; r1.bind = 127.0.0.1; r1.port = @hop";
/// By the start of a type, in lower case: the key of its batch size.
const BATCH_KEYS: [(&str, &str); 12] = [
    ("taildir", "r1.batchSize"),
    ("spooldir", "r1.batchSize"),
    ("exec", "r1.batchSize"),
    ("multiport", "r1.batchSize"),
    ("seq", "r1.batchSize"),
    ("org.apache.flume.source", "r1.batchSize"),
    ("file_roll", "k1.sink.batchSize"),
    ("hdfs", "k1.hdfs.batchSize"),
    ("avro", "k1.batch-size"),
    ("thrift", "k1.batch-size"),
    ("null", "k1.batchSize"),
    ("org.apache.flume.sink", "k1.flumeBatchSize"),
];

#[derive(Default)]
struct Keys(BTreeMap<String, String>);

pub fn collector(row: &Row, system: System) -> String {
    let mut keys = Keys::default();
    [BASE, &source(row.source), AVRO_SINK, &row.collector_keys].iter().for_each(|text| keys.set(text));
    keys.finish(row, system)
}

/// That of the only agent, or of the aggregator, with `more` keys.
pub fn last(row: &Row, system: System, more: &str) -> String {
    let mut keys = Keys::default();
    let source = if row.collectors > 0 { AVRO_SOURCE.into() } else { source(row.source) };
    [BASE, &source, "k1.type = file_roll"].iter().for_each(|text| keys.set(text));
    if !row.keys.contains("k1.type") {
        keys.set("k1.sink.directory = @out/0; k1.sink.rollInterval = 0");
    }
    // Flume's avro source must be told of the compression.
    if system.is_flume() && row.collector_keys.contains("deflate") {
        keys.set("r1.compression-type = deflate");
    }
    [&row.keys, more].iter().for_each(|text| keys.set(text));
    keys.finish(row, system)
}

fn source(source: Source) -> String {
    let listening = |kind, host, port| format!("r1.type = {kind}; r1.{host} = 127.0.0.1; r1.{port} = @port; {ROOMY}");
    match source {
        Source::Taildir => "r1.type = TAILDIR; r1.positionFile = @dir/position.json; r1.filegroups = f1; \
            r1.filegroups.f1 = @dir/logs/.*log; r1.maxBackoffSleep = 100"
            .into(),
        Source::Spooldir => "r1.type = spooldir; r1.spoolDir = @dir/logs; r1.deletePolicy = immediate; \
            r1.pollDelay = 10; r1.stableTime = 0"
            .into(),
        Source::Exec => format!("r1.type = exec; r1.command = cat @dir/pipe; {ROOMY}"),
        Source::Netcat => listening("netcat", "bind", "port"),
        Source::NetcatUdp => listening("netcatudp", "bind", "port"),
        Source::SyslogTcp => listening("syslogtcp", "host", "port"),
        Source::SyslogUdp => listening("syslogudp", "host", "port"),
        Source::MultiportSyslog => listening("multiport_syslogtcp", "host", "ports"),
        Source::Http | Source::HttpText => listening("http", "bind", "port"),
        Source::Thrift => listening("thrift", "bind", "port"),
        Source::Avro(_) | Source::AvroClient => listening("avro", "bind", "port"),
        Source::Kafka => "r1.type = org.apache.flume.source.kafka.KafkaSource; r1.kafka.bootstrap.servers = @kafka; \
            r1.kafka.topics = @topic; r1.kafka.consumer.group.id = @topic; r1.maxBackoffSleep = 100; \
            r1.kafka.consumer.auto.offset.reset = earliest"
            .into(),
        Source::Stress => {
            "r1.type = org.apache.flume.source.StressSource; r1.size = 199; r1.maxSuccessfulEvents = @events".into()
        }
        Source::Seq => "r1.type = seq; r1.totalEvents = @events".into(),
    }
}

impl Keys {
    fn set(&mut self, text: &str) {
        let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        self.0.extend(pairs.map(|(key, value)| (key.trim().into(), value.trim().into())));
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    /// The keys for the batch sizes that these components have.
    fn batch_keys(&self) -> Vec<&'static str> {
        let has =
            |(kind, key): &(&str, &str)| self.get(&format!("{}.type", &key[..2])).to_lowercase().starts_with(kind);
        BATCH_KEYS.into_iter().filter(has).map(|(_, key)| key).collect()
    }

    fn finish(mut self, row: &Row, system: System) -> String {
        for key in self.batch_keys() {
            self.0.entry(key.into()).or_insert("1000".into());
        }
        if system == System::Flume {
            self.tune(row);
        }
        if system.is_flume() && self.get("c1.type") == "memory" {
            // It is how long a source waits for room, but also how long a sink holds back a partial batch.
            let is_held_back = self.get("k1.port") == "@hop" && row.timed == Timed::FlatOut;
            self.set(&format!("c1.keep-alive = {}", if is_held_back { 30 } else { 1 }));
        }
        for (list, first, second) in [("channels", "c1.", "c2."), ("sinks", "k1.", "k2.")] {
            if self.get(list).ends_with('2') {
                let copies = self.0.iter().filter_map(|(key, value)| Some((key.strip_prefix(first)?, value.clone())));
                for (key, value) in Vec::from_iter(copies.map(|(key, value)| (format!("{second}{key}"), value))) {
                    self.0.entry(key).or_insert(value);
                }
            }
        }
        let interceptors = ["i1", "i2"].into_iter().filter(|name| !self.get(&format!("{name}.type")).is_empty());
        self.set(&format!("r1.interceptors = {}", Vec::from_iter(interceptors).join(" ")));
        let has_sinks = !self.get("sinks").is_empty();
        let kept = self.0.iter().filter(|(key, value)| !value.is_empty() && (has_sinks || !key.starts_with("k1.")));
        kept.map(|(key, value)| format!("a1.{}{key} = {value}\n", parent(key))).collect()
    }

    /// The settings with which Flume was found to be fastest.
    fn tune(&mut self, row: &Row) {
        let is_on_disk = self.get("c1.type") == "file";
        let whole = super::timing::first_lines(row, System::Flume) / row.collectors.max(1) as u64;
        let batch = whole.min(if is_on_disk || row.collectors > 0 { 10_000 } else { 1000 });
        for key in self.batch_keys().into_iter().chain(["c1.transactionCapacity"]) {
            self.set(&format!("{key} = {batch}"));
        }
        if self.get("c1.capacity") == "20000" {
            self.set(&format!("c1.capacity = {}", (20 * batch).min(10 * whole).min(100_000)));
        }
        if self.get("k1.compression-type") == "deflate" {
            self.set("k1.compression-level = 1");
        }
        if is_on_disk {
            let prefix = if self.get("k1.type") == "hdfs" { "hdfs.filePrefix" } else { "sink.pathManager.prefix" };
            self.set(&format!("c1.dataDirs = @dir/data1,@dir/data2; sinks = k1 k2; k2.{prefix} = second"));
        }
    }
}

fn parent(key: &str) -> &'static str {
    match key.get(..3) {
        Some("r1.") => "sources.",
        Some("c1." | "c2.") => "channels.",
        Some("k1." | "k2.") => "sinks.",
        Some("i1." | "i2.") => "sources.r1.interceptors.",
        Some("g1.") => "sinkgroups.",
        _ => "",
    }
}
