//! The thrift source.

use super::sasl::{self, Service};
use super::wire::{Kind, Reader};
use super::{FAILED, OK, PROTOCOL_ERROR, UNKNOWN_METHOD, decode, read_frame, reply};
use crate::input::{Frame, Input, Output};
use crate::server::{Dialect, Listening, PATIENCE, Server};
use crate::{APPEND, APPEND_BATCH, invalid, refuse_tls};
use async_trait::async_trait;
use flumen_core::component::{Acknowledge, Claim, Context, Describe, Source, SourcePromise, SourceSettings};
use flumen_core::error::printable;
use flumen_core::limits::MAX_BATCH_BYTES;
use flumen_core::retry::within;
use flumen_core::settings::{Check, Section};
use flumen_core::{Result, settings};
use flumen_kerberos::Keytab;
use flumen_ports::{IpFilter, Ports};
use flumen_tls::ServerTls;
use std::io;
use std::net::SocketAddr;

settings! {
    /// Receives events from thrift sinks, and from clients of Flume's Thrift service in any language.
    pub struct ThriftSource as "thrift" | "org.apache.flume.source.ThriftSource" {
        /// The host name or address to listen on.
        bind: String = "bind",
        /// The port to listen on.
        port: u16 = "port",
        /// `delivered` holds each reply until the sinks have the events, so that a memory channel loses nothing.
        acknowledge: Acknowledge = "acknowledge" or "received",
        /// Admits only senders with a ticket for `agent-principal`.
        kerberos: bool = "kerberos" or "false",
        /// With Kerberos: this source's principal. `_HOST` is this machine's name.
        principal: Option<Service> = "agent-principal",
        /// With Kerberos: its keytab, which is read for each connection.
        keytab: Option<Keytab> = "agent-keytab",
        /// Serves TLS.
        tls: ServerTls = "ssl" or "false",
        /// Admits only the peers that `ipFilterRules` allow.
        filter: IpFilter = "ipFilter" or "false",
    }
    unneeded {
        "threads" => "connections need no threads of their own",
        "protocol" => "the source recognises compact and binary in each call",
    }
}

impl Check for ThriftSource {
    fn check(&self, section: &mut Section) {
        if self.kerberos {
            sasl::check(section, &["agent-principal"], ("agent-keytab", &self.keytab));
        }
    }
}

impl Describe for ThriftSource {
    fn place(&self) -> String {
        format!("{}:{}", self.bind, self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Port { key: "port", host: self.bind.clone(), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for ThriftSource {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    fn waits_for_sinks(&self) -> bool {
        self.acknowledge == Acknowledge::Delivered
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let ports = Ports::open(&context, &self.bind, &[self.port]).await?.filtered(&self.filter).secured(&self.tls);
        let own = self.principal.clone().zip(self.keytab.clone()).filter(|_| self.kerberos);
        Ok(Box::new(Listening { ports, context, acknowledge: self.acknowledge, dialect: Thrift { own } }))
    }
}

struct Thrift {
    /// With Kerberos.
    own: Option<(Service, Keytab)>,
}

impl Dialect for Thrift {
    async fn converse(
        &self,
        server: &Server,
        input: &mut Input,
        output: &mut Output,
        peer: SocketAddr,
    ) -> io::Result<()> {
        if let Some(own) = &self.own {
            let admitting = within(PATIENCE, sasl::admit(&server.context.env, own, input, output));
            let Some(client) = server.until_stop(admitting).await? else { return Ok(()) };
            log::debug!(target: server.context.stats.label(), "{} is {}", peer.ip(), printable(client));
        }
        while let Some(request) = server.until_stop(read(input)).await? {
            server.send(output, &answer(server, request, peer).await?).await?;
        }
        Ok(())
    }
}

/// A sender may be idle between two calls for any time.
async fn read(input: &mut Input) -> io::Result<Frame> {
    refuse_tls(input.peek().await?)?;
    read_frame(input, MAX_BATCH_BYTES).await
}

/// A bad call gets an exception. Its frame tells where the next one begins.
async fn answer(server: &Server, request: Frame, peer: SocketAddr) -> io::Result<Vec<u8>> {
    let (Reader { protocol, .. }, head) = Reader::of_message(&request.bytes)?;
    if head.kind != Kind::CALL {
        return Err(invalid("its message is not a call"));
    }
    let (name, sequence) = (printable(head.name), head.sequence);
    let (number, why) = match &*name {
        APPEND | APPEND_BATCH => {
            let is_batch = name == APPEND_BATCH;
            match server.offer(is_batch, request, move |bytes| decode(bytes, is_batch)).await {
                Ok(offered) => {
                    let status = if server.is_safe(offered).await { OK } else { FAILED };
                    return Ok(reply(protocol, &name, sequence, Ok(status)));
                }
                Err(error) => (PROTOCOL_ERROR, error.to_string()),
            }
        }
        _ => (UNKNOWN_METHOD, format!("Invalid method name: '{name}'")),
    };
    server.refused(peer, &why);
    Ok(reply(protocol, &name, sequence, Err((number, &why))))
}
