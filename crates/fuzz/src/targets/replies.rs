//! What servers answer. Each part is one reply, to which the target adds its length.

use crate::Seeds;
use crate::rig::component::reply_to_sink;
use crate::rig::peer::Peers;
use crate::rig::proto::{delimited, integer, message, text};
use crate::rig::{batches, join, parts, simulate, sized};
use flumen_core::stats::Role;
use flumen_zookeeper::ZooKeeper;

const SESSION: [u8; 36] = [0; 36];

fn zookeeper_reply(number: i32, body: &[u8]) -> Vec<u8> {
    [&number.to_be_bytes()[..], &[0; 12], body].concat()
}

pub fn zookeeper_seeds() -> Seeds {
    let children = zookeeper_reply(1, &[&[0, 0, 0, 2], &sized(b"a")[..], &sized(b"b")].concat());
    let (data, notice) = (zookeeper_reply(1, &sized(b"value")), zookeeper_reply(-1, &[]));
    vec![join([&SESSION[..], &children, &data, &notice, &data])]
}

pub fn zookeeper(input: &[u8]) -> bool {
    simulate(Role::Source, async |mut context| {
        Peers::around(&mut context, [parts(input).into_iter().map(sized).collect()]);
        let mut session = ZooKeeper::parse("peer", 1).expect("an address").connect(&context.env, None).await?;
        session.children("/").await?;
        session.watch("/a").await?;
        session.changed().await
    })
    .is_ok()
}

pub fn hbase_seeds() -> Seeds {
    let server = [b"\xff", &sized(b"master")[..], b"PBUF", &message(1, &[text(1, "peer"), integer(2, 1)])].concat();
    let cell = |column: &[u8], value: &[u8]| {
        let key = [b"\0\x04t,,1\x04info", column, &[0; 9]].concat();
        sized(&[&sized(&key)[..4], &sized(value)[..4], &key, value].concat())
    };
    let reply = |call, fields: &[Vec<u8>]| [delimited(&[integer(1, call)]), delimited(fields)].concat();
    let rows = |call, count| {
        let rows = Vec::from_iter((0..count as u64).map(|row| message(1, &[integer(1, row)])));
        reply(call, &[message(1, &rows)])
    };
    let region = [reply(1, &[]), cell(b"regioninfo", b"PBUF\x1a\0\x22\0\x28\0"), cell(b"server", b"peer:1")].concat();
    let [first, second] = batches().map(|batch| batch.len());
    let refusal = message(2, &[text(1, "org.apache.hadoop.hbase.RegionTooBusyException"), text(2, "busy\n\tat a")]);
    let busy = reply(5, &[message(1, &[refusal])]);
    vec![join([server, region, reply(2, &[]), rows(3, first), rows(4, second), busy])]
}

/// The first part is the node in ZooKeeper that names the server.
pub fn hbase(input: &[u8]) -> bool {
    let parts = parts(input);
    let zookeeper = vec![sized(&SESSION), sized(&zookeeper_reply(1, &sized(parts[0])))];
    let sink = "hbase2\ntable = t\ncolumnFamily = f\nzookeeperQuorum = peer:1\nserializer = regex\nserializer.regex = (?s)(.*)";
    reply_to_sink(sink, vec![zookeeper, parts[1..].iter().map(|reply| sized(reply)).collect()]).0
}

pub fn pulsar_seeds() -> Seeds {
    let command = |kind, fields: &[Vec<u8>]| [integer(1, kind), message(kind, fields)].concat();
    let stored = |sequence| command(7, &[integer(1, 0), integer(2, sequence), message(3, &[integer(1, 1)])]);
    let opening = [
        command(3, &[integer(3, 1 << 20)]),
        command(22, &[integer(1, 1), integer(2, 1)]),
        command(24, &[text(1, "pulsar://peer:1"), integer(3, 1), integer(4, 2)]),
        command(17, &[integer(1, 3), text(2, "name"), integer(3, u64::MAX)]),
        command(18, &[]),
    ];
    vec![join(opening.into_iter().chain((0..5).map(stored)))]
}

pub fn pulsar(input: &[u8]) -> bool {
    let replies = parts(input).into_iter().map(|command| sized(&sized(command))).collect();
    reply_to_sink("pulsar\nserviceUrl = peer:1\ntopicName = t", vec![replies]).0
}

pub fn elasticsearch_seeds() -> Seeds {
    let refused = r#"{"items":[{"create":{"status":201}},{"create":{"status":400,"error":{"type":"mapper_parsing_exception",
        "reason":"[1:9] failed to parse 'second line' [@message]","caused_by":{"type":"a","reason":"b"}}}}]}"#;
    let taken = r#"{"items":[{"create":{"status":201}},{"create":{"status":201}},{"create":{"status":200}}]}"#;
    vec![join([r#"{"version":{"number":"8.1.0"}}"#, refused, taken])]
}

pub fn elasticsearch(input: &[u8]) -> bool {
    let reply =
        |body: &[u8]| [format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat();
    reply_to_sink("elasticsearch\nhostNames = http://peer:1", vec![parts(input).into_iter().map(reply).collect()]).0
}
