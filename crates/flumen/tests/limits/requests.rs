//! Just past each limit, a sender gets a refusal that names it, and the events before and after are delivered.

use crate::{Flow, assert_says, exchange, head, post};
use flumen_core::limits::*;

fn json(body: &str, more: &str) -> Vec<u8> {
    format!(r#"[{{"body":"{body}"{more}}}]"#).into()
}

#[test]
fn the_http_source_takes_what_is_at_a_limit_and_refuses_what_is_past_it() {
    let flow = Flow::start("type=http", |agent| agent);
    let headers = |count| Vec::from_iter((0..count).map(|number| format!(r#""h{number}":"""#))).join(",");
    let with_headers = |count| post(flow.port, &json("headers", &format!(r#","headers":{{{}}}"#, headers(count))));
    let nested =
        |depth| post(flow.port, &json("nested", &format!(r#","x":{}1{}"#, "[".repeat(depth), "]".repeat(depth))));
    let announcing = |length, more: &str| exchange(flow.port, &[head(length, more).as_bytes()]);

    assert_says(&with_headers(MAX_HEADERS), &["200 OK"]);
    assert_says(&with_headers(MAX_HEADERS + 1), &["413", "more than 10000 headers"]);
    assert_says(&announcing(MAX_BATCH_BYTES + 1, ""), &["413", "longer than 134217728 bytes"]);
    assert_says(&announcing(0, &format!("X: {}\r\n", "x".repeat(8192))), &["431", "requestHeaderSize"]);
    // The limit is the library's own, since setting one slows every request. `head` writes three headers.
    assert_says(&announcing(0, &"X: x\r\n".repeat(MAX_HTTP_HEADERS - 2)), &["431"]);
    assert_says(&announcing(0, &"X: x\r\n".repeat(MAX_HTTP_HEADERS - 3)), &["the request is empty"]);
    assert_says(&nested(MAX_HTTP_JSON_DEPTH + 1), &["400", "255 levels"]);
    assert_says(&nested(1_000_000), &["400", "255 levels"]);
    assert_says(&nested(MAX_HTTP_JSON_DEPTH), &["200 OK"]);
    assert_eq!(flow.finish(), "headers\nnested\n");
}

#[test]
fn the_longest_event_passes_and_one_more_byte_or_too_many_events_do_not() {
    let flow = Flow::start("type=http handler=lines", |agent| agent.arg("-Dflumen.memory=2GiB"));
    let mut body = vec![b'x'; MAX_EVENT_BYTES + 1];
    assert_says(&post(flow.port, &body), &["413", "more than 67108864 bytes in an event"]);
    assert_says(&post(flow.port, &b"x\n".repeat(MAX_BATCH_EVENTS + 1)), &["413", "more than 4000000 events"]);
    body[MAX_EVENT_BYTES] = b'\n';
    assert_says(&post(flow.port, &body), &["200 OK"]);
    assert!(flow.finish().as_bytes() == body);
}

/// A call of `append` in the binary protocol. `more` is further fields of the event.
fn append(body: &str, headers: usize, more: &[u8]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let mut call =
        [b"\x80\x01\0\x01", &*sized(b"append"), b"\0\0\0\x01", b"\x0c\0\x01", b"\x0d\0\x01\x0b\x0b"].concat();
    call.extend((headers as u32).to_be_bytes());
    call.extend((0..headers).flat_map(|number| [sized(format!("h{number}").as_bytes()), sized(b"")].concat()));
    call.extend([b"\x0b\0\x02", &*sized(body.as_bytes()), more, b"\0\0"].concat());
    sized(&call)
}

#[test]
fn the_thrift_source_takes_what_is_at_a_limit_and_refuses_what_is_past_it() {
    let flow = Flow::start("type=thrift", |agent| agent);
    let call = |bytes: &[u8]| exchange(flow.port, &[bytes]);
    let nested = |depth| append("nested", 0, &[b"\x0c\0\x09".repeat(depth), vec![0; depth]].concat());

    call(&append("headers", MAX_HEADERS, b""));
    assert_says(&call(&append("more", MAX_HEADERS + 1, b"")), &["more than 10000 headers"]);
    assert_says(&call(&nested(MAX_THRIFT_DEPTH + 2)), &["nested more than 64 deep"]);
    assert_says(&call(&nested(1_000_000)), &["nested more than 64 deep"]);
    assert_eq!(call(&(MAX_BATCH_BYTES as u32 + 1).to_be_bytes()), "");
    flow.agent.wait_for_log("above the limit of 134217728 bytes");
    call(&nested(MAX_THRIFT_DEPTH - 4));
    assert_eq!(flow.finish(), "headers\nnested\n");
}

#[test]
fn the_avro_source_refuses_a_frame_past_the_limit_or_the_budget() {
    let mut flow = Flow::start("type=avro", |agent| agent.arg("-Dflumen.memory=64MiB"));
    let pack = |length: usize| [1, 1, length as u32].map(u32::to_be_bytes).concat();
    assert_eq!(exchange(flow.port, &[&pack(MAX_BATCH_BYTES + 1)]), "");
    flow.agent.wait_for_log("above the limit of 134217728 bytes");
    assert_eq!(exchange(flow.port, &[&pack(8 * MIB + 1), &vec![0; 8 * MIB + 1]]), "");
    flow.agent.wait_for_log("longer than the 8 MiB that the memory limit of 64 MiB allows");

    let file = flow.agent.state_dir().with_file_name("lines");
    std::fs::write(&file, "after\n").unwrap();
    let mut client = std::process::Command::new(crate::FLUMEN);
    client.args(["avro-client", "-H", "127.0.0.1", "-p", &flow.port.to_string(), "-F"]).arg(file);
    assert!(client.output().unwrap().status.success() && flow.agent.exit_status().is_none());
    assert_eq!(flow.finish(), "after\n");
}

#[test]
fn a_request_past_the_budget_is_refused_and_the_longest_within_it_passes() {
    let flow = Flow::start("type=http handler=lines", |agent| agent.arg("-Dflumen.memory=64MiB"));
    assert_says(&flow.agent.log(), &["under the memory limit of 64 MiB", "a request may have 8 MiB"]);
    let refusal = exchange(flow.port, &[head(8 * MIB + 1, "").as_bytes()]);
    assert_says(&refusal, &["413", "8 MiB that the memory limit of 64 MiB allows", "-Dflumen.memory"]);
    let line = "x".repeat(8 * MIB - 1) + "\n";
    (0..3).for_each(|_| assert_says(&post(flow.port, line.as_bytes()), &["200 OK"]));
    assert!(flow.finish() == line.repeat(3));
}

#[test]
fn netcat_skips_only_the_line_past_its_limit() {
    let flow = Flow::start("type=netcat", |agent| agent);
    let longest = "x".repeat(511) + "\n";
    let replies = exchange(flow.port, &[longest.as_bytes(), b"x", longest.as_bytes(), b"after\n"]);
    assert_eq!(replies, "OK\nFAILED: Event exceeds the maximum length (512 chars, including newline)\nOK\n");
    assert_eq!(flow.finish(), longest + "after\n");
}

#[test]
fn the_monitoring_port_refuses_a_long_head_and_answers_the_next() {
    let flow = Flow::start("type=netcat", |agent| agent);
    let request = format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(MAX_MONITORING_HEAD_BYTES));
    assert_says(&exchange(flow.agent.monitoring_port(), &[request.as_bytes()]), &["431"]);
    assert_eq!(flow.agent.get("/metrics").unwrap().0, 200);
}
