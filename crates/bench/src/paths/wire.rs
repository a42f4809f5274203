//! Lines as requests in each source's protocol, and the replies to them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use libdeflater::{CompressionLvl, Compressor};

use super::row::Events;
use crate::input::lines_of;

pub type Connection = BufReader<TcpStream>;

const APPEND_BATCH: &[u8] = b"appendBatch";

/// Each value is another part of the line. Java's hash map keeps these names in their order.
pub fn ten_headers_of(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    const PARTS: [(usize, usize); 10] =
        [(0, 13), (6, 13), (31, 39), (48, 51), (52, 64), (60, 72), (72, 84), (84, 96), (182, 199), (193, 199)];
    b"abcdefghij".chunks(1).zip(PARTS).map(|(name, (start, end))| (name, &line[start..end]))
}

pub fn bodies(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines_of(text).map(|line| &line[..line.len() - 1])
}

pub fn prefixed(header: &[u8], text: &[u8]) -> Vec<u8> {
    Vec::from_iter(lines_of(text).flat_map(|line| [header, line])).concat()
}

pub fn http(text: &[u8]) -> Vec<u8> {
    let mut body = b"[".to_vec();
    for line in bodies(text) {
        body.extend(br#"{"headers":{"host":"web-1"},"body":"#);
        serde_json::to_writer(&mut body, &String::from_utf8_lossy(line)).expect("write to memory");
        body.extend(b"},");
    }
    body.pop();
    body.push(b']');
    post("/", "application/json", &body)
}

pub fn http_text(text: &[u8]) -> Vec<u8> {
    post("/?host=web-1", "text/plain", text)
}

fn post(target: &str, kind: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("POST {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {kind}; charset=UTF-8");
    [format!("{head}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// Up to a blank line, in lower case.
pub fn http_head(connection: &mut Connection) -> io::Result<String> {
    let lines = connection.lines().take_while(|line| line.as_ref().map_or(true, |line| !line.is_empty()));
    lines.map(|line| Ok(line?.to_lowercase() + "\n")).collect()
}

pub fn http_reply(connection: &mut Connection) -> io::Result<()> {
    let reply = http_head(connection)?;
    // It has no body, but Jetty says so with a last chunk.
    if reply.contains("chunked") {
        http_head(connection)?;
    }
    accept(reply.starts_with("http/1.1 200"), reply.as_bytes())
}

/// In the compact protocol, framed.
pub fn thrift(text: &[u8]) -> Vec<u8> {
    let mut message = [b"\x82\x21\x01\x0b", APPEND_BATCH, b"\x19\xfc"].concat();
    push_varint(lines_of(text).count(), &mut message);
    for body in bodies(text) {
        message.extend(b"\x1b\x01\x88\x04host\x05web-1\x18");
        push_varint(body.len(), &mut message);
        message.extend_from_slice(body);
        message.push(0);
    }
    message.push(0);
    framed(&message)
}

pub fn thrift_reply(connection: &mut Connection) -> io::Result<()> {
    let reply = frame(connection)?;
    accept(reply.ends_with(b"\x05\x00\x00\x00"), &reply)
}

pub fn avro(events: Events, text: &[u8]) -> Vec<u8> {
    let packed = (events == Events::OneGzipFile).then(|| gzip(text));
    let bodies = match events {
        Events::Bare | Events::TenHeaders => bodies(text).collect(),
        Events::OneBlock | Events::OneGzipFile => vec![packed.as_deref().unwrap_or(text)],
    };
    let mut call = vec![0];
    push_avro_bytes(APPEND_BATCH, &mut call);
    push_varint(2 * bodies.len(), &mut call);
    for body in bodies {
        if events == Events::TenHeaders {
            push_varint(2 * 10, &mut call);
            ten_headers_of(body).flat_map(<[_; 2]>::from).for_each(|part| push_avro_bytes(part, &mut call));
        }
        call.push(0);
        push_avro_bytes(body, &mut call);
    }
    call.push(0);
    avro_packet(&call)
}

/// The first try names no known protocol, so the reply ends in the hash of the server's own.
pub fn avro_handshake(connection: &mut Connection) -> io::Result<()> {
    const UNKNOWN: u8 = 4;
    let mut call = |hash: &[u8]| {
        let handshake = [hash, &[0], hash, &[0], &[0, 2 * APPEND_BATCH.len() as u8], APPEND_BATCH, &[0]].concat();
        connection.get_mut().write_all(&avro_packet(&handshake)).and_then(|()| avro_frames(connection))
    };
    let mut reply = call(&[0; 16])?;
    if reply.first() == Some(&UNKNOWN) {
        let end_of_protocol = reply.windows(2).position(|pair| pair == b"}\x02").ok_or(io::ErrorKind::InvalidData)?;
        reply = call(&reply[end_of_protocol + 2..][..16])?;
    }
    accept(reply.first() != Some(&UNKNOWN), &reply)
}

pub fn avro_reply(connection: &mut Connection) -> io::Result<()> {
    let reply = avro_frames(connection)?;
    accept(reply == [0; 3], &reply)
}

/// A serial number, a count of frames, and the frames.
fn avro_packet(bytes: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 1, 0, 0, 0, 1], &framed(bytes)[..]].concat()
}

fn avro_frames(connection: &mut Connection) -> io::Result<Vec<u8>> {
    let (_serial, count) = (number(connection)?, number(connection)?);
    Ok((0..count).map(|_| frame(connection)).collect::<io::Result<Vec<_>>>()?.concat())
}

pub fn push_avro_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_varint(2 * bytes.len(), out);
    out.extend_from_slice(bytes);
}

pub fn push_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat()
}

fn frame(connection: &mut Connection) -> io::Result<Vec<u8>> {
    let (length, mut bytes) = (number(connection)?, Vec::new());
    connection.take(length.into()).read_to_end(&mut bytes).map(|_| bytes)
}

fn number(connection: &mut Connection) -> io::Result<u32> {
    let mut bytes = [0; 4];
    connection.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
}

pub fn gzip(text: &[u8]) -> Vec<u8> {
    let mut compressor = Compressor::new(CompressionLvl::fastest());
    let mut packed = vec![0; compressor.gzip_compress_bound(text.len())];
    let length = compressor.gzip_compress(text, &mut packed).expect("the buffer fits any input");
    packed.truncate(length);
    packed
}

fn accept(is_good: bool, reply: &[u8]) -> io::Result<()> {
    if is_good { Ok(()) } else { Err(io::Error::other(format!("the reply was {}", reply.escape_ascii()))) }
}
