//! The sources netcat, netcatudp, syslogtcp, syslogudp, multiport_syslogtcp, exec and stress.

mod beside_flume;
mod exec;
mod listeners;

use flumen_testkit::{Agent, AgentOptions, Config, PATIENCE, read_folder, wait_for};
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use tempfile::TempDir;

/// A configuration in which each source has a memory channel and a file_roll sink of its own name.
pub struct Flows {
    pub dir: TempDir,
    pub config: Config,
}

impl Flows {
    /// Each source's keys are parted by `; `.
    pub fn new(sources: &[(&str, String)]) -> Self {
        let (dir, names) = (tempfile::tempdir().unwrap(), Vec::from_iter(sources.iter().map(|it| it.0)).join(" "));
        let mut text = format!("a1.sources = {names}\na1.channels = {names}\na1.sinks = {names}\n");
        for (name, keys) in sources {
            let out = dir.path().join(name);
            std::fs::create_dir(&out).unwrap();
            let sink = format!(
                "type = file_roll; channel = {name}; sink.directory = {}; sink.rollInterval = 0; \
                 sink.serializer = header_and_text",
                out.display()
            );
            let source = format!("{keys}; channels = {name}");
            for (kind, keys) in [("sources", &*source), ("channels", "type = memory; keep-alive = 1"), ("sinks", &sink)]
            {
                keys.split("; ").for_each(|key| text += &format!("a1.{kind}.{name}.{key}\n"));
            }
        }
        Self { dir, config: Config::new(&text) }
    }

    pub fn flumen(&self) -> AgentOptions {
        Agent::flumen(env!("CARGO_BIN_EXE_flumen"), &self.config)
    }

    /// Makes the source's sink one that takes nothing until the port has a listener.
    fn sending_to(mut self, name: &str, port: u16) -> Self {
        let key = |key| format!("a1.sinks.{name}.{key}");
        let config = self.config.without(&key("sink.")).set(&key("type"), "avro");
        self.config = config.set(&key("hostname"), "127.0.0.1").set(&key("port"), port);
        self
    }

    /// What the source's sink has written so far.
    pub fn events(&self, name: &str) -> Vec<Event> {
        let mut bytes = Vec::new();
        read_folder(self.dir.path().join(name), &mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let event = |line: &str| {
            let (headers, body) = line.strip_suffix('\n')?.strip_prefix('{')?.split_once("} ")?;
            let headers = headers.split(", ").filter_map(|header| header.split_once('='));
            Some(Event {
                headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
                body: body.into(),
            })
        };
        text.split_inclusive('\n').filter_map(event).collect()
    }

    pub fn wait_for(&self, name: &str, count: usize) -> Vec<Event> {
        wait_for(&format!("{count} events of {name}"), || Some(self.events(name)).filter(|all| all.len() >= count))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub fn bodies(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| &*event.body).collect()
}

fn connect(port: u16) -> TcpStream {
    let stream = wait_for("the port to open", || TcpStream::connect(("127.0.0.1", port)).ok());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Returns the replies.
fn send(port: u16, text: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut stream, mut replies) = (connect(port), Vec::new());
    stream.write_all(text.as_ref()).unwrap();
    // Flume resets a connection whose line is too long.
    let _ = stream.shutdown(Shutdown::Write);
    let _ = stream.read_to_end(&mut replies);
    replies
}
