//! The syslogudp source.

use super::Dialect;
use super::client::{ClientHeaders, Clients};
use super::custom::CustomFormat;
use super::events::Format;
use super::settings::{AsciiBased, KeepFields};
use crate::host_or_every;
use crate::udp::{UdpSource, Unpack};
use async_trait::async_trait;
use flumen_core::batch::Span;
use flumen_core::component::{Claim, Context, Describe, Source, SourcePromise, SourceSettings};
use flumen_core::env::Datagrams;
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};

settings! {
    /// Receives syslog messages over UDP, one to a datagram.
    pub struct SyslogUdp as "syslogudp" | "org.apache.flume.source.SyslogUDPSource" {
        /// The host name or address to listen on. Unset, it is every address.
        host: Option<String> = "host",
        /// The UDP port to listen on.
        port: u16 = "port",
        /// The parts of a message's header that stay in the body.
        keep: KeepFields = "keepFields" or "none",
        /// The header for the address that a datagram came from.
        address_header: Option<String> = "clientIPHeader",
        /// The header for that address's host name, which is remembered for five minutes.
        name_header: Option<String> = "clientHostnameHeader",
        custom: CustomFormat = "",
    }
}

impl Check for SyslogUdp {}

impl Describe for SyslogUdp {
    fn place(&self) -> String {
        format!("{}:{}", host_or_every(&self.host), self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::UdpPort { key: "port", host: host_or_every(&self.host), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for SyslogUdp {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let format = Format::new(Dialect::Plain, self.keep, self.custom.0.clone(), &context);
        let clients =
            Clients::new(ClientHeaders { address: self.address_header.clone(), name: self.name_header.clone() });
        UdpSource::start(context, &self.host, self.port, Messages { format, clients }).await
    }
}

struct Messages {
    format: Format,
    clients: Clients,
}

impl Unpack for Messages {
    fn events(&mut self, Datagrams { bytes, spans, senders }: Datagrams) -> Batch {
        let past_empty_lines = |(span, sender): (Span, _)| {
            let empty = bytes[span.range()].iter().position(|&byte| byte != b'\n')?;
            Some((Span { start: span.start + empty as u32, ..span }, sender))
        };
        let (spans, senders): (_, Vec<_>) = spans.into_iter().zip(senders).filter_map(past_empty_lines).unzip();
        let events = self.format.events(&Batch::from_spans(bytes, spans), &[], &mut Vec::new(), AsciiBased::default());
        self.clients.name(events, &senders, self.format.context.env.now_ms())
    }

    fn is_heavy(&self, bytes: usize) -> bool {
        self.format.is_heavy(bytes) || self.clients.headers.blocks()
    }
}
