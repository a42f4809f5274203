//! Sources whose senders cannot replay: netcat, syslog, exec and stress.
//!
//! Each is a [`pump::Feed`] of batches, which the pump offers and sees confirmed. [`stream`] is the feed of a connection
//! or a pipe, and [`udp`] that of datagrams. A protocol only says how bytes become events.

mod exec;
mod netcat;
mod pump;
mod replies;
mod stream;
mod stress;
mod syslog;
mod udp;

use flumen_core::Result;
use flumen_core::component::{SourceSettings, Type};

pub fn types() -> [Type<dyn SourceSettings>; 7] {
    [
        Type::source::<exec::Exec>(),
        Type::source::<syslog::MultiportSyslogTcp>(),
        Type::source::<netcat::Netcat>(),
        Type::source::<netcat::NetcatUdp>(),
        Type::source::<stress::Stress>(),
        Type::source::<syslog::SyslogTcp>(),
        Type::source::<syslog::SyslogUdp>(),
    ]
}

/// Stands for a host that is not set. On Linux it takes IPv4 senders too.
const EVERY_ADDRESS: &str = "::";

fn host_or_every(host: &Option<String>) -> String {
    host.as_deref().unwrap_or(EVERY_ADDRESS).into()
}

/// Without a host it listens on every address, as Java does, whether or not the machine has IPv6.
async fn listen<T, Opened: Future<Output = Result<T>>>(
    host: &Option<String>,
    open: impl Fn(String) -> Opened,
) -> Result<T> {
    match open(host_or_every(host)).await {
        Err(_) if host.is_none() && !std::path::Path::new("/proc/net/if_inet6").exists() => {
            open("0.0.0.0".into()).await
        }
        result => result,
    }
}

#[cfg(test)]
mod testing;
