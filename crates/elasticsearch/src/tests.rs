//! From keys and events to the text of requests.

use crate::ElasticsearchSink;
use crate::encoder::Encoder;
use crate::index::Indices;
use crate::source::Source;
use flumen_core::batch::{Codec, EventHeaders};
use flumen_core::component::{Describe, Launch};
use flumen_core::id::{BatchId, Run};
use flumen_core::settings::{Section, Settings};
use flumen_core::{Batch, Events};
use serde_json::{Value, json};

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// 2023-11-14 22:13:20 UTC.
const NOW_MS: i64 = 1_700_000_000_000;

fn read(keys: Pairs) -> (Option<ElasticsearchSink>, String) {
    let mut section = Section::of([("hostNames", "es")].iter().chain(keys).copied());
    let settings = ElasticsearchSink::read_checked(&mut section);
    (settings, section.problems.iter().map(|it| format!("{} {}; {}\n", it.key, it.message, it.fix)).collect())
}

fn batch(events: &[(&[u8], Pairs)]) -> Batch {
    let mut headers = EventHeaders::default();
    events.iter().for_each(|event| headers.push(event.1.iter().copied()));
    Batch::from_bodies(events.iter().map(|event| event.0)).with_event_headers(headers)
}

/// Each request's actions with their documents, and the reasons for what is in none.
fn encode(keys: Pairs, batches: &[Batch]) -> (Vec<Vec<(Value, Value)>>, Vec<String>) {
    let settings = read(keys).0.unwrap();
    let launch = Launch { properties: [("user.timezone".into(), "Asia/Tokyo".into())].into(), ..Launch::default() };
    let mut encoder = Encoder::new(&settings, Indices::new(&settings, &launch));
    let source = |(number, batch): (u64, &Batch)| {
        let source = Source::new(BatchId { run: Run([7; 16]), number }, batch.clone());
        Source { first_ms: source.latest_ms.unwrap_or(NOW_MS), ..source }
    };
    encoder.begin((0..).zip(batches).map(source).collect());
    let (mut requests, mut reasons) = (Vec::new(), Vec::new());
    while !encoder.is_done() {
        let (bulk, refused) = encoder.next();
        let lines = std::str::from_utf8(&bulk.text).unwrap().split_terminator('\n');
        let lines: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        requests.push(lines.chunks(2).map(|pair| (pair[0]["create"].clone(), pair[1].clone())).collect());
        reasons.extend(refused.into_iter().map(|refusal| refusal.reason.into()));
    }
    (requests, reasons)
}

fn documents(serializer: &str, events: &[(&[u8], Pairs)]) -> (Vec<Value>, Vec<String>) {
    let (requests, reasons) = encode(&[("serializer", serializer)], &[batch(events)]);
    (requests.concat().into_iter().map(|(_, document)| document).collect(), reasons)
}

fn indices(keys: Pairs, headers: &[Pairs]) -> (Vec<String>, Vec<String>) {
    let (requests, reasons) = encode(keys, &[batch(&Vec::from_iter(headers.iter().map(|it| (&b"x"[..], *it))))]);
    (requests.concat().iter().map(|(action, _)| action["_index"].as_str().unwrap().into()).collect(), reasons)
}

#[test]
fn the_logstash_serializer_writes_flumes_fields() {
    let headers = [("timestamp", "1213141516"), ("host", "h"), ("src_path", "/a"), ("type", " "), ("k", r#"{"a":1}"#)];
    let class = "org.apache.flume.sink.elasticsearch.ElasticSearchLogStashEventSerializer";
    let fields = json!({"timestamp": "1213141516", "host": "h", "src_path": "/a", "type": " ", "k": {"a": 1}});
    let own = [("source", "s"), ("@source", "t")];
    let expected = [
        json!({"@message": "a", "@timestamp": "1970-01-15T00:59:01.516Z", "@source_host": "h", "@source_path": "/a", "@fields": fields}),
        json!({"@message": {"b": 2}, "@fields": {}}),
        json!({"@message": "{c", "@fields": {"source": "s", "@source": "t"}}),
    ];
    assert_eq!(documents(class, &[(b"a", &headers), (b"{\"b\":\n2}", &[]), (b"{c", &own)]).0, expected);
}

#[test]
fn bodies_and_headers_stay_text() {
    let body = b"\"}\n{\"delete\":{\"_id\":\"1\"}}\r\n\\\x00\xff";
    let expected = json!({"body": "\"}\n{\"delete\":{\"_id\":\"1\"}}\r\n\\\0\u{fffd}", "a\"\n": "{}\n{}"});
    assert_eq!(documents("dynamic", &[(body, &[("a\"\n", "{}\n{}")])]).0, [expected]);
}

#[test]
fn the_json_serializer_takes_only_objects() {
    let bodies: [&[u8]; 5] = [b"\xef\xbb\xbf {\r\n\"a\": \"b\\n\"}\r\n", b"[1]", b"", b"{}{}", b"{\"a\":\"\xff\"}"];
    let (documents, reasons) = documents("json", &bodies.map(|body| (body, &[][..])));
    assert_eq!((documents, reasons), (vec![json!({"a": "b\n"})], vec!["the body is not a JSON object".to_string(); 4]));
}

#[test]
fn the_day_is_the_events_in_utc_or_else_the_clocks_and_escapes_are_local() {
    let times: [Pairs; 5] = [
        &[("timestamp", "86399999")],
        &[("timestamp", "86400000")],
        &[("@timestamp", "2020-02-29T23:00:00-02:00")],
        &[],
        &[("timestamp", "soon")],
    ];
    let (names, reasons) = indices(&[], &times);
    assert_eq!(names, ["flume-1970-01-01", "flume-1970-01-02", "flume-2020-03-01", "flume-2023-11-14"]);
    assert_eq!(reasons, ["the timestamp header is not a time in milliseconds"]);
    let keys = [("indexName", "logs-%Y.%m.%d"), ("indexNameBuilder", "simple")];
    assert_eq!(
        indices(&keys, &times[..4]).0,
        ["logs-1970.01.02", "logs-1970.01.02", "logs-2020.03.01", "logs-2023.11.15"]
    );
}

#[test]
fn a_header_cannot_make_a_name_that_the_server_refuses_or_keeps_for_itself() {
    let long = "x".repeat(256);
    let apps = ["shop", "", "Shop", "a\"b", "a,b", "<a{now/d}>", "_all", ".kibana", "a\nb", &long, "läden"];
    let headers = apps.map(|app| [("app", app)]);
    let keys = [("indexName", "%{app}"), ("indexNameBuilder", "simple")];
    let (names, reasons) = indices(&keys, &headers.each_ref().map(|it| &it[..]));
    assert_eq!((names, reasons.len()), (vec!["shop".to_string(), "läden".into()], 9));
}

#[test]
fn ids_differ_by_batch_and_place_but_not_by_how_requests_are_cut() {
    let batches = [Batch::from_bodies(["same"; 300]), Batch::from_bodies(["same"; 5])];
    let (whole, cut) = (encode(&[], &batches).0, encode(&[("batchSize", "100")], &batches).0);
    assert_eq!((whole.len(), Vec::from_iter(cut.iter().map(Vec::len))), (1, vec![100, 100, 100, 5]));
    assert_eq!(whole.concat(), cut.concat());
    let ids = std::collections::BTreeSet::from_iter(whole[0].iter().map(|(action, _)| action["_id"].as_str()));
    assert_eq!(ids.len(), 305);
    // A new form would make second documents of what an older agent had under way.
    assert_eq!(whole[0][301].0["_id"], "BwcHBwcHBwcHBwcHBwAAAAAAAAABAAAB");
}

#[test]
fn postponed_events_make_the_same_documents_in_the_same_indices() {
    let first = batch(&[(b"a", &[]), (b"b", &[("timestamp", "5")]), (b"c", &[("k", "v")])]);
    let sent = encode(&[], std::slice::from_ref(&first)).0.concat();
    let source = Source { first_ms: NOW_MS, ..Source::new(BatchId { run: Run([7; 16]), number: 0 }, first) };
    let stored = Events::from(source.to_postpone(&[1, 2])).pack(Codec::None);
    let postponed = Events::Packed(stored).unpack().unwrap();
    let again = Source::new(BatchId { run: Run([8; 16]), number: 9 }, postponed.clone()).to_postpone(&[1]);
    assert_eq!(encode(&[], &[postponed, again]).0.concat(), [&sent[1..], &sent[2..]].concat());
}

#[test]
fn large_headers_make_more_requests_not_larger_ones() {
    let batch = Batch::from_bodies(["x"; 9]).with_shared_headers([("k", &*"v".repeat(800_000))].into_iter().collect());
    assert_eq!(Vec::from_iter(encode(&[], &[batch]).0.iter().map(Vec::len)), [3, 3, 3]);
}

#[test]
fn transport_ports_stand_for_http_ports() {
    for (keys, place, warns) in [
        (&[("hostNames", "a, b:9201,[::1]")][..], "http://a:9200, http://b:9201, http://[::1]:9200", false),
        (&[("hostNames", "a:9200,a:9300,a:9301")], "http://a:9200, http://a:9201", true),
        (&[("hostNames", "http://a:9300,http://b/es/")], "http://a:9300, http://b", false),
        (&[("hostNames", "a:9300,b"), ("client", "rest")], "http://a:9300, http://b", false),
    ] {
        let (settings, problems) = read(keys);
        assert_eq!(settings.unwrap().place(), format!("flume on {place}"));
        assert_eq!(problems.contains("has the transport port 9300"), warns, "{problems}");
    }
}

#[test]
fn wrong_keys_are_named_without_their_secrets() {
    for (keys, words) in [
        (&[("hostNames", "https://user:s3cret@a")][..], "hostNames must not hold a login"),
        (&[("hostNames", "a:port")], "hostNames must be hosts or URLs"),
        (&[("indexName", "Logs")], "indexName must be in lower case"),
        (&[("indexName", "logs-%q")], "%q is no escape"),
        (&[("serializer", "com.example.Own")], "let an interceptor make the document"),
        (&[("ttl", "5d")], "lifecycle policy"),
        (&[("password", "s3cret")], "username is required"),
        (&[("username", "u"), ("password", "s3cret"), ("apiKey", "s3cret")], "apiKey cannot be used with username"),
        (&[("apiKey", "s3cret\u{1}")], "apiKey must be one word"),
        (&[("hostNames", "https://a,b:9200"), ("apiKey", "s3cret")], "would get the login in clear"),
        (&[("concurrentRequests", "65")], "must be at most 64"),
    ] {
        let (settings, problems) = read(keys);
        assert!(settings.is_none() && problems.contains(words) && !problems.contains("s3cret"), "{problems}");
    }
}
