//! A server that announces a reply of one byte too many, and then keeps silent.

use crate::{CAPPED, FLUMEN, flow, lists};
use flumen_core::limits::{
    MAX_KAFKA_REPLY_BYTES, MAX_PULSAR_REPLY_BYTES, MAX_RPC_REPLY_BYTES, MAX_ZOOKEEPER_REPLY_BYTES,
};
use flumen_testkit::Agent;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::thread;

/// Answers each connection's first bytes with these numbers, and returns its port.
fn announcing(numbers: &[usize]) -> u16 {
    let reply = Vec::from_iter(numbers.iter().flat_map(|&number| (number as u32).to_be_bytes()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answered = stream.read_exact(&mut [0]).and_then(|()| stream.write_all(&reply));
            let _ = answered.and_then(|()| io::copy(&mut stream, &mut io::sink()));
        }
    });
    port
}

#[test]
fn a_reply_past_its_limit_is_refused_unread_and_the_event_stays() {
    let too_long = format!("above the limit of {MAX_RPC_REPLY_BYTES} bytes");
    for (sink, head, words) in [
        ("avro hostname=127.0.0.1 port=PORT", &[1, 1, MAX_RPC_REPLY_BYTES + 1][..], &*too_long),
        ("thrift hostname=127.0.0.1 port=PORT", &[MAX_RPC_REPLY_BYTES + 1], &too_long),
        (
            "org.apache.flume.sink.kafka.KafkaSink kafka.bootstrap.servers=127.0.0.1:PORT kafka.topic=t",
            &[MAX_KAFKA_REPLY_BYTES + 1],
            "it announced a reply of",
        ),
        ("pulsar serviceUrl=127.0.0.1:PORT topicName=t", &[MAX_PULSAR_REPLY_BYTES + 1], "is not Pulsar's protocol"),
        (
            "hbase2 table=t columnFamily=f zookeeperQuorum=127.0.0.1:PORT",
            &[MAX_ZOOKEEPER_REPLY_BYTES + 1],
            "does not speak ZooKeeper's protocol",
        ),
    ] {
        let sink = format!("type={}", sink.replace("PORT", &announcing(head).to_string()));
        let config = lists(1..=1) + &flow(1, "type=seq totalEvents=1", "type=memory", &sink);
        let agent = Agent::flumen(FLUMEN, &config).wrapper(CAPPED).start();
        agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 1);
        agent.wait_for_log(words);
        assert_eq!(agent.metrics().get("CHANNEL.c1", "ChannelSize"), 1, "{sink}");
    }
}
