//! A rotated key file, values of both ciphers, tokens, an encrypted file channel, sealed dead letters and divisions.

use crate::Scene;
use crate::scene::{lines, stop, wait_for_delivery};
use flumen_testkit::{outcome_given, wait_until};
use std::fs;

const LOG: &str = "logs/app.log";
const RECORD: &str = "#|aes-#|sm4-#|same";

/// Of each hundred records, in turn: delivered; queued under the first key; queued under the second; dead letters.
fn make(scene: &mut Scene) {
    let step = "type=encrypt delimiter=| keyFile=/srv/keys";
    scene.configure(
        "agent",
        &format!(
            "sources.r1 type=TAILDIR channels=c1 filegroups=f filegroups.f=/srv/{LOG} positionFile=/srv/tail/positions.json
             sources.r1 interceptors=shape,aes,sm4,token
             sources.r1.interceptors.shape type=columns delimiter=| count=4
             sources.r1.interceptors.aes {step} columns=2
             sources.r1.interceptors.sm4 {step} columns=3 algorithm=SM4-GCM
             sources.r1.interceptors.token {step} columns=4 mode=token
             channels.c1 type=file capacity=1000 checkpointDir=/srv/checkpoint dataDirs=/srv/data minimumRequiredSpace=0
             channels.c1 encryption.keyFile=/srv/keys
             sinks.k1 type=file_roll channel=c1 sink.directory=/srv/out sink.rollInterval=0"
        ),
    );
    fs::create_dir(scene.path("out")).unwrap();
    scene.run("keygen keys");
    scene.append(LOG, &lines(RECORD, 0..100));
    let agent = scene.start("agent");
    wait_for_delivery(&agent, "k1", 100);
    scene.run("pause k1 --state-dir agent");
    for (start, end) in [(100, 200), (200, 250), (250, 300)] {
        if start == 200 {
            scene.run("keygen keys");
        }
        scene.append(LOG, &lines(RECORD, start..end));
        agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", end.into());
    }
    scene.append(LOG, &lines(&format!("{RECORD}|"), 300..400));
    agent.wait_for_metric("SOURCE.r1", "DeadLetterEventCount", 100);
    // Another version divides batches anew, and would repeat one that is unconfirmed.
    let end = format!("\"pos\":{}", scene.path(LOG).metadata().unwrap().len());
    wait_until("the last confirmation", || {
        fs::read_to_string(scene.path("tail/positions.json")).is_ok_and(|it| it.contains(&end))
    });
}

#[test]
fn the_backlog_and_the_sealed_letters_arrive_once_and_decrypt() {
    for scene in Scene::each("encrypted", make) {
        let agent = "-n a1 -f agent.conf --state-dir agent";
        let verified = scene.run(&format!("channel verify {agent}"));
        assert!(verified.contains("200 events"), "{verified}");
        let letters = lines(&format!("{RECORD}|"), 300..400);
        assert_eq!(scene.run(&format!("deadletter show --decrypt --raw {agent}")), letters);
        scene.run(&format!("deadletter replay {agent}"));

        scene.append("agent.conf", "a1.sources.r1.interceptors.shape.count = 5\n");
        let agent = scene.start("agent");
        wait_for_delivery(&agent, "k1", 300);
        stop(agent);

        // A token of today joins with those that were stored.
        let stored = scene.text("out");
        let token = stored.lines().next().unwrap().rsplit('|').next().unwrap();
        let (code, plain, errors) = outcome_given(&mut scene.command("decrypt --key keys"), stored.as_bytes());
        assert!(code == 0 && token.starts_with("tok1.") && !stored.contains("|aes-"), "{errors}{stored}");
        assert_eq!(plain, (lines(RECORD, 0..300) + &letters).replace("same", token));
    }
}
