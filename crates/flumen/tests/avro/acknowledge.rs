//! `acknowledge = delivered`, with Java Flume as the sender.

use crate::*;
use flumen_testkit::free_port;

#[test]
fn what_a_memory_channel_holds_at_a_kill_is_not_acknowledged_and_so_comes_again() {
    let dir = tempfile::tempdir().unwrap();
    let (out, port, mut lines) = (dir.path().join("out"), free_port(), Lines::new(Format::Access, 0));
    lines.append_to(dir.path().join("app.log"), 2000);
    let receiver = |sink| flow(&avro_source(port, "none"), sink).set("a1.sources.r1.acknowledge", "delivered");
    let (nowhere, files) = (avro_sink(free_port(), "none"), file_roll(&out));
    let mut stuck = flumen(&receiver(&nowhere));
    let sender = flow(&taildir(dir.path()), &avro_sink(port, "none")).set("a1.sinks.k1.batch-size", 20);
    let _java = Agent::flume(&sender).start();
    stuck.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 1);
    assert_eq!(stuck.metrics().get("SOURCE.r1", "AppendBatchAcceptedCount"), 0);
    stuck.kill();

    let working = flumen(&receiver(&files));
    working.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 2000);
    report(&out, &lines).assert_exact();
}
