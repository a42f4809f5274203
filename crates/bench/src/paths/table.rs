//! The rows.

use super::limit::{Codec, Limit};
use super::row::{Events, Output, Row, Source, System, Tier, Timed, row};
use super::verdict::Target;
use super::wire;
use super::{expect, expect::REGEX, forms};
use crate::input::Text;

const FILE: &str = "c1.type = file; c1.checkpointDir = @dir/checkpoint; c1.dataDirs = @dir/data; c1.capacity = 1000000";
const TWO_OUTPUTS: &str = "channels = c1 c2; r1.channels = c1 c2; sinks = k1 k2; k2.channel = c2; \
    k2.sink.directory = @out/1";
const TWO_SINKS: &str = "sinks = k1 k2; k2.sink.pathManager.prefix = second; sinkgroups = g1; g1.sinks = k1 k2";
const HDFS_SINK: &str = "k1.type = hdfs; k1.hdfs.path = file://@out/0; k1.hdfs.useRawLocalFileSystem = true; \
    k1.hdfs.fileType = DataStream; k1.hdfs.rollInterval = 0; k1.hdfs.rollCount = 0; k1.hdfs.rollSize = 536870912";
const INTO_HDFS: &str = "k1.hdfs.path = @hdfs/%Y%m%d; k1.hdfs.useLocalTimeStamp = true";
const AS_IT_IS: &str = "k1.sink.serializer.appendNewline = false";
const DEFLATE: &str = "k1.compression-type = deflate";

pub fn groups() -> Vec<(&'static str, Vec<Row>)> {
    vec![
        ("headline", headline()),
        ("syslog", syslog()),
        ("kafka", kafka()),
        ("sources", sources()),
        ("file-forms", file_forms()),
        ("channels", channels()),
        ("interceptors", interceptors()),
        ("built-ins", built_ins()),
        ("selectors", selectors()),
        ("formats", formats()),
        ("sinks", sinks()),
        ("with-flume", with_flume()),
        ("commands", commands()),
        ("inputs", inputs()),
        ("quiet", quiet()),
        ("scale", scale()),
    ]
}

fn headline() -> Vec<Row> {
    let faster = |times, or_of_limit, cpu| Target::Faster { times, or_of_limit, cpu };
    vec![
        row("memory").peers("memory").target(faster(2.0, Some(0.8), Some(1.0 / 3.0))),
        row("file").keys(FILE).peers("file").target(faster(2.0, Some(0.4), None)),
        two_tiers("two-tiers").peers("two-tiers").target(faster(5.0, None, Some(1.0 / 6.0))),
        row("routed")
            .keys(&format!("i1.type = regex_extractor; i1.regex = {REGEX}; i1.serializers = a b c"))
            .keys("i1.serializers.a.name = client; i1.serializers.b.name = method; i1.serializers.c.name = status")
            .keys("r1.selector.type = multiplexing; r1.selector.header = method")
            .keys(&format!("r1.selector.mapping.GET = c1; r1.selector.default = c2; {TWO_OUTPUTS}"))
            .expect(expect::routed)
            .unordered()
            .peers("routed")
            .target(faster(2.0, None, Some(0.5))),
        main_job("main").flumes(&[System::FlumeAsWritten, System::Flume]).limit(Limit::Put).target(Target::MainJob),
    ]
}

fn two_tiers(name: &str) -> Row {
    row(name).collectors(1, DEFLATE).keys(FILE)
}

/// The flow of examples/collector.conf and examples/aggregator.conf, dated by the aggregator's clock.
fn main_job(name: &str) -> Row {
    let collector = "r1.fileHeader = true; r1.batchSize = 100; c1.transactionCapacity = 5000; k1.batch-size = 500";
    let aggregator = "r1.threads = 10; c1.transactionCapacity = 10000; k1.hdfs.rollInterval = 3600";
    let job = row(name).collectors(3, &format!("{collector}; {DEFLATE}")).keys(FILE).keys(HDFS_SINK).keys(INTO_HDFS);
    Row { most: 1600, ..job.keys(aggregator).output(Output::Hdfs) }
}

fn syslog() -> Vec<Row> {
    vec![
        row("syslogtcp").source(Source::SyslogTcp).peers("syslog-tcp"),
        row("syslogudp").source(Source::SyslogUdp).peers("syslog-udp").unordered(),
        row("multiport_syslogtcp").source(Source::MultiportSyslog),
    ]
}

fn kafka() -> Vec<Row> {
    let sink = "k1.type = org.apache.flume.sink.kafka.KafkaSink; k1.kafka.bootstrap.servers = @kafka; \
        k1.kafka.topic = @topic; k1.kafka.producer.acks = all; k1.kafka.producer.linger.ms = 5; \
        k1.kafka.producer.batch.size = 262144";
    let channel = "c1.type = org.apache.flume.channel.kafka.KafkaChannel; c1.kafka.topic = @topic; \
        c1.kafka.bootstrap.servers = @kafka; c1.parseAsFlumeEvent = false";
    let to_kafka = |name: &str| row(name).keys(sink).output(Output::Kafka);
    let from_kafka = |name: &str| row(name).source(Source::Kafka).unordered().most(260);
    let drained = |name| row(name).keys(channel).keys("c1.kafka.consumer.group.id = @topic").unordered().most(520);
    let codecs = [("gzip", Codec::Deflate), ("snappy", Codec::Snappy), ("lz4", Codec::Lz4), ("zstd", Codec::Zstd)];
    let compressed = codecs.map(|(name, codec)| {
        let key = format!("k1.kafka.producer.compression.type = {name}");
        let reading = Row { topic_codec: name, ..from_kafka(&format!("kafka-source-{name}")) };
        [to_kafka(&format!("kafka-sink-{name}")).keys(&key).limit(Limit::Codec(codec)), reading]
    });
    let plain = [
        to_kafka("kafka-sink").peers("kafka-sink"),
        from_kafka("kafka-source").peers("kafka-source"),
        to_kafka("kafka-sink-events").keys("k1.useFlumeEventFormat = true").expect(expect::flume_event),
        from_kafka("kafka-source-events").keys("r1.useFlumeEventFormat = true").form(forms::flume_events),
        row("kafka-channel").keys(channel).keys("sinks =").output(Output::Kafka),
        drained("kafka-channel-drained"),
        drained("kafka-channel-events").keys("c1.parseAsFlumeEvent = true"),
        (from_kafka("kafka-hdfs").keys(FILE).keys(HDFS_SINK).keys(INTO_HDFS))
            .keys("k1.hdfs.fileType = CompressedStream; k1.hdfs.codeC = gzip")
            .output(Output::Hdfs)
            .limit(Limit::Codec(Codec::Deflate)),
    ];
    plain.into_iter().chain(compressed.into_iter().flatten()).collect()
}

fn sources() -> Vec<Row> {
    let posted = |name| row(name).source(Source::HttpText).keys("r1.handler.mandatoryParameters = host");
    vec![
        row("spooldir").source(Source::Spooldir),
        row("exec").source(Source::Exec),
        row("netcat").source(Source::Netcat),
        row("netcatudp").source(Source::NetcatUdp).unordered(),
        row("http-source").source(Source::Http),
        posted("http-blob").keys("r1.handler = org.apache.flume.source.http.BLOBHandler").keys(AS_IT_IS),
        posted("http-lines")
            .keys("r1.handler = lines")
            .or_for_flume(posted("").keys("r1.handler = bench.LinesHandler")),
        row("thrift-source").source(Source::Thrift),
        row("avro-source").source(Source::Avro(Events::Bare)),
        row("stress").source(Source::Stress).text(Text::Stress),
        row("seq").source(Source::Seq).text(Text::Numbers).most(40),
    ]
}

fn file_forms() -> Vec<Row> {
    let spooled = |name| row(name).source(Source::Spooldir);
    let gbk = |row: Row| row.text(Text::Chinese).form(forms::gbk).keys("r1.inputCharset = GBK").most(260);
    let utf16 = |row: Row| row.text(Text::Chinese).form(forms::utf16).keys("r1.inputCharset = UTF-16").most(260);
    let gzipped = |row: Row| row.form(wire::gzip).most(260);
    let blobs = |name, package| {
        (spooled(name).keys(&format!("r1.deserializer = {package}.BlobDeserializer$Builder")))
            .keys("r1.deserializer.maxBlobLength = 250000")
            .keys(AS_IT_IS)
    };
    vec![
        row("taildir-offsets").keys("r1.byteOffsetHeader = true"),
        gbk(row("taildir-gbk")).or_for_flume(gbk(row("")).keys("i1.type = bench.GbkInterceptor")),
        utf16(row("taildir-utf16")).or_for_flume(row("")),
        gzipped(row("taildir-gzip")).keys("r1.filegroups.f1 = @dir/logs/.*gz").or_for_flume(row("")),
        row("multiline").keys(r"r1.multiline.startPattern = ^\\d+\\.\\d[01]\\.").or_for_flume(row("")),
        row("containerd").keys("r1.format = container").form(forms::cri).or_for_flume(row("")),
        row("docker")
            .keys("r1.format = container")
            .form(forms::docker)
            .or_for_flume(row("").form(forms::docker).keys("i1.type = bench.DockerInterceptor")),
        gbk(spooled("spooldir-gbk")),
        utf16(spooled("spooldir-utf16")),
        gzipped(spooled("spooldir-gzip")).or_for_flume(spooled("")),
        spooled("spooldir-avro").keys("r1.deserializer = AVRO").form(forms::avro),
        blobs("spooldir-blob", "org.apache.flume.sink.solr.morphline").or_for_flume(blobs("", "bench")),
    ]
}

fn channels() -> Vec<Row> {
    let encrypted = "c1.encryption.keyProvider = JCEKSFILE; c1.encryption.activeKey = key-0; \
        c1.encryption.cipherProvider = AESCTRNOPADDING; c1.encryption.keyProvider.keys = key-0; \
        c1.encryption.keyProvider.keyStoreFile = @keys/channel.jceks; \
        c1.encryption.keyProvider.keyStorePasswordFile = @keys/password";
    let defaults = "r1.batchSize = 100; k1.sink.batchSize = 100";
    let as_written = |name| row(name).keys(defaults).flumes(&[System::FlumeAsWritten]);
    vec![
        row("encrypted").keys(FILE).keys(encrypted),
        (row("encrypted-sm4").keys(FILE).keys(encrypted).keys("c1.encryption.cipherProvider = SM4-GCM").most(260))
            .or_for_flume(row("").keys(FILE)),
        row("spillable").keys(FILE).keys("c1.type = SPILLABLEMEMORY; c1.memoryCapacity = 100000; c1.capacity ="),
        as_written("memory-defaults").keys("c1.capacity = 100; c1.transactionCapacity = 100"),
        as_written("file-defaults").keys(FILE).keys("c1.transactionCapacity = 10000"),
    ]
}

fn intercepted(kind: &str, keys: &str) -> Row {
    row(kind).keys(&format!("i1.type = {kind}; {keys}"))
}

fn interceptors() -> Vec<Row> {
    let time = "i1.serializers = t; i1.serializers.t.name = timestamp; i1.serializers.t.pattern = dd/MMM/yyyy:HH:mm:ss; \
        i1.serializers.t.type = org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer";
    let with_headers = |row: Row| row.source(Source::Avro(Events::TenHeaders));
    vec![
        intercepted("timestamp", ""),
        intercepted("host", ""),
        intercepted("static", ""),
        row("uuid")
            .keys("i1.type = org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder")
            .or_for_flume(row("")),
        with_headers(intercepted("remove_header", "i1.matching = [a-e]")),
        intercepted("regex_filter", r#"i1.regex = "(POST|PUT|DELETE)\\s; i1.excludeEvents = true"#)
            .expect(expect::gets),
        intercepted("regex_extractor", r"i1.regex = \\[(\\S+)").keys(time),
        intercepted(
            "search_replace",
            r"i1.searchPattern = ^(\\d+\\.\\d+)\\.\\d+\\.\\d+; i1.replaceString = $1.xxx.xxx",
        )
        .expect(expect::masked_address),
        row("java").keys("i1.type = bench.LengthInterceptor"),
    ]
}

fn built_ins() -> Vec<Row> {
    let unpacking = [
        intercepted("split", "").source(Source::Avro(Events::OneBlock)),
        intercepted("decompress", "i2.type = split").source(Source::Avro(Events::OneGzipFile)).most(260),
    ];
    let others = [
        intercepted("columns", r#"i1.delimiter = "; i1.select = 2 1 7; i1.outputDelimiter = tab"#)
            .expect(expect::columns),
        intercepted("json", "i1.headers.level = level; i1.headers.id = id").text(Text::Json),
        intercepted("event_time", "i1.field = time; i1.format = iso8601").text(Text::Json),
        intercepted("route", "i1.toHeader = to; i1.rules = get; i1.rules.get.contains = \"GET; i1.default = other"),
        intercepted("template", r#"i1.body = {"line":%{$|json}}"#).expect(expect::as_json),
        row("lookup")
            .keys("i1.type = columns; i1.delimiter = space; i1.headers.client = 1")
            .keys("i2.type = lookup; i2.file = @clients; i2.header = client; i2.keyColumn = client")
            .keys("i2.headers.city = city"),
        intercepted("rate_limit", "i1.eventsPerSecond = 1000000000"),
    ];
    let unpacking = unpacking.map(|it| it.or_for_flume(row("").source(Source::Avro(Events::Bare))));
    let encrypt = encrypting("encrypt").or_for_flume(encrypting("").keys("i1.type = EncryptInterceptor$Builder"));
    let sm4 = encrypting("encrypt-sm4").keys("i1.algorithm = SM4-GCM").no_flume().limit(Limit::Sm4);
    unpacking.into_iter().chain(others.map(|it| it.or_for_flume(row("")))).chain([encrypt, sm4]).collect()
}

fn encrypting(name: &str) -> Row {
    row(name).keys("i1.type = encrypt; i1.keyFile = @key").output(Output::Encrypted)
}

fn selectors() -> Vec<Row> {
    let balanced = "r1.selector.type = load_balancing; k2.sink.directory = @out/0; k2.sink.pathManager.prefix = second";
    let failover = "g1.processor.type = failover; g1.processor.priority.k1 = 2; g1.processor.priority.k2 = 1";
    vec![
        row("replicating").keys(TWO_OUTPUTS).expect(expect::twice).unordered().most(520),
        row("load_balancing").keys(TWO_OUTPUTS).keys(balanced).unordered().or_for_flume(row("")),
        row("failover").keys(TWO_SINKS).keys(failover),
        row("load_balance").keys(TWO_SINKS).keys("g1.processor.type = load_balance").unordered(),
    ]
}

fn formats() -> Vec<Row> {
    let hdfs = |name: &str, keys: &str| row(name).keys(HDFS_SINK).keys(keys);
    let for_java = |name: &str, folder, keys: &str| {
        hdfs(name, keys).keys(&format!("k1.hdfs.path = file://@out/{folder}")).output(Output::Java(folder))
    };
    let compressed = |name| format!("k1.hdfs.fileType = CompressedStream; k1.hdfs.codeC = {name}");
    let program = |name, codec| hdfs(name, &compressed(name)).output(Output::Program(name)).limit(Limit::Codec(codec));
    let hadoop = |name, codec| for_java(name, "text", &compressed(name)).limit(Limit::Codec(codec));
    let sequence = |name, keys| for_java(name, "sequence", &format!("k1.hdfs.fileType = SequenceFile; {keys}"));
    let avro = |name, codec| {
        let keys = format!("k1.serializer = avro_event; k1.serializer.compressionCodec = {name}");
        for_java(&format!("avro-{name}"), "avro", &keys).limit(Limit::Codec(codec))
    };
    let bodies = "k1.serializer = org.apache.flume.sink.hdfs.AvroEventSerializer$Builder; \
        k1.serializer.schemaURL = file://@schema";
    vec![
        hdfs("text", ""),
        sequence("sequence", ""),
        sequence("sequence-gzip", "k1.hdfs.codeC = gzip").limit(Limit::Codec(Codec::Deflate)),
        program("gzip", Codec::Deflate),
        program("bzip2", Codec::Bzip2),
        hadoop("deflate", Codec::Deflate),
        hadoop("snappy", Codec::Snappy),
        hadoop("lz4", Codec::Lz4),
        // For these, Flume needs native libraries.
        program("zstd", Codec::Zstd).or_for_flume(hdfs("", "")),
        program("lzop", Codec::Lzo).or_for_flume(hdfs("", "")),
        program("lzo", Codec::Lzo).output(Output::Lzo).or_for_flume(hdfs("", "")),
        for_java("avro-event", "avro", "k1.serializer = avro_event"),
        for_java("avro-bodies", "avro", bodies),
        avro("deflate", Codec::Deflate),
        avro("snappy", Codec::Snappy),
        avro("bzip2", Codec::Bzip2),
        avro("xz", Codec::Xz),
        avro("zstandard", Codec::Zstd).or_for_flume(for_java("", "avro", "k1.serializer = avro_event")),
    ]
}

fn sinks() -> Vec<Row> {
    let trust = "k1.ssl = true; k1.truststore = @keys/trust.jks; k1.truststore-password = password";
    let serve = "r1.ssl = true; r1.keystore = @keys/server.p12; r1.keystore-password = password; \
        r1.keystore-type = PKCS12";
    let thrift = |name, keys| row(name).collectors(1, &format!("k1.type = thrift; {keys}")).keys("r1.type = thrift");
    let success = "k1.rollback.200 = false; k1.backoff.200 = false; k1.incrementMetrics.200 = true";
    let discarding = |name: &str| row(name).keys(&format!("k1.type = {name}")).output(Output::Discarded);
    vec![
        row("avro-sink").collectors(1, ""),
        row("avro-tls").collectors(1, trust).keys(serve),
        thrift("thrift-sink", "").most(520),
        thrift("thrift-tls", trust).keys(serve).most(520),
        row("http-sink")
            .keys("k1.type = http; k1.endpoint = http://127.0.0.1:@hop/")
            .keys(success)
            .output(Output::Posted),
        discarding("logger").most(260),
        discarding("null").limit(Limit::Copy),
    ]
}

/// While a fleet is switched, a hop has Flume at one end.
fn with_flume() -> Vec<Row> {
    let mixed = |name, keys, tier| row(name).collectors(1, keys).with_flume_as(tier);
    vec![
        mixed("to-flume", "", Tier::Last),
        mixed("to-flume-deflate", &format!("{DEFLATE}; k1.compression-level = 1"), Tier::Last),
        mixed("from-flume", "", Tier::Collectors),
        mixed("from-flume-deflate", DEFLATE, Tier::Collectors),
    ]
}

fn commands() -> Vec<Row> {
    vec![
        main_job("check").timed(Timed::Check).no_flume().target(Target::None),
        row("avro-client").source(Source::AvroClient),
        encrypting("decrypt").timed(Timed::Decrypt).no_flume().limit(Limit::Cipher),
        backlog("channel-verify", 500).timed(Timed::Verify).limit(Limit::Read),
    ]
}

fn backlog(name: &str, megabytes: u64) -> Row {
    row(name).keys(FILE).keys("c1.capacity = 100000000").timed(Timed::Backlog).most(megabytes).no_flume()
}

fn inputs() -> Vec<Row> {
    let phones =
        r"i1.type = search_replace; i1.searchPattern = (\\s1\\d\\d)\\d{4}(\\d{4}); i1.replaceString = $1****$2";
    let queued =
        |name, events| row(name).source(Source::Avro(events)).keys(FILE).keys("k1.sink.serializer = header_and_text");
    vec![
        row("50B").text(Text::Access(50)).most(520),
        row("1KB").text(Text::Json),
        row("100KB").text(Text::Access(100_000)),
        row("10MB").text(Text::Access(10_000_000)),
        row("chinese").text(Text::Chinese).most(520),
        row("chinese-regex").text(Text::Chinese).keys(phones).expect(expect::masked_phone).most(520),
        queued("no-headers", Events::Bare).expect(expect::no_headers),
        queued("ten-headers", Events::TenHeaders).expect(expect::ten_headers),
    ]
}

fn quiet() -> Vec<Row> {
    let delay = |name, lines| two_tiers(name).timed(Timed::Delay(lines)).target(Target::Delay);
    vec![
        row("idle").streams(10).timed(Timed::Idle).peers("idle").target(Target::Idle),
        delay("trickle", 100).flumes(&[System::FlumeAsWritten]),
        delay("steady", 50_000),
        row("watched").timed(Timed::Watched).no_flume().target(Target::Watching),
    ]
}

fn scale() -> Vec<Row> {
    let files = |count| row(&format!("files-{count}")).streams(count).limit(Limit::SyncedCopy(count as u64));
    let senders = |count| row(&format!("senders-{count}")).source(Source::Avro(Events::Bare)).streams(count);
    let buckets = |count: u32| {
        let pattern = ["-(000)", r"-\\d{8}(\\d\\d)$", r"-\\d{7}(\\d{3})$"][count.ilog10().saturating_sub(1) as usize];
        (row(&format!("buckets-{count}")).keys(HDFS_SINK).keys("k1.hdfs.path = file://@out/0/%{bucket}"))
            .keys(&format!("i1.type = regex_extractor; i1.regex = {pattern}"))
            .keys("i1.serializers = b; i1.serializers.b.name = bucket")
            .output(Output::Buckets)
    };
    vec![
        files(1000),
        // Ten times the files may mean ten times the lines, or the same lines spread thinner.
        row("files-1000-short").streams(1000).most(52).no_flume().target(Target::None),
        files(10_000).tenfold("files-1000-short").tenfold("files-1000"),
        senders(50),
        senders(500).tenfold("senders-50"),
        buckets(1),
        buckets(100),
        buckets(1000).tenfold("buckets-100"),
        backlog("backlog-100MB", 100).target(Target::None),
        backlog("backlog-1GB", 1000).target(Target::None).tenfold("backlog-100MB"),
    ]
}
