//! The source, toward Java agents and other RPC clients.

use crate::wire::*;
use crate::world::*;
use flate2::Compression;
use flate2::write::{ZlibDecoder, ZlibEncoder};
use flumen_core::stats::{APPEND_ACCEPTED, EVENT_READ_FAIL, OPEN_CONNECTIONS};
use futures_util::FutureExt;
use std::io::Write;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

const OK: [u8; 3] = [0, 0, 0];
const FAILED: [u8; 3] = [0, 0, 2];
const FIELDS: &str = r#"{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}"#;

/// A handshake with a protocol text whose hash no server knows.
fn foreign_handshake(namespace: &str, fields: &str) -> Vec<u8> {
    let text = format!(
        r#"{{"protocol":"AvroSourceProtocol","namespace":"{namespace}",
            "types":[{{"type":"record","name":"AvroFlumeEvent","fields":[{fields}]}}],
            "messages":{{"append":{{"request":[{{"name":"event","type":"{namespace}.AvroFlumeEvent"}}]}}}}}}"#
    );
    [vec![9; 16], vec![2], bytes(text), hex("H 00")].concat()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_java_clients_are_understood_however_they_are_cut() {
    let world = World::with_buffers(3);
    let mut source = world.source().await;
    let mut socket = world.dial().await;
    let first = hex("00000001 00000001 00000033  H 00 H 00  00  0c 'append'  02 02 6b 02 76 00  04 68 69");
    socket.write_all(&first).await.unwrap();
    assert_eq!(describe(&source.confirm().await), ["k=v hi"]);
    assert_eq!(read_pack(&mut socket).await, Some((1, hex("00 00 00 00  00  00 00"))));

    // Two blocks of events, the second with a size, and a header that is not UTF-8.
    let events = hex("04 02 02 6b 02 76 00 02 61  02 02 6b 02 76 00 00   03 18 00 02 0a  02 02 6b 02 ff 00 02 63  00");
    socket.write_all(&pack(2, &[&hex("00 16 'append"), &[], b"Batch", &events])).await.unwrap();
    assert_eq!(describe(&source.confirm().await), ["k=v a", "k=v ", " \\n", "k=\u{fffd} c"]);
    assert_eq!(read_pack(&mut socket).await, Some((2, OK.into())));

    assert_eq!(call(&mut socket, &hex("00 16 'appendBatch' 00")).await, OK);
    assert_eq!(call(&mut socket, &hex("00 00")).await, b"");
    let refusal = [hex("00 01 00"), bytes("No such remote message: nope")].concat();
    assert_eq!(call(&mut socket, &hex("00 08 'nope'")).await, refusal);
    assert_eq!(source.stats.get(APPEND_ACCEPTED), 1);
}

#[tokio::test(start_paused = true)]
async fn deflate_is_recognised_and_answered_in_kind() {
    let world = World::with_buffers(5);
    let mut source = world.source().await;
    let mut socket = world.dial().await;
    let (mut deflater, mut inflater) = (ZlibEncoder::new(vec![], Compression::default()), ZlibDecoder::new(vec![]));
    for (handshake, response) in [("H 02 00 H 02 00", "00 00 00 00"), ("", "")] {
        let body = vec![b'x'; 300_000];
        deflater.write_all(&pack(1, &[&hex(handshake), &append(&body)])).unwrap();
        deflater.flush().unwrap();
        socket.write_all(&std::mem::take(deflater.get_mut())).await.unwrap();
        assert_eq!(source.confirm().await.body(0), body);
        let expected = pack(1, &[&[hex(response), OK.into()].concat()]);
        while inflater.get_ref().len() < expected.len() {
            inflater.write_all(&[socket.read_u8().await.unwrap()]).unwrap();
            inflater.flush().unwrap();
        }
        assert_eq!(std::mem::take(inflater.get_mut()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_client_is_asked_for_its_protocol_and_its_fields_are_resolved() {
    let world = World::new();
    let mut source = world.source().await;
    let mut socket = world.dial().await;
    let reply = call(&mut socket, &[vec![9; 16], hex("00 H 00"), append("not run")].concat()).await;
    assert!(reply.starts_with(&[4, 2]) && reply.ends_with(&hex("02 H 00")) && contains(&reply, "AvroSourceProtocol"));

    let fields = r#"{"name":"body","type":"string"},
        {"name":"extra","type":["null",{"type":"array","items":{"type":"fixed","name":"Pair","size":2}}]},
        {"name":"again","type":"Pair"},
        {"name":"headers","type":{"type":"map","values":{"type":"string","avro.java.string":"String"}}}"#;
    let event = hex("00 0c 'append'  04 'hi'  02 04 aabb ccdd 00  eeff  02 02 6b 02 76 00");
    let request = [foreign_handshake("org.apache.flume.source.avro", fields), event].concat();
    let (reply, batch) = tokio::join!(call(&mut socket, &request), source.confirm());
    assert_eq!((reply, describe(&batch)), (hex("00 00 00 00  00 00 00"), vec!["k=v hi".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_flume_2_client_is_answered_in_its_namespace() {
    let world = World::new();
    let mut source = world.source().await;
    let mut socket = world.dial().await;
    let request = [foreign_handshake("org.apache.flume.avro", FIELDS), append("hi")].concat();
    let (reply, batch) = tokio::join!(call(&mut socket, &request), source.confirm());
    assert!(reply[0] == 2 && contains(&reply, r#""namespace":"org.apache.flume.avro""#) && reply.ends_with(&OK));
    assert_eq!(batch.body(0), b"hi");
}

#[tokio::test(start_paused = true)]
async fn a_protocol_that_cannot_be_resolved_is_refused_with_the_reason() {
    let world = World::new();
    let source = world.source().await;
    for (fields, reason) in [
        (FIELDS.replace("bytes", "long"), "body is not bytes"),
        (FIELDS.replace("string", "int"), "headers is not a map of strings"),
        (FIELDS.replace("body", "text"), "one field body"),
        (format!(r#"{FIELDS},{{"name":"next","type":["null","AvroFlumeEvent"]}}"#), "contain themselves"),
        (format!(r#"{FIELDS},{{"name":"x","type":{{"type":"array","items":"null"}}}}"#), "take no bytes"),
        (format!(r#"{FIELDS},{{"name":"x","type":"Missing"}}"#), "not defined"),
        ("}".into(), "not JSON"),
    ] {
        let reply = call(&mut world.dial().await, &[foreign_handshake("x", &fields), append("hi")].concat()).await;
        assert!(reply.starts_with(&hex("00 00 00 00  00 01 00")) && contains(&reply, reason), "{reason}");
    }
    assert!(source.offers.is_empty());
}

#[tokio::test(start_paused = true)]
async fn ok_waits_for_the_receipt_while_later_calls_are_taken() {
    let world = World::new();
    let mut source = world.source().await;
    let mut socket = java_client(&world).await;
    socket.write_all(&[pack(1, &[&append("a")]), pack(2, &[&append("b")])].concat()).await.unwrap();
    let (first, second) = (source.next().await, source.next().await);
    pass(600.0).await;
    assert!(socket.read_u8().now_or_never().is_none());
    first.1.confirm();
    drop(second);
    assert_eq!(read_pack(&mut socket).await, Some((1, OK.into())));
    assert_eq!(read_pack(&mut socket).await, Some((2, FAILED.into())));
}

#[tokio::test(start_paused = true)]
async fn a_full_channel_fails_the_call_after_keep_alive_and_takes_nothing_of_it() {
    let world = World::new();
    let mut source = world.source().await;
    source.channel.has_room.send_replace(false);
    let (mut socket, began) = (java_client(&world).await, Instant::now());
    assert_eq!(call(&mut socket, &append("refused")).await, FAILED);
    assert_eq!(began.elapsed(), KEEP_ALIVE);
    source.channel.has_room.send_replace(true);
    pass(86_400.0).await;
    let request = append("taken");
    let (reply, batch) = tokio::join!(call(&mut socket, &request), source.confirm());
    assert_eq!((&reply[..], batch.body(0)), (&OK[..], &b"taken"[..]));
}

#[tokio::test(start_paused = true)]
async fn a_stopping_source_answers_the_calls_that_it_has_read() {
    let world = World::new();
    let mut source = world.source().await;
    let (mut socket, _idle) = (java_client(&world).await, world.dial().await);
    socket.write_all(&pack(1, &[&append("put")])).await.unwrap();
    let (_, receipts) = source.next().await;
    source.channel.has_room.send_replace(false);
    socket.write_all(&pack(2, &[&append("waiting")])).await.unwrap();
    pass(1.0).await;
    source.stop.cancel();
    pass(30.0).await;
    receipts.confirm();
    assert_eq!(read_pack(&mut socket).await, Some((1, OK.into())));
    assert_eq!(read_pack(&mut socket).await, Some((2, FAILED.into())));
    assert_eq!(read_pack(&mut socket).await, None);
    source.task.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn bad_input_closes_its_own_connection_alone() {
    let world = World::new();
    let mut source = world.source().await;
    let mut healthy = java_client(&world).await;
    let first_call = |parameters: &[u8]| pack(1, &[&hex("H 00 H 00  00 16 'appendBatch'"), parameters]);
    let inputs = [
        b"GET / HTTP/1.1\r\nHost: x\r\n\r\n".to_vec(),
        hex("16 03 01 02 00"),
        hex("78 9c ff ff ff ff"),
        hex("00000001 00000000"),
        hex("00000001 00000001 7fffffff"),
        hex("00000001 00000001 00000100 00"),
        first_call(&hex("feffffffffffffffff01")),
        first_call(&hex("02 00 feffffff0f")),
        first_call(&hex("02 00 01")),
        first_call(&hex("02 00 00 00 00")),
        first_call(&[hex("02"), long(10_001), vec![0; 20_002], hex("00 00 00")].concat()),
    ];
    for input in &inputs {
        let mut socket = world.dial().await;
        socket.write_all(input).await.unwrap();
        assert_eq!(read_pack(&mut socket).await, None);
    }
    world.fail_accept();
    pass(10.0).await;
    assert_eq!([EVENT_READ_FAIL, OPEN_CONNECTIONS].map(|metric| source.stats.get(metric)), [inputs.len() as u64, 1]);
    assert!(source.stats.fault().is_some());
    let (_newcomer, request) = (java_client(&world).await, append("fine"));
    assert_eq!(tokio::join!(call(&mut healthy, &request), source.confirm()).1.body(0), b"fine");
}

#[tokio::test(start_paused = true)]
async fn a_zlib_bomb_is_cut_off_at_the_limit_of_a_call() {
    let world = World::new();
    let source = world.source().await;
    let mut deflater = ZlibEncoder::new(vec![], Compression::fast());
    deflater.write_all(&hex("00000001 00001000")).unwrap();
    let frame = [hex("00100000"), vec![0; 1 << 20]].concat();
    (0..129).for_each(|_| deflater.write_all(&frame).unwrap());
    deflater.flush().unwrap();
    let (mut socket, began) = (world.dial().await, Instant::now());
    socket.write_all(deflater.get_ref()).await.unwrap();
    assert_eq!(read_pack(&mut socket).await, None);
    assert_eq!((source.stats.get(EVENT_READ_FAIL), began.elapsed().as_secs()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn no_damage_to_a_call_makes_the_source_panic() {
    let world = World::new();
    let source = world.source().await;
    source.channel.has_room.send_replace(false);
    let mut rng = fastrand::Rng::with_seed(1);
    let event = hex("00 0c 'append' 02 02 6b 02 76 00 04 'hi'");
    let requests = [hex("H 00 H 00"), foreign_handshake("x", FIELDS)].map(|first| pack(1, &[&first, &event]));
    let mut answered = 0;
    for mut request in requests.iter().cycle().take(2000).cloned() {
        let at = rng.usize(..request.len());
        request[at] = rng.u8(..);
        let mut socket = world.dial().await;
        socket.write_all(&request).await.unwrap();
        answered += usize::from(socket.read_u8().await.is_ok());
    }
    assert!((500..1900).contains(&answered), "{answered}");
    assert_eq!(source.stats.get(flumen_core::stats::GENERIC_PROCESSING_FAIL), 0);
}
