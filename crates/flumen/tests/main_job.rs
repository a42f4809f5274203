//! The two files in examples/, as written but for folders and ports, onto a real HDFS.

use std::thread::sleep;
use std::time::Duration;

use flumen_campaign::scenarios::kills;
use flumen_campaign::{Output, Rig, Setup};
use flumen_testkit::{Config, Hdfs, free_port, wait_until};

fn setup() -> Setup {
    Setup { flumen: env!("CARGO_BIN_EXE_flumen").into(), seed: 1, scale: 1.0 }
}

#[test]
fn every_line_arrives_once_through_fifty_kills_and_a_dead_datanode() {
    kills::main_job(&setup(), 50, false).assert_passed();
}

#[test]
fn a_dead_sink_slows_the_sources_and_all_arrives_when_it_returns() {
    const LINES: u64 = 1_000_000;
    const MEMORY_LIMIT: u64 = 128 << 20;
    let hdfs = Hdfs::start();
    hdfs.kill("namenode");
    let (mut rig, port) = (Rig::new(&setup()), free_port());
    let aggregator = Config::aggregator(&rig.path("aggregator"), port).set("a1.channels.c1.capacity", 20_000);
    rig.tiers.push(rig.flumen(&aggregator).hadoop_conf(hdfs.conf_dir()).start());
    rig.add_collector(port, 0, |collector, _| collector);
    rig.burst(LINES);

    rig.tiers[0].wait_for_metric("CHANNEL.c1", "ChannelSize", 20_000);
    let read = || rig.collectors[0].metrics().get("SOURCE.r1", "EventAcceptedCount");
    wait_until("the collector to stop reading", || {
        let before = read();
        sleep(Duration::from_secs(2));
        read() == before
    });
    assert!(read() < LINES / 2, "{} lines were read with nowhere to go", read());
    for agent in [&rig.collectors[0], &rig.tiers[0]] {
        assert!(agent.usage().peak_rss < MEMORY_LIMIT, "{:?}", agent.usage());
    }

    hdfs.restart_dead();
    rig.finish(&Output::Hdfs(&hdfs)).assert_passed();
}
