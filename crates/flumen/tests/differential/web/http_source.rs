use super::*;
use flumen_testkit::{free_port, wait_until};

const JSON: &str = "POST /any/path\nContent-Type: application/json";
const TEXTS: &[&str] = &[
    r#"[{"headers":{"a":"1","b":"é"},"body":"plain é"},{"headers":{"a":"1","b":"é"},"body":"again"},{"body":"bare"}]"#,
    r#" [ { "body" : "\t\"\\\/\u00e9\ud83d\ude00 \ud83d \'" , "x" : [ { "body" : [ ] } , , ] } , { } ] "#,
    "[{headers:{n:1.50, 'b'=TRUE; c=>-0, 7:x}, /* a */ body:word // b\n} # c\n; {body: 12e3, body: 'la\"st'}]",
    r#"[{"headers":[["a","1"],["b",2]],"body":null},{"headers":null,"body":false}]"#,
    "\u{feff})]}'\n[{\"body\":\"guarded\"}]\r\n",
    "[]",
    "",
    " \n",
    "null",
    "[null]",
    "[{},]",
    "[{}] x",
    "[{}][]",
    "[{}",
    r#"{"body":"x"}"#,
    r#"["x"]"#,
    r#"[{"body":{}}]"#,
    r#"[{"body":"x",}]"#,
    r#"[{"body":"\q"}]"#,
    r#"[{"body" "x"}]"#,
    r#"[{"headers":"x"}]"#,
    r#"[{"headers":{"a":[]}}]"#,
    r#"[{"body":"lost"},{"headers":{"a":"1","b":"2","a":"3"}}]"#,
];
const SOURCES: [(&str, &str); 3] = [
    ("json", "handler = org.apache.flume.source.http.JSONHandler"),
    ("core", "handler = org.apache.flume.source.http.BLOBHandler; handler.mandatoryParameters = a,b"),
    ("small", "HttpConfiguration.requestHeaderSize = 300; QueuedThreadPool.maxThreads = 20"),
];

#[test]
fn requests_get_flume_s_statuses_events_and_counts() {
    let (long, one) = ("x".repeat(400), r#"[{"body":"é"}]"#);
    let (long_target, long_header) = (format!("POST /{long}"), format!("POST /\nX: {long}"));
    let others = [
        (0, "GET /\nContent-Type: application/json", one),
        (0, "POST /\nContent-Type: text/plain; charset=\"UTF-8\"", one),
        (0, "POST /\nContent-Type: application/json; charset=ISO-8859-1", one),
        (0, "HEAD /", "[]"),
        (0, "PUT /", one),
        (0, "DELETE /", ""),
        (0, "TRACE /", ""),
        (0, "OPTIONS /", ""),
        (0, "PATCH /", one),
        (1, "POST /?a=1&b=x+y%26%C3%A9&a=2&c", "whole body"),
        (1, "POST /?a=&b=2\nContent-Type: application/x-www-form-urlencoded", "k=v"),
        (1, "GET /?b=1&a=2", ""),
        (1, "POST /?a=1", "lacks b"),
        (2, &long_target, one),
        (2, &long_header, one),
    ];
    let requests = Vec::from_iter(TEXTS.iter().map(|text| (0, JSON, *text)).chain(others));
    let [(mut flume, theirs), (flumen, ours)] = [Site::flume, Site::flumen].map(|options| {
        let ports = SOURCES.map(|_| free_port());
        let add = |site: Site, ((name, keys), port)| site.keeping(name, &source("http", port, keys));
        let site = SOURCES.into_iter().zip(ports).fold(Site::new(), add);
        let agent = options(&site).start();
        let ask = |&(to, start, body): &(usize, &str, &str)| {
            format!("{} {start:.40} {body}", request(ports[to], start, body))
        };
        let statuses = Vec::from_iter(requests.iter().map(ask));
        (agent, ([statuses, site.events("json", 12), site.events("core", 3)].concat(), site))
    });
    ours.0.iter().zip(&theirs.0).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.0.len(), theirs.0.len());
    assert_same_counts(&mut flume, &flumen, &["json", "core"]);
}

fn serving(keys: &str) -> (Agent, Site, u16) {
    let port = free_port();
    let site = Site::new().keeping("in", &source("http", port, keys));
    (site.flumen().start(), site, port)
}

#[test]
fn text_is_utf_8_whatever_it_came_as_and_a_null_header_is_left_out() {
    let (_agent, site, port) = serving("");
    let text = r#"[{"headers":{"a":null,"b":"é"},"body":"😀"}]"#;
    let marked = format!("\u{feff}{text}");
    for (content_type, body) in [
        ("application/x-www-form-urlencoded", text.as_bytes().to_vec()),
        ("application/json;charset=utf-16", text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("application/json;charset=utf-16", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("application/json;charset=UTF-32", marked.chars().map(u32::from).flat_map(u32::to_le_bytes).collect()),
    ] {
        assert_eq!(request(port, &format!("POST /\nContent-Type: {content_type}"), body), 200);
    }
    assert_eq!(site.events("in", 4), ["{b=é} 😀"; 4]);
}

#[test]
fn lines_may_come_in_chunks_and_in_any_number() {
    let (_agent, site, port) = serving("handler = lines");
    let mut socket = dial(port);
    let chunks = "6\r\n\u{feff}a\r\n\r\n4\r\n\nbcd\r\n1\r\ne\r\n0\r\n\r\n";
    write!(socket, "POST /?app=x HTTP/1.1\r\nHost: here\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(status(&mut socket), 200);
    assert_eq!(request(port, "POST /", ""), 200);
    assert_eq!(request(port, "POST /\nContent-Encoding: gzip", "x"), 415);
    assert_eq!(request(port, "POST /", numbered(20_000).0), 200);
    let events = site.events("in", 20_003);
    assert_eq!(
        (&events[..3], events.len()),
        (&["{app=x} a", "{app=x} ", "{app=x} bcde"].map(String::from)[..], 20_003)
    );
}

#[test]
fn a_blob_is_taken_whole_or_not_at_all() {
    let handler = "handler = org.apache.flume.sink.solr.morphline.BlobHandler";
    let (_agent, site, port) =
        serving(&format!("{handler}; handler.maxBlobLength = 5; ServerConnector.idleTimeout = 1000"));
    assert_eq!(request(port, "POST /", vec![b'x'; 1 << 20]), 413);
    for (rest, expected) in [
        ("Content-Length: 99999999999\r\n\r\n", 413),
        ("Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n3\r\ndef\r\n", 413),
        ("Transfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        ("Content-Length: 4\r\n\r\nab", 408),
        ("no colon\r\n\r\n", 400),
    ] {
        let mut socket = dial(port);
        write!(socket, "POST / HTTP/1.1\r\nHost: here\r\n{rest}").unwrap();
        assert_eq!(status(&mut socket), expected, "{rest}");
    }
    assert_eq!(request(port, "POST /?a=1\nContent-Type: image/png", "12345"), 200);
    assert_eq!(request(port, "POST /\nContent-Type: application/x-www-form-urlencoded", "k=v+w"), 200);
    let form = "{Content-Type=application/x-www-form-urlencoded, k=v w} ";
    assert_eq!(site.events("in", 2), ["{Content-Type=image/png, a=1} 12345", form]);
}

#[test]
fn a_full_channel_answers_503_and_delivered_waits_for_the_sink() {
    let [full, patient, next] = [(); 3].map(|()| free_port());
    let site = (Site::new().flow("full", &source("http", full, "handler = blob"), &sink("avro", next, "")))
        .flow("patient", &source("http", patient, "handler = blob; acknowledge = delivered"), &sink("avro", next, ""))
        .set("a1.channels.full.capacity", 1)
        .set("a1.channels.full.transactionCapacity", 1)
        .set("a1.channels.full.keep-alive", 0);
    let mut agent = site.flumen().start();
    assert_eq!(["taken", "refused"].map(|body| request(full, "POST /", body)), [200, 503]);
    assert_eq!(agent.metrics().get("SOURCE.full", "ChannelWriteFail"), 1);

    let waiting = std::thread::spawn(move || request(patient, "POST /", "awaited"));
    wait_until("the request", || agent.metrics().get("CHANNEL.patient", "EventPutSuccessCount") == 1);
    assert!(!waiting.is_finished());
    // Neither an idle connection nor half a request holds up the stop, which still answers the sender that waits.
    let (_idle, mut slow) = (dial(full), dial(full));
    write!(slow, "POST / HTTP/1.1\r\nHost: here\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n").unwrap();
    slow.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let receiver = Site::new().keeping("in", &source("avro", next, ""));
    agent.signal(flumen_testkit::Signal::TERM);
    assert_eq!(status(&mut slow), 503);
    let _receiver = receiver.flumen().start();
    assert_eq!(waiting.join().unwrap(), 200);
    assert!(agent.wait_for_exit().success());
    let mut events = receiver.events("in", 2);
    events.sort();
    assert_eq!(events, ["{} awaited", "{} taken"]);
}
