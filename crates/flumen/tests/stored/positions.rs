//! The journals of spooldir and Kafka sources. One of two memory channels has delivered the unconfirmed batches, so
//! those must come back under their ids.

use crate::Scene;
use crate::scene::{lines, stop, wait_for_delivery};
use flumen_testkit::{Kafka, output_of};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

fn make(scene: &Scene, source: &str, feed: impl Fn(Range<u32>)) {
    scene.configure(
        "agent",
        &format!(
            "sources.r1 channels=c1,c2 {source}
             channels.c1 type=memory
             channels.c2 type=memory
             sinks.k1 type=file_roll channel=c1 sink.directory=/srv/out1 sink.rollInterval=0
             sinks.k2 type=file_roll channel=c2 sink.directory=/srv/out2 sink.rollInterval=0"
        ),
    );
    ["out1", "out2"].into_iter().for_each(|folder| fs::create_dir(scene.path(folder)).unwrap());
    let agent = scene.start("agent");
    feed(0..100);
    ["k1", "k2"].into_iter().for_each(|sink| wait_for_delivery(&agent, sink, 100));
    scene.run("pause k2 --state-dir agent");
    feed(100..150);
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 150);
}

fn assert_each_line_arrives_once(scene: &Scene) {
    let agent = scene.start("agent");
    wait_for_delivery(&agent, "k1", 50);
    wait_for_delivery(&agent, "k2", 100);
    stop(agent);
    assert_eq!([scene.text("out1"), scene.text("out2")], [(); 2].map(|()| lines("line #", 0..200)));
}

fn spool(scene: &Scene, numbers: Range<u32>) {
    let name = format!("spool/{:03}", numbers.start);
    scene.append("draft", &lines("line #", numbers));
    fs::rename(scene.path("draft"), scene.path(&name)).unwrap();
}

#[test]
fn spooldir_goes_on_where_it_was() {
    let make = |scene: &mut Scene| {
        fs::create_dir(scene.path("spool")).unwrap();
        make(scene, "type=spooldir spoolDir=/srv/spool", |numbers| spool(scene, numbers));
    };
    for scene in Scene::each("spooldir", make) {
        spool(&scene, 150..200);
        assert_each_line_arrives_once(&scene);
        assert_eq!(scene.files("spool", ".COMPLETED").len(), 3);
    }
}

const TOPIC: &str = "stored";

fn broker() -> Kafka {
    Kafka::options().set("log.retention.ms", -1).set("offsets.retention.minutes", i32::MAX).start()
}

/// The fixture has the broker's folder too, since the journal holds the topic's id.
fn make_with_kafka(scene: &mut Scene) {
    let kafka = broker();
    kafka.create_topic(TOPIC, 1);
    let produce = |numbers| kafka.produce_lines(TOPIC, 1, lines("line #", numbers).as_bytes());
    scene.set("KAFKA", kafka.servers());
    let source = format!(
        "type=org.apache.flume.source.kafka.KafkaSource kafka.bootstrap.servers=${{env:KAFKA}} kafka.topics={TOPIC} \
         kafka.consumer.auto.offset.reset=earliest kafka.consumer.session.timeout.ms=10000"
    );
    make(scene, &source, produce);
    produce(150..200);
    kafka.kill();
    copy(&kafka.file("../data"), &scene.path("broker"));
    // They are large, and the broker makes them again.
    scene.files("broker", "index").into_iter().for_each(|file| fs::remove_file(file).unwrap());
}

fn copy(from: &Path, to: &Path) {
    output_of(Command::new("cp").arg("-r").args([from, to]));
}

#[test]
fn a_kafka_source_opens_its_journal() {
    for mut scene in Scene::each("kafka", make_with_kafka) {
        scene.set("KAFKA", format!("127.0.0.1:{}", scene.port()));
        stop(scene.start("agent"));
    }
}

#[test]
#[ignore = "slow"]
fn a_kafka_source_goes_on_where_it_was() {
    let kafka = broker();
    for mut scene in Scene::each("kafka", make_with_kafka) {
        kafka.kill();
        fs::remove_dir_all(kafka.file("../data")).unwrap();
        copy(&scene.path("broker"), &kafka.file("../data"));
        kafka.restart();
        scene.set("KAFKA", kafka.servers());
        assert_each_line_arrives_once(&scene);
    }
}
