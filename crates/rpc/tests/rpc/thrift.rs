//! The thrift source and sink.

use crate::wire::hex;
use crate::world::*;
use flumen_core::Batch;
use flumen_core::batch::EventHeaders;
use flumen_core::component::{SetAside, Sink};
use flumen_core::env::spawn;
use flumen_core::stats::{CHANNEL_WRITE_FAIL, EVENT_READ_FAIL};
use flumen_rpc::{ThriftSink, ThriftSource};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

const APPEND: &str = "82 21 01 06 'append' 1c 1b 01 88 01 6b 01 76 18 02 68 69 00 00";
const OK: &str = "82 41 01 06 'append' 05 00 00 00";
const FAILED: &str = "82 41 01 06 'append' 05 00 02 00";

async fn put(socket: &mut Socket, message: &[u8]) {
    socket.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat()).await.unwrap();
}

async fn reply(socket: &mut Socket) -> Option<Vec<u8>> {
    let mut reply = vec![0; socket.read_u32().await.ok()? as usize];
    socket.read_exact(&mut reply).await.ok().map(|_| reply)
}

async fn open_sink(world: &World, keys: &[(&str, &str)]) -> Box<dyn Sink> {
    let mut sink = world.sink_of::<ThriftSink>(keys).await;
    sink.open().await.unwrap();
    sink
}

#[tokio::test(start_paused = true)]
async fn fields_of_any_type_may_be_added_and_reordered() {
    let world = World::with_buffers(3);
    let (mut source, mut socket) = (world.source_of::<ThriftSource>().await, world.dial().await);
    let compact = "82 21 01 06 'append' 1c  28 02 68 69  11  16 ff 01  19 21 01 02  1b 01 5c 02 17 0000000000000000 00
                   0b 02 01 88 01 6b 01 76 00 00";
    let binary = "80 01 00 01 00000006 'append' 00000001  0c 0001  0b 0002 00000002 68 69  02 0003 01
                  0e 0004 0a 00000001 0000000000000009  0d 0001 0b 0b 00000001 00000001 6b 00000001 76 00 00";
    for (call, answer) in [(compact, OK), (binary, "80 01 00 02 00000006 'append' 00000001 08 0000 00000000 00")] {
        put(&mut socket, &hex(call)).await;
        assert_eq!(describe(&source.confirm().await), ["k=v hi"]);
        assert_eq!(reply(&mut socket).await, Some(hex(answer)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_channel_answers_failed_after_keep_alive_and_takes_nothing() {
    let world = World::new();
    let (mut source, mut socket) = (world.source_of::<ThriftSource>().await, world.dial().await);
    source.channel.has_room.send_replace(false);
    let began = Instant::now();
    put(&mut socket, &hex(APPEND)).await;
    assert_eq!((reply(&mut socket).await, began.elapsed()), (Some(hex(FAILED)), KEEP_ALIVE));
    source.channel.has_room.send_replace(true);
    pass(1.0).await;
    assert!(source.offers.try_recv().is_err());
    assert_eq!(source.stats.get(CHANNEL_WRITE_FAIL), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bad_call_gets_an_exception_and_the_next_one_passes() {
    let world = World::new();
    let (mut source, mut socket) = (world.source_of::<ThriftSource>().await, world.dial().await);
    let bad = [
        hex("82 21 01 06 'append' 1c 28 02 68 69 00 00"),
        hex("82 21 01 06 'append' 1c 1b 00 18 01 68 08 04 01 68 00 00"),
        hex("82 21 01 06 'append' 00"),
        hex("82 21 01 0b 'appendBatch' 19 fc ff ff ff ff 07 00"),
        [hex("82 21 01 06 'append' 2c"), vec![0x1c; 10_000]].concat(),
    ];
    for call in &bad {
        put(&mut socket, call).await;
        assert_eq!(reply(&mut socket).await.unwrap()[..2], [0x82, 0x61]);
    }
    put(&mut socket, &hex(APPEND)).await;
    assert_eq!(describe(&source.confirm().await), ["k=v hi"]);
    assert_eq!(source.stats.get(EVENT_READ_FAIL), bad.len() as u64);
}

#[tokio::test(start_paused = true)]
async fn other_protocols_and_huge_frames_are_closed_at_once_beside_a_healthy_client() {
    let world = World::new();
    let (mut source, mut healthy) = (world.source_of::<ThriftSource>().await, world.dial().await);
    let began = Instant::now();
    for junk in
        [b"GET / HTTP/1.1\r\n\r\n".to_vec(), hex("7fffffff 82"), hex("16 03 01 00"), hex(APPEND), hex("00000000")]
    {
        let mut socket = world.dial().await;
        socket.write_all(&junk).await.unwrap();
        assert_eq!((reply(&mut socket).await, Instant::now()), (None, began));
    }
    put(&mut healthy, &hex(APPEND)).await;
    source.confirm().await;
    assert_eq!(reply(&mut healthy).await, Some(hex(OK)));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_call_never_panics() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    let mut source = world.source_of::<ThriftSource>().await;
    let stats = source.stats.clone();
    let _confirming = spawn(async move {
        loop {
            source.confirm().await;
        }
    });
    for _ in 0..2000 {
        let (mut call, mut socket) = (hex(APPEND), world.dial().await);
        let place = random.usize(..call.len());
        call[place] = random.u8(..);
        put(&mut socket, &call).await;
        reply(&mut socket).await;
    }
    assert!(stats.get(EVENT_READ_FAIL) > 1000);
    assert_eq!(stats.get(flumen_core::stats::GENERIC_PROCESSING_FAIL), 0);
}

#[tokio::test(start_paused = true)]
async fn the_sink_sends_calls_of_batch_size_in_either_protocol() {
    let mut headers = EventHeaders::default();
    (0..40).for_each(|event| headers.push([("a", "é"), ("b", "")].into_iter().take(event / 2 % 3)));
    let batch = Batch::from_bodies((0..40).map(|event| vec![event; event as usize * 10])).with_event_headers(headers);
    for protocol in ["compact", "binary"] {
        let world = World::new();
        let mut source = world.source_of::<ThriftSource>().await;
        let mut sink = open_sink(&world, &[("protocol", protocol), ("batch-size", "15")]).await;
        let receiving = async { [source.confirm().await, source.confirm().await, source.confirm().await] };
        let (_, calls) = tokio::join!(send(&mut sink, 0, batch.clone()), receiving);
        assert_eq!(calls.each_ref().map(Batch::len), [15, 15, 10]);
        assert_eq!(calls.map(|call| describe(&call)).concat(), describe(&batch));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_too_large_for_a_frame_is_set_aside_even_if_the_write_fails_later() {
    let world = World::with_buffers(1 << 20);
    let mut source = world.source_of::<ThriftSource>().await;
    let mut sink = open_sink(&world, &[]).await;
    let batch = Batch::from_bodies([9_000_000, 9_000_000, 16_384_000, 1].map(|len| vec![7; len]));
    let receiving = async {
        let sizes = [source.confirm().await, source.confirm().await].map(|call| call.len());
        source.next().await;
        source.stop.cancel();
        sizes
    };
    let mut lost = SetAside::default();
    let (result, sizes) = tokio::join!(sink.write(vec![delivery(0, batch.clone())], &mut lost), receiving);
    assert_eq!((result.is_err(), sizes), (true, [1, 1]));

    let (mut source, mut aside) = (world.source_of::<ThriftSource>().await, SetAside::default());
    sink.open().await.unwrap();
    let (result, last) = tokio::join!(sink.write(vec![delivery(0, batch)], &mut aside), source.confirm());
    assert_eq!((result.is_ok(), describe(&last)), (true, vec![r" \x07".into()]));
    let [(letter, reason, None)] = &aside.batches[..] else { panic!("one letter") };
    assert_eq!((letter.len(), letter.body(0).len(), &**reason), (1, 16_384_000, "is too large for one call"));
}
