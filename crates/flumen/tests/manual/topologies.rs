//! Each topology of docs/topologies.md, as written but for addresses and folders. Its hdfs sinks write to the local disk.

use crate::{FLUMEN, ROOT};
use flumen_testkit::{Agent, Checker, Format, Kafka, Lines, free_port, read_folder, wait_until};
use std::fs;
use tempfile::TempDir;

const LINES: u64 = 20_000;
/// Each has a loopback address of its own.
const HOSTS: [&str; 6] = ["aggregator-1", "aggregator-2", "relay-1", "web-1", "web-2", "web-3"];

struct Site {
    folder: TempDir,
    port: u16,
    brokers: String,
    streams: u32,
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), port: free_port(), brokers: String::new(), streams: 0 }
    }

    fn start(&self, example: &str, agent: &str, host: &str) -> Agent {
        let address = |host: &str| format!("127.0.0.{}", 1 + HOSTS.iter().position(|it| *it == host).unwrap());
        let config = fs::read_to_string(format!("{ROOT}/examples/{example}.conf")).unwrap();
        let config = (HOSTS.iter().fold(config, |config, host| config.replace(host, &address(host))))
            .replace("4141", &self.port.to_string())
            .replace("0.0.0.0", &address(host))
            .replace("kafka-1:9092", &self.brokers)
            .replace("${host:name}", host)
            .replace(" /data/", &format!(" {}/{host}/", self.folder.path().display()));
        Agent::flumen(FLUMEN, &config).name(agent).start()
    }

    /// Writes a new log into a folder such as `web-1/app/logs`.
    fn write(&mut self, folder: &str) -> Lines {
        self.streams += 1;
        let (folder, mut lines) = (self.folder.path().join(folder), Lines::new(Format::Access, self.streams));
        fs::create_dir_all(&folder).unwrap();
        lines.append_to(folder.join(format!("{}.log", self.streams)), LINES);
        lines
    }

    /// The folders together hold these lines once, and no others, in finished files.
    #[track_caller]
    fn assert_holds<'a>(&self, folders: &[&str], lines: impl IntoIterator<Item = &'a Lines>) {
        let mut checker = Checker::new(Format::Access);
        for folder in folders {
            let files = read_folder(self.folder.path().join(folder), &mut checker);
            let is_open = |file: &std::path::PathBuf| file.extension().is_some_and(|it| it == "tmp");
            assert!(!files.is_empty() && !files.iter().any(is_open), "{folder} has {files:?}");
        }
        let report = checker.report(lines);
        assert!(report.written > 0 && report.is_exactly_once(), "{report}");
    }
}

fn delivered(agent: &Agent, sink: &str) -> u64 {
    agent.metrics().get(&format!("SINK.{sink}"), "EventDrainSuccessCount")
}

#[track_caller]
fn stop_after(mut agent: Agent, sinks: &[&str], events: u64) {
    wait_until("the sinks to deliver", || sinks.iter().all(|sink| delivered(&agent, sink) >= events));
    assert!(agent.terminate().success());
}

#[test]
fn single() {
    let mut site = Site::new();
    let lines = site.write("web-1/app/logs");
    stop_after(site.start("topologies/single", "a1", "web-1"), &["k1"], LINES);
    site.assert_holds(&["web-1/logs"], [&lines]);
}

#[test]
fn replicating() {
    let mut site = Site::new();
    let lines = site.write("web-1/app/logs");
    stop_after(site.start("topologies/replicating", "a1", "web-1"), &["k1", "k2"], LINES);
    site.assert_holds(&["web-1/logs"], [&lines]);
    site.assert_holds(&["web-1/archive"], [&lines]);
}

#[test]
fn multiplexing() {
    let mut site = Site::new();
    let (app, audit) = (site.write("web-1/app/logs"), site.write("web-1/app/audit"));
    stop_after(site.start("topologies/multiplexing", "a1", "web-1"), &["k1", "k2"], LINES);
    site.assert_holds(&["web-1/logs"], [&app]);
    site.assert_holds(&["web-1/archive"], [&audit]);
}

#[test]
fn fan_in() {
    let (mut site, hosts) = (Site::new(), ["web-1", "web-2", "web-3"]);
    let lines = hosts.map(|host| site.write(&format!("{host}/app/logs")));
    let aggregator = site.start("aggregator", "a1", "aggregator-1");
    let _collectors = hosts.map(|host| site.start("collector", "a1", host));
    stop_after(aggregator, &["k1"], 3 * LINES);
    site.assert_holds(&["aggregator-1/logs"], &lines);
}

#[test]
fn cascade_whose_relay_queues_while_the_aggregator_is_down() {
    let (mut site, example) = (Site::new(), "topologies/cascade");
    let lines = site.write("web-1/app/logs");
    let _relay = site.start(example, "relay", "relay-1");
    stop_after(site.start(example, "collector", "web-1"), &["k1"], LINES);
    stop_after(site.start(example, "aggregator", "aggregator-1"), &["k1"], LINES);
    site.assert_holds(&["aggregator-1/logs"], [&lines]);
}

#[test]
fn load_balanced_with_one_aggregator_leaving() {
    let (mut site, example) = (Site::new(), "topologies/load-balanced");
    let [first, second] = ["aggregator-1", "aggregator-2"].map(|host| site.start(example, "aggregator", host));
    let mut lines = vec![site.write("web-1/app/logs")];
    let _collector = site.start(example, "collector", "web-1");
    wait_until("both to deliver", || delivered(&first, "k1") + delivered(&second, "k1") == LINES);
    let share = delivered(&first, "k1");
    stop_after(first, &[], 0);
    lines.push(site.write("web-1/app/logs"));
    stop_after(second, &["k1"], 2 * LINES - share);
    site.assert_holds(&["aggregator-1/logs", "aggregator-2/logs"], &lines);
}

#[test]
fn kafka_in_the_middle() {
    let (kafka, example, hosts) = (Kafka::start(), "topologies/kafka", ["web-1", "web-2"]);
    kafka.create_topic("app-logs", 3);
    let mut site = Site { brokers: kafka.servers(), ..Site::new() };
    let lines = hosts.map(|host| site.write(&format!("{host}/app/logs")));
    let _collectors = hosts.map(|host| site.start(example, "collector", host));
    stop_after(site.start(example, "aggregator", "aggregator-1"), &["k1"], 2 * LINES);
    site.assert_holds(&["aggregator-1/logs"], &lines);
}
