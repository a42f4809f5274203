//! A collector and its aggregator: taildir's positions, both kinds of channel, a half-written file, markers, senders,
//! counts and the history.

use crate::Scene;
use crate::scene::{DAY, MADE, lines, stop, wait_for_delivery};
use flumen_testkit::{Direction, Proxy, wait_until};
use serde_json::Value;

const LOG: &str = "logs/app.log";

/// Of each hundred lines, in turn: in a finished file; in an open one; in the file channel; there and unconfirmed; unread.
fn make(scene: &mut Scene) {
    scene.configure(
        "collector",
        &format!(
            "sources.r1 type=TAILDIR channels=c1 filegroups=f filegroups.f=/srv/{LOG} positionFile=/srv/tail/positions.json
             sources.r1 interceptors=t interceptors.t.type=static interceptors.t.key=timestamp interceptors.t.value={MADE}000
             channels.c1 type=memory
             sinks.k1 type=avro channel=c1 hostname=127.0.0.1 port=${{env:PORT}}"
        ),
    );
    scene.configure(
        "aggregator",
        "sources.r1 type=avro channels=c1 bind=127.0.0.1 port=${env:PORT}
         channels.c1 type=file capacity=1000 checkpointDir=/srv/checkpoint dataDirs=/srv/data minimumRequiredSpace=0
         sinks.k1 type=hdfs channel=c1 hdfs.path=file:///srv/out/%Y hdfs.markComplete=true hdfs.fileType=DataStream
         sinks.k1 hdfs.rollInterval=0 hdfs.rollSize=0 hdfs.rollCount=0",
    );
    scene.append(LOG, &lines("line #", 0..100));
    let (aggregator, collector) = (scene.start("aggregator"), scene.start("collector"));
    wait_for_delivery(&aggregator, "k1", 100);
    [collector, aggregator].into_iter().for_each(stop);

    scene.set_clock(MADE + DAY);
    let (aggregator, proxy) = (scene.start("aggregator"), Proxy::to(scene.port()));
    scene.set("PORT", proxy.port());
    let collector = scene.start("collector");
    scene.append(LOG, &lines("line #", 100..200));
    wait_for_delivery(&aggregator, "k1", 100);
    for name in [&format!("told/{}-", MADE / 3600), "told/last", "senders.json", "collectors.json"] {
        scene.wait_for_file("aggregator", name);
    }
    scene.run("pause k1 --state-dir aggregator");
    scene.append(LOG, &lines("line #", 200..300));
    wait_for_delivery(&collector, "k1", 200);
    proxy.drop_silently(Direction::Replies);
    scene.append(LOG, &lines("line #", 300..400));
    aggregator.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 300);
    drop((collector, aggregator));
    scene.append(LOG, &lines("line #", 400..500));
    scene.append(scene.wait_for_file("out/_flumen", "open/"), "line 200\nline 2");
}

#[test]
fn each_line_arrives_once_and_the_marker_counts_it() {
    for scene in Scene::each("tiers", make) {
        let audit = |words| {
            serde_json::from_str::<Value>(&scene.run(&format!("audit --json --day 2020-06-01 {words}"))).unwrap()
        };
        let sum =
            |audit: &Value, figure| audit["counts"].as_array().unwrap().iter().flat_map(|it| it[figure].as_u64()).sum();
        for audit in ["--state-dir aggregator", "--state-dir aggregator --state-dir collector"].map(audit) {
            let counted: [u64; 2] = [sum(&audit, "read"), sum(&audit, "delivered")];
            assert_eq!(counted, [100, 100], "{audit}");
        }
        let past = scene.run("why --json --at 2020-06-01T13:00:00Z --state-dir aggregator");
        assert!(past.contains("stopped") && past.contains("c1"), "{past}");

        // It remembers the collector, and so holds the marker back.
        let aggregator = scene.start("aggregator");
        wait_for_delivery(&aggregator, "k1", 200);
        wait_until("the marker to wait", || aggregator.get("/status").unwrap().1.contains("waits for stored/a1"));

        let collector = scene.start("collector");
        let marker: Value =
            serde_json::from_slice(&std::fs::read(scene.wait_for_file("out", "2020/_SUCCESS")).unwrap()).unwrap();
        [collector, aggregator].into_iter().for_each(stop);
        assert_eq!(scene.text("out/2020"), lines("line #", 0..500));
        assert_eq!((&marker["events"], &marker["silent"]), (&500.into(), &Value::Array(Vec::new())));
        assert_eq!(scene.text("out/_late"), "");
    }
}

#[test]
fn a_silent_collector_is_still_listed_within_its_week() {
    for mut scene in Scene::each("tiers", make) {
        scene.set_clock(MADE + 2 * DAY);
        let aggregator = scene.start("aggregator");
        let status = || serde_json::from_str::<Value>(&aggregator.get("/status").unwrap().1).unwrap();
        wait_until("the collector to be listed", || status()["collectors"][0]["host"] == "stored");
    }
}
