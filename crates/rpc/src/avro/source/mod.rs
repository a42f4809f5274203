//! The avro source: it serves each connection as Flume's RPC or as the hop.

mod calls;

use crate::avro::pack::ZLIB_FIRST_BYTE;
use crate::avro::zlib::Tunnel;
use crate::input::{Input, Output};
use crate::server::{Dialect, Listening, PATIENCE, Server};
use crate::{hop, refuse_tls};
use async_trait::async_trait;
use flumen_core::component::{Acknowledge, Claim, Context, Describe, Source, SourcePromise, SourceSettings};
use flumen_core::env::Stream;
use flumen_core::retry::within;
use flumen_core::settings::Check;
use flumen_core::{Result, settings};
use flumen_ports::{IpFilter, Ports};
use flumen_tls::ServerTls;
use std::io;
use std::net::SocketAddr;
use tokio::io::{AsyncBufReadExt, BufReader};

settings! {
    /// Receives events from avro sinks, of flumen or of Flume, and from clients of Flume's SDK.
    pub struct AvroSource as "avro" | "org.apache.flume.source.AvroSource" {
        /// The host name or address to listen on. `0.0.0.0` is every IPv4 address.
        bind: String = "bind",
        /// The port to listen on.
        port: u16 = "port",
        /// When a Java sender hears that a memory channel has its events. `delivered` holds each reply until the sinks
        /// have them, so that a crash loses nothing. A file channel answers once it has synced, either way.
        acknowledge: Acknowledge = "acknowledge" or "received",
        /// Serves TLS.
        tls: ServerTls = "ssl" or "false",
        /// Admits only the peers that `ipFilterRules` allow.
        filter: IpFilter = "ipFilter" or "false",
    }
    unneeded {
        "threads" => "connections need no threads of their own",
        "compression-type" => "the source recognises deflate on each connection",
    }
}

impl Check for AvroSource {}

impl Describe for AvroSource {
    fn place(&self) -> String {
        format!("{}:{}", self.bind, self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Port { key: "port", host: self.bind.clone(), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for AvroSource {
    fn promise(&self) -> SourcePromise {
        SourcePromise::AsItsSender
    }

    fn waits_for_sinks(&self) -> bool {
        self.acknowledge == Acknowledge::Delivered
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let ports = Ports::open(&context, &self.bind, &[self.port]).await?.filtered(&self.filter);
        Ok(Box::new(Listening { ports, context, acknowledge: self.acknowledge, dialect: self.clone() }))
    }
}

impl Dialect for AvroSource {
    async fn open(&self, server: &Server, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        if !self.tls.is_on() {
            return Ok(stream);
        }
        let mut stream = Box::new(BufReader::with_capacity(1, stream));
        let is_tunnel = within(PATIENCE, stream.fill_buf()).await? == [ZLIB_FIRST_BYTE];
        self.tls.accept(&server.context, if is_tunnel { Tunnel::through(stream) } else { stream }).await
    }

    async fn converse(
        &self,
        server: &Server,
        input: &mut Input,
        output: &mut Output,
        peer: SocketAddr,
    ) -> io::Result<()> {
        let first = async {
            if input.peek().await?[0] == ZLIB_FIRST_BYTE {
                input.begin_zlib();
            }
            refuse_tls(input.peek().await?)?;
            calls::read(input).await
        };
        let Some((serial, request)) = server.until_stop(first).await? else { return Ok(()) };
        match hop::source::greeting(&request.bytes) {
            Some(greeting) => {
                drop(request);
                hop::source::serve(server, input, output, serial, greeting, peer).await
            }
            None => calls::serve(server, input, output, (serial, request), peer).await,
        }
    }
}
