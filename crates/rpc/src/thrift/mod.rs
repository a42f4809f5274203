//! The thrift source and sink, and the messages of Flume's `ThriftSourceProtocol`.

mod sasl;
mod sink;
mod source;
mod wire;

pub use sink::{Client, ThriftSink};
pub use source::ThriftSource;
pub use wire::Protocol;

use crate::collect::Collector;
use crate::input::{Frame, Input};
use crate::sender::{Slice, put_events};
use crate::{APPEND_BATCH, Answer, invalid};
use flumen_core::Batch;
use flumen_core::error::printable;
use std::io;
use wire::{Head, Kind, Reader, STOP, Type, malformed};

const LENGTH_BYTES: usize = 4;
const OK: u8 = 0;
const FAILED: u8 = 1;
/// Thrift's numbers for what is wrong with a call.
const UNKNOWN_METHOD: u8 = 1;
const PROTOCOL_ERROR: u8 = 7;

async fn read_frame(input: &mut Input, limit: usize) -> io::Result<Frame> {
    let mut frame = Frame::default();
    let len = u32::from_be_bytes(input.head(&mut frame).await?);
    if len as usize > limit {
        let hint = if len >> 31 == 1 { " (does it use the framed transport?)" } else { "" };
        return Err(invalid(format_args!("it announced a message above the limit of {limit} bytes{hint}")));
    }
    input.extend(&mut frame, len as usize).await?;
    Ok(frame)
}

/// `fields` writes those of the message's one struct.
fn write_frame(protocol: Protocol, head: &Head, fields: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut frame = Vec::with_capacity(64);
    frame.extend([0; LENGTH_BYTES]);
    protocol.put_head(&mut frame, head);
    fields(&mut frame);
    frame.push(STOP);
    let len = (frame.len() - LENGTH_BYTES) as u32;
    frame[..LENGTH_BYTES].copy_from_slice(&len.to_be_bytes());
    frame
}

/// Reads a whole call of `append` or `appendBatch`.
fn decode(request: Vec<u8>, is_batch: bool) -> io::Result<Batch> {
    let (mut reader, mut collector, mut has_events) = (Reader::of_message(&request)?.0, Collector::default(), false);
    reader.fields(|reader, id, of_type| {
        let (item, count) = match (id, of_type, is_batch) {
            (1, Type::Struct, false) => (Type::Struct, 1),
            (1, Type::List, true) => reader.list()?,
            _ => return Ok(false),
        };
        if std::mem::replace(&mut has_events, true) || item != Type::Struct {
            return Err(malformed());
        }
        (0..count).try_for_each(|_| read_event(reader, &mut collector, request.len())).map(|()| true)
    })?;
    if !has_events {
        return Err(invalid("its call lacks the events"));
    }
    Ok(collector.finish().into_batch(request))
}

fn read_event<'a>(reader: &mut Reader<'a>, collector: &mut Collector<'a>, request_bytes: usize) -> io::Result<()> {
    let (mut maps, mut bodies) = (0, 0);
    reader.fields(|reader, id, of_type| {
        match (id, of_type) {
            (1, Type::Map) => {
                maps += 1;
                read_headers(reader, collector)?;
            }
            (2, Type::Bytes) => {
                bodies += 1;
                let len = reader.bytes()?.len();
                let end = request_bytes - reader.rest.len();
                collector.body(end - len..end)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if (maps, bodies) == (1, 1) {
        Ok(())
    } else {
        Err(invalid("an event must have its headers and its body, once each"))
    }
}

fn read_headers<'a>(reader: &mut Reader<'a>, collector: &mut Collector<'a>) -> io::Result<()> {
    let rest = reader.rest;
    if let Some(len) = collector.repeat_headers(rest) {
        reader.rest = &rest[len..];
        return Ok(());
    }
    let ([Type::Bytes, Type::Bytes], count) = reader.map()? else { return Err(malformed()) };
    (0..count).try_for_each(|_| collector.header(reader.bytes()?, reader.bytes()?))?;
    collector.end_headers(&rest[..rest.len() - reader.rest.len()]);
    Ok(())
}

/// A frame that calls `appendBatch`.
fn encode(protocol: Protocol, sequence: i32, slices: &[Slice], body_bytes: usize) -> Vec<u8> {
    let put_headers = |out: &mut Vec<u8>, batch: &Batch, event| {
        let start = out.len();
        protocol.put_field(out, 1, Type::Map);
        protocol.put_map_of_strings(out, batch.headers(event).count());
        for (name, value) in batch.headers(event) {
            protocol.put_bytes(out, name.as_bytes());
            protocol.put_bytes(out, value.as_bytes());
        }
        protocol.put_field(out, 2, Type::Bytes);
        start..out.len()
    };
    write_frame(protocol, &Head { kind: Kind::CALL, name: APPEND_BATCH.as_bytes(), sequence }, |out| {
        out.reserve(body_bytes + body_bytes / 2);
        protocol.put_field(out, 1, Type::List);
        protocol.put_list(out, Type::Struct, slices.iter().map(|slice| slice.events.len()).sum());
        put_events(out, slices, put_headers, |out, body| {
            protocol.put_bytes(out, body);
            out.push(STOP);
        });
    })
}

/// A frame that answers a call with a status, or with an exception's number and text.
fn reply(protocol: Protocol, name: &str, sequence: i32, outcome: Result<u8, (u8, &str)>) -> Vec<u8> {
    let kind = if outcome.is_ok() { Kind::REPLY } else { Kind::EXCEPTION };
    write_frame(protocol, &Head { kind, name: name.as_bytes(), sequence }, |out| {
        let (id, number) = match outcome {
            Ok(status) => (0, status),
            Err((number, text)) => {
                protocol.put_field(out, 1, Type::Bytes);
                protocol.put_bytes(out, text.as_bytes());
                (2, number)
            }
        };
        protocol.put_field(out, id, Type::I32);
        protocol.put_number(out, number);
    })
}

fn read_reply(message: &[u8], sequence: i32) -> io::Result<Answer> {
    let ((mut reader, head), mut answer) = (Reader::of_message(message)?, None);
    reader.fields(|reader, id, of_type| {
        answer = Some(match (head.kind, id, of_type) {
            (Kind::REPLY, 0, Type::I32) => match reader.i32()? == i32::from(OK) {
                true => Answer::Ok,
                false => Answer::Failed,
            },
            (Kind::EXCEPTION, 1, Type::Bytes) => Answer::Error(printable(reader.bytes()?)),
            _ => return Ok(false),
        });
        Ok(true)
    })?;
    if head.sequence != sequence {
        return Err(crate::stray_reply());
    }
    Ok(answer.unwrap_or_else(|| Answer::Error("no status".into())))
}
