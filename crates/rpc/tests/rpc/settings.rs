use flumen_core::settings::{Section, Settings, Severity};
use flumen_rpc::{AvroSink, AvroSource, ThriftSink, ThriftSource};

fn problems<S: Settings>(keys: &[(&str, &str)]) -> Vec<(Severity, String)> {
    let mut section = Section::of([("bind", "a"), ("hostname", "a"), ("port", "1")].iter().chain(keys).copied());
    S::read_checked(&mut section);
    assert!(keys.iter().all(|(key, _)| section.properties[*key].was_read));
    section.problems.into_iter().map(|problem| (problem.severity, problem.key)).collect()
}

#[test]
fn keys_of_protection_are_idle_while_it_is_off_and_required_while_it_is_on() {
    let idle =
        [("ssl", "false"), ("keystore", "a.jks"), ("keystore-type", "JKS"), ("ipFilterRules", "?"), ("threads", "10")];
    assert_eq!(problems::<AvroSource>(&idle), []);
    for (key, value, blamed) in
        [("ssl", "true", "keystore"), ("ipFilter", "true", "ipFilterRules"), ("client-auth", "required", "client-auth")]
    {
        assert_eq!(problems::<AvroSource>(&[(key, value)]), [(Severity::Error, blamed.into())]);
    }
    let missing = ["agent-principal", "agent-keytab"].map(|key| (Severity::Error, key.to_string()));
    assert_eq!(problems::<ThriftSource>(&[("kerberos", "true")]), missing);
}

#[test]
fn the_thrift_sink_names_the_values_that_flume_does_not_obey() {
    for (key, value) in [("protocol", "BINARY"), ("trust-all-certs", "true")] {
        assert_eq!(problems::<ThriftSink>(&[(key, value)]), [(Severity::Warning, key.into())]);
    }
}

#[test]
fn the_sink_warns_where_flume_runs_on_and_refuses_the_rest() {
    for (key, value) in [("batch-size", "0"), ("request-timeout", "30"), ("compression-type", "gzip")] {
        assert_eq!(problems::<AvroSink>(&[(key, value)]), [(Severity::Warning, key.into())]);
    }
    for (key, value) in [("hosts.h1", "a"), ("client.type", "com.example.Client"), ("compression-level", "10")] {
        let keys = [("compression-type", "DEFLATE"), (key, value)];
        assert_eq!(problems::<AvroSink>(&keys), [(Severity::Error, key.into())]);
    }
}
