//! `check --connect`.

use flumen_testkit::{Config, Kafka, Trials, server};

fn config(kafka: &Kafka, topic: &str) -> Config {
    let mut config = Config::new(
        "a1.sources = r1
        a1.channels = c1
        a1.sinks = k1
        a1.sources.r1.type = org.apache.flume.source.kafka.KafkaSource
        a1.sources.r1.channels = c1
        a1.channels.c1.type = org.apache.flume.channel.kafka.KafkaChannel
        a1.sinks.k1.type = org.apache.flume.sink.kafka.KafkaSink
        a1.sinks.k1.allowTopicOverride = false
        a1.sinks.k1.channel = c1",
    );
    for (key, end) in
        [("sources.r1.kafka.topics", "in"), ("channels.c1.kafka.topic", "via"), ("sinks.k1.kafka.topic", "out")]
    {
        let component = key.split_once(".kafka").unwrap().0;
        config = config.set(&format!("a1.{key}"), format!("{topic}-{end}"));
        config = config.set(&format!("a1.{component}.kafka.bootstrap.servers"), kafka.servers());
    }
    config
}

fn assert_trials(config: &Config, failures: [Option<&str>; 3]) {
    let expected: Vec<_> = ["sources.r1", "channels.c1", "sinks.k1"].into_iter().zip(failures).collect();
    Trials::run(env!("CARGO_BIN_EXE_flumen"), config, |command| command).assert(&expected);
}

#[test]
fn connect_tries_each_login_and_topic_and_creates_none() {
    let kafka = Kafka::shared();
    let config = config(kafka, "tried");
    assert_trials(&config, [Some("the topic does not exist"); 3]);
    // Creating a topic that exists would fail.
    ["tried-in", "tried-via", "tried-out"].iter().for_each(|topic| kafka.create_topic(topic, 2));
    assert_trials(&config, [None; 3]);
    assert_eq!(kafka.end_offsets("tried-out"), [0, 0]);

    let login = r#"org.apache.kafka.common.security.plain.PlainLoginModule required username=flume password="no";"#;
    let config = (config.set("a1.sinks.k1.kafka.bootstrap.servers", kafka.servers_for("SASL_PLAINTEXT")))
        .set("a1.sinks.k1.kafka.producer.security.protocol", "SASL_PLAINTEXT")
        .set("a1.sinks.k1.kafka.producer.sasl.mechanism", "PLAIN")
        .set("a1.sinks.k1.kafka.producer.sasl.jaas.config", login);
    assert_trials(&config, [None, None, Some("cannot log in with PLAIN")]);
}

#[test]
#[ignore = "slow: starts a broker of its own"]
fn connect_tells_the_right_to_read_from_the_right_to_write() {
    let options =
        Kafka::options().set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    let kafka = options.set("allow.everyone.if.no.acl.found", true).start();
    ["acl-in", "acl-via", "acl-out"].iter().for_each(|topic| kafka.create_topic(topic, 1));
    let only_read = "--add --allow-principal User:ANONYMOUS --operation Read --topic acl-in --topic acl-out";
    let admin = ["java", "kafka", "kafka.admin.AclCommand", "--bootstrap-server", &kafka.servers()];
    let output = server().args(admin).args(only_read.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_trials(&config(&kafka, "acl"), [None, None, Some("lacks the Write ACL")]);
}
