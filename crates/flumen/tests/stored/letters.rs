//! A sink's dead letters and postponed events, a gzip file that a crash has left open, and what a stop had to keep.

use crate::Scene;
use crate::scene::{lines, stop, wait_for_delivery};
use flumen_testkit::wait_until;
use std::fs;

const LOG: &str = "logs/app.log";

fn make(scene: &mut Scene) {
    scene.configure(
        "agent",
        &format!(
            "sources.r1 type=TAILDIR channels=c1 filegroups=f filegroups.f=/srv/{LOG} positionFile=/srv/tail/positions.json
             sources.r1 interceptors=i
             sources.r1.interceptors.i type=regex_extractor regex=^([a-z.]+) serializers=s serializers.s.name=folder
             channels.c1 type=memory
             sinks.k1 type=hdfs channel=c1 hdfs.path=file:///srv/out/%{{folder}} hdfs.fileType=CompressedStream hdfs.codeC=gzip
             sinks.k1 hdfs.rollInterval=0 hdfs.rollSize=0 hdfs.rollCount=0"
        ),
    );
    scene.append("out/blocked", "a file where the folder should be");
    scene.append(LOG, &lines("open #\nblocked #\n.. #", 0..100));
    let agent = scene.start("agent");
    wait_for_delivery(&agent, "k1", 100);
    ["PostponedEventCount", "DeadLetterEventCount"].iter().for_each(|it| agent.wait_for_metric("SINK.k1", it, 100));
    drop(agent);
    scene.append(scene.wait_for_file("out/open", ".tmp"), "a write that no checkpoint covers");
}

#[test]
fn postponed_events_arrive_dead_letters_stay_and_the_open_file_is_finished() {
    for scene in Scene::each("letters", make) {
        fs::remove_file(scene.path("out/blocked")).unwrap();
        let agent = scene.start("agent");
        wait_for_delivery(&agent, "k1", 100);
        wait_until("the open file to be finished", || scene.files("out/open", ".tmp").is_empty());
        wait_until("the postponed events to be deleted", || scene.files("agent", "postponed-").is_empty());
        stop(agent);
        assert_eq!(scene.text("out"), lines("blocked #", 0..100) + &lines("open #", 0..100));
        assert_eq!(scene.run("deadletter show --raw -n a1 -f agent.conf --state-dir agent"), lines(".. #", 0..100));
    }
}

/// The agent stops while its memory channel holds events that the source cannot give again.
fn make_leftovers(scene: &mut Scene) {
    scene.configure(
        "agent",
        "sources.r1 type=exec channels=c1 command=cat,input
         channels.c1 type=memory
         sinks.k1 type=hdfs channel=c1 hdfs.path=file:///srv/out hdfs.fileType=DataStream hdfs.rollSize=0 hdfs.rollCount=0",
    );
    scene.append("out", "a file where the folder should be");
    scene.append("input", &lines("line #", 0..100));
    let mut agent = scene.start("agent");
    agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 100);
    agent.terminate();
}

#[test]
fn what_a_stop_has_kept_arrives() {
    for scene in Scene::each("leftovers", make_leftovers) {
        fs::remove_file(scene.path("out")).unwrap();
        // It also demands the note of the last run.
        scene.run("drain -n a1 -f agent.conf --state-dir agent");
        assert_eq!(scene.text("out"), lines("line #", 0..100));
    }
}
