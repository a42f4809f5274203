//! The avro source and sink: Flume's RPC, and the hop between two flumen agents.
//!
//! Every connection begins as Flume's RPC. If the handshake shows flumen at both ends, it goes on as the hop.

mod hop;
mod input;
mod rpc;
mod sink;
mod source;

pub use rpc::binary::Reader;
pub use rpc::events::put_headers;
pub use sink::AvroSink;
pub use source::AvroSource;

use flumen_core::Env;
use flumen_core::limits::KIB;
use std::fmt::Display;
use std::io;
use std::time::Duration;

/// Above this, coding or compressing is worth a change of threads.
const HEAVY_BYTES: usize = 32 * KIB;
/// How much of a peer's text is repeated in a log line.
const MAX_QUOTED_BYTES: usize = 300;

async fn work<T: Send + 'static>(env: &Env, is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_heavy { env.blocking(|_| work()).await } else { work() }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(silent(limit)))
}

fn silent(time: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("it was silent for {} ms", time.as_millis()))
}

/// The peer broke the protocol.
fn invalid(why: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

/// A peer's text, made safe for a log line.
fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(MAX_QUOTED_BYTES)]).replace(char::is_control, " ")
}
