//! What should not come to an avro source's port.

use crate::*;
use flumen_testkit::{PATIENCE, free_port};
use std::io::{Read, Write};
use std::net::TcpStream;

#[test]
fn garbage_and_absurd_lengths_cost_no_memory_and_disturb_no_other_sender() {
    let dir = tempfile::tempdir().unwrap();
    let (out, port, mut lines) = (dir.path().join("out"), free_port(), Lines::new(Format::Access, 0));
    let aggregator = flumen(&flow(&avro_source(port, "none"), &file_roll(&out)));
    let collector = flumen(&flow(&taildir(dir.path()), &avro_sink(port, "none")));
    let before = aggregator.usage().peak_rss;
    let send = |bytes: &[u8]| {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(bytes).unwrap();
        socket
    };
    let announce = |len: u32| [1, 1, len, 0].map(u32::to_be_bytes).concat();

    for garbage in [b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(), announce(i32::MAX as u32)] {
        assert_eq!(send(&garbage).read(&mut [0]).unwrap(), 0);
    }
    aggregator.wait_for_log("it does not speak Avro RPC");
    aggregator.wait_for_log("above the limit");
    let _legal_but_never_sent: Vec<_> = (0..100).map(|_| send(&announce(100 << 20))).collect();

    lines.append_to(dir.path().join("app.log"), 1000);
    wait_for_lines(&out, &lines);
    report(&out, &lines).assert_exact();
    assert_eq!(collector.metrics().get("SINK.k1", "ConnectionCreatedCount"), 1);
    let growth = aggregator.usage().peak_rss - before;
    assert!(growth < 32 << 20, "it grew by {growth} bytes");
}

#[test]
fn a_port_in_use_is_named() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let _taken = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    let config = flow(&avro_source(port, "none"), &file_roll(dir.path()));
    let mut agent = Agent::flumen(env!("CARGO_BIN_EXE_flumen"), &config).spawn();
    assert!(!agent.wait_for_exit().success());
    assert!(agent.log().contains(&format!("cannot listen on 127.0.0.1:{port}")), "{}", agent.log());
}
