//! The query of a request.

use flumen_core::{Error, Result};
use hyper::Uri;
use std::collections::BTreeMap;

pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    /// Leaves out the keys that have no value.
    pub fn append(path: &str, pairs: &[(&str, Option<&str>)]) -> String {
        let pairs = pairs.iter().filter_map(|&(key, value)| Some((key, value?)));
        format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn need(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| Error::retry(format_args!("the query lacks {key}")))
    }
}
