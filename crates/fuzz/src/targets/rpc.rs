//! Avro RPC, Thrift and the hop, from both ends. The seeds are what our sinks and sources say to each other.

use crate::Seeds;
use crate::rig::component::{reply_to_sink, send_to_source};
use crate::rig::peer::Turns;
use crate::rig::{choose, choosing, join, parts, sized};
use flumen_core::checksum;
use flumen_formats::avro::binary::put_bytes;
use std::sync::LazyLock;

const AVRO_SOURCE: &str = "avro\nbind = agent\nport = 1";
const THRIFT_SOURCE: &str = "thrift\nbind = agent\nport = 1";
const AVRO: &str = "avro\nhostname = peer\nport = 1";
const ZLIB: &str = "avro\nhostname = peer\nport = 1\ncompression-type = deflate";
const COMPACT: &str = "thrift\nhostname = peer\nport = 1";
const BINARY: &str = "thrift\nhostname = peer\nport = 1\nprotocol = binary";

/// With whether the source answers as a flumen agent.
const SINKS: [(&str, bool); 4] = [(AVRO, false), (AVRO, true), (COMPACT, false), (BINARY, false)];

const PROTOCOL: &str = r#"{"protocol":"P","namespace":"n","types":[
{"type":"enum","name":"Status","symbols":["FAILED","OK"]},{"type":"fixed","name":"Id","size":2},
{"type":"record","name":"E","fields":[{"name":"body","type":"bytes"},
{"name":"more","type":["null",{"type":"array","items":{"type":"map","values":"n.Id"}}]},
{"name":"headers","type":{"type":"map","values":"string"}}]}],
"messages":{"append":{"request":[{"name":"flag","type":"boolean"},{"name":"event","type":"E"}],"response":"Status"},
"appendBatch":{"request":[{"name":"events","type":{"type":"array","items":"E"}}],"response":"Status"}}}"#;

/// What each end says until the sample batches are delivered.
struct Conversation {
    calls: Turns,
    replies: Turns,
}

static HOP: LazyLock<Conversation> = LazyLock::new(|| converse(AVRO, true));

/// Each round plays what the other end has said so far, and so gets one turn further.
fn converse(sink: &str, is_hop: bool) -> Conversation {
    let (source, mut replies) = (if sink.starts_with("avro") { AVRO_SOURCE } else { THRIFT_SOURCE }, Vec::new());
    for _ in 0..8 {
        let (is_delivered, mut calls) = reply_to_sink(sink, vec![replies.clone()]);
        if let Some(at) = memchr::memmem::find(&calls[0], b"flumen.hop").filter(|_| !is_hop) {
            calls[0][at] = b'-';
        }
        if is_delivered {
            return Conversation { calls, replies };
        }
        replies = send_to_source(source, calls).1;
    }
    panic!("{sink} does not get its batches through")
}

fn turns(input: &[u8]) -> Turns {
    parts(input).into_iter().map(Vec::from).collect()
}

/// Avro calls of one frame each, or else raw bytes.
pub fn avro_source_seeds() -> Seeds {
    let plain = converse(AVRO, false).calls;
    let call = b"\0\x0cappend\x01\x04hi\x02\x02\x02\x02kid\0\0\x02\x02a\x02b\0";
    vec![
        choosing(0, join(&plain)),
        choosing(0, join(converse(ZLIB, true).calls)),
        choosing(1, join(plain.iter().map(|call| &call[12..]))),
        choosing(2, join([PROTOCOL.as_bytes(), call, call])),
    ]
}

pub fn avro_source(input: &[u8]) -> bool {
    let (form, input) = choose(&["raw", "calls", "protocol and calls"], input);
    let mut turns = turns(input);
    if form == "protocol and calls" && turns.len() > 1 {
        let mut handshake = [&[0; 16][..], &[2]].concat();
        put_bytes(&mut handshake, &turns.remove(0));
        turns[0] = [&handshake[..], &[0; 17], &turns[0]].concat();
    }
    if form != "raw" {
        turns = turns.iter().map(|call| [&[0, 0, 0, 0, 0, 0, 0, 1], &sized(call)[..]].concat()).collect();
    }
    !send_to_source(AVRO_SOURCE, turns).0.is_empty()
}

pub fn thrift_source_seeds() -> Seeds {
    let seeds = |calls: Turns| [choosing(0, join(&calls)), choosing(1, join(calls.iter().map(|call| &call[4..])))];
    [COMPACT, BINARY].into_iter().flat_map(|sink| seeds(converse(sink, false).calls)).collect()
}

pub fn thrift_source(input: &[u8]) -> bool {
    let (frame, input) = choose::<fn(&[u8]) -> Vec<u8>>(&[<[u8]>::to_vec, sized], input);
    !send_to_source(THRIFT_SOURCE, parts(input).into_iter().map(frame).collect()).0.is_empty()
}

/// The kind and the body of each message after the handshake.
fn hop_messages(turns: &Turns) -> Turns {
    let whole = turns.concat();
    let handshake = u32::from_be_bytes(whole[8..12].try_into().expect("four bytes")) as usize;
    let mut rest = &whole[12 + handshake..];
    let next = || {
        let (head, len) = (rest.split_off(..9)?, |head: &[u8]| head.first_chunk().copied().map(u32::from_le_bytes));
        Some([&head[4..5], rest.split_off(..len(head)? as usize)?].concat())
    };
    std::iter::from_fn(next).collect()
}

/// The handshake of these turns, and then each part as a message with its checksum.
fn hop_turns(recorded: &Turns, input: &[u8]) -> Turns {
    let frame = |message: &[u8]| {
        let (kind, body) = message.split_first()?;
        let head = [&(body.len() as u32).to_le_bytes()[..], &[*kind]].concat();
        Some([&head[..], &checksum(&[&head, body]).to_le_bytes(), body].concat())
    };
    let handshake = 12 + u32::from_be_bytes(recorded[0][8..12].try_into().expect("four bytes")) as usize;
    [recorded[0][..handshake].to_vec()].into_iter().chain(parts(input).into_iter().filter_map(frame)).collect()
}

pub fn hop_source_seeds() -> Seeds {
    let marks = br#"{"sender":"web1/a1","instance":1,"marks":[{"sender":"","past_ms":1709164790000,"silent_ms":5}]}"#;
    let others = [vec![4], b"\x06{}".into(), [&[8], &marks[..]].concat(), b"\x0a{}".into()];
    vec![join(hop_messages(&HOP.calls)), join(hop_messages(&HOP.calls).into_iter().chain(others))]
}

pub fn hop_source(input: &[u8]) -> bool {
    !send_to_source(AVRO_SOURCE, hop_turns(&HOP.calls, input)).0.is_empty()
}

pub fn sink_seeds() -> Seeds {
    let seed = |(choice, (sink, is_hop))| match is_hop {
        true => choosing(choice, join(hop_messages(&HOP.replies))),
        false => choosing(choice, join(converse(sink, false).replies)),
    };
    SINKS.into_iter().enumerate().map(seed).collect()
}

pub fn sinks(input: &[u8]) -> bool {
    let ((sink, is_hop), input) = choose(&SINKS, input);
    reply_to_sink(sink, vec![if is_hop { hop_turns(&HOP.replies, input) } else { turns(input) }]).0
}
