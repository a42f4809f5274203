//! The netcatudp source: lines in datagrams.

use crate::host_or_every;
use crate::udp::{UdpSource, Unpack};
use async_trait::async_trait;
use flumen_core::batch::Edit;
use flumen_core::component::{Claim, Context, Describe, Source, SourcePromise, SourceSettings};
use flumen_core::env::Datagrams;
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use std::fmt::Write;
use std::net::SocketAddr;

settings! {
    /// Listens on a UDP port, and makes an event of each line. The last line of a datagram needs no line feed.
    pub struct NetcatUdp as "netcatudp" | "org.apache.flume.source.NetcatUdpSource" {
        /// The host name or address to listen on. Unset, it is every address.
        bind: Option<String> = "bind",
        /// The port to listen on.
        port: u16 = "port",
        /// The header for the sender's address, as in `/127.0.0.1:43164`.
        address_header: Option<String> = "remoteAddress",
    }
}

impl Check for NetcatUdp {}

impl Describe for NetcatUdp {
    fn place(&self) -> String {
        format!("{}:{}", host_or_every(&self.bind), self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::UdpPort { key: "port", host: host_or_every(&self.bind), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for NetcatUdp {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        UdpSource::start(context, &self.bind, self.port, self.clone()).await
    }
}

impl Unpack for NetcatUdp {
    fn events(&mut self, Datagrams { bytes, spans, senders }: Datagrams) -> Batch {
        let lines = Batch::from_lines(bytes);
        let Some(header) = &self.address_header else { return lines };
        let (mut edit, mut text, mut described) = (Edit::new(&lines), String::new(), None);
        let mut datagram = 0;
        for (event, line) in lines.spans().iter().enumerate() {
            datagram += usize::from(line.start > spans[datagram].end);
            let sender = senders[datagram];
            if described.replace(sender) != Some(sender) {
                describe(sender, &mut text);
            }
            edit.keep(event);
            edit.set_header(header, &text);
        }
        edit.finish()
    }
}

/// As Java's `InetSocketAddress.toString`.
fn describe(sender: SocketAddr, text: &mut String) {
    text.clear();
    let written = match sender {
        SocketAddr::V4(sender) => write!(text, "/{sender}"),
        SocketAddr::V6(_) => write!(text, "/[{}]:{}", flumen_java::host_address(sender.ip()), sender.port()),
    };
    written.expect("writing to memory");
}
