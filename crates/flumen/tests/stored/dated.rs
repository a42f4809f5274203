//! A sink's note of the time that chose a batch's index.

use crate::Scene;
use crate::scene::{DAY, MADE, lines};
use flumen_testkit::{PATIENCE, wait_for};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// Starts the agent, and kills it once it has sent a document. Returns the line with its index and id.
fn first_action(scene: &Scene) -> String {
    let listener = TcpListener::bind(("127.0.0.1", scene.port())).unwrap();
    listener.set_nonblocking(true).unwrap();
    let _agent = scene.start("agent");
    wait_for("a document", || {
        let mut stream = listener.accept().ok()?.0;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
        if lines.next()?.contains("_bulk") {
            return lines.find(|line| line.contains("_index"));
        }
        lines.find(String::is_empty);
        let version = r#"{"version": {"number": "8.15.0"}}"#;
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{version}", version.len())
            .unwrap();
        None
    })
}

fn make(scene: &mut Scene) {
    scene.configure(
        "agent",
        "sources.r1 type=TAILDIR channels=c1 filegroups=f filegroups.f=/srv/logs/app.log positionFile=/srv/tail/positions.json
         channels.c1 type=memory
         sinks.k1 type=elasticsearch channel=c1 hostNames=http://127.0.0.1:${env:PORT} indexName=logs",
    );
    // Under another inode, a file is known only by a whole first kilobyte.
    scene.append("logs/app.log", &lines("line #", 0..300));
    scene.append("sent.json", &first_action(scene));
}

#[test]
fn a_batch_that_was_under_way_gets_the_same_index_and_ids_on_another_day() {
    for mut scene in Scene::each("dated", make) {
        // The note is kept for 30 days.
        scene.set_clock(MADE + 2 * DAY);
        let sent = std::fs::read_to_string(scene.path("sent.json")).unwrap();
        assert!(sent.contains("logs-2020-06-01") && sent.contains("_id"), "{sent}");
        assert_eq!(first_action(&scene), sent);
    }
}
