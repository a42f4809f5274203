//! The Pulsar sink, with the keys of StreamNative's plug-in for Flume, and a producer for Pulsar's binary protocol.
//!
//! `cluster` finds the broker of each partition, `link` talks to one broker, and `producer` packs events into entries
//! and sends them without waiting. A checkpoint waits for their receipts.

mod cluster;
mod link;
mod producer;
mod settings;
mod sink;
mod wire;

pub use settings::PulsarSink;
