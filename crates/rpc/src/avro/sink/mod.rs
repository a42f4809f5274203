//! The avro sink: it connects, and finds out whether Flume's RPC or the hop is spoken there.

mod calls;

use crate::avro::zlib::Tunnel;
use crate::hop::Greeting;
use crate::hop::sink::Hop;
use crate::sender::{self, Choice, CommonKeys, Dialer, Link, Sender, timeout_of};
use crate::thrift;
use async_trait::async_trait;
use calls::Caller;
use flumen_core::batch::Codec;
use flumen_core::component::{Context, Describe, Notebook, Sink, SinkPromise, SinkSettings, Trial};
use flumen_core::env::Stream;
use flumen_core::settings::{Check, Millis, Section, Value};
use flumen_core::{Address, Result, settings};
use flumen_tls::ClientTls;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_LEVEL: u64 = 6;
const DEFAULT_LONGEST_REST: Duration = Duration::from_secs(30);

settings! {
    /// Sends events to the avro source of the next agent, flumen or Flume.
    pub struct AvroSink as "avro" | "org.apache.flume.sink.AvroSink" {
        common: CommonKeys = "",
        /// `deflate` or `none`. Toward a Java agent it must equal the source's. Toward a flumen agent, `deflate`
        /// stands for a faster codec.
        compression_type: String = "compression-type" or "none",
        /// The zlib level, from 0 to 9, or 6 if it is not set. Toward a flumen agent, setting a level above 1 chooses
        /// zstd in place of LZ4.
        compression_level: Option<u64> = "compression-level",
        /// Milliseconds for which batches wait for this sink when its flumen agent vanished without saying whether it
        /// has them. Then another sink of the channel may take them, and they may arrive twice.
        doubt_timeout: Millis = "in-doubt-timeout" or "300000",
        /// Connects with TLS.
        tls: ClientTls = "ssl" or "false",
        /// How to use several `hosts`. Events may then arrive twice, which a sink group avoids. `thrift` makes this a
        /// thrift sink.
        client: Client = "client.type" or "default",
        /// With `default_loadbalance`: how to choose the next host.
        selector: Selector = "host-selector" or "round_robin",
        /// With `default_loadbalance`: passes over a host that has failed, for a time that doubles.
        backoff: bool = "backoff" or "false",
        /// The longest such time, in milliseconds. 0 is 30000.
        longest_rest: Millis = "maxBackoff" or "0",
        /// With `client.type = thrift`: the encoding.
        protocol: thrift::Protocol = "protocol" or "compact",
    }
    unneeded {
        "maxIoWorkers" => "Flume ignores it too",
        "max-attempts" => "the sink tries its hosts for as long as it takes",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Client {
    Default,
    Failover,
    LoadBalance,
    Thrift,
}

/// A name of Flume's in any case, or the name of its class.
fn one_of<T: Copy>(text: &str, choices: &[(&str, &str, T)]) -> Result<T, String> {
    let class = text.strip_prefix("org.apache.flume.api.");
    let chosen = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text) || class == Some(choice.1));
    chosen.map(|choice| choice.2).ok_or_else(String::new)
}

impl Value for Client {
    const EXPECTS: &'static str = "default, default_failover, default_loadbalance or thrift";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let choices = [
            ("default", "NettyAvroRpcClient", Self::Default),
            ("default_failover", "FailoverRpcClient", Self::Failover),
            ("default_loadbalance", "LoadBalancingRpcClient", Self::LoadBalance),
            ("thrift", "ThriftRpcClient", Self::Thrift),
        ];
        one_of(text, &choices)
    }
}

#[derive(Clone, Copy, Debug)]
struct Selector {
    is_random: bool,
}

impl Value for Selector {
    const EXPECTS: &'static str = "round_robin or random";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let choices = [
            ("round_robin", "LoadBalancingRpcClient$RoundRobinHostSelector", false),
            ("random", "LoadBalancingRpcClient$RandomOrderHostSelector", true),
        ];
        one_of(text, &choices).map(|is_random| Self { is_random })
    }
}

impl AvroSink {
    /// The codec toward a flumen agent.
    fn codec(&self) -> Codec {
        match self.compression_level {
            _ if !self.deflates() => Codec::None,
            Some(2..) => Codec::Zstd,
            _ => Codec::Lz4,
        }
    }

    /// The zlib level toward a Java agent, and of the handshake.
    fn zlib_level(&self) -> Option<u32> {
        self.deflates().then(|| self.compression_level.unwrap_or(DEFAULT_LEVEL) as u32)
    }

    fn deflates(&self) -> bool {
        self.compression_type.eq_ignore_ascii_case("deflate")
    }

    fn choice(&self) -> Choice {
        let longest_rest = self.longest_rest.unless_zero().unwrap_or(DEFAULT_LONGEST_REST) * self.backoff.into();
        match self.client {
            Client::Default | Client::Thrift => Choice::First,
            Client::Failover => Choice::Failover,
            Client::LoadBalance => Choice::Balance { is_random: self.selector.is_random, longest_rest },
        }
    }

    fn dialer(&self) -> Arc<dyn Dialer> {
        match self.client {
            Client::Thrift => Arc::new(thrift::Client { protocol: self.protocol, tls: self.tls.clone(), login: None }),
            _ => Arc::new(self.clone()),
        }
    }

    async fn connect(&self, context: &Context, address: &Address, tunnels: bool) -> io::Result<Box<dyn Stream>> {
        let stream = context.env.net.connect(&address.host, address.port).await?;
        self.tls.connect(context, &address.host, if tunnels { Tunnel::through(stream) } else { stream }).await
    }
}

#[async_trait]
impl Dialer for AvroSink {
    async fn dial(&self, context: &Context, address: &Address, tunnels: &mut bool) -> io::Result<Link> {
        // zlib belongs inside TLS. Flume 1.10 and later expect it outside, and hang up on a handshake that is not.
        let may_tunnel = self.tls.is_on() && self.deflates();
        let mut is_tunnel = std::mem::take(tunnels);
        let stream = match self.connect(context, address, is_tunnel).await {
            Err(error) if may_tunnel && error.kind() == ErrorKind::Unsupported => {
                is_tunnel = !is_tunnel;
                self.connect(context, address, is_tunnel).await?
            }
            connected => connected?,
        };
        let greeting = Greeting { patience: timeout_of(self.common.request_timeout) };
        let mut caller = Caller::new(stream, self.zlib_level().filter(|_| !is_tunnel), context.env.clone());
        if !caller.shake_hands(greeting).await? {
            *tunnels = is_tunnel;
            return Ok(Link::Calls(Box::new(caller)));
        }
        let (input, output) = caller.leave().await?;
        Ok(Link::Hop(Hop::start(input, output, greeting, self.codec(), context.clone(), address)))
    }
}

impl Check for AvroSink {
    fn check(&self, section: &mut Section) {
        if !self.deflates() && !self.compression_type.eq_ignore_ascii_case("none") {
            section.warn("compression-type", "must be deflate or none; using none", "");
        }
        if self.deflates() && self.compression_level > Some(9) {
            section.error("compression-level", "must be from 0 to 9", "");
        }
        if self.choice() == Choice::First && self.common.addresses(Choice::Failover).len() > 1 {
            section.warn("hosts", "names several hosts, and only the first is used", "set client.type");
        }
    }
}

impl Describe for AvroSink {
    fn place(&self) -> String {
        self.common.place(self.choice())
    }

    fn batch_size(&self) -> Option<(&'static str, u64)> {
        Some(("batch-size", self.common.batch_size.0.get()))
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        sender::trials(self.dialer(), &self.common.addresses(self.choice()), context)
    }
}

#[async_trait]
impl SinkSettings for AvroSink {
    fn promise(&self) -> SinkPromise {
        let may_hop = self.client != Client::Thrift && self.common.addresses(self.choice()).len() == 1;
        if may_hop { SinkPromise::AsItsReceiver } else { SinkPromise::AtLeastOnce }
    }

    fn doubt_timeout(&self) -> Duration {
        self.doubt_timeout.0
    }

    async fn start(&self, context: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Sender::new(&self.common, self.choice(), self.dialer(), context)))
    }
}
