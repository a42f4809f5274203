//! The sink behind a slow link, where a partition has several record batches in flight.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flumen_core::component::{Delivery, SetAside, Sink};
use flumen_core::env::{Listener, Net, Stream};
use flumen_core::id::Stamp;
use flumen_core::limits::SINK_WINDOW_BYTES;
use flumen_core::{Batch, Env};
use flumen_testkit::{Direction, Kafka, Proxy, wait_until};

use super::recovery::open_with;
use super::values;

/// Takes every connection to this port, whichever the broker advertises.
struct Detour(u16);

#[async_trait]
impl Net for Detour {
    async fn connect(&self, host: &str, _: u16) -> io::Result<Box<dyn Stream>> {
        Env::real().net.connect(host, self.0).await
    }

    async fn listen(&self, _: &str, _: u16) -> io::Result<Box<dyn Listener>> {
        unreachable!("a sink only connects")
    }
}

/// Returns how many of the lines were refused.
async fn write(sink: &mut dyn Sink, lines: &[String]) -> usize {
    let (events, mut aside) = (Batch::from_bodies(lines).into(), SetAside::default());
    sink.write(vec![Delivery { stamp: Stamp::default(), events }], &mut aside).await.unwrap();
    aside.batches.iter().map(|(events, ..)| events.len()).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_do_not_wait_for_answers_and_neither_a_refusal_nor_a_lost_answer_reorders_or_repeats_them() {
    let (kafka, topic) = (Kafka::shared(), "distant");
    // About 45 of the lines fit a record batch.
    kafka.create_topic_with(topic, 1, &[("max.message.bytes", "5000")]);
    let proxy = Proxy::to(kafka.port());
    proxy.delay(Direction::Replies, Duration::from_millis(25));
    let env = Env { net: Arc::new(Detour(proxy.port())), ..Env::real() };
    let mut sink = open_with(env, topic, &[("kafka.producer.max.request.size", "9000")], &Arc::default()).await;
    assert!(sink.window_bytes() > SINK_WINDOW_BYTES);

    let lines = Vec::from_iter((0..1500).map(|number| format!("{number:0100}")));
    let mut with_a_long_one = lines[..1000].to_vec();
    with_a_long_one.insert(500, "x".repeat(6000));
    assert_eq!(write(&mut *sink, &lines[..100]).await, 0);
    assert_eq!(write(&mut *sink, &with_a_long_one[100..]).await, 1);
    assert_eq!(values(kafka, topic), lines[..1000]);

    // The refusal has made that sink's record batches small.
    let env = Env { net: Arc::new(Detour(proxy.port())), ..Env::real() };
    let mut sink = open_with(env, topic, &[("kafka.producer.max.request.size", "5000")], &Arc::default()).await;
    write(&mut *sink, &lines[1000..1001]).await;
    proxy.drop_silently(Direction::Replies);
    let rest = lines[1001..].to_vec();
    let writing = tokio::spawn(async move { write(&mut *sink, &rest).await });
    wait_until("five unanswered batches", || kafka.end_offsets(topic)[0] > 1200);
    proxy.heal();
    proxy.cut();
    assert_eq!(writing.await.unwrap(), 0);
    assert_eq!(values(kafka, topic), lines);
}
