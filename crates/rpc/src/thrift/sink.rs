//! The thrift sink.

use super::sasl::{self, Service};
use super::{LENGTH_BYTES, Protocol, encode, read_frame, read_reply};
use crate::input::{self, Input, Output};
use crate::sender::{self, Choice, CommonKeys, Dialer, Link, Peer, Sender, Slice};
use crate::{Answer, HEAVY_BYTES, hinting, work};
use async_trait::async_trait;
use flumen_core::budget::Allowance;
use flumen_core::component::{Context, Describe, Notebook, Sink, SinkSettings, Trial};
use flumen_core::limits::{MAX_RPC_REPLY_BYTES, MAX_THRIFT_SINK_FRAME_BYTES};
use flumen_core::settings::{Check, Section, Setting, Spec};
use flumen_core::{Address, Env, Result, settings};
use flumen_kerberos::{Keytab, Login, Principal};
use flumen_tls::ClientTls;
use std::io;
use std::sync::Arc;
use std::time::Duration;

settings! {
    /// Sends events to a thrift source, of flumen or of Flume.
    pub struct ThriftSink as "thrift" | "org.apache.flume.sink.ThriftSink" {
        common: CommonKeys = "",
        /// Toward a Java agent it must equal the source's.
        protocol: Protocol = "protocol" or "compact",
        /// Logs in to the source.
        kerberos: bool = "kerberos" or "false",
        /// With Kerberos: this sink's principal. `_HOST` is this machine's name.
        principal: Option<Principal> = "client-principal",
        /// With Kerberos: its keytab.
        keytab: Option<Keytab> = "client-keytab",
        /// With Kerberos: the source's principal. `_HOST` is `hostname`.
        server: Option<Service> = "server-principal",
        /// Connects with TLS. `trust-all-certs` has no effect on this sink.
        tls: Tls = "ssl" or "false",
    }
    unneeded { "maxConnections" => "Flume's sink uses one connection too" }
}

/// Flume's thrift sink checks certificates whatever `trust-all-certs` says, and must not stop doing so here.
#[derive(Clone, Debug)]
struct Tls(ClientTls);

impl Setting for Tls {
    const EXPECTS: &'static str = ClientTls::EXPECTS;
    const PART: Option<&'static Spec> = ClientTls::PART;

    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self> {
        if let Some(property) = section.properties.get_mut("trust-all-certs")
            && std::mem::replace(&mut property.value, "false".into()).eq_ignore_ascii_case("true")
        {
            section.warn("trust-all-certs", "has no effect on a thrift sink, as in Flume", "set truststore");
        }
        ClientTls::read(section, key, default).map(Self)
    }
}

impl ThriftSink {
    fn client(&self) -> Arc<Client> {
        let login = self.keytab.clone().map(|keytab| Login::from_keytab(self.principal.clone(), keytab));
        let login = login.zip(self.server.clone()).filter(|_| self.kerberos);
        Arc::new(Client { protocol: self.protocol, tls: self.tls.0.clone(), login })
    }
}

impl Check for ThriftSink {
    fn check(&self, section: &mut Section) {
        if self.kerberos {
            sasl::check(section, &["client-principal", "server-principal"], ("client-keytab", &self.keytab));
        }
    }
}

impl Describe for ThriftSink {
    fn place(&self) -> String {
        self.common.place(Choice::First)
    }

    fn batch_size(&self) -> Option<(&'static str, u64)> {
        Some(("batch-size", self.common.batch_size.0.get()))
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        sender::trials(self.client(), &self.common.addresses(Choice::First), context)
    }
}

#[async_trait]
impl SinkSettings for ThriftSink {
    async fn start(&self, context: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Sender::new(&self.common, Choice::First, self.client(), context)))
    }
}

pub struct Client {
    pub protocol: Protocol,
    pub tls: ClientTls,
    pub login: Option<(Login, Service)>,
}

#[async_trait]
impl Dialer for Client {
    async fn dial(&self, context: &Context, Address { host, port }: &Address, _: &mut bool) -> io::Result<Link> {
        let env = context.env.clone();
        let stream = self.tls.connect(context, host, env.net.connect(host, *port).await?).await?;
        // Each call has a deadline as a whole.
        let (mut input, mut output) = input::split(stream, Allowance::default(), Duration::MAX);
        if let Some(login) = &self.login {
            sasl::log_in(&env, login, host, &mut input, &mut output).await.map_err(ClientTls::explain)?;
        }
        let mut caller = Caller { input, output, protocol: self.protocol, sequence: 0, env };
        // Thrift has no handshake. An empty call shows that the far end is a source that understands this sink.
        let hint = "is it a thrift source, with the same protocol, ssl and kerberos?";
        caller.append(Vec::new(), 0).await.map_err(|error| hinting(error, hint))?;
        Ok(Link::Calls(Box::new(caller)))
    }
}

struct Caller {
    input: Input,
    output: Output,
    protocol: Protocol,
    sequence: i32,
    env: Env,
}

#[async_trait]
impl Peer for Caller {
    async fn append(&mut self, call: Vec<Slice>, bytes: usize) -> io::Result<Option<Answer>> {
        if bytes > MAX_THRIFT_SINK_FRAME_BYTES {
            return Ok(None);
        }
        self.sequence = self.sequence.wrapping_add(1);
        let (protocol, sequence) = (self.protocol, self.sequence);
        let request = work(&self.env, bytes > HEAVY_BYTES, move || encode(protocol, sequence, &call, bytes)).await;
        if request.len() > LENGTH_BYTES + MAX_THRIFT_SINK_FRAME_BYTES {
            return Ok(None);
        }
        input::send(&mut self.output, &request[..]).await?;
        read_reply(&read_frame(&mut self.input, MAX_RPC_REPLY_BYTES).await?.bytes, sequence).map(Some)
    }

    fn input(&mut self) -> &mut Input {
        &mut self.input
    }
}
