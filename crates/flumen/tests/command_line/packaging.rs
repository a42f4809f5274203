//! The configurations in packaging/. `scripts/test-packages` tries the packages themselves.

use super::{FLUMEN, Folder};
use flumen_testkit::{
    Agent, Checker, Config, Format, Lines, files_under, free_port, read_folder, wait_for, wait_until,
};
use serde_json::Value;
use std::io::Write;

const SAMPLE: &str = include_str!("../../../../packaging/etc/flume.conf");
const COLLECTOR: &str = include_str!("../../../../packaging/kubernetes/collector.conf");
const AGGREGATOR: &str = include_str!("../../../../packaging/kubernetes/aggregator.conf");

#[test]
fn the_shipped_configurations_draw_no_warning() {
    for text in [SAMPLE, COLLECTOR, AGGREGATOR] {
        Folder::with(&[("flume.conf", text)]).expect("check --strict -f flume.conf", 0, "exactly once");
    }
}

#[test]
fn a_nodes_next_pod_goes_on_as_the_same_collector() {
    const LOG: &str = "pods/shop_cart-5d8f_0a1b2c3d/web/0.log";
    let node = Folder::with(&[(LOG, "")]);
    let path = |name: &str| node.path(name).display().to_string();
    let mut collector = Config::new(COLLECTOR).replace("/var/log/", path("")).replace("/var/lib/flumen/", path(""));
    let mut aggregators = Vec::new();
    for (sink, port) in [("k0", free_port()), ("k1", free_port())] {
        collector = collector.set(&format!("a1.sinks.{sink}.hostname"), "127.0.0.1");
        collector = collector.set(&format!("a1.sinks.{sink}.port"), port);
        let config = Config::new(AGGREGATOR).set("a1.sources.r1.bind", "127.0.0.1").set("a1.sources.r1.port", port);
        let config = config.replace("/var/lib/flumen", path(sink));
        let config = config.replace("hdfs://namenode.example.com:8020", format!("file://{}", path("out")));
        aggregators.push(Agent::flumen(FLUMEN, &config).env("FLUMEN_HOST_NAME", sink).start());
    }
    let mut collector = Agent::flumen(FLUMEN, &collector).env("FLUMEN_HOST_NAME", "node-7").start();

    let mut lines = Lines::new(Format::Access, 0);
    let mut log = std::fs::File::options().append(true).open(node.path(LOG)).unwrap();
    for _ in 0..2 {
        for line in lines.take(2000).split_inclusive(|byte| *byte == b'\n') {
            log.write_all(&[b"2027-01-02T10:00:00.123456789Z stdout F ", line].concat()).unwrap();
        }
        let delivered = || aggregators.iter().map(|it| it.metrics().get("SINK.k1", "EventDrainSuccessCount"));
        wait_until("the lines to arrive", || delivered().sum::<u64>() >= lines.count());
        collector.restart();
    }

    let senders = wait_for("an aggregator to list the collector", || {
        let status = |it: &Agent| serde_json::from_str::<Value>(&it.get("/status").unwrap().1).unwrap();
        aggregators.iter().filter_map(|it| status(it)["collectors"].as_array().cloned()).find(|it| !it.is_empty())
    });
    assert!(matches!(&senders[..], [only] if only["host"] == "node-7"), "{senders:?}");
    aggregators.iter_mut().for_each(|it| assert!(it.terminate().success()));
    for file in files_under(node.path("out")) {
        let name = file.strip_prefix(node.path("out/logs/shop")).unwrap().file_name().unwrap().to_string_lossy();
        assert!(name.starts_with("k0.") || name.starts_with("k1."), "{name}");
    }
    let mut checker = Checker::new(Format::Access);
    read_folder(node.path("out"), &mut checker);
    assert!(checker.report([&lines]).is_exactly_once());
}
