//! The sources that read text from a connection.

use crate::Seeds;
use crate::rig::component::send_to_source;
use crate::rig::{Event, choose, choosing, join, parts};
use serde_json::Value;

const SYSLOG: [&str; 5] = [
    "syslogtcp\nhost = agent\nport = 1\neventSize = 100",
    "syslogtcp\nhost = agent\nport = 1\nkeepFields = priority timestamp hostname",
    "syslogtcp\nhost = agent\nport = 1\nformat.regex = <(\\d+)>(1?)\\[(.*?)] (\\S+) (.*)\nformat.search = _
     format.replace = T\nformat.dateFormat = yyyy-MM-dd'T'HH:mm",
    "multiport_syslogtcp\nhost = agent\nports = 1\nkeepFields = version",
    "multiport_syslogtcp\nhost = agent\nports = 1\neventSize = 64\ncharset.default = GBK",
];

const HTTP: &str = "http\nport = 1";
const OTHERS: [&str; 6] = [
    HTTP,
    "http\nport = 1\nhandler = lines\nhandler.mandatoryParameters = a",
    "http\nport = 1\nhandler = org.apache.flume.sink.solr.morphline.BlobHandler",
    "http\nport = 1\nhandler = blob",
    "netcat\nbind = agent\nport = 1\nmax-line-length = 16",
    "netcat\nbind = agent\nport = 1\nencoding = GBK",
];

pub fn syslog_seeds() -> Seeds {
    let messages = [
        "<34>Oct  1 22:14:15 web1 su: é failed\n<13>[2024-03-10_02:30] web1 own",
        " form\n<165>1 2003-10-11T22:14:15.003-07:00 ::1 app - ID47 - text\n12 <1",
        ">1 - h a\nb5 plain",
    ];
    (0..SYSLOG.len()).map(|choice| choosing(choice, join(messages))).collect()
}

/// The events are the same however the bytes are divided among reads.
pub fn syslog(input: &[u8]) -> bool {
    let (source, input) = choose(&SYSLOG, input);
    let read = |turns| {
        let mut events = send_to_source(source, turns).0;
        // A message may stand for the time of its arrival.
        events.iter_mut().for_each(|(_, headers)| drop(headers.remove("timestamp")));
        events
    };
    let parts = parts(input);
    let whole = read(vec![parts.concat()]);
    if parts.len() > 1 {
        assert_eq!(read(parts.into_iter().map(Vec::from).collect()), whole);
    }
    !whole.is_empty()
}

fn post(content_type: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("POST /?a=1&b=%C3%A9+x HTTP/1.1\r\nHost: agent\r\nContent-Type: {content_type}\r\n");
    [head.as_bytes(), format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn http_json_seeds() -> Seeds {
    let strict = r#"[{"headers":{"a":"1","b":"\u00e9"},"body":"x\n\ud83d\ude00"},{"headers":{"a":"1"},"body":""},
        {"body":"y","headers":{"a":"1"},"other":[1.5e3,{"z":null}]}]"#;
    vec![strict.into(), ")]}'\n[{headers=>[[a,TRUE]]; /* note */ 'body'=word}] ".into()]
}

/// What is plainly a list of events to serde_json gives those events.
pub fn http_json(input: &[u8]) -> bool {
    let events = send_to_source(HTTP, vec![post("application/json", input)]).0;
    let event = |event: &Value| -> Option<Event> {
        let header = |(name, value): (&String, &Value)| Some((name.clone(), value.as_str()?.to_owned()));
        Some((event["body"].as_str()?.into(), event["headers"].as_object()?.iter().map(header).collect::<Option<_>>()?))
    };
    let json = serde_json::from_slice::<Vec<Value>>(input).ok();
    if let Some(expected) = json.as_ref().and_then(|json| json.iter().map(event).collect::<Option<Vec<_>>>()) {
        // It keeps only the last of two members with one name, and we may refuse them.
        let has_no_repeats = serde_json::to_vec(&json).is_ok_and(|text| count_colons(&text) == count_colons(input));
        assert!(events == expected || (events.is_empty() && !has_no_repeats), "{events:?} for {expected:?}");
    }
    !events.is_empty()
}

fn count_colons(text: &[u8]) -> usize {
    memchr::memchr_iter(b':', text).count()
}

pub fn other_seeds() -> Seeds {
    let wide = Vec::from_iter("\u{feff}[{body:é}]".encode_utf16().flat_map(u16::to_le_bytes));
    let chunked = "POST / HTTP/1.1\r\nHost: agent\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let inputs = [
        post("application/json; charset=utf-16", &wide),
        post("text/plain", "\u{feff}one\r\ntwo".as_bytes()),
        post("application/x-www-form-urlencoded", b"c=2&d"),
        chunked.into(),
        join(["one\r\nt", "wo\na line that is far too long\n"]),
        b"\xc4\xe3\xba\xc3\n".into(),
    ];
    inputs.into_iter().enumerate().map(|(choice, input)| choosing(choice, input)).collect()
}

pub fn others(input: &[u8]) -> bool {
    let (source, input) = choose(&OTHERS, input);
    !send_to_source(source, parts(input).into_iter().map(Vec::from).collect()).0.is_empty()
}
