//! The sources syslogtcp and multiport_syslogtcp.

use super::Dialect;
use super::client::ClientHeaders;
use super::custom::CustomFormat;
use super::events::Format;
use super::frames::Frames;
use super::settings::{AsciiBased, EventSize, KeepFields};
use crate::host_or_every;
use crate::pump::Pump;
use crate::stream::Reader;
use async_trait::async_trait;
use flumen_core::component::{Claim, Context, Describe, Intake, Source, SourcePromise, SourceSettings, Stop};
use flumen_core::settings::{Check, Prefixed, Section, Value, Words};
use flumen_core::{Result, settings};
use flumen_ports::{Connection, Ports};
use flumen_tls::ServerTls;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use tokio::io::AsyncWriteExt;

settings! {
    /// Receives syslog messages over TCP, ended by line feeds or counted in octets.
    pub struct SyslogTcp as "syslogtcp" | "org.apache.flume.source.SyslogTcpSource" {
        /// The host name or address to listen on.
        host: String = "host",
        /// The port to listen on.
        port: u16 = "port",
        /// A longer message is split into several events, which are marked `Incomplete`.
        event_size: EventSize = "eventSize" or "2500",
        /// The parts of a message's header that stay in the body.
        keep: KeepFields = "keepFields" or "none",
        /// The header for the sender's address.
        address_header: Option<String> = "clientIPHeader",
        /// The header for the sender's host name.
        name_header: Option<String> = "clientHostnameHeader",
        custom: CustomFormat = "",
        /// Serves TLS.
        tls: ServerTls = "ssl" or "false",
    }
}

impl Check for SyslogTcp {}

impl Describe for SyslogTcp {
    fn place(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Port { key: "port", host: self.host.clone(), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for SyslogTcp {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let ports = Ports::open(&context, &self.host, &[self.port]).await?.secured(&self.tls);
        let server = Server {
            format: Format::new(Dialect::Plain, self.keep, self.custom.0.clone(), &context).into(),
            event_size: self.event_size,
            client: ClientHeaders { address: self.address_header.clone(), name: self.name_header.clone() },
            port_header: None,
            charsets: BTreeMap::new(),
        };
        Ok(Box::new(Listening(ports, server)))
    }
}

settings! {
    /// Receives syslog messages over TCP on several ports. Its headers differ a little from those of `syslogtcp`.
    pub struct MultiportSyslogTcp as "multiport_syslogtcp" | "org.apache.flume.source.MultiportSyslogTCPSource" {
        /// The host name or address to listen on. Unset, it is every address.
        host: Option<String> = "host",
        /// The ports to listen on.
        ports: PortList = "ports",
        /// The header for the port that a message came in on.
        port_header: Option<String> = "portHeader",
        /// The senders' character set, by which `host` is read and long messages are split. Bodies are not converted.
        charset: AsciiBased = "charset.default" or "UTF-8",
        /// The same for one port.
        charsets: Prefixed<AsciiBased> = "charset.port.*",
        /// The most bytes of a message in one event. Its parts are marked `Incomplete`.
        event_size: EventSize = "eventSize" or "2500",
        /// What stays in the body, of the message's header.
        keep: KeepFields = "keepFields" or "none",
        /// The header for the address that a message came from.
        address_header: Option<String> = "clientIPHeader",
        /// The header for that address's host name.
        name_header: Option<String> = "clientHostnameHeader",
        /// Serves TLS on all ports.
        tls: ServerTls = "ssl" or "false",
    }
    unneeded {
        "batchSize" => "a batch is whatever a connection has sent so far",
        "readBufferBytes" => "reads grow with the load",
        "numProcessors" => "connections need no threads of their own",
    }
}

#[derive(Clone, Debug)]
struct PortList(Vec<u16>);

impl Value for PortList {
    const EXPECTS: &'static str = "port numbers parted by blanks";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let ports: Vec<_> =
            Words::parse(text, section)?.0.iter().map(|it| u16::parse(it, section)).collect::<Result<_, _>>()?;
        if ports.is_empty() { Err(String::new()) } else { Ok(Self(ports)) }
    }
}

impl Check for MultiportSyslogTcp {
    fn check(&self, section: &mut Section) {
        for port in self.charsets.0.keys().filter(|port| !self.ports.0.iter().any(|it| it.to_string() == **port)) {
            section.warn(&format!("charset.port.{port}"), "is ignored, as ports does not have that port", "");
        }
    }
}

impl Describe for MultiportSyslogTcp {
    fn place(&self) -> String {
        let ports: Vec<_> = self.ports.0.iter().map(u16::to_string).collect();
        format!("{}:{}", host_or_every(&self.host), ports.join(","))
    }

    fn claims(&self) -> Vec<Claim> {
        self.ports.0.iter().map(|&port| Claim::Port { key: "ports", host: host_or_every(&self.host), port }).collect()
    }
}

#[async_trait]
impl SourceSettings for MultiportSyslogTcp {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let context = &context;
        let open = |host: String| async move { Ports::open(context, &host, &self.ports.0).await };
        let ports = crate::listen(&self.host, open).await?.secured(&self.tls);
        let charset = |&port: &u16| (port, *self.charsets.0.get(&port.to_string()).unwrap_or(&self.charset));
        let server = Server {
            format: Format::new(Dialect::Multiport, self.keep, None, context).into(),
            event_size: self.event_size,
            port_header: self.port_header.clone(),
            charsets: self.ports.0.iter().map(charset).collect(),
            client: ClientHeaders { address: self.address_header.clone(), name: self.name_header.clone() },
        };
        Ok(Box::new(Listening(ports, server)))
    }
}

struct Listening(Ports, Server);

#[async_trait]
impl Source for Listening {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self(ports, server) = *self;
        let shared = Arc::new((Pump::new(&server.format.context, intake), server, stop.clone()));
        let serve = move |connection| {
            let shared = shared.clone();
            async move { shared.1.serve(connection, &shared.0, &shared.2).await }
        };
        ports.serve(&stop, serve).await;
        Ok(())
    }
}

struct Server {
    format: Arc<Format>,
    event_size: EventSize,
    client: ClientHeaders,
    port_header: Option<String>,
    charsets: BTreeMap<u16, AsciiBased>,
}

impl Server {
    async fn serve(&self, Connection { stream, peer, port }: Connection, pump: &Pump, stop: &Stop) -> io::Result<()> {
        let client = self.client.clone();
        let of_client = pump.work(client.blocks(), move || client.of(peer.ip())).await;
        let of_port = self.port_header.clone().map(|header| (header, port.to_string()));
        let headers = of_port.into_iter().chain(of_client).collect();
        let charset = self.charsets.get(&port).copied().unwrap_or_default();
        let frames = Frames::new(self.format.clone(), charset, self.event_size.0, headers);
        let (input, mut output) = tokio::io::split(stream);
        let mut reader = Reader::new(input, frames, pump, stop);
        // A sender that looks before it writes then connects again, while what it has sent is still read.
        let hang_up = async {
            stop.cancelled().await;
            let _ = output.shutdown().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = hang_up => {}
            () = pump.run(&mut reader, None) => {}
        }
        reader.result
    }
}
