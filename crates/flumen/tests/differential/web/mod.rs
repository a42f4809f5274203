//! The http and thrift sources and sinks, TLS, and `ipFilter`.

mod hosts;
mod http_sink;
mod http_source;
mod rpc;
mod stores;
mod tls;

use flumen_testkit::{Agent, AgentOptions, Config, PATIENCE, read_folder, wait_for};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::Command;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// An agent's flows. Each has a source, a memory channel and a sink of one name. Keys are parted by `; `.
struct Site {
    dir: tempfile::TempDir,
    config: Config,
}

impl Site {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), config: Config::new("") }
    }

    fn flow(mut self, name: &str, source: &str, sink: &str) -> Self {
        let (source, sink) = (format!("channels = {name}; {source}"), format!("channel = {name}; {sink}"));
        for (kind, keys) in [("sources", &*source), ("channels", "type = memory; capacity = 10000"), ("sinks", &sink)] {
            let list = format!("a1.{kind}");
            let names = format!("{} {name}", self.config.get(&list).unwrap_or_default());
            let pairs = keys.split("; ").filter_map(|key| key.split_once(" = "));
            let set = |config: Config, (key, value)| config.set(&format!("{list}.{name}.{key}"), value);
            self.config = pairs.fold(self.config, set).set(&list, names);
        }
        self
    }

    /// A flow whose events can be read back.
    fn keeping(self, name: &str, source: &str) -> Self {
        std::fs::create_dir(self.path(name)).unwrap();
        let folder = format!("sink.directory = {}", self.path(name).display());
        self.flow(
            name,
            source,
            &format!("type = file_roll; {folder}; sink.rollInterval = 0; sink.serializer = header_and_text"),
        )
    }

    /// A flow that sends these lines, each with the headers `site` and `byteoffset`.
    fn sending(self, name: &str, lines: &str, sink: &str) -> Self {
        let file = self.path(&format!("{name}.log"));
        std::fs::write(&file, lines).unwrap();
        let files = format!("filegroups = f; filegroups.f = {0}; positionFile = {0}.json", file.display());
        self.flow(
            name,
            &format!(r"type = TAILDIR; {files}; byteOffsetHeader = true; headers.f.site = Z\u00fcrich"),
            sink,
        )
    }

    fn set(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.config = self.config.set(key, value);
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn flumen(&self) -> AgentOptions {
        Agent::flumen(FLUMEN, &self.config)
    }

    fn flume(&self) -> AgentOptions {
        Agent::flume(&self.config).arg("-Dfile.encoding=UTF-8")
    }

    /// Waits for at least so many events, and returns each as `{a=1, b=2} body`.
    fn events(&self, name: &str, count: usize) -> Vec<String> {
        let in_order = |line: &str| {
            let (headers, body) = line.strip_prefix('{')?.strip_suffix('\n')?.split_once("} ")?;
            let headers = std::collections::BTreeSet::from_iter(headers.split(", "));
            Some(format!("{{{}}} {body}", Vec::from_iter(headers).join(", ")))
        };
        wait_for(&format!("{count} events of {name}"), || {
            let mut written = Vec::new();
            read_folder(self.path(name), &mut written);
            let events = Vec::from_iter(String::from_utf8_lossy(&written).split_inclusive('\n').filter_map(in_order));
            (events.len() >= count).then_some(events)
        })
    }

    /// What a flumen command prints for this configuration.
    fn run(&self, words: &[&str], more: impl FnOnce(&mut Command) -> &mut Command) -> String {
        std::fs::write(self.path("flume.conf"), &*self.config).unwrap();
        let mut command = Command::new(FLUMEN);
        flumen_testkit::outcome(more(command.args(words).args(["-n", "a1", "-f"]).arg(self.path("flume.conf")))).1
    }
}

fn source(kind: &str, port: u16, keys: &str) -> String {
    format!("type = {kind}; bind = 127.0.0.1; port = {port}; {keys}")
}

fn sink(kind: &str, port: u16, keys: &str) -> String {
    format!("type = {kind}; hostname = localhost; port = {port}; {keys}")
}

/// Some lines, and the events that [`Site::sending`] makes of them.
fn numbered(count: usize) -> (String, Vec<String>) {
    let line = |number| format!("{number:09} {:ü<45}", "");
    let event = |number| format!("{{byteoffset={}, site=Zürich}} {}", number * 101, line(number));
    ((0..count).map(|number| line(number) + "\n").collect(), (0..count).map(event).collect())
}

fn dial(port: u16) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// `start` is the request line without its version, and then any headers. Returns the status.
fn request(port: u16, start: &str, body: impl AsRef<[u8]>) -> u16 {
    let (line, headers) =
        start.split_once('\n').map_or((start, String::new()), |(line, rest)| (line, format!("{rest}\r\n")));
    let len = body.as_ref().len();
    let head = format!("{line} HTTP/1.1\r\nHost: here\r\nConnection: close\r\nContent-Length: {len}\r\n{headers}\r\n");
    let mut socket = dial(port);
    socket.write_all(&[head.as_bytes(), body.as_ref()].concat()).unwrap();
    status(&mut socket)
}

fn status(socket: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    socket.read_exact(&mut start).unwrap();
    let _ = socket.shutdown(Shutdown::Both);
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Stops Flume, which then logs its counters, and compares a source's with flumen's.
fn assert_same_counts(flume: &mut Agent, flumen: &Agent, sources: &[&str]) {
    flume.terminate();
    let (log, metrics) = (flume.log(), flumen.metrics());
    for source in sources {
        for (theirs, ours) in [
            ("events.received", "EventReceivedCount"),
            ("events.accepted", "EventAcceptedCount"),
            ("append.received", "AppendReceivedCount"),
            ("append.accepted", "AppendAcceptedCount"),
            ("append-batch.received", "AppendBatchReceivedCount"),
            ("append-batch.accepted", "AppendBatchAcceptedCount"),
            ("channel.write.fail", "ChannelWriteFail"),
        ] {
            let count = metrics.get(&format!("SOURCE.{source}"), ours);
            let line = format!("SOURCE, name: {source}. src.{theirs} == ");
            let logged = log.split_once(&line).and_then(|(_, rest)| rest.lines().next());
            assert_eq!(logged, Some(&*count.to_string()), "{source} {ours}");
        }
    }
}
