//! The components of Flume that flumen does not have, and the nearest way to do each one's job. Also those that
//! only the slim build lacks.

pub struct Lacking {
    kind: &'static str,
    pub title: &'static str,
    /// Its aliases, and the last parts of the names of its classes.
    names: &'static [&'static str],
    pub instead: &'static str,
}

const fn lacks(kind: &'static str, title: &'static str, names: &'static [&'static str], way: &'static str) -> Lacking {
    Lacking { kind, title, names, instead: way }
}

const RELAY_IN: &str = "keep a Flume agent for it, with an avro sink that sends to an avro source here";
const RELAY_OUT: &str = "send through an avro sink to a Flume agent that has it";

const ALL: &[Lacking] = &[
    lacks("source", "JMS", &["jms", "JMSSource"], RELAY_IN),
    lacks(
        "source",
        "Scribe",
        &["ScribeSource"],
        "read the senders' files with taildir, or keep a Flume agent for it that sends to an avro source here",
    ),
    lacks(
        "source",
        "Twitter",
        &["TwitterSource"],
        "run a client that prints a line for each post under an exec source",
    ),
    lacks("source", "legacy Avro", &["AvroLegacySource"], "move the Flume 0.9 senders to an avro source"),
    lacks("source", "legacy Thrift", &["ThriftLegacySource"], "move the Flume 0.9 senders to a thrift source"),
    lacks("channel", "JDBC", &["jdbc", "JdbcChannel"], "let Flume empty it, then use the file channel"),
    lacks("channel", "pseudo-transaction", &["PseudoTxnMemoryChannel"], "use the memory channel"),
    lacks(
        "sink",
        "Hive",
        &["hive", "HiveSink"],
        "let an hdfs sink write into the partition folders of an external table",
    ),
    lacks("sink", "Kudu", &["KuduSink"], RELAY_OUT),
    lacks(
        "sink",
        "Solr",
        &["morphline_solr", "MorphlineSolrSink"],
        "post JSON events to the collection's /update/json/docs address with an http sink",
    ),
    lacks("sink", "morphline", &["MorphlineSink"], RELAY_OUT),
    lacks("sink", "Kite", &["DatasetSink"], "write Avro files with an hdfs sink and serializer = avro_event"),
    lacks("sink", "IRC", &["irc", "IRCSink"], "post to a chat's webhook with an http sink"),
];

pub fn find(kind: &str, value: &str) -> Option<&'static Lacking> {
    let name = value.strip_prefix("org.apache.flume.").and_then(|class| class.rsplit('.').next()).unwrap_or(value);
    ALL.iter().find(|it| it.kind == kind && it.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// The types that a build may leave out: the kind, the Cargo feature, and the names.
const OPTIONAL: &[(&str, &str, &[&str])] = &[
    ("source", "kafka", &["org.apache.flume.source.kafka.KafkaSource"]),
    ("channel", "kafka", &["org.apache.flume.channel.kafka.KafkaChannel"]),
    ("sink", "elasticsearch", &["elasticsearch", "org.apache.flume.sink.elasticsearch.ElasticSearchSink"]),
    ("sink", "hbase", &["hbase", "org.apache.flume.sink.hbase.HBaseSink"]),
    ("sink", "hbase", &["hbase2", "org.apache.flume.sink.hbase2.HBase2Sink"]),
    ("sink", "hbase", &["asynchbase", "org.apache.flume.sink.hbase.AsyncHBaseSink"]),
    ("sink", "hdfs", &["hdfs", "org.apache.flume.sink.hdfs.HDFSEventSink"]),
    ("sink", "kafka", &["org.apache.flume.sink.kafka.KafkaSink"]),
    ("sink", "pulsar", &["pulsar", "org.apache.flume.sink.pulsar.PulsarSink"]),
];

/// The feature that would bring a type which is not in this build.
pub fn feature(kind: &str, value: &str) -> Option<&'static str> {
    let is_named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(value));
    OPTIONAL.iter().find(|it| it.0 == kind && is_named(it.2)).map(|it| it.1)
}

/// What to do in place of a user's own class, where there is more to say than the list of types.
pub fn instead_of_class(kind: &str) -> Option<String> {
    Some(match kind {
        "source" => format!("{RELAY_IN}, or write it in Rust (docs/extending.md)"),
        "sink" => format!("{RELAY_OUT}, or write it in Rust (docs/extending.md)"),
        "selector" => "let an interceptor set a header, and route by it with the multiplexing selector".into(),
        "config filter" => "let a command print the value, and run it with the external filter".into(),
        _ => return None,
    })
}
