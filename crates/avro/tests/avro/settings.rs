use flumen_avro::{AvroSink, AvroSource};
use flumen_core::settings::{Section, Settings, Severity};

fn problems<S: Settings>(keys: &[(&str, &str)]) -> Vec<(Severity, String)> {
    let mut section = Section::of([("bind", "a"), ("hostname", "a"), ("port", "1")].iter().chain(keys).copied());
    S::read_checked(&mut section);
    assert!(keys.iter().all(|(key, _)| section.properties[*key].was_read));
    section.problems.into_iter().map(|problem| (problem.severity, problem.key)).collect()
}

#[test]
fn protection_that_we_lack_is_an_error_unless_it_is_off() {
    assert_eq!(problems::<AvroSource>(&[("ssl", "false"), ("keystore", "a.jks"), ("threads", "10")]), []);
    for key in ["ssl", "ipFilter"] {
        assert_eq!(problems::<AvroSource>(&[(key, "true")]), [(Severity::Error, key.into())]);
    }
}

#[test]
fn the_sink_warns_where_flume_runs_on_and_refuses_the_rest() {
    for (key, value) in [("batch-size", "0"), ("request-timeout", "30"), ("compression-type", "gzip")] {
        assert_eq!(problems::<AvroSink>(&[(key, value)]), [(Severity::Warning, key.into())]);
    }
    for (key, value) in [("ssl", "true"), ("hosts.h1", "a:1"), ("client.type", "thrift"), ("compression-level", "10")] {
        let keys = [("compression-type", "DEFLATE"), (key, value)];
        assert_eq!(problems::<AvroSink>(&keys), [(Severity::Error, key.into())]);
    }
}
