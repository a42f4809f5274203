//! Each target is a function that makes its seeds, one that checks an input, and a line here.

mod configuration;
mod fields;
mod flume_channel;
mod formats;
mod interceptors;
mod java;
mod keys;
mod replies;
mod rpc;
mod stored;
mod text_sources;

use crate::Target;

pub const TARGETS: &[Target] = &[
    Target::new("properties", configuration::properties_seeds, configuration::properties),
    Target::new("configuration", configuration::seeds, configuration::check),
    Target::new("path_template", configuration::template_seeds, configuration::path_template),
    Target::new("avro_source", rpc::avro_source_seeds, rpc::avro_source),
    Target::new("thrift_source", rpc::thrift_source_seeds, rpc::thrift_source),
    Target::new("hop_source", rpc::hop_source_seeds, rpc::hop_source).unpacking(),
    Target::new("rpc_sinks", rpc::sink_seeds, rpc::sinks),
    Target::new("syslog", text_sources::syslog_seeds, text_sources::syslog),
    Target::new("http_json", text_sources::http_json_seeds, text_sources::http_json),
    Target::new("http_and_netcat", text_sources::other_seeds, text_sources::others),
    Target::new("packed_batch", formats::packed_seeds, formats::packed_batch).unpacking(),
    Target::new("avro_schema", formats::schema_seeds, formats::avro_schema),
    Target::new("output_file", formats::file_seeds, formats::output_file).unpacking(),
    Target::new("kafka_records", formats::kafka_seeds, formats::kafka_records).unpacking(),
    Target::new("file_channel", stored::channel_seeds, stored::file_channel).unpacking(),
    Target::new("flume_channel", flume_channel::seeds, stored::file_channel),
    Target::new("dead_letters", stored::letter_seeds, stored::dead_letters).unpacking(),
    Target::new("positions", stored::position_seeds, stored::positions).unpacking(),
    Target::new("key_store", keys::store_seeds, keys::key_store),
    Target::new("sealed", keys::sealed_seeds, keys::sealed),
    Target::new("json", fields::json_seeds, fields::json),
    Target::new("columns", fields::column_seeds, fields::columns),
    Target::new("interceptors", interceptors::seeds, interceptors::check).unpacking(),
    Target::new("java_pattern", java::pattern_seeds, java::pattern).unpacking(),
    Target::new("java_date", java::date_seeds, java::date),
    Target::new("charset", java::charset_seeds, java::charset),
    Target::new("zookeeper", replies::zookeeper_seeds, replies::zookeeper),
    Target::new("hbase", replies::hbase_seeds, replies::hbase),
    Target::new("pulsar", replies::pulsar_seeds, replies::pulsar),
    Target::new("elasticsearch", replies::elasticsearch_seeds, replies::elasticsearch),
];
