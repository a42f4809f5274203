//! An event as `test` and `deadletter show` print it.

use flumen_config::without_secrets;
use flumen_core::Batch;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

/// Without secrets.
#[derive(Serialize)]
pub struct Event {
    headers: BTreeMap<String, String>,
    body: String,
}

pub fn all_of(batch: &Batch) -> impl Iterator<Item = Event> {
    let text = |text: &str| without_secrets(text).into_owned();
    (0..batch.len()).map(move |event| Event {
        headers: batch.headers(event).map(|(name, value)| (text(name), text(value))).collect(),
        body: text(&String::from_utf8_lossy(batch.body(event))),
    })
}

/// One line, with whatever could steer a terminal escaped.
impl Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.headers, self.body)
    }
}
