//! The sink, toward a scripted Java source.

use crate::wire::*;
use crate::world::*;
use flumen_core::Batch;
use flumen_core::batch::EventHeaders;
use flumen_core::component::{Pace, SetAside, Sink};
use flumen_core::env::Listener;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

const OK: &str = "00 00 00";
const FAILED: &str = "00 00 02";

/// Reads a request, and answers it unless `reply` is empty.
async fn answer(socket: &mut Socket, reply: &[u8]) -> Vec<u8> {
    let (serial, request) = read_pack(socket).await.unwrap();
    if !reply.is_empty() {
        socket.write_all(&pack(serial, &[&[], reply])).await.unwrap();
    }
    request
}

async fn open(sink: &mut Box<dyn Sink>, port: &mut Port) -> Socket {
    let server = async {
        let (mut socket, _) = port.accept().await.unwrap();
        assert_eq!(answer(&mut socket, &hex("00 00 00 00")).await, hex(&format!("H 00 H {HOP_META} 00 00")));
        socket
    };
    let (opened, socket) = tokio::join!(sink.open(), server);
    opened.unwrap();
    assert_eq!(sink.pace(), Pace::EachWrite);
    socket
}

/// Writes batches of one-letter bodies. Returns the result, and the letters of each call that the server got.
async fn write(
    sink: &mut Box<dyn Sink>,
    socket: &mut Socket,
    batches: &[&str],
    replies: &[&str],
) -> (Result<(), String>, Vec<String>) {
    let deliveries =
        (0..).zip(batches).map(|(number, text)| delivery(number, Batch::from_bodies(text.as_bytes().chunks(1))));
    let server = async {
        let mut calls = Vec::new();
        for reply in replies {
            let request = answer(socket, &hex(reply)).await;
            let events = request.strip_prefix(&*hex("00 16 'appendBatch'")).unwrap();
            calls.push(events.iter().map(|&byte| byte as char).filter(char::is_ascii_lowercase).collect());
        }
        calls
    };
    let mut aside = SetAside::default();
    let (result, calls) = tokio::join!(sink.write(deliveries.collect(), &mut aside), server);
    (result.map_err(|error| error.to_string()), calls)
}

#[tokio::test(start_paused = true)]
async fn a_call_has_the_bytes_that_java_would_send() {
    let world = World::new();
    let (mut port, mut sink) = (world.port(), world.sink(&[]).await);
    let mut socket = open(&mut sink, &mut port).await;
    let shared = Batch::from_bodies(["a", "b"]).with_shared_headers([("k", "v")].into_iter().collect());
    let mut own = EventHeaders::default();
    own.push([]);
    own.push([("k", "w")]);
    for (batch, events) in [
        (shared.clone(), "04  02 02 6b 02 76 00 02 61  02 02 6b 02 76 00 02 62  00"),
        (shared.with_event_headers(own), "04  02 02 6b 02 76 00 02 61  02 02 6b 02 77 00 02 62  00"),
        (one(""), "02  00 00  00"),
    ] {
        let ok = hex(OK);
        let (checkpoint, request) = tokio::join!(send(&mut sink, 0, batch), answer(&mut socket, &ok));
        assert_eq!(request, hex(&format!("00 16 'appendBatch' {events}")));
        assert_eq!(fate(checkpoint).await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn calls_have_batch_size_events_and_only_a_failed_one_is_repeated() {
    let world = World::new();
    let (mut port, mut sink) = (world.port(), world.sink(&[("batch-size", "3")]).await);
    let mut socket = open(&mut sink, &mut port).await;
    let (result, calls) = write(&mut sink, &mut socket, &["abcd", "", "e", "fg"], &[OK, FAILED, FAILED, OK, OK]).await;
    assert_eq!(calls, ["abc", "def", "def", "def", "g"]);
    result.unwrap();
}

#[tokio::test(start_paused = true)]
async fn after_a_time_out_it_goes_on_behind_the_last_acknowledged_call() {
    let world = World::new();
    let (mut port, mut sink) = (world.port(), world.sink(&[("batch-size", "3")]).await);
    let (mut socket, began) = (open(&mut sink, &mut port).await, Instant::now());
    let (result, _) = write(&mut sink, &mut socket, &["ab", "cdefg"], &[OK, ""]).await;
    assert_eq!(result.unwrap_err(), "cannot send to there:1: it was silent for 20000 ms");
    assert_eq!(began.elapsed(), Duration::from_secs(20));

    sink.abandon();
    let mut socket = open(&mut sink, &mut port).await;
    assert_eq!(write(&mut sink, &mut socket, &["ab", "cdefg"], &[OK, OK]).await.1, ["def", "g"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_keeps_failing_or_throws_is_reported_with_the_cause() {
    let world = World::new();
    let (mut port, mut sink) = (world.port(), world.sink(&[]).await);
    let mut socket = open(&mut sink, &mut port).await;
    let (result, _) = write(&mut sink, &mut socket, &["a"], &["00 01 00 0a 'oo' 1b 'ps'"]).await;
    assert!(result.unwrap_err().ends_with("it answered with an error: oo ps"));

    let mut socket = open(&mut sink, &mut port).await;
    let _server = flumen_core::env::spawn(async move {
        loop {
            answer(&mut socket, &hex(FAILED)).await;
        }
    });
    let error = sink.write(vec![delivery(0, one("a"))], &mut SetAside::default()).await.unwrap_err();
    assert!(error.to_string().contains("transactionCapacity"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_server_with_another_protocol_is_sent_ours_and_its_statuses_are_resolved() {
    let world = World::new();
    let (mut port, mut sink) = (world.port(), world.sink(&[]).await);
    let text = r#"{"types":[{"type":"enum","name":"Status","symbols":["FAILED","OK"]}],
                   "messages":{"appendBatch":{"response":"Status"}}}"#;
    let server = async {
        let (mut socket, _) = port.accept().await.unwrap();
        answer(&mut socket, &[hex("04 02"), bytes(text), vec![2], vec![9; 16], vec![0]].concat()).await;
        let again = answer(&mut socket, &hex("00 00 00 00")).await;
        assert!(again[16] == 2 && again.ends_with(&[vec![9; 16], hex(HOP_META), vec![0, 0]].concat()));
        socket
    };
    let (opened, mut socket) = tokio::join!(sink.open(), server);
    opened.unwrap();
    write(&mut sink, &mut socket, &["a"], &["00 00 00", "00 00 02"]).await.0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_absent_mute_or_gone_is_reported() {
    let world = World::new();
    let mut sink = world.sink(&[("connect-timeout", "5000")]).await;
    assert_eq!(sink.open().await.unwrap_err().to_string(), "cannot connect to there:1: connection refused");
    let _mute = world.port();
    assert_eq!(sink.open().await.unwrap_err().to_string(), "cannot connect to there:1: it was silent for 5000 ms");
    drop(open(&mut sink, &mut world.port()).await);
    assert_eq!(sink.attention().await.unwrap_err().to_string(), "cannot send to there:1: it closed the connection");
}
