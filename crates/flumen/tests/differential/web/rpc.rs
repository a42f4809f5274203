//! Avro and Thrift with Java Flume at the other end.

use super::stores::Stores;
use super::*;
use flumen_testkit::{Kafka, free_port};

/// A name, a type, and the keys of its sources and of its sinks.
type Case<'a> = (&'a str, &'a str, String, String);

/// In each case Flume sends to flumen, which sends back. Both have the same keys.
fn round_trips(cases: &[Case], more: impl Fn(AgentOptions) -> AgentOptions) {
    let (mut theirs, mut ours, (lines, expected)) = (Site::new(), Site::new(), numbered(1500));
    for (name, kind, of_source, of_sink) in cases {
        let (there, back) = (free_port(), free_port());
        ours = ours.flow(name, &source(kind, there, of_source), &sink(kind, back, of_sink));
        theirs = theirs.sending(&format!("to_{name}"), &lines, &sink(kind, there, of_sink));
        theirs = theirs.keeping(name, &source(kind, back, of_source));
    }
    let mut flumen = more(ours.flumen()).start();
    let _flume = more(theirs.flume()).start();
    for (name, ..) in cases {
        assert!(theirs.events(name, expected.len()) == expected, "{name}");
    }
    assert!(flumen.terminate().success());
    assert!(!flumen.log().contains("store-secret"));
}

#[test]
fn events_and_headers_pass_both_ways_with_tls_deflate_and_thrift() {
    let stores = Stores::with_jks();
    let (serving, trusting) = (stores.keystore("server.jks"), stores.truststore("ca.jks"));
    let both = |keys: &str| (format!("{serving}; {keys}"), format!("{trusting}; {keys}"));
    let case = |name, kind, (source, sink)| (name, kind, source, sink);
    let old = "include-protocols = TLSv1.2; include-cipher-suites = TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384";
    let filtered = "ipFilter = true; ipFilterRules = allow:name:localhost, deny:ip:*";
    let of_stranger = format!("{}; keystore-type = PKCS12; {filtered}", stores.keystore("stranger.p12"));
    let cases = [
        case("tls", "avro", both("")),
        case("deflate", "avro", both("compression-type = deflate")),
        case("old", "avro", both(old)),
        case("anyone", "avro", (of_stranger, "ssl = true; trust-all-certs = true".into())),
        case("compact", "thrift", Default::default()),
        case("binary", "thrift", both("protocol = binary")),
    ];
    round_trips(&cases, |agent| agent);
}

#[test]
#[ignore = "slow: it starts a KDC"]
fn thrift_logs_in_with_kerberos_both_ways() {
    let kafka = Kafka::shared();
    let file = |name| kafka.file(name).display().to_string();
    let service = "kafka/localhost@FLUMEN.TEST";
    let of_source = format!("kerberos = true; agent-principal = {service}; agent-keytab = {}", file("kafka.keytab"));
    // A Flume agent can be only one principal.
    let of_sink = format!("{}; server-principal = {service}", of_source.replace("agent-", "client-"));
    let configured = |agent: AgentOptions| agent.arg(format!("-Djava.security.krb5.conf={}", file("krb5.conf")));
    round_trips(&[("kerberos", "thrift", of_source.clone(), of_sink.clone())], configured);

    let (port, (lines, expected)) = (free_port(), numbered(10));
    let site = (Site::new().keeping("in", &source("thrift", port, &of_source)))
        .sending("known", &lines, &sink("thrift", port, &of_sink))
        .sending("unknown", "no\n", &sink("thrift", port, ""));
    let flumen = configured(site.flumen()).start();
    flumen.wait_for_log("it does not log in");
    assert_eq!(site.events("in", expected.len()), expected);
}

#[test]
fn the_thrift_source_gives_flume_s_replies_and_counts() {
    let event = b"\x1b\x01\x88\x01k\x01v\x18\x02hi\x00";
    let wide_event = b"\x0d\x00\x01\x0b\x0b\x00\x00\x00\x00\x0b\x00\x02\x00\x00\x00\x01x\x00";
    let calls: [(usize, &[&[u8]]); 7] = [
        (0, &[b"\x82\x21\x01\x06append\x1c", event]),
        (0, &[b"\x82\x21\xff\xff\xff\xff\x0f\x0bappendBatch\x19\x2c", event, b"\x1b\x00\x18\x00\x00"]),
        (0, &[b"\x82\x21\x03\x0bappendBatch\x19\x0c"]),
        (0, &[b"\x82\x21\x04\x04nope"]),
        (1, &[b"\x80\x01\x00\x01\x00\x00\x00\x06append\x00\x00\x00\x05\x0c\x00\x01", wide_event]),
        (1, &[b"\x00\x00\x00\x06append\x01\x00\x00\x00\x06\x0c\x00\x01", wide_event]),
        (1, &[b"\x80\x01\x00\x01\x00\x00\x00\x04nope\x00\x00\x00\x07"]),
    ];
    let [(mut flume, theirs), (flumen, ours)] = [Site::flume, Site::flumen].map(|options| {
        let ports = [free_port(), free_port()];
        let site = (Site::new().keeping("compact", &source("thrift", ports[0], "")))
            .keeping("binary", &source("thrift", ports[1], "protocol = binary"));
        let agent = options(&site).start();
        let replies = calls.map(|(protocol, parts)| {
            let (mut socket, call, mut len) = (dial(ports[protocol]), [&parts.concat()[..], &[0]].concat(), [0; 4]);
            socket.write_all(&[&(call.len() as u32).to_be_bytes(), &call[..]].concat()).unwrap();
            socket.read_exact(&mut len).unwrap();
            let mut reply = vec![0; u32::from_be_bytes(len) as usize];
            socket.read_exact(&mut reply).unwrap();
            reply.escape_ascii().to_string()
        });
        (agent, (replies, site.events("compact", 3), site.events("binary", 2), site))
    });
    assert_eq!((ours.0, ours.1, ours.2), (theirs.0, theirs.1, theirs.2));
    assert_same_counts(&mut flume, &flumen, &["compact", "binary"]);
}
