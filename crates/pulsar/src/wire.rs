//! The commands that a producer needs, and their frames.
//!
//! A frame is its length, the command's length, and the command. After a `Send` come a magic number, a CRC-32C of the
//! rest, the metadata's length, the metadata and the payload. Lengths take four bytes, big-endian.

use flumen_core::error::printable;
use flumen_core::limits::MAX_PULSAR_REPLY_BYTES;
use flumen_core::{Error, Result};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

pub const PROTOCOL_VERSION: i32 = 19;
const CHECKSUM_FOLLOWS: [u8; 2] = [0x0e, 0x01];

macro_rules! messages {
    ($($name:ident { $($tag:literal $field:ident: $type:ty as $kind:ident,)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub struct $name {
            $(#[prost($kind, optional, tag = $tag)] pub $field: Option<$type>,)*
        }
    )*};
}

messages! {
    Connect {
        1 client_version: String as string,
        3 credential: String as string,
        4 protocol_version: i32 as int32,
        5 login_method: String as string,
        6 proxy_to: String as string,
        10 features: Features as message,
    }
    Features { 1 renews_login: bool as bool, 5 looks_without_creating: bool as bool, }
    Connected { 3 max_message_bytes: i32 as int32, 4 features: Features as message, }
    Renewal { 2 login: Credential as message, 3 protocol_version: i32 as int32, }
    Credential { 1 method: String as string, 2 credential: String as string, }
    AskPartitions { 1 topic: String as string, 2 request: u64 as uint64, 6 may_create: bool as bool, }
    Partitions { 1 count: u32 as uint32, 2 request: u64 as uint64, 4 error: i32 as int32, 5 text: String as string, }
    Lookup { 1 topic: String as string, 2 request: u64 as uint64, 3 is_authoritative: bool as bool, }
    Owner {
        1 url: String as string,
        2 tls_url: String as string,
        3 outcome: i32 as int32,
        4 request: u64 as uint64,
        5 is_authoritative: bool as bool,
        6 error: i32 as int32,
        7 text: String as string,
        8 is_behind_proxy: bool as bool,
    }
    OpenProducer {
        1 topic: String as string,
        2 producer: u64 as uint64,
        3 request: u64 as uint64,
        4 name: String as string,
        9 is_named_by_user: bool as bool,
    }
    Opened { 1 request: u64 as uint64, 2 name: String as string, 3 last_sequence: i64 as int64, }
    SendEntry { 1 producer: u64 as uint64, 2 sequence: u64 as uint64, 3 messages: i32 as int32, }
    Stored { 1 producer: u64 as uint64, 2 sequence: u64 as uint64, 3 position: Position as message, }
    Position { 1 ledger: u64 as uint64, }
    NotStored { 1 producer: u64 as uint64, 2 sequence: u64 as uint64, 3 error: i32 as int32, 4 text: String as string, }
    Failure { 1 request: u64 as uint64, 2 error: i32 as int32, 3 text: String as string, }
    Empty {}
    Metadata {
        1 producer_name: String as string,
        2 sequence: u64 as uint64,
        3 publish_time: u64 as uint64,
        8 compression: i32 as int32,
        9 plain_bytes: u32 as uint32,
        11 messages: i32 as int32,
    }
}

impl Owner {
    pub const REDIRECT: i32 = 0;
}

/// The type of a command is also the number of the field that holds it.
macro_rules! commands {
    ($($tag:literal $name:ident($body:ident),)*) => {
        #[derive(Clone, PartialEq, prost::Oneof)]
        pub enum Command {
            $(#[prost(message, tag = $tag)] $name($body),)*
        }

        impl Command {
            fn code(&self) -> i32 {
                match self { $(Self::$name(_) => $tag,)* }
            }
        }
    };
}

commands! {
    2 Connect(Connect),
    3 Connected(Connected),
    5 OpenProducer(OpenProducer),
    6 Send(SendEntry),
    7 Stored(Stored),
    8 NotStored(NotStored),
    14 Failure(Failure),
    15 ProducerClosed(Empty),
    17 Opened(Opened),
    18 Ping(Empty),
    19 Pong(Empty),
    21 AskPartitions(AskPartitions),
    22 Partitions(Partitions),
    23 Lookup(Lookup),
    24 Owner(Owner),
    36 Challenge(Empty),
    37 Renewal(Renewal),
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(int32, required, tag = 1)]
    code: i32,
    #[prost(oneof = "Command", tags = "2, 3, 5, 6, 7, 8, 14, 15, 17, 18, 19, 21, 22, 23, 24, 36, 37")]
    command: Option<Command>,
}

impl Command {
    pub fn frame(self) -> Vec<u8> {
        self.frame_before(0, 0)
    }

    /// The start of a frame that has `more` bytes, with room for `near` of them.
    fn frame_before(self, more: usize, near: usize) -> Vec<u8> {
        let envelope = Envelope { code: self.code(), command: Some(self) };
        let length = envelope.encoded_len();
        let mut frame = Vec::with_capacity(8 + length + near);
        frame.extend(((4 + length + more) as u32).to_be_bytes());
        frame.extend((length as u32).to_be_bytes());
        envelope.encode(&mut frame).expect("a vector grows");
        frame
    }

    /// `None` is a command that a producer need not know.
    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Option<Self>> {
        let invalid = || std::io::Error::new(std::io::ErrorKind::InvalidData, "its answer is not Pulsar's protocol");
        let length = stream.read_u32().await? as usize;
        if length > MAX_PULSAR_REPLY_BYTES {
            return Err(invalid());
        }
        let mut frame = vec![0; length];
        stream.read_exact(&mut frame).await?;
        let command =
            frame.split_first_chunk().and_then(|(length, rest)| rest.get(..u32::from_be_bytes(*length) as usize));
        Ok(Envelope::decode(command.ok_or_else(invalid)?).map_err(|_| invalid())?.command)
    }
}

/// An entry's frame up to its payload, and the size that the broker's limits apply to. `fields` are more of the
/// metadata, already encoded.
pub fn entry_head(send: SendEntry, metadata: &Metadata, fields: &[u8], payload: &[u8]) -> (Vec<u8>, usize) {
    let metadata_bytes = metadata.encoded_len() + fields.len();
    let near = CHECKSUM_FOLLOWS.len() + 8 + metadata_bytes;
    let mut head = Command::Send(send).frame_before(near + payload.len(), near);
    head.extend(CHECKSUM_FOLLOWS);
    head.extend([0; 4]);
    let summed = head.len();
    head.extend((metadata_bytes as u32).to_be_bytes());
    metadata.encode(&mut head).expect("a vector grows");
    head.extend_from_slice(fields);
    let sum = flumen_core::checksum(&[&head[summed..], payload]);
    head[summed - 4..summed].copy_from_slice(&sum.to_be_bytes());
    (head, near + payload.len())
}

/// One of the broker's error codes in words, with the broker's own text.
pub fn refusal(code: i32, text: &str) -> Error {
    let meaning = match code {
        2 => "the broker cannot store messages",
        3 => "the login was refused",
        4 => "this role may not produce to the topic",
        6 => "the broker is not ready",
        7 | 8 => "the topic's backlog is over its quota",
        11 => "the topic does not exist",
        15 => "the topic was terminated",
        16 => "another producer has this producerName, or holds the topic",
        18 => "the topic demands a schema",
        _ => "the broker refused",
    };
    if text.is_empty() { Error::retry(meaning) } else { Error::retry(printable(text)).doing(meaning) }
}

/// For replies that hold an error's code only when they fail.
pub fn check(code: Option<i32>, text: &str) -> Result<()> {
    code.map_or(Ok(()), |code| Err(refusal(code, text)))
}

impl NotStored {
    /// The same code also stands for faults of the topic, which are no reason to give up on an event.
    pub fn is_for_size(&self) -> bool {
        self.error() == 22 && self.text().contains("maximum message size")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn unknown_commands_are_skipped_and_other_protocols_are_named() {
        assert!(matches!(Command::read(&mut &b"\0\0\0\x09\0\0\0\x05\x08\x63\x9a\x06\0"[..]).await, Ok(None)));
        for wrong in [&b"HTTP/1.1 400"[..], b"\0\0\0\x02ab", b"\0\0\0\x05\0\0\0\x09a", b"\0\0\0\x05\0\0\0\x01\xff"] {
            let error = Command::read(&mut &*wrong).await.unwrap_err();
            assert_eq!(error.to_string(), "its answer is not Pulsar's protocol");
        }
    }
}
