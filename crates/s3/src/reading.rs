//! Lists objects, and reads them a piece at a time.

use crate::Settings;
use crate::client::{Call, Client};
use crate::reply::{Reply, field};
use flumen_core::component::Context;
use flumen_core::limits::MAX_S3_REPLY_BYTES;
use flumen_core::settings::Secret;
use flumen_core::{Error, Result};
use hyper::StatusCode;
use std::ops::Range;
use std::time::Duration;

pub struct Reader(Client);

impl Reader {
    /// Contacts nothing.
    pub fn new(context: &Context, settings: Settings, call_timeout: Duration) -> Self {
        Self(Client::new(context.clone(), settings, call_timeout))
    }

    /// Fails unless we may list the path.
    pub async fn check(&self, path: &str) -> Result<()> {
        self.page(path, ("max-keys", "1")).await.map(drop)
    }

    /// Gives `found` the path, length and time of each object at or below `path`.
    pub async fn list(&self, path: &str, mut found: impl FnMut(String, u64, i64)) -> Result<()> {
        let (mut page, folder) = (self.page(path, ("max-keys", "1000")).await?, path.trim_end_matches('/'));
        loop {
            for object in page.all("Contents") {
                let bytes = field(&object, "Size")?.parse().map_err(Error::retry)?;
                let time: jiff::Timestamp = field(&object, "LastModified")?.parse().map_err(Error::retry)?;
                let path = format!("/{}", field(&object, "Key")?);
                let is_below = path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
                if is_below && !path.ends_with('/') {
                    found(path, bytes, time.as_millisecond());
                }
            }
            let result = page.result("ListBucketResult")?;
            if field(&result, "IsTruncated")? == "false" {
                return Ok(());
            }
            page = self.page(path, ("continuation-token", field(&result, "NextContinuationToken")?)).await?;
        }
    }

    async fn page(&self, path: &str, which: (&str, &str)) -> Result<Reply> {
        let query = &[("list-type", "2"), ("prefix", &path[1..]), which];
        let reply = self.0.call(Call { step: "a list of objects", path: "/", query, ..Call::default() }).await?;
        reply.result("ListBucketResult").map(|_| reply)
    }

    /// Takes the first few megabytes off `unread`.
    pub async fn next(&self, path: &str, unread: &mut Range<u64>) -> Result<Option<Vec<u8>>> {
        if unread.is_empty() {
            return Ok(None);
        }
        let end = unread.end.min(unread.start + MAX_S3_REPLY_BYTES as u64 / 2);
        let mut headers = self.0.settings.key_headers.clone();
        headers.push(("range", Secret::new(format!("bytes={}-{}", unread.start, end - 1))));
        let reply = self.0.call(Call { step: "a read", path, headers, ..Call::default() }).await?;
        if reply.status != StatusCode::PARTIAL_CONTENT || reply.body.len() as u64 != end - unread.start {
            return Err(reply.refusal());
        }
        unread.start = end;
        Ok(Some(reply.body.into()))
    }
}
