//! TLS for servers and clients, `ipFilter`, and the ports that sources listen on.
//!
//! Reading the settings opens the stores, so that `check` finds their faults. A store that changes afterwards is
//! read again for the next connection.

mod client;
mod filter;
mod keys;
mod policy;
mod ports;
mod reload;
mod server;
mod stores;
mod verifier;

pub use client::{Advice, Client, Connector, Trust};
pub use filter::IpFilter;
pub use keys::{ClientKeys, ClientTls, Global, ServerTls};
pub use policy::Policy;
pub use ports::{Connection, Ports};
pub use stores::{Origin, Store};

/// How every TLS connection begins.
pub const FIRST_BYTE: u8 = 0x16;

/// A key of the configuration, and what is wrong with it.
pub type Fault = (&'static str, String);
