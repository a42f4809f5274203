//! Turns a request into events.

use super::{json, text};
use flumen_core::Batch;
use flumen_core::batch::{Headers, Span};
use flumen_core::limits::{MAX_BATCH_EVENTS, MAX_EVENT_BYTES, MAX_HEADERS};
use flumen_core::settings::{Section, Value};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode;
use std::borrow::Cow;
use std::collections::BTreeMap;

const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    Json,
    Blob,
    /// As `Blob`, but it also keeps the content type, and takes a form's fields for headers.
    MorphlineBlob,
    Lines,
}

impl Value for Handler {
    const EXPECTS: &'static str = "json, blob, lines, or the class of one of Flume's handlers";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match (text, &*text.to_ascii_lowercase()) {
            ("org.apache.flume.source.http.JSONHandler", _) | (_, "json") => Ok(Self::Json),
            ("org.apache.flume.source.http.BLOBHandler", _) | (_, "blob") => Ok(Self::Blob),
            ("org.apache.flume.sink.solr.morphline.BlobHandler", _) => Ok(Self::MorphlineBlob),
            (_, "lines") => Ok(Self::Lines),
            _ if text.contains('.') => Err(format!(
                "flumen cannot run the Java class {text}; take the body with blob, and parse it in an interceptor"
            )),
            _ => Err(String::new()),
        }
    }
}

/// A status, and words for the sender that hold nothing of its request.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub why: String,
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl ToString) -> Self {
        Self { status, why: why.to_string() }
    }

    pub fn bad(why: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// The sender's fault, although Flume answers it with 500.
    pub fn unusable(why: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, why)
    }
}

pub fn at_most(limit: usize, count: usize, what: &str) -> Result<(), Refusal> {
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("there are more than {limit} {what}"));
    if count <= limit { Ok(()) } else { Err(too_large()) }
}

/// Adds an event's body, within the limits.
pub fn push_body(bodies: &mut Vec<Span>, place: std::ops::Range<usize>) -> Result<(), Refusal> {
    at_most(MAX_EVENT_BYTES, place.len(), "bytes in an event")?;
    bodies.push(place.into());
    at_most(MAX_BATCH_EVENTS, bodies.len(), "events")
}

impl Handler {
    pub fn makes_one_event(self) -> bool {
        matches!(self, Self::Blob | Self::MorphlineBlob)
    }

    pub fn has_mandatory_parameters(self) -> bool {
        matches!(self, Self::Blob | Self::Lines)
    }

    pub fn events(self, head: &Parts, mut body: Vec<u8>, mandatory: &[String]) -> Result<Batch, Refusal> {
        let content_type = head.headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let described = content_type.as_deref().unwrap_or_default();
        if self == Self::Json {
            return json::events(text::to_utf8(body, described)?);
        }
        let mut headers = BTreeMap::new();
        add_parameters(head.uri.query().unwrap_or_default().as_bytes(), &mut headers)?;
        if self == Self::MorphlineBlob {
            let media_type = described.split(';').next().unwrap_or_default().trim();
            if head.method == Method::POST && media_type.eq_ignore_ascii_case(FORM) {
                add_parameters(&std::mem::take(&mut body), &mut headers)?;
            }
            if let Some(content_type) = &content_type {
                headers.entry("Content-Type".into()).or_insert_with(|| content_type.to_string());
            }
        }
        let mut mandatory = mandatory.iter().filter(|_| self.has_mandatory_parameters());
        if let Some(name) = mandatory.find(|name| !headers.contains_key(*name)) {
            return Err(Refusal::unusable(format_args!("the query lacks the parameter {name}")));
        }
        let batch = match self {
            Self::Lines if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") => {
                return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "lines must not be compressed"));
            }
            Self::Lines => lines(body)?,
            _ => {
                let whole = vec![(0..body.len()).into()];
                Batch::from_spans(body, whole)
            }
        };
        Ok(batch.with_shared_headers(Headers::from(Vec::from_iter(headers))))
    }
}

/// The first value of each name counts.
fn add_parameters(text: &[u8], headers: &mut BTreeMap<String, String>) -> Result<(), Refusal> {
    let decode = |part: &[u8]| {
        let spaced: Vec<_> = part.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        Cow::into_owned(percent_decode(&spaced).decode_utf8_lossy())
    };
    for parameter in text.split(|&byte| byte == b'&').filter(|parameter| !parameter.is_empty()) {
        let mut parts = parameter.splitn(2, |&byte| byte == b'=').map(decode);
        headers.entry(parts.next().unwrap_or_default()).or_insert_with(|| parts.next().unwrap_or_default());
        at_most(MAX_HEADERS, headers.len(), "parameters")?;
    }
    Ok(())
}

/// The last line needs no ending.
fn lines(body: Vec<u8>) -> Result<Batch, Refusal> {
    let (mut bodies, mut start) = (Vec::new(), text::mark_bytes(&body));
    // The usual body. It is too short to pass a limit, and a sink can write it as it is.
    if start == 0 && body.len() <= MAX_BATCH_EVENTS && body.ends_with(b"\n") && memchr::memchr(b'\r', &body).is_none() {
        return Ok(Batch::from_lines(body));
    }
    let last_end = (body.len() > start && !body.ends_with(b"\n")).then_some(body.len());
    for end in memchr::memchr_iter(b'\n', &body).chain(last_end) {
        push_body(&mut bodies, start..end - usize::from(body[start..end].ends_with(b"\r")))?;
        start = end + 1;
    }
    Ok(Batch::from_spans(body, bodies))
}
