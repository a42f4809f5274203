//! The load: whole lines in each source's own protocol, on one connection.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use flumen_testkit::{PATIENCE, wait_for};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::{LINE_BYTES, Source};
use crate::workload::System;

/// The source takes it off again, so every output is the same lines.
const SYSLOG_HEADER: &[u8] = b"<13>Jan 12 05:00:00 web-1 ";
/// What Flume's own sinks and clients send in a call.
const EVENTS_PER_REQUEST: usize = 100;
/// Datagrams go in bursts of so many, 100,000 a second.
const BURST: usize = 50;
const BURST_GAP: Duration = Duration::from_micros(500);
/// With a burst on top, this is below Linux's usual socket buffer, which Flume keeps.
const FLUME_QUEUE_BYTES: u64 = 100_000;

pub type Sender = Box<dyn FnMut(&[u8]) -> io::Result<()>>;

/// Before the agent starts.
pub fn prepare(source: Source, input: &Path) {
    match source {
        Source::Spooldir => fs::create_dir(input).expect("create the spool"),
        Source::Exec => mkfifoat(CWD, input, Mode::RUSR | Mode::WUSR).expect("create the pipe"),
        _ => {}
    }
}

/// Waits for the source. `None` if it needs no sender.
pub fn connect(source: Source, system: System, input: &Path, port: u16) -> Option<Sender> {
    Some(match source {
        Source::Spooldir => files(input.into()),
        Source::Exec => {
            // Opened for reading too, it does not wait for a command that may never start.
            let mut pipe = File::options().read(true).write(true).open(input).expect("open the pipe");
            Box::new(move |text| pipe.write_all(text))
        }
        Source::Netcat => {
            let mut stream = dial(port);
            let mut replies = stream.try_clone().expect("share the connection");
            spawn(move || io::copy(&mut replies, &mut io::sink()));
            Box::new(move |text| stream.write_all(text))
        }
        Source::Syslogtcp | Source::MultiportSyslogtcp => {
            let mut stream = dial(port);
            Box::new(move |text| {
                stream.write_all(&Vec::from_iter(lines(text).flat_map(|it| [SYSLOG_HEADER, it])).concat())
            })
        }
        Source::Netcatudp => datagrams(system, port, b""),
        Source::Syslogudp => datagrams(system, port, SYSLOG_HEADER),
        Source::Http => requests(port, post),
        Source::Thrift => requests(port, append_batch),
        Source::Stress => return None,
    })
}

/// With their line feeds.
fn lines(text: &[u8]) -> impl ExactSizeIterator<Item = &[u8]> {
    text.chunks(LINE_BYTES as usize)
}

fn dial(port: u16) -> TcpStream {
    let stream = wait_for("the source's port", || TcpStream::connect(("127.0.0.1", port)).ok());
    let set = stream.set_nodelay(true).and(stream.set_read_timeout(Some(PATIENCE)));
    set.and(stream.set_write_timeout(Some(PATIENCE))).expect("set up the connection");
    stream
}

fn files(folder: PathBuf) -> Sender {
    let mut number = 0;
    Box::new(move |text| {
        number += 1;
        fs::write(folder.join(".draft"), text)?;
        fs::rename(folder.join(".draft"), folder.join(format!("{number:06}.log")))
    })
}

fn datagrams(system: System, port: u16, header: &'static [u8]) -> Sender {
    wait_for("the source's port", || queued_bytes(port));
    let socket = UdpSocket::bind("127.0.0.1:0").expect("bind a socket");
    socket.connect(("127.0.0.1", port)).expect("aim the socket");
    Box::new(move |text| {
        let mut due = Instant::now();
        for burst in text.chunks(BURST * LINE_BYTES as usize) {
            while system.is_flume() && queued_bytes(port) > Some(FLUME_QUEUE_BYTES) {
                sleep(BURST_GAP);
            }
            sleep(due.saturating_duration_since(Instant::now()));
            due = Instant::now().max(due + BURST_GAP);
            lines(burst).try_for_each(|line| socket.send(&[header, line].concat()).map(drop))?;
        }
        Ok(())
    })
}

/// What the kernel holds for the socket on this UDP port, if there is one. Java's is in the table of IPv6.
fn queued_bytes(port: u16) -> Option<u64> {
    let of_port = |row: &str| {
        let fields: Vec<_> = row.split_whitespace().collect();
        let (_, received) = fields.get(4).filter(|_| fields[1].ends_with(&format!(":{port:04X}")))?.split_once(':')?;
        u64::from_str_radix(received, 16).ok()
    };
    let mut tables = ["/proc/net/udp6", "/proc/net/udp"].into_iter().flat_map(fs::read_to_string);
    tables.find_map(|table| table.lines().find_map(of_port))
}

/// Each waits for the reply to the one before.
fn requests(port: u16, call: fn(&mut BufReader<TcpStream>, &[u8]) -> io::Result<()>) -> Sender {
    let mut stream = BufReader::new(dial(port));
    Box::new(move |text| text.chunks(EVENTS_PER_REQUEST * LINE_BYTES as usize).try_for_each(|it| call(&mut stream, it)))
}

fn post(stream: &mut BufReader<TcpStream>, text: &[u8]) -> io::Result<()> {
    // Of what JSON escapes, these lines have only quotes.
    let text = String::from_utf8_lossy(text).replace('"', "\\\"");
    let events =
        Vec::from_iter(text.lines().map(|line| format!(r#"{{"headers":{{"host":"web-1"}},"body":"{line}"}}"#)));
    let body = format!("[{}]", events.join(","));
    let head = "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json; charset=UTF-8";
    stream.get_mut().write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;

    let mut up_to_blank_line = || {
        let lines = stream.lines().take_while(|line| line.as_ref().map_or(true, |line| !line.is_empty()));
        lines.collect::<io::Result<String>>()
    };
    let reply = up_to_blank_line()?;
    // It has no body, but Jetty says so with a last chunk.
    if reply.contains("chunked") {
        up_to_blank_line()?;
    }
    if reply.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(io::Error::other(format!("the reply was {reply:?}"))) }
}

/// In Thrift's compact protocol, framed.
fn append_batch(stream: &mut BufReader<TcpStream>, text: &[u8]) -> io::Result<()> {
    const CALL: &[u8] = b"\x82\x21\x01\x0bappendBatch\x19\xfc";
    const HEADERS: &[u8] = b"\x1b\x01\x88\x04host\x05web-1";
    const STATUS_OK: &[u8] = b"\x05\x00\x00\x00";
    let mut message = [CALL, &[lines(text).len() as u8]].concat();
    for line in lines(text) {
        let body = &line[..line.len() - 1];
        let field = [0x18, body.len() as u8 | 0x80, (body.len() >> 7) as u8];
        [HEADERS, &field, body, &[0]].iter().for_each(|piece| message.extend_from_slice(piece));
    }
    message.push(0);
    stream.get_mut().write_all(&[&(message.len() as u32).to_be_bytes()[..], &message].concat())?;

    let (mut len, mut reply) = ([0; 4], Vec::new());
    stream.read_exact(&mut len)?;
    stream.take(u32::from_be_bytes(len).into()).read_to_end(&mut reply)?;
    if reply.ends_with(STATUS_OK) { Ok(()) } else { Err(io::Error::other(format!("the reply was {reply:x?}"))) }
}
