//! What scripted peers write and read.

use crate::world::{Socket, World, delivery};
use flumen_core::batch::Codec;
use flumen_core::{Batch, checksum};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub const HASH: &str = "86aadae2c45474c0fe93ffd0f2350a65";

/// Hex, where `H` is the protocol's hash and a word in quotes is itself.
pub fn hex(text: &str) -> Vec<u8> {
    let word = |word: &str| match word {
        "H" => hex(HASH),
        _ if word.starts_with('\'') => word.trim_matches('\'').into(),
        _ => (0..word.len()).step_by(2).map(|at| u8::from_str_radix(&word[at..at + 2], 16).unwrap()).collect(),
    };
    text.split_whitespace().flat_map(word).collect()
}

pub fn long(value: usize) -> Vec<u8> {
    let groups = (value * 2).max(1).ilog2() / 7;
    (0..=groups)
        .map(|group| ((value * 2) >> (7 * group)) as u8 & 0x7f | if group < groups { 0x80 } else { 0 })
        .collect()
}

pub fn bytes(value: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(value.as_ref().len()), value.as_ref()].concat()
}

pub fn pack(serial: u32, frames: &[&[u8]]) -> Vec<u8> {
    let frame = |frame: &&[u8]| [&(frame.len() as u32).to_be_bytes(), *frame].concat();
    [
        serial.to_be_bytes().into(),
        (frames.len() as u32).to_be_bytes().into(),
        frames.iter().map(frame).collect::<Vec<_>>().concat(),
    ]
    .concat()
}

/// The serial and the joined frames, or `None` at the end of the connection.
pub async fn read_pack(socket: &mut Socket) -> Option<(u32, Vec<u8>)> {
    let (serial, mut message) = (socket.read_u32().await.ok()?, Vec::new());
    for _ in 0..socket.read_u32().await.unwrap() {
        let len = socket.read_u32().await.unwrap();
        socket.take(len.into()).read_to_end(&mut message).await.unwrap();
    }
    Some((serial, message))
}

pub async fn call(socket: &mut Socket, request: &[u8]) -> Vec<u8> {
    socket.write_all(&pack(7, &[request])).await.unwrap();
    let (serial, reply) = read_pack(socket).await.expect("a reply");
    assert_eq!(serial, 7);
    reply
}

/// A Java client that has shaken hands.
pub async fn java_client(world: &World) -> Socket {
    let mut socket = world.dial().await;
    assert_eq!(call(&mut socket, &hex("H 00 H 00  00 00")).await, hex("00 00 00 00"));
    socket
}

pub fn append(body: impl AsRef<[u8]>) -> Vec<u8> {
    [hex("00 0c 'append' 00"), bytes(body)].concat()
}

pub const BATCH: u8 = 1;
pub const ACK: u8 = 2;
pub const CREDIT: u8 = 3;
pub const HEARTBEAT: u8 = 4;
pub const GOODBYE: u8 = 5;

/// The handshake's `meta`, for version 1 and 20 seconds.
pub const HOP_META: &str = "02 02 14 'flumen.hop' 0a 01 204e0000 00";

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    let head = [&(body.len() as u32).to_le_bytes()[..], &[kind]].concat();
    [&head[..], &checksum(&[&head, body]).to_le_bytes(), body].concat()
}

pub fn batch_message(number: u64, batch: Batch) -> Vec<u8> {
    let delivery = delivery(number, batch);
    message(BATCH, &[&delivery.stamp.to_bytes(), &*delivery.events.pack(Codec::None).parts().concat()].concat())
}

/// The next message that is not a heartbeat, or `None` at the end of the connection.
pub async fn read_message(socket: &mut Socket) -> Option<(u8, Vec<u8>)> {
    loop {
        let mut head = [0; 9];
        socket.read_exact(&mut head).await.ok()?;
        let mut body = vec![0; u32::from_le_bytes(head[..4].try_into().unwrap()) as usize];
        socket.read_exact(&mut body).await.unwrap();
        assert_eq!(message(head[4], &body)[..9], head);
        if head[4] != HEARTBEAT {
            return Some((head[4], body));
        }
    }
}

/// A flumen sink that has shaken hands and has its credit.
pub async fn hop_client(world: &World) -> Socket {
    let mut socket = world.dial().await;
    let reply = call(&mut socket, &hex(&format!("H 00 H {HOP_META}  00 00"))).await;
    assert_eq!(reply, hex(&format!("00 00 00 {HOP_META}")));
    assert_eq!(read_message(&mut socket).await, Some((CREDIT, 1024u64.to_le_bytes().into())));
    socket
}
