//! The Kafka source, sink and channel.

mod channel;
mod reader;
mod sink;
mod source;

pub use channel::KafkaChannel;
pub use sink::KafkaSink;
pub use source::KafkaSource;
