//! TLS for servers and clients.
//!
//! Reading the settings opens the stores, so that `check` finds their faults. A store that changes afterwards is
//! read again for the next connection.

mod client;
mod global;
mod keys;
mod policy;
mod reload;
mod server;
mod stores;
mod verifier;

pub use client::{Advice, Client, Connector, Trust, copy_of};
pub use global::Global;
pub use keys::{ClientTls, ServerTls};
pub use policy::Policy;
pub use server::linger;
pub use stores::{Origin, Store};

use flumen_core::env::Stream;
use flumen_core::limits::KIB;
use tokio::io::BufReader;

/// How every TLS connection begins.
pub const FIRST_BYTE: u8 = 0x16;

/// A key of the configuration, and what is wrong with it.
pub type Fault = (&'static str, String);

/// rustls asks for 4 KiB at a time, and each would be a system call.
fn buffered(stream: Box<dyn Stream>) -> BufReader<Box<dyn Stream>> {
    BufReader::with_capacity(32 * KIB, stream)
}
