//! The list of every component, and those too small for a crate.

mod sinks;
mod sources;

pub use sinks::logger::EVENT_LOG_MODULE;

use flumen_core::component::{Catalog, Type};

/// Every type that a configuration may name. One behind a feature is also in `flumen-config`'s list of optional types.
pub fn catalog() -> Catalog {
    Catalog {
        sources: [
            Type::source::<flumen_rpc::AvroSource>(),
            Type::source::<flumen_http::HttpSource>(),
            #[cfg(feature = "kafka")]
            Type::source::<flumen_kafka::KafkaSource>(),
            Type::source::<sources::seq::Seq>(),
            Type::source::<flumen_spooldir::Spooldir>(),
            Type::source::<flumen_taildir::Taildir>(),
            Type::source::<flumen_rpc::ThriftSource>(),
        ]
        .into_iter()
        .chain(flumen_lines::types())
        .collect(),
        interceptors: flumen_interceptors::types()
            .into_iter()
            .chain([
                Type::interceptor::<flumen_crypto::Encrypt>(),
                Type::interceptor::<flumen_plugins::JavaInterceptor>(),
            ])
            .collect(),
        channels: vec![
            Type::channel::<flumen_channels::FileChannel>(),
            #[cfg(feature = "kafka")]
            Type::channel::<flumen_kafka::KafkaChannel>(),
            Type::channel::<flumen_channels::MemoryChannel>(),
            flumen_channels::spillable_type(),
        ],
        sinks: [
            Type::sink::<flumen_rpc::AvroSink>(),
            #[cfg(feature = "elasticsearch")]
            Type::sink::<flumen_elasticsearch::ElasticsearchSink>(),
            Type::sink::<flumen_files::FileRoll>(),
            #[cfg(feature = "hbase")]
            Type::sink::<flumen_hbase::HBaseSink>(),
            #[cfg(feature = "hbase")]
            Type::sink::<flumen_hbase::HBase2Sink>(),
            #[cfg(feature = "hbase")]
            Type::sink::<flumen_hbase::AsyncHBaseSink>(),
            #[cfg(feature = "hdfs")]
            Type::sink::<flumen_files::HdfsSink>(),
            Type::sink::<flumen_http::HttpSink>(),
            #[cfg(feature = "kafka")]
            Type::sink::<flumen_kafka::KafkaSink>(),
            #[cfg(feature = "pulsar")]
            Type::sink::<flumen_pulsar::PulsarSink>(),
            Type::sink::<flumen_rpc::ThriftSink>(),
        ]
        .into_iter()
        .chain(sinks::types())
        .collect(),
    }
}
