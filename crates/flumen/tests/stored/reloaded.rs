//! The copy of a configuration whose file channel a reload has removed, but not yet emptied.

use crate::Scene;
use crate::scene::{lines, stop};
use flumen_testkit::wait_until;
use std::fs;

fn make(scene: &mut Scene) {
    let source =
        "sources.r1 type=TAILDIR filegroups=f filegroups.f=/srv/logs/app.log positionFile=/srv/tail/positions.json";
    scene.configure(
        "agent",
        &format!(
            "{source} channels=c1
             channels.c1 type=file checkpointDir=/srv/checkpoint dataDirs=/srv/data minimumRequiredSpace=0
             sinks.k1 type=hdfs channel=c1 hdfs.path=file:///srv/out hdfs.fileType=DataStream hdfs.rollSize=0 hdfs.rollCount=100"
        ),
    );
    scene.append("out", "a file where the folder should be");
    scene.append("logs/app.log", &lines("line #", 0..100));
    let agent = scene.start("agent");
    agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 100);
    scene.configure("agent", &format!("{source} channels=c2\nchannels.c2 type=memory\nsinks.k2 type=null channel=c2"));
    fs::copy(scene.path("agent.conf"), agent.config_file()).unwrap();
    agent.wait_for_log("is applied");
    scene.wait_for_file("agent", "earlier/");
}

#[test]
fn the_removed_channel_is_emptied() {
    for scene in Scene::each("reloaded", make) {
        fs::remove_file(scene.path("out")).unwrap();
        let agent = scene.start("agent");
        wait_until("the copy to be deleted", || scene.files("agent", "earlier/").is_empty());
        stop(agent);
        assert_eq!(scene.text("out"), lines("line #", 0..100));
    }
}
