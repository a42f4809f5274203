//! Flume's RPC: the avro and thrift sources and sinks, and the hop between two flumen agents.
//!
//! Every avro connection begins as Flume's RPC. If the handshake shows flumen at both ends, it goes on as the hop.
//! Each of the three protocols has a folder. What their sources share is in `server`, and their sinks in `sender`.

mod avro;
mod collect;
mod hop;
mod input;
mod sender;
mod server;
mod thrift;

pub use avro::{AvroSink, AvroSource};
pub use thrift::{ThriftSink, ThriftSource};

use flumen_core::Env;
use flumen_core::limits::KIB;
use std::fmt::Display;
use std::io;

/// The two calls of Flume's service, in Avro and in Thrift.
const APPEND: &str = "append";
const APPEND_BATCH: &str = "appendBatch";

/// What a call returns.
#[derive(Debug, PartialEq, Eq)]
enum Answer {
    Ok,
    /// No channel took the events.
    Failed,
    /// The text of an exception.
    Error(String),
}

/// Above this, coding or compressing is worth a change of threads.
const HEAVY_BYTES: usize = 32 * KIB;

async fn work<T: Send + 'static>(env: &Env, is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_heavy { env.blocking(|_| work()).await } else { work() }
}

/// The peer broke the protocol.
fn invalid(why: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn stray_reply() -> io::Error {
    invalid("it answered a call that was not made")
}

/// Given the bytes that should begin a call.
fn refuse_tls(bytes: &[u8]) -> io::Result<()> {
    if bytes[0] == flumen_tls::FIRST_BYTE { Err(invalid("it speaks TLS, and this source does not")) } else { Ok(()) }
}

/// Adds the likely cause to the failure of a connection's first call.
fn hinting(error: io::Error, hint: &str) -> io::Error {
    let error = flumen_tls::ClientTls::explain(error);
    io::Error::new(error.kind(), format!("{error} ({hint})"))
}
