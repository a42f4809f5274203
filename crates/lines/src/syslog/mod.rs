//! The three syslog sources. Flume has two parsers for them, whose headers differ: see [`Dialect`].

mod client;
mod custom;
mod events;
mod frames;
mod header;
mod settings;
mod tcp;
mod time;
mod udp;

pub use settings::AsciiBased;
pub use tcp::{MultiportSyslogTcp, SyslogTcp};
pub use udp::SyslogUdp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// Of syslogtcp and syslogudp.
    Plain,
    Multiport,
}

#[cfg(test)]
mod tests;
