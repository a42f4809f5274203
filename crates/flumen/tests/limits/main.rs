//! The limits of docs/limits.md, on the real binary. Those of files and interceptors are tested beside their
//! components.

mod budget;
mod cgroup;
mod configuration;
mod connections;
mod page;
mod replies;
mod requests;

use flumen_testkit::{Agent, AgentOptions, PATIENCE, free_port, read_folder};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;
use tempfile::TempDir;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
/// Room for the longest request and a copy. An allocation beyond it ends the process.
const CAPPED: [&str; 2] = ["prlimit", "--data=700000000"];

/// A source `r1` on a port, a memory channel, and a file_roll sink.
struct Flow {
    agent: Agent,
    port: u16,
    out: TempDir,
}

impl Flow {
    /// `keys` are the source's, parted by blanks.
    fn start(keys: &str, options: impl FnOnce(AgentOptions) -> AgentOptions) -> Self {
        let (port, out) = (free_port(), tempfile::tempdir().unwrap());
        let config = flow(1, &listening(keys, port), "type=memory", &file_roll(out.path()));
        let agent = options(Agent::flumen(FLUMEN, &(lists(1..=1) + &config)).wrapper(CAPPED)).start();
        Self { agent, port, out }
    }

    /// Stops the agent, and returns all that it delivered.
    fn finish(mut self) -> String {
        assert!(self.agent.terminate().success());
        let mut text = Vec::new();
        read_folder(self.out.path(), &mut text);
        String::from_utf8(text).unwrap()
    }
}

fn lists(flows: impl Iterator<Item = usize> + Clone) -> String {
    let names = |letter| Vec::from_iter(flows.clone().map(|number| format!("{letter}{number}"))).join(" ");
    format!("a1.sources={}\na1.channels={}\na1.sinks={}\n", names('r'), names('c'), names('k'))
}

/// The properties of one flow, from each component's, parted by blanks.
fn flow(number: usize, source: &str, channel: &str, sink: &str) -> String {
    let (source, sink) = (format!("{source} channels=c{number}"), format!("{sink} channel=c{number}"));
    let components = [("sources.r", &*source), ("channels.c", channel), ("sinks.k", &sink)];
    let lines = components.map(|(prefix, keys)| keys.split(' ').map(move |key| format!("a1.{prefix}{number}.{key}\n")));
    lines.into_iter().flatten().collect()
}

fn listening(keys: &str, port: u16) -> String {
    format!("{keys} bind=127.0.0.1 port={port}")
}

fn file_roll(folder: &Path) -> String {
    format!("type=file_roll sink.directory={}", folder.display())
}

fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends the bytes and no more, and returns the whole answer. A refusal may come before all are sent.
fn exchange(port: u16, parts: &[&[u8]]) -> String {
    let (mut stream, mut answer) = (connect(port), Vec::new());
    let _ = parts.iter().try_for_each(|part| stream.write_all(part));
    let _ = stream.shutdown(std::net::Shutdown::Write);
    if let Err(error) = io::copy(&mut stream, &mut answer) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&answer).into()
}

fn post(port: u16, body: &[u8]) -> String {
    exchange(port, &[head(body.len(), "").as_bytes(), body])
}

fn head(length: usize, more: &str) -> String {
    format!("POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {length}\r\n{more}\r\n")
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "expected {phrases:?} in: {text}");
}
