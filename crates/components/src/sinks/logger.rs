//! Shows events in the agent's own log.

use async_trait::async_trait;
use flumen_core::component::{Context, Delivery, Describe, Notebook, SetAside, Sink, SinkSettings};
use flumen_core::settings::{Check, Lenient};
use flumen_core::{Batch, Result, settings};
use std::fmt::{self, Display};
use std::sync::Arc;

/// Each log line from this module is an event, so the log must not fold those that repeat.
pub const EVENT_LOG_MODULE: &str = module_path!();

/// The hexadecimal part of a line is padded to this many bytes.
const COLUMNS: usize = 16;

settings! {
    /// Writes each event to the agent's log at level `info`: its headers, and the start of its body in hexadecimal and
    /// as text.
    pub struct Logger as "logger" | "org.apache.flume.sink.LoggerSink" {
        /// How much of each body to show.
        most_bytes: Lenient<u64> = "maxBytesToLog" or "16",
    }
}

impl Check for Logger {}
impl Describe for Logger {}

#[async_trait]
impl SinkSettings for Logger {
    async fn start(&self, context: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(LoggerSink { most_bytes: self.most_bytes.0.try_into().unwrap_or(usize::MAX), context }))
    }
}

struct LoggerSink {
    most_bytes: usize,
    context: Context,
}

#[async_trait]
impl Sink for LoggerSink {
    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        for delivery in deliveries {
            let batch = delivery.unpack(&self.context.env, aside).await;
            let events = 0..batch.len();
            let (stats, most_bytes) = (self.context.stats.clone(), self.most_bytes);
            let show = move |event| log::info!(target: stats.label(), "{}", Line { batch: &batch, event, most_bytes });
            self.context.env.blocking(|_| events.for_each(show)).await;
        }
        Ok(())
    }
}

/// An event as Flume shows it. The log escapes whatever control characters its headers hold.
struct Line<'a> {
    batch: &'a Batch,
    event: usize,
    most_bytes: usize,
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Event: { headers:{")?;
        for (at, (name, value)) in self.batch.headers(self.event).enumerate() {
            write!(f, "{}{name}={value}", if at == 0 { "" } else { ", " })?;
        }
        f.write_str("} body:")?;
        let body = self.batch.body(self.event);
        let shown = &body[..body.len().min(self.most_bytes)];
        if !shown.is_empty() {
            let digit = |half: u8| b"0123456789ABCDEF"[usize::from(half)];
            let mut text = Vec::with_capacity(4 * shown.len().max(COLUMNS) + 1);
            shown.iter().for_each(|byte| text.extend([b' ', digit(byte / 16), digit(byte % 16)]));
            text.resize(3 * shown.len().max(COLUMNS) + 1, b' ');
            text.extend(shown.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte } else { b'.' }));
            f.write_str(str::from_utf8(&text).expect("it is ASCII"))?;
        }
        f.write_str(" }")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(body: &[u8], headers: &[(&str, &str)], most_bytes: usize) -> String {
        let batch = Batch::from_bodies([body]).with_shared_headers(headers.iter().copied().collect());
        Line { batch: &batch, event: 0, most_bytes }.to_string()
    }

    #[test]
    fn lines_are_flumes() {
        let hello = "Event: { headers:{} body: 68 65 6C 6C 6F                                  hello }";
        assert_eq!(line(b"hello", &[], 16), hello);
        assert_eq!(line(b"", &[("k", "v"), ("k2", "v2")], 16), "Event: { headers:{k=v, k2=v2} body: }");
    }

    #[test]
    fn the_body_is_cut_at_the_limit_and_stays_on_one_line() {
        let body = b"\x1b[2J\n\xff0123456789abcdef";
        assert!(line(body, &[], 16).ends_with(" 38 39 .[2J..0123456789 }"));
        assert!(line(body, &[], 18).ends_with(" 39 61 62 .[2J..0123456789ab }"));
    }
}
