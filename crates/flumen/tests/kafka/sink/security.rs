//! TLS and SASL against a real broker and a real KDC.

use std::fs;
use std::path::Path;
use std::process::Command;

use flumen_testkit::{AgentOptions, Kafka};

use super::{Flow, SINK, values};

const MODULES: &str = "org.apache.kafka.common.security";
const KERBEROS: &str = "com.sun.security.auth.module.Krb5LoginModule required";

fn secured(kafka: &Kafka, protocol: &str, topic: &str) -> Flow {
    Flow::to(&kafka.servers_for(protocol), topic).producer("security.protocol", protocol)
}

fn trusting(kafka: &Kafka, protocol: &str, topic: &str) -> Flow {
    secured(kafka, protocol, topic).producer("ssl.truststore.location", kafka.file("truststore.jks").display())
}

fn with_password(flow: Flow, mechanism: &str, password: &str) -> Flow {
    let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    let login = format!(r#"{MODULES}.{module} required username="{}" password="{password}";"#, Kafka::USER);
    flow.producer("sasl.mechanism", mechanism).producer("sasl.jaas.config", login)
}

fn with_certificate(flow: Flow) -> Flow {
    let flow = flow.producer("ssl.keystore.location", Kafka::shared().file("client.p12").display());
    flow.producer("ssl.keystore.password", Kafka::STORE_PASSWORD)
}

/// Sends one line, which is `name`.
fn send(flow: &Flow, name: &str, launch: impl FnOnce(AgentOptions) -> AgentOptions) {
    flow.append([name]);
    let agent = launch(flow.options()).start();
    flumen_testkit::wait_until(name, || {
        assert_eq!(agent.metrics().get(SINK, "ConnectionFailedCount"), 0, "{name}");
        agent.metrics().get(SINK, "EventDrainSuccessCount") == 1
    });
}

fn assert_refused(flow: &Flow, words: &str, launch: impl FnOnce(AgentOptions) -> AgentOptions) {
    let agent = launch(flow.options()).start();
    agent.wait_for_log("will retry");
    let log = agent.log();
    assert!(log.contains(words) && !log.contains("-secret"), "expected {words:?} in {log}");
}

fn run(dir: &Path, command: &str, variables: &[(&str, &Path)]) {
    let mut words = command.split(' ');
    let mut command = Command::new(words.next().unwrap());
    flumen_testkit::output_of(command.args(words).envs(variables.iter().copied()).current_dir(dir));
}

#[test]
fn tls_takes_its_certificates_from_stores_from_text_and_from_flumes_global_settings() {
    let (kafka, topic) = (Kafka::shared(), "tls");
    send(&with_certificate(trusting(kafka, "SSL", topic)), "stores", |agent| agent);

    let pem = |name| fs::read_to_string(kafka.file(name)).unwrap().replace('\n', " ");
    let flow = (secured(kafka, "SSL", topic).producer("ssl.truststore.certificates", pem("ca.pem")))
        .producer("ssl.keystore.key", pem("client.key"))
        .producer("ssl.keystore.certificate.chain", pem("client.pem"))
        .producer("ssl.enabled.protocols", "TLSv1.2,TLSv1.1")
        .producer("ssl.cipher.suites", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256");
    send(&flow, "text", |agent| agent);

    send(&secured(kafka, "SSL", topic), "global", |agent| {
        (agent.arg(format!("-Djavax.net.ssl.trustStore={}", kafka.file("truststore.jks").display())))
            .env("FLUME_SSL_KEYSTORE_PATH", kafka.file("client.p12"))
            .env("FLUME_SSL_KEYSTORE_PASSWORD", Kafka::STORE_PASSWORD)
    });

    let by_address = kafka.servers_for("SSL").replace("localhost", "127.0.0.1");
    let flow = with_certificate(trusting(kafka, "SSL", topic)).with("kafka.bootstrap.servers", by_address);
    assert_refused(&flow, "ssl.disableTLSHostnameVerification", |agent| agent);
    send(&flow.producer("ssl.disableTLSHostnameVerification", true), "any name", |agent| agent);
    assert_eq!(values(kafka, topic), ["stores", "text", "global", "any name"]);
}

#[test]
fn each_mismatch_with_the_broker_is_named() {
    let kafka = Kafka::shared();
    let stranger = with_certificate(secured(kafka, "SSL", "t")).producer("ssl.disableTLSHostnameVerification", true);
    let sasl = || secured(kafka, "SASL_PLAINTEXT", "t");
    for (flow, words) in [
        (
            stranger.producer("ssl.truststore.location", kafka.file("client.pem").display()),
            "lacks the broker's authority",
        ),
        (trusting(kafka, "SSL", "t"), "wants a client certificate"),
        (trusting(kafka, "SSL", "t").with("kafka.bootstrap.servers", kafka.servers()), "security.protocol"),
        (Flow::to(&kafka.servers_for("SSL"), "t"), "security.protocol"),
        (Flow::to(&kafka.servers_for("SASL_PLAINTEXT"), "t"), "security.protocol"),
        (with_password(sasl(), "PLAIN", "-secret").with("kafka.bootstrap.servers", kafka.servers()), "has no SASL"),
        (with_password(sasl(), "PLAIN", "wrong-secret"), "Invalid username or password"),
        (with_password(sasl(), "SCRAM-SHA-512", "wrong-secret"), "invalid credentials"),
    ] {
        assert_refused(&flow, words, |agent| agent);
    }
}

#[test]
fn passwords_log_in_with_plain_and_scram() {
    let (kafka, mechanisms) = (Kafka::shared(), ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]);
    for (mechanism, protocol) in mechanisms.into_iter().zip(["SASL_SSL", "SASL_PLAINTEXT", "SASL_SSL"]) {
        send(&with_password(trusting(kafka, protocol, "passwords"), mechanism, Kafka::PASSWORD), mechanism, |agent| {
            agent
        });
    }
    assert_eq!(values(kafka, "passwords"), mechanisms);
}

#[test]
fn kerberos_logs_in_from_a_keytab_or_a_ticket_cache() {
    let (kafka, topic) = (Kafka::shared(), "kerberos");
    let (conf, keytab) = (kafka.file("krb5.conf"), kafka.file("flume.keytab"));
    let flow = trusting(kafka, "SASL_SSL", topic).producer("sasl.kerberos.service.name", "kafka");
    let file = flow.dir.path().join("jaas.conf");
    let login = format!(r#"{KERBEROS} useKeyTab=true storeKey=true keyTab="{}""#, keytab.display());
    fs::write(&file, format!("KafkaClient {{\n  {login}\n  principal=\"{}\";\n}};\n", Kafka::PRINCIPAL)).unwrap();
    let with_conf = |agent: AgentOptions| agent.arg(format!("-Djava.security.krb5.conf={}", conf.display()));
    send(&flow, "keytab", |agent| {
        with_conf(agent).arg(format!("-Djava.security.auth.login.config={}", file.display()))
    });

    let flow = secured(kafka, "SASL_PLAINTEXT", topic);
    let flow = flow.producer("sasl.jaas.config", format!("{KERBEROS} useTicketCache=true serviceName=kafka;"));
    let cache = flow.dir.path().join("tickets");
    let variables = [("KRB5_CONFIG", &*conf), ("KRB5CCNAME", &*cache)];
    let with_cache = |agent: AgentOptions| variables.iter().fold(agent, |agent, (key, value)| agent.env(key, value));
    assert_refused(&flow, "No Kerberos credentials available", with_cache);
    run(flow.dir.path(), &format!("kinit -kt {} {}", keytab.display(), Kafka::PRINCIPAL), &variables);
    send(&flow, "cache", with_cache);
    assert_eq!(values(kafka, topic), ["keytab", "cache"]);
}

#[test]
fn a_certificate_of_version_1_is_checked_as_java_does_and_short_sessions_are_renewed() {
    let dir = tempfile::tempdir().unwrap();
    let (request, path) = ("openssl req -newkey rsa:2048 -nodes", |name| dir.path().join(name));
    for command in [
        format!("{request} -x509 -subj /CN=ca -keyout ca.key -out ca.pem"),
        format!("{request} -x509 -subj /CN=ca -keyout namesake.key -out namesake.pem"),
        format!("{request} -subj /CN=localhost -keyout broker.key -out broker.csr"),
        "openssl x509 -req -in broker.csr -CA ca.pem -CAkey ca.key -set_serial 1 -out broker.pem".into(),
        format!(
            "openssl pkcs12 -export -in broker.pem -inkey broker.key -out b.p12 -passout pass:{}",
            Kafka::STORE_PASSWORD
        ),
    ] {
        run(dir.path(), &command, &[]);
    }
    let options = Kafka::options().secure().set("ssl.keystore.location", path("b.p12").display());
    let kafka = options.set("connections.max.reauth.ms", 1000).start();
    let flow = |trusted| {
        let flow = with_password(secured(&kafka, "SASL_SSL", "old"), "SCRAM-SHA-256", Kafka::PASSWORD);
        flow.producer("ssl.truststore.location", path(trusted).display())
    };
    assert_refused(&flow("namesake.pem"), "lacks the broker's authority", |agent| agent);
    let by_address = kafka.servers_for("SASL_SSL").replace("localhost", "127.0.0.1");
    assert_refused(&flow("ca.pem").with("kafka.bootstrap.servers", by_address), "NotValidForName", |agent| agent);
    send(&flow("broker.pem").producer("ssl.protocol", "TLSv1.2"), "pinned", |agent| agent);

    send(&flow("ca.pem"), "signed", |agent| agent);
    assert_eq!(values(&kafka, "old"), ["pinned", "signed"]);
    outlive_sessions_and_tickets(&kafka);
}

fn outlive_sessions_and_tickets(kafka: &Kafka) {
    let keytab = kafka.file("flume.keytab");
    let login = format!(r#"{KERBEROS} useKeyTab=true keyTab="{}" serviceName=kafka;"#, keytab.display());
    // With no time for retries, a session that the broker ends would show as a rollback.
    let flow = secured(kafka, "SASL_PLAINTEXT", "renewed").producer("delivery.timeout.ms", 0);
    let flow = flow.producer("sasl.jaas.config", login);
    kafka.create_topic("renewed", 1);
    let [conf, trace] = ["short.conf", "trace"].map(|name| flow.dir.path().join(name));
    fs::write(&conf, "[libdefaults]\nticket_lifetime = 4s\n").unwrap();
    let confs = std::env::join_paths([conf, kafka.file("krb5.conf")]).unwrap();
    let agent = flow.options().env("KRB5_CONFIG", confs).env("KRB5_TRACE", &trace).start();
    let logins = || fs::read_to_string(&trace).unwrap().matches("Getting initial credentials").count();
    let mut count = 0;
    flumen_testkit::wait_until("a second login from the keytab", || {
        flow.append(["line"]);
        count += 1;
        agent.wait_for_metric(SINK, "EventDrainSuccessCount", count);
        count > 1 && logins() > 1
    });
    assert_eq!(agent.metrics().get(SINK, "RollbackCount"), 0);
    assert_eq!(values(kafka, "renewed").len() as u64, count);
}

#[test]
#[ignore = "slow"]
fn the_documented_acls_suffice_and_a_forbidden_topic_in_a_header_blocks_nothing() {
    let options = Kafka::options().secure().set("super.users", "User:ANONYMOUS");
    let kafka = options.set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer").start();
    ["allowed", "read-only"].into_iter().for_each(|topic| kafka.create_topic(topic, 1));
    let read = "Read --topic allowed --topic read-only --group id.flumen";
    for acls in ["Write --topic allowed --transactional-id id", read] {
        let mut command = flumen_testkit::server();
        command.args(["java", "kafka", "kafka.admin.AclCommand", "--bootstrap-server", &kafka.servers(), "--add"]);
        let output = command.args(["--allow-principal", "User:flume", "--operation"]).args(acls.split(' ')).output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    }
    let flow = |topic| with_password(secured(&kafka, "SASL_PLAINTEXT", topic), "PLAIN", Kafka::PASSWORD);
    for flow in [flow("allowed"), flow("allowed").producer("transactional.id", "id")] {
        let flow = flow.json_headers("topic");
        flow.append([r#"{"topic":"hidden"}"#, r#"{"topic":"read-only"}"#, "1"]);
        let letters = super::dead_letters(&flow.deliver(3), &[]);
        assert!(letters.contains("lacks an ACL") && letters.contains("hidden") && letters.contains("read-only"));
    }
    flumen_testkit::wait_until("the commit", || values(&kafka, "allowed") == ["1", "1"]);
    let forbidden = flow("read-only");
    forbidden.append(["waits"]);
    assert_refused(&forbidden, "lacks an ACL on the topic", |agent| agent);
    assert_refused(&flow("allowed").producer("transactional.id", "other"), "ACL on the transactional id", |agent| {
        agent
    });
}
