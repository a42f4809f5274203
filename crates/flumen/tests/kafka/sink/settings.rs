//! What `flumen check` says of the sink's keys.

use flumen_testkit::Kafka;

use super::{Flow, values};
use crate::reading::check;

#[test]
fn the_key_names_of_flume_1_6_still_work() {
    let kafka = Kafka::shared();
    let flow = Flow::to("", "").edit(|config| config.without("a1.sinks.k1.kafka."));
    let flow = flow.with("brokerList", kafka.servers()).with("topic", "old-sink-names").with("batchSize", 20);
    let flow = flow.with("requiredAcks", 1).with("kafka.linger.ms", 5);
    let (is_valid, text) = check(&flow.config);
    assert!(is_valid && text.contains("write kafka.bootstrap.servers") && text.contains("lose events"), "{text}");
    assert!(text.contains("did you mean kafka.producer.linger.ms?"), "{text}");
    flow.append(["arrives"]);
    flow.deliver(1);
    assert_eq!(values(kafka, "old-sink-names"), ["arrives"]);
}

#[test]
fn client_properties_are_checked_under_javas_names() {
    let plain = "org.apache.kafka.common.security.plain.PlainLoginModule";
    let unclosed = format!("{plain} required password=\"hunter2;");
    let cases: [(&[_], _, _); 13] = [
        (&[("linger.ms", "1"), ("batch.size", "16384"), ("retries", "3")], true, "at least once"),
        (&[("transactional.id", "t")], true, "exactly once"),
        (&[("compresion.type", "gzip")], true, "did you mean compression.type?"),
        (&[("ssl.truststore.location", "/none")], true, "security.protocol has no SSL"),
        (&[("value.serializer", "org.apache.kafka.common.serialization.ByteArraySerializer")], true, "at least once"),
        (&[("value.serializer", "com.acme.Json")], false, "cannot run the Java class com.acme.Json"),
        (&[("partitioner.class", "com.acme.ByCity")], false, "cannot run the Java class com.acme.ByCity"),
        (&[("interceptor.classes", "com.acme.Audit")], false, "no client interceptors"),
        (&[("transactional.id", "t"), ("acks", "1")], false, "must be all"),
        (&[("security.protocol", "SSL"), ("ssl.truststore.location", "/none")], false, "cannot use /none"),
        (&[("security.protocol", "SASL_PLAINTEXT")], false, "-Djava.security.auth.login.config"),
        (&[("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "OAUTHBEARER")], false, "must be PLAIN"),
        (&[("security.protocol", "SASL_PLAINTEXT"), ("sasl.jaas.config", &unclosed)], false, "a quote is not closed"),
    ];
    for (properties, expected, words) in cases {
        let flow = properties.iter().fold(Flow::to("127.0.0.1:1", "t"), |flow, (key, value)| flow.producer(key, value));
        let (is_valid, text) = check(&flow.config);
        assert!(is_valid == expected && text.contains(words) && !text.contains("hunter2"), "{properties:?}: {text}");
    }
}

#[test]
fn topics_that_cannot_exist_and_a_shared_transactional_id_are_refused() {
    let flow = || Flow::to("127.0.0.1:1", "t");
    for (flow, words) in [
        (flow().with("kafka.topic", "a,b"), "a topic's name has"),
        (flow().with("kafka.topic", "a-%{h}").with("allowTopicOverride", false), "escapes need allowTopicOverride"),
        (
            flow().producer("transactional.id", "t").edit(|config| super::crashes::with_twin(config, "t")),
            "the same name",
        ),
    ] {
        let (is_valid, text) = check(&flow.config);
        assert!(!is_valid && text.contains(words), "{text}");
    }
}
