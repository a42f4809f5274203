//! What flumen adds to Flume's TLS and `ipFilter`, with curl as the stranger's client.

use super::stores::Stores;
use super::*;
use flumen_testkit::{free_port, wait_until};

/// Whether curl could post with these options.
fn posts(url: &str, options: &[&str]) -> bool {
    let mut curl = Command::new("curl");
    curl.args(["-q", "--noproxy", "*", "--silent", "--fail", "--data", "[]", url]).args(options);
    curl.output().unwrap().status.success()
}

#[test]
fn every_sink_reaches_its_source_with_certificates_at_both_ends() {
    let (stores, (lines, expected)) = (Stores::new(), numbered(20_000));
    let serving = format!("{}; {}; client-auth = required", stores.keystore("server.p12"), stores.truststore("ca.crt"));
    let pair =
        format!("keystore = {}; keystore-certificate = {}", stores.path("client.key"), stores.path("client.crt"));
    let (calling, mut site) = (format!("{}; {pair}", stores.truststore("ca.crt")), Site::new());
    let cases = [("hop", "avro", ""), ("packed", "avro", "compression-type = deflate"), ("thrift", "thrift", "")];
    for (name, kind, keys) in cases {
        let port = free_port();
        site = site.keeping(name, &source(kind, port, &serving));
        site = site.sending(&format!("to_{name}"), &lines, &sink(kind, port, &format!("{calling}; {keys}")));
    }
    let port = free_port();
    let posting = format!("type = http; endpoint = https://localhost:{port}; {}", calling.replace("ssl = true; ", ""));
    let site = site.keeping("http", &source("http", port, &format!("{serving}; handler = blob")));
    let site = site.sending("to_http", "one\ntwo\n", &posting);
    let mut agent = site.flumen().start();
    cases.iter().for_each(|(name, ..)| assert!(site.events(name, expected.len()) == expected, "{name}"));
    assert_eq!(site.events("http", 2), ["{} one", "{} two"]);
    assert!(agent.metrics().get("SOURCE.hop", "AppendBatchReceivedCount") < 100, "it is not the hop");
    assert!(agent.terminate().success());
}

#[test]
fn each_refusal_names_its_cure() {
    let (stores, [open, closed, plain, web]) = (Stores::new(), [(); 4].map(|()| free_port()));
    let (serving, trusting) = (stores.keystore("server.pem"), stores.truststore("ca.crt"));
    let demanding = format!("{serving}; {trusting}; client-auth = required");
    let by_address = format!("{trusting}; hostname = 127.0.0.1");
    let posting = format!("type = http; endpoint = https://localhost:{web}/; truststore = {}", stores.path("ca.crt"));
    let refused = [
        ("name", sink("avro", open, &by_address), "set verify-hostname = false"),
        ("issuer", sink("avro", open, &stores.truststore("other.crt")), "lacks the server's authority"),
        ("nobody", sink("avro", closed, &trusting), "wants a client certificate"),
        (
            "stranger",
            sink("avro", closed, &format!("{trusting}; {}", stores.keystore("stranger.p12"))),
            "wants a client",
        ),
        ("web", posting, "wants a client certificate"),
        ("clear", sink("avro", open, ""), "the same compression-type and ssl"),
        ("eager", sink("thrift", plain, &trusting), "check that the server has TLS"),
    ];
    let site = (Site::new().keeping("open", &source("avro", open, &serving)))
        .keeping("closed", &source("avro", closed, &demanding))
        .keeping("plain", &source("thrift", plain, ""))
        .keeping("https", &source("http", web, &demanding))
        .sending("unchecked", "yes\n", &sink("avro", open, &format!("{by_address}; verify-hostname = false")));
    let site = refused.iter().fold(site, |site, (name, sink, _)| site.sending(name, "no\n", sink));
    let agent = site.flumen().start();
    for (name, _, cure) in refused {
        wait_until(name, || {
            agent.log().lines().any(|line| line.contains(&format!("sink {name}")) && line.contains(cure))
        });
    }
    for cause in ["it does not speak TLS", "it speaks TLS", "it has no certificate", "the truststore lacks its"] {
        agent.wait_for_log(cause);
    }
    assert_eq!(site.events("open", 1), ["{byteoffset=0, site=Zürich} yes"]);
    assert!(["closed", "plain", "https"].iter().all(|name| site.events(name, 0).is_empty()));
}

#[test]
fn changed_stores_load_without_a_restart_and_a_broken_one_changes_nothing() {
    let (stores, port) =
        (Stores::new().after("cp server.p12 own; cp other.crt senders; cp other.crt servers"), free_port());
    let keys = format!("{}; {}; client-auth = optional", stores.keystore("own"), stores.truststore("senders"));
    let url = format!("https://localhost:{port}/");
    let posting = format!("type = http; endpoint = {url}; truststore = {}", stores.path("servers"));
    let site = Site::new().keeping("in", &source("http", port, &keys)).sending("out", "[{body: late}]\n", &posting);
    let agent = site.flumen().start();
    let [ca, other, client] = ["ca.crt", "other.crt", "client.pem"].map(|name| stores.path(name));
    assert!(posts(&url, &["--cacert", &ca]) && !posts(&url, &["--cacert", &ca, "--cert", &client]));
    agent.wait_for_log("lacks the server's authority");

    let stores = stores.after("cp ca.crt senders; cp ca.crt servers");
    assert_eq!(site.events("in", 1), ["{} late"]);
    wait_until("the new truststore", || posts(&url, &["--cacert", &ca, "--cert", &client]));

    let stores = stores.after("head -c 300 stranger.p12 > own");
    wait_until("the warning", || {
        assert!(posts(&url, &["--cacert", &ca]));
        agent.log().contains("keeping what was loaded before")
    });
    let _stores = stores.after("ln -sf stranger.p12 own");
    wait_until("the new key", || posts(&url, &["--cacert", &other]));
    assert!(!posts(&url, &["--cacert", &ca]));
}

#[test]
fn the_agent_s_properties_and_variables_stand_in_for_keys() {
    let (stores, [global, own]) = (Stores::new(), [free_port(), free_port()]);
    let jetty = "SslContextFactory.needClientAuth = true; exclude-cipher-suites = .*AES_128.*";
    let old_names = format!("enableSSL = true; keystorePassword = store-secret; excludeProtocols = TLSv1.3; {jetty}");
    let site = Site::new()
        .keeping("global", &source("http", global, "ssl = true"))
        .keeping("own", &source("http", own, &old_names));
    let _agent = (site.flumen().arg(format!("-Djavax.net.ssl.keyStore={}", stores.path("server.p12"))))
        .env("FLUME_SSL_KEYSTORE_PATH", stores.path("stranger.p12"))
        .env("FLUME_SSL_KEYSTORE_PASSWORD", "store-secret")
        .env("FLUME_SSL_TRUSTSTORE_PATH", stores.path("ca.crt"))
        .env("FLUME_SSL_EXCLUDE_PROTOCOLS", "TLSv1.1,TLSv1.2")
        .start();
    let (ca, client) = (stores.path("ca.crt"), stores.path("client.pem"));
    for (port, options, expected) in [
        (global, &["--tlsv1.3"][..], true),
        (global, &["--tls-max", "1.2"], false),
        (own, &[], false),
        (own, &["--cert", &client, "--ciphers", "ECDHE-ECDSA-AES256-GCM-SHA384"], true),
        (own, &["--cert", &client, "--ciphers", "ECDHE-ECDSA-AES128-GCM-SHA256"], false),
        (own, &["--cert", &client, "--tlsv1.3"], false),
    ] {
        assert_eq!(
            posts(&format!("https://localhost:{port}/"), &[&["--cacert", &ca], options].concat()),
            expected,
            "{options:?}"
        );
    }
}

#[test]
fn check_names_the_key_at_fault() {
    let stores = Stores::new();
    let serving = stores.keystore("server.p12");
    for (keys, expected) in [
        ("keystore-password = wrong-secret", "keystore: cannot use"),
        (
            &format!("keystore = {}; keystore-certificate = {}", stores.path("client.key"), stores.path("server.crt")),
            "does not belong",
        ),
        ("client-auth = required", "truststore: is required"),
        ("include-protocols = TLSv1 TLSv1.1", "include-protocols: must allow"),
        ("include-cipher-suites = TLS_RSA_WITH_AES_128_CBC_SHA", "include-cipher-suites: leaves no suite"),
        ("keystore-pasword = x", "did you mean keystore-password"),
        ("ipFilter = true; ipFilterRules = Allow:ip:*", "is not of the form"),
        ("ipFilter = true; ipFilterRules = allow:ip:10.0.0.0/33", "is not a range"),
        ("ipFilter = true; ipFilterRules = allow:ip:10.*", "has only allow rules"),
        ("handler = com.example.Handler", "cannot run the Java class com.example.Handler"),
    ] {
        let said = Site::new()
            .keeping("in", &source("http", 1, &format!("{serving}; {keys}")))
            .run(&["check"], |command| command);
        assert!(said.contains(expected) && !said.contains("-secret"), "{keys}: {said}");
    }
}

#[test]
fn the_first_matching_rule_decides_and_only_allow_rules_admit_only_those() {
    let cases = [
        ("allow:ip:127.0.0.2", [false, true, false]),
        ("deny:ip:127.0.0.?", [false, false, true]),
        ("deny:ip:127.0.0.1, allow:ip:127.0.*, deny:ip:*", [false, true, true]),
        ("allow:ip:127.0.0.0/30", [true, true, false]),
        ("allow:ip:127.0.0.(2|10), deny:ip:0.0.0.0/0", [false, true, true]),
    ]
    .map(|(rules, admitted)| (free_port(), rules, admitted));
    let site = cases.iter().fold(Site::new(), |site, (port, rules, _)| {
        site.keeping(&format!("r{port}"), &source("http", *port, &format!("ipFilter = true; ipFilterRules = {rules}")))
    });
    let port = free_port();
    let site = (site.keeping("avro", &source("avro", port, "ipFilter = true; ipFilterRules = deny:name:local*")))
        .sending("out", "no\n", &sink("avro", port, ""));
    let agent = site.flumen().start();
    for (port, rules, admitted) in cases {
        let posts_from = |address| posts(&format!("http://127.0.0.1:{port}/"), &["--interface", address]);
        assert_eq!(["127.0.0.1", "127.0.0.2", "127.0.0.10"].map(posts_from), admitted, "{rules}");
    }
    agent.wait_for_metric("SOURCE.avro", "ConnectionRefusedCount", 1);
    assert_eq!(agent.metrics().get("SOURCE.avro", "EventReceivedCount"), 0);
}
