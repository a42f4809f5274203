use super::*;

const URL: &str = "flume.avro.schema.url";
const LITERAL: &str = "flume.avro.schema.literal";

/// A schema that any body of this length fits.
fn fixed(size: usize) -> String {
    format!(r#"{{"name":"Size{size}","size":{size},"type":"fixed"}}"#)
}

/// For each file below /logs, the name of its schema and the bodies, which are capital letters from W on.
fn written(rig: &Rig) -> Vec<String> {
    let describe = |text: String| {
        let (_, schema) = text.split_once(r#"{"name":""#).unwrap();
        let marker_free = text.rsplit("avro.codec").next().unwrap();
        let bodies = ["WWW", "XXXX", "YYY", "ZZZZ"].into_iter().filter(|body| marker_free.contains(body));
        [&schema[..5]].into_iter().chain(bodies).collect::<Vec<_>>().join(" ")
    };
    rig.store.files().into_iter().filter(|file| file.0.starts_with("/logs/")).map(|file| describe(file.1)).collect()
}

#[tokio::test(start_paused = true)]
async fn interleaved_schemas_have_one_file_each_in_both_sinks() {
    let file_roll = format!("sink.directory=/logs sink.{AVRO_BODIES}");
    for keys in [AVRO_BODIES, &file_roll] {
        let mut rig = Rig::new(keys).await;
        rig.write(with_header(LITERAL, &[(&fixed(3), "WWW"), (&fixed(4), "XXXX")])).await.unwrap();
        rig.write(with_header(LITERAL, &[(&fixed(4), "ZZZZ"), (&format!(" {}", fixed(3)), "YYY")])).await.unwrap();
        rig.stop().await;
        assert_eq!(written(&rig), ["Size3 WWW YYY", "Size4 XXXX ZZZZ"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_files_of_two_schemas_roll_without_taking_each_others_names() {
    let mut rig = Rig::new(&format!("{AVRO_BODIES} hdfs.rollCount=1")).await;
    for _ in 0..3 {
        rig.write(with_header(LITERAL, &[(&fixed(3), "WWW"), (&fixed(4), "XXXX")])).await.unwrap();
    }
    rig.stop().await;
    assert_eq!(written(&rig), ["Size3 WWW", "Size4 XXXX"].repeat(3));
}

#[tokio::test(start_paused = true)]
async fn the_url_header_beats_the_literal_which_beats_the_setting() {
    let mut rig = Rig::new(&format!("{AVRO_BODIES} serializer.schemaURL=hdfs://nn/a.avsc")).await;
    rig.store.put("/a.avsc", &fixed(3));
    rig.store.put("/b.avsc", &fixed(4));
    let literal = || [(LITERAL, fixed(3).replace("Size3", "Other"))].into_iter().collect();
    rig.write(lines("WWW")).await.unwrap();
    rig.write(lines("YYY").with_shared_headers(literal())).await.unwrap();
    rig.write(with_header(URL, &[("hdfs://nn/b.avsc", "XXXX")]).with_shared_headers(literal())).await.unwrap();
    rig.stop().await;
    assert_eq!(written(&rig), ["Size3 WWW", "Other YYY", "Size4 XXXX"]);
}

#[tokio::test(start_paused = true)]
async fn an_event_without_a_usable_schema_or_a_fitting_body_is_a_dead_letter() {
    let mut rig = Rig::new(&format!("{AVRO_BODIES} serializer.allowedSchemaURLs=file:///my%20schemas")).await;
    ["/my schemas/a", "/my schemas-too/a", "/other"].iter().for_each(|path| rig.store.put(path, &fixed(3)));
    rig.store.put("/secret", "password");
    for (header, value, reason) in [
        ("other", "", "gives a schema"),
        (LITERAL, "{", "not JSON"),
        (LITERAL, &fixed(4), "does not fit"),
        (URL, "hdfs://nn/none", "no such file"),
        (URL, "hdfs://nn/secret", "not JSON"),
        (URL, "http://localhost/a", "no file: or hdfs: URL"),
        (URL, "file:///other", "does not cover it"),
        (URL, "file:///my%20schemas-too/a", "does not cover it"),
        (URL, "file:///my%20schemas/%2e%2e/other", "does not cover it"),
    ] {
        rig.write(with_header(header, &[(value, "YYY")])).await.unwrap();
        assert!(
            matches!(&rig.take_aside()[..], [only] if only.contains(reason) && !only.contains("password")),
            "{value}"
        );
    }
    let url = "file:///my%20schemas/a";
    rig.write(with_header(URL, &[(url, "XXXX"), (url, "WWW")])).await.unwrap();
    assert_eq!(rig.take_aside(), ["XXXX: the body does not fit its Avro schema"]);
    rig.stop().await;
    assert_eq!(written(&rig), ["Size3 WWW"]);
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_cannot_be_read_now_holds_events_back_and_a_changed_one_is_noticed() {
    let mut rig = Rig::new(&format!("{AVRO_BODIES} serializer.schemaURL=hdfs://nn/a.avsc")).await;
    let error = rig.write(lines("WWW")).await.unwrap_err();
    assert!(error.kind == ErrorKind::Retry && error.to_string().contains("hdfs://nn/a.avsc: there is no such file"));
    rig.store.put("/a.avsc", &fixed(3));
    rig.store.fail(&[Call::Read], "", ErrorKind::Retry);
    assert!(rig.write(with_header(URL, &[("hdfs://nn/a.avsc", "WWW")])).await.is_err());
    rig.store.heal();

    rig.write(lines("WWW")).await.unwrap();
    rig.write(lines("YYY")).await.unwrap();
    assert_eq!(rig.store.count(Call::Read), 3);
    rig.store.put("/a.avsc", &fixed(4));
    rig.idle(10).await;
    rig.write(lines("XXXX")).await.unwrap();
    rig.stop().await;
    assert_eq!((written(&rig), rig.take_aside().len()), (vec!["Size3 WWW YYY".into(), "Size4 XXXX".into()], 0));
}
