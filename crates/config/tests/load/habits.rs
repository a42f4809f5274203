//! What people really write: keys that Flume ignores, types that flumen lacks, and files as editors save them.

use super::{AVRO_SOURCE, FLOW, HDFS_SINK, TAILDIR, changed, expect};
use flumen_config::{Diagnostic, Loaded, flows, load};

const KAFKA_SINK: &str = "a1.sinks.k1.type = org.apache.flume.sink.kafka.KafkaSink; \
    a1.sinks.k1.kafka.bootstrap.servers = far:9092; a1.sinks.k1.kafka.topic = out";
const KAFKA_SOURCE: &str = "a1.sources.r1.type = org.apache.flume.source.kafka.KafkaSource; \
    a1.sources.r1.kafka.bootstrap.servers = far:9092; a1.sources.r1.kafka.topics = in, in2";
const KAFKA_CHANNEL: &str = "a1.channels.c1.type = org.apache.flume.channel.kafka.KafkaChannel; \
    a1.channels.c1.kafka.bootstrap.servers = far:9092";
const SYSLOG: &str = "a1.sources.r1.type = syslogudp; a1.sources.r1.port = 514";
const SPOOLDIR: &str = "a1.sources.r1.type = spoolDir; a1.sources.r1.spoolDir = /tmp";
const FILE_ROLL: &str = "a1.sinks.k1.type = FILE_ROLL; a1.sinks.k1.sink.directory = /tmp";
const MEMORY: &str = "a1.channels.c1.type = memory";

#[test]
fn each_key_that_flume_ignores_draws_one_warning_and_a_hint_where_there_is_one() {
    let mut wrong = Vec::new();
    for (component, key, meant) in [
        (KAFKA_SINK, "kafka.flumeBatchSize", "flumeBatchSize"),
        (KAFKA_SINK, "producer.acks", "kafka.producer.acks"),
        (KAFKA_SINK, "producer.compression.type", "kafka.producer.compression.type"),
        (KAFKA_SINK, "producer.type", ""),
        (KAFKA_SINK, "kafka.topic.metadata.refresh.interval.ms", ""),
        (KAFKA_SINK, "metadata.broker.list", "kafka.bootstrap.servers"),
        (KAFKA_SINK, "custom.topic.name", "kafka.topic"),
        (KAFKA_SOURCE, "kafka.consumer.timeout.ms", ""),
        (KAFKA_SOURCE, "kafka.group.id", "kafka.consumer.group.id"),
        (KAFKA_SOURCE, "channels.selector.type", "selector.type"),
        (KAFKA_CHANNEL, "capacity", ""),
        (KAFKA_CHANNEL, "transactionCapacity", ""),
        (KAFKA_CHANNEL, "auto.offset.reset", "kafka.consumer.auto.offset.reset"),
        (KAFKA_CHANNEL, "bootstrap.servers", "kafka.bootstrap.servers"),
        (KAFKA_CHANNEL, "generateKeytabFor", ""),
        (SYSLOG, "bind", "host"),
        (FILE_ROLL, "batchSize", "sink.batchSize"),
        (FILE_ROLL, "hdfs.path", "sink.directory"),
        ("a1.channels.c1.type = file", "keepAlive", "keep-alive"),
        (MEMORY, "threads", ""),
        (MEMORY, "kafka.producer.sasl.mechanism", ""),
        (HDFS_SINK, "hdfs.replication", "hdfs.minBlockReplicas"),
        (SPOOLDIR, "batchsize", "batchSize"),
        (SPOOLDIR, "charset.default", "inputCharset"),
        (AVRO_SOURCE, "batchSize", ""),
        ("a1.sources.r1.type = http; a1.sources.r1.port = 80", "deserializer.schemaType", ""),
    ] {
        let key = format!("{}.{key}", component.split_once(".type").unwrap().0);
        let Loaded { plan, diagnostics } = changed(&[component, &format!("{key} = 5")]);
        let found: Vec<_> = diagnostics.iter().filter(|it| it.key == key).collect();
        let hint = |it: &Diagnostic| it.fix.strip_prefix("did you mean ").unwrap_or_default().replace('?', "");
        if plan.is_none() || !matches!(found[..], [it] if it.message.contains("ignored") && hint(it) == meant) {
            wrong.push((key, diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn half_of_a_flow_around_a_kafka_channel_draws_no_warning() {
    expect(&[TAILDIR, KAFKA_CHANNEL, "-a1.sinks; -a1.sinks.k1.type; -a1.sinks.k1.channel"], &[]);
    expect(&[KAFKA_CHANNEL, "-a1.sources; -a1.sources.r1.type; -a1.sources.r1.channels"], &[]);
}

#[test]
fn a_batch_size_that_only_flume_needs_is_still_compared_with_the_channel() {
    let warning = "line 11: warning: a1.sources.r1.batchSize: is above c1's transactionCapacity of 100";
    expect(&[KAFKA_SOURCE, "a1.sources.r1.batchSize = 5000"], &[warning]);
}

#[test]
fn leftovers_and_half_written_keys_are_explained() {
    let unnamed = "line 9: warning: a1.channels.topic: is ignored; keys look like a1.channels.<name>.topic";
    expect(&["a1.channels.topic = x"], &[unnamed]);
    let two = super::of_source("interceptors = i1; interceptors.i1.type = host; interceptors.i2.type = timestamp");
    assert_eq!(changed(&[&two]).diagnostics[0].fix, "list it there, or remove the key");
}

#[test]
fn a_type_that_flumen_lacks_is_named_with_another_way() {
    for (key, value, name, way) in [
        ("sources.r1", "JMS", "Flume's JMS source", "avro source"),
        ("sources.r1", "org.apache.flume.source.scribe.ScribeSource", "Flume's Scribe source", "taildir"),
        ("sources.r1", "org.apache.flume.source.twitter.TwitterSource", "Flume's Twitter source", "exec"),
        ("sources.r1", "org.apache.flume.source.avroLegacy.AvroLegacySource", "Flume's legacy Avro source", "avro"),
        ("sources.r1", "com.example.QueueSource", "the Java class com.example.QueueSource", "Rust"),
        ("channels.c1", "jdbc", "Flume's JDBC channel", "file channel"),
        ("sinks.k1", "hive", "Flume's Hive sink", "hdfs sink"),
        ("sinks.k1", "org.apache.flume.sink.kudu.KuduSink", "Flume's Kudu sink", "avro sink"),
        ("sinks.k1", "org.apache.flume.sink.solr.morphline.MorphlineSolrSink", "Flume's Solr sink", "http sink"),
        ("sinks.k1", "com.example.QueueSink", "the Java class com.example.QueueSink", "Rust"),
    ] {
        let Loaded { diagnostics, .. } = changed(&[&format!("a1.{key}.type = {value}; a1.{key}.own-key = 1")]);
        let is_right = |it: &Diagnostic| it.is_error() && it.message.contains(name) && it.fix.contains(way);
        assert!(matches!(&diagnostics[..], [it] if is_right(it)), "{diagnostics:#?}");
    }
}

#[test]
fn a_type_that_the_slim_build_leaves_out_is_named_with_its_package() {
    let full = flumen_components::catalog();
    let sources = full.sources.iter().map(|it| ("sources.r1", it.spec));
    let channels = full.channels.iter().map(|it| ("channels.c1", it.spec));
    let all = sources.chain(channels).chain(full.sinks.iter().map(|it| ("sinks.k1", it.spec)));
    let features = ["elasticsearch", "hbase", "hdfs", "kafka", "pulsar"];
    let optional: Vec<_> = all.filter(|(_, spec)| features.iter().any(|it| spec.alias.contains(it))).collect();
    assert_eq!(optional.len(), 9);
    for (key, spec) in optional {
        for name in spec.classes.iter().chain([&spec.alias]) {
            let text = format!("{FLOW}a1.{key}.type = {name}\n");
            let found = load(text.as_bytes(), "a1", &Default::default(), &Default::default()).diagnostics;
            let is_right = |it: &Diagnostic| it.message.contains("leaves out") && it.fix.contains("package flumen,");
            assert!(found.iter().any(is_right), "{name}: {found:#?}");
        }
    }
}

#[test]
fn the_keys_of_a_class_that_cannot_run_draw_no_warning() {
    let keys = super::of_source("deserializer = com.example.Xml$Builder; deserializer.endTag = </record>");
    expect(&[SPOOLDIR, &keys], &["line 10: error: a1.sources.r1.deserializer: "]);
}

#[test]
fn a_file_gives_the_same_however_it_was_saved() {
    // In GBK, the second byte of the last character is a backslash.
    let clean = format!("# 配置誠\n{FLOW}! 通道誠\na1.channels.c1.colour = \\\n    red\n");
    assert!(encoding_rs::GBK.encode("誠").0.ends_with(b"\\"));
    let verdict = |text: &[u8]| {
        let Loaded { plan, diagnostics } = load(text, "a1", &flumen_components::catalog(), &Default::default());
        (plan.map(|plan| flows(&plan).remove(0).route), diagnostics)
    };
    let expected = verdict(clean.as_bytes());
    assert!(expected.0.is_some() && matches!(&expected.1[..], [it] if it.line == 11), "{expected:?}");

    let windows = clean.replace('\n', "\r\n");
    for saved in [
        format!("\u{feff}{windows}").into_bytes(),
        format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        encoding_rs::GBK.encode(&windows).0.into(),
        encoding_rs::GBK.encode(&clean).0.into(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace("1\n", "1 \t\n").replace(" = ", "=").trim_end().into(),
    ] {
        assert_eq!(verdict(&saved), expected, "{}", String::from_utf8_lossy(&saved));
    }
}
