//! Brings input to a source. Whatever can be is done before the clock starts.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::net::{TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use flumen_testkit::{PATIENCE, server, wait_for};

use super::rig::{PARTITIONS, Rig};
use super::row::{Events, Source, System};
use super::wire::{self, Connection};
use crate::cost::{self, Cost};
use crate::input::Piece;

/// The source takes it off again. Vector also takes off a tag, so it gets one.
const SYSLOG_HEADER: &str = "<13>Jan 12 05:00:00 web-1 ";
/// The most events on their way, since some sources drop what does not fit.
const WINDOW: u64 = 150_000;
/// Datagrams go in bursts of so many, 100,000 a second.
const BURST: u64 = 50;
const BURST_GAP: Duration = Duration::from_micros(500);
/// With a burst on top, this is below Linux's usual socket buffer, which Flume keeps.
const QUEUE_BYTES: u64 = 100_000;

/// Sends while the clock runs. It is shown how many of its lines have arrived, and returns the cost of a command.
pub type Sending<'a> = Box<dyn FnOnce(&AtomicU64) -> io::Result<Option<Cost>> + Send + 'a>;
type Reply = fn(&mut Connection) -> io::Result<()>;

/// The agents are frozen meanwhile, so that they find a backlog.
pub fn stage(rig: &Rig, piece: &Piece) {
    let formed = rig.row.form.map(|form| piece.with_text(form(&piece.text)));
    let piece = formed.as_ref().unwrap_or(piece);
    match rig.row.source {
        Source::Taildir | Source::Spooldir => match &tailed_files(rig)[..] {
            [_] => piece.link_into(&rig.folder(0).join("logs")),
            files => files.iter().zip(piece.runs(piece.lines.div_ceil(files.len() as u64))).for_each(append),
        },
        Source::Kafka => rig.site.kafka().produce_lines(&rig.name, PARTITIONS, &piece.text),
        Source::AvroClient => _ = piece.file(),
        _ => {}
    }
}

pub fn tailed_files(rig: &Rig) -> Vec<PathBuf> {
    let folders = (0..rig.row.collectors.max(1)).map(|n| rig.folder(n).join("logs"));
    folders.flat_map(|folder| (0..rig.row.streams).map(move |n| folder.join(format!("app-{n}.log")))).collect()
}

pub fn append((path, text): (&PathBuf, &[u8])) {
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text)).expect("append to a log");
}

/// Waits for the source, and connects.
pub fn prepare<'a>(rig: &Rig<'a>, piece: &'a Piece) -> Sending<'a> {
    let header = format!("{SYSLOG_HEADER}{}", if rig.system == System::Vector { "app: " } else { "" });
    let syslog = |text: &[u8]| wire::prefixed(header.as_bytes(), text);
    // A call has as many events as Flume's own sinks and clients send.
    match rig.row.source {
        Source::Taildir | Source::Spooldir | Source::Kafka | Source::Stress | Source::Seq => nothing(),
        Source::Exec => {
            let mut pipe = rig.pipe.as_ref().and_then(|pipe| pipe.try_clone().ok()).expect("share the pipe");
            paced(Vec::from_iter(piece.runs(1000)), 1000, move |text| pipe.write_all(text[0]), 1)
        }
        Source::Netcat => requests(rig, piece, 1000, <[u8]>::to_vec, |_| Ok(())),
        Source::SyslogTcp | Source::MultiportSyslog => requests(rig, piece, 1000, syslog, |_| Ok(())),
        Source::NetcatUdp => datagrams(rig, piece.runs(1).map(Vec::from).collect()),
        Source::SyslogUdp => datagrams(rig, piece.runs(1).map(syslog).collect()),
        Source::Http => requests(rig, piece, 100, wire::http, wire::http_reply),
        Source::HttpText => requests(rig, piece, 100, wire::http_text, wire::http_reply),
        Source::Thrift => requests(rig, piece, 100, wire::thrift, wire::thrift_reply),
        Source::Avro(events) => {
            let each = if matches!(events, Events::Bare | Events::TenHeaders) { 100 } else { 5000 };
            requests(rig, piece, each, |text| wire::avro(events, text), wire::avro_reply)
        }
        Source::AvroClient => {
            let mut command = if rig.system.is_flume() { server() } else { Command::new(rig.site.flumen) };
            command.args(rig.system.is_flume().then_some("flume-ng")).arg("avro-client");
            command.args(["-H", "127.0.0.1", "-p", &rig.port.to_string(), "-F"]).arg(piece.file());
            let log = File::create(rig.folder(0).join("client.log")).expect("create the client's log");
            command.stdout(log.try_clone().expect("share the log")).stderr(log);
            let perf = rig.perf();
            Box::new(move |_| Ok(Some(cost::of_command(&mut command, perf))))
        }
    }
}

pub fn nothing<'a>() -> Sending<'a> {
    Box::new(|_| Ok(None))
}

/// Hands `send` so many `parts` at a time, each of `lines_each` lines, and keeps within the window.
fn paced<'a, T: Send + 'a>(
    parts: Vec<T>,
    lines_each: u64,
    mut send: impl FnMut(&[T]) -> io::Result<()> + Send + 'a,
    at_a_time: usize,
) -> Sending<'a> {
    Box::new(move |arrived| {
        for (wave, sent) in parts.chunks(at_a_time).zip((0u64..).step_by(at_a_time * lines_each as usize)) {
            while sent.saturating_sub(WINDOW) > arrived.load(Relaxed) {
                sleep(Duration::from_millis(1));
            }
            send(wave)?;
        }
        Ok(None)
    })
}

/// Each connection has one request under way.
fn requests<'a>(rig: &Rig, piece: &Piece, each: u64, encode: impl Fn(&[u8]) -> Vec<u8>, reply: Reply) -> Sending<'a> {
    let connections = rig.connections.get_or_init(|| (0..rig.row.streams).map(|_| connect(rig)).collect());
    let shared = connections.iter().map(|stream| BufReader::new(stream.try_clone().expect("share a connection")));
    let mut connections = Vec::from_iter(shared);
    let send = move |wave: &[Vec<u8>]| {
        connections.iter_mut().zip(wave).try_for_each(|(it, request)| it.get_mut().write_all(request))?;
        connections[..wave.len()].iter_mut().try_for_each(reply)
    };
    paced(piece.runs(each).map(encode).collect(), each, send, rig.row.streams)
}

fn connect(rig: &Rig) -> TcpStream {
    let stream = wait_for("the source's port", || {
        rig.assert_running();
        TcpStream::connect(("127.0.0.1", rig.port)).ok()
    });
    let set = stream.set_nodelay(true).and(stream.set_read_timeout(Some(PATIENCE)));
    set.and(stream.set_write_timeout(Some(PATIENCE))).expect("set up the connection");
    let mut copy = BufReader::new(stream.try_clone().expect("share the connection"));
    match rig.row.source {
        Source::Netcat => drop(spawn(move || io::copy(&mut copy, &mut io::sink()))),
        Source::Avro(_) => wire::avro_handshake(&mut copy).expect("shake hands"),
        _ => {}
    }
    stream
}

/// For the others, the sender also waits while the socket's buffer fills.
fn datagrams<'a>(rig: &Rig, datagrams: Vec<Vec<u8>>) -> Sending<'a> {
    let (port, is_spared, mut due) = (rig.port, rig.system != System::Flumen, Instant::now());
    wait_for("the source's port", || {
        rig.assert_running();
        queued_bytes(port)
    });
    let socket = UdpSocket::bind("127.0.0.1:0").expect("bind a socket");
    socket.connect(("127.0.0.1", port)).expect("connect the socket");
    let send = move |burst: &[Vec<u8>]| {
        while is_spared && queued_bytes(port) > Some(QUEUE_BYTES) {
            sleep(BURST_GAP);
        }
        sleep(due.saturating_duration_since(Instant::now()));
        due = Instant::now().max(due + BURST_GAP);
        burst.iter().try_for_each(|datagram| socket.send(datagram).map(drop))
    };
    paced(datagrams, 1, send, BURST as usize)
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
