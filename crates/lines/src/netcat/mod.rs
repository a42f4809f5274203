//! The netcat source: lines over TCP, each with a reply.

mod lines;
mod udp;

pub use udp::NetcatUdp;

use crate::pump::Pump;
use crate::replies::{Replies, Reply};
use crate::stream::Reader;
use async_trait::async_trait;
use flumen_core::component::{
    Acknowledge, Claim, Context, Describe, Intake, Source, SourcePromise, SourceSettings, Stop,
};
use flumen_core::settings::Check;
use flumen_core::{Result, settings};
use flumen_java::Charset;
use flumen_ports::{Connection, Ports};
use lines::Lines;
use std::io;
use std::num::NonZeroU64;
use std::sync::Arc;

settings! {
    /// Listens on a TCP port, and makes an event of each line.
    pub struct Netcat as "netcat" | "org.apache.flume.source.NetcatSource" {
        /// The host name or address to listen on.
        bind: String = "bind",
        /// The port to listen on.
        port: u16 = "port",
        /// The most characters in a line, with its line feed. A longer one is answered with `FAILED`, and skipped.
        max_line_length: NonZeroU64 = "max-line-length" or "512",
        /// Answer each line with `OK`, once the channels have it.
        acks: bool = "ack-every-event" or "true",
        /// The senders' character set, which is converted to UTF-8. UTF-8 passes unchanged, even if it is malformed.
        encoding: Charset = "encoding" or "utf-8",
        /// When a sender hears that a memory channel has its line. `delivered` holds each reply until the sinks have it.
        acknowledge: Acknowledge = "acknowledge" or "received",
    }
}

impl Check for Netcat {}

impl Describe for Netcat {
    fn place(&self) -> String {
        format!("{}:{}", self.bind, self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Port { key: "port", host: self.bind.clone(), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for Netcat {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    fn waits_for_sinks(&self) -> bool {
        self.acks && self.acknowledge == Acknowledge::Delivered
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let ports = Ports::open(&context, &self.bind, &[self.port]).await?;
        Ok(Box::new(Listening { ports, settings: self.clone(), context }))
    }
}

impl Netcat {
    fn text_of(&self, reply: Reply) -> Vec<u8> {
        let text = match reply {
            Reply::Taken => if self.acks { "OK\n" } else { "" }.into(),
            Reply::TooLong => format!(
                "FAILED: Event exceeds the maximum length ({} chars, including newline)\n",
                self.max_line_length
            ),
            Reply::Unconfirmed => "FAILED: the agent is stopping\n".into(),
        };
        match self.encoding.name() {
            "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.into(),
        }
    }
}

struct Listening {
    ports: Ports,
    settings: Netcat,
    context: Context,
}

#[async_trait]
impl Source for Listening {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let server = Arc::new(Server::new(self.settings, Pump::new(&self.context, intake), stop.clone()));
        self.ports.serve(&stop, move |connection| server.clone().serve(connection)).await;
        Ok(())
    }
}

struct Server {
    settings: Netcat,
    /// In the order of [`Reply`].
    texts: [Vec<u8>; 3],
    pump: Pump,
    stop: Stop,
}

impl Server {
    fn new(settings: Netcat, mut pump: Pump, stop: Stop) -> Self {
        pump.awaited = settings.waits_for_sinks();
        let texts = [Reply::Taken, Reply::TooLong, Reply::Unconfirmed].map(|reply| settings.text_of(reply));
        Self { settings, texts, pump, stop }
    }

    async fn serve(self: Arc<Self>, Connection { stream, peer, .. }: Connection) -> io::Result<()> {
        let ((input, output), replies) = (tokio::io::split(stream), Replies::default());
        let lines = Lines::new(&self.settings, self.pump.stats.clone(), peer.ip());
        let mut reader = Reader::new(input, lines, &self.pump, &self.stop);
        let reading = async {
            self.pump.run(&mut reader, Some(&replies)).await;
            replies.end();
        };
        let writing = replies.write(output, |reply| &self.texts[reply as usize], &self.stop);
        let ((), written) = tokio::join!(biased; reading, writing);
        reader.result.and(written)
    }
}

#[cfg(test)]
mod tests;
