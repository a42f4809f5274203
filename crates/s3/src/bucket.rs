//! Begins, publishes and drops uploads.

use crate::client::{Call, Client};
use crate::reply::{Fields, Reply, field};
use crate::upload::Upload;
use async_trait::async_trait;
use flumen_core::retry::Backoff;
use flumen_core::settings::Secret;
use flumen_core::store::{Fate, ObjectStore, OpenFile};
use flumen_core::{Doing, Error, Result};
use hyper::{Method, StatusCode};
use std::sync::Arc;
use tokio::sync::Semaphore;

const MOST_PARTS: usize = 10_000;
/// MinIO gives up completing an upload when its client hangs up, and may have dropped the parts by then. A kill would
/// then repeat the checkpoint's other objects. MinIO watches for a hang-up only once it has read the whole request, and
/// it does not read these blanks after the XML.
const TRAILING_BLANKS: usize = 16 << 10;
/// MinIO also lists no parts while it completes an upload, as it may still do for an earlier try.
const LOOKS_FOR_PARTS: usize = 10;
/// A random value that tells our object from another of its name. To the sink, an upload's id is this, a blank, and
/// the server's id.
const MARK: &str = "x-amz-meta-flumen-id";

#[derive(Clone)]
pub struct Bucket {
    client: Arc<Client>,
    /// A permit for each byte of the parts under way, over all files.
    under_way: Arc<Semaphore>,
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn check(&self) -> Result<()> {
        self.uploads_to("/.flumen-probe").await.map(drop).doing(|| self.client.failed("use", ""))
    }

    async fn begin(&self, path: &str) -> Result<Option<(String, Box<dyn OpenFile>)>> {
        let failed = || self.client.failed("create", path);
        let mark = self.client.context.env.new_run().to_string();
        let id = self.initiate(path, &mark).await.doing(failed)?;
        // Asked afterwards: of two writers with one name, at least one then sees the other.
        match self.is_taken(path).await {
            Ok(false) => {
                let upload = Upload::new(self.client.clone(), self.under_way.clone(), path, &id);
                Ok(Some((format!("{mark} {id}"), Box::new(upload))))
            }
            outcome => {
                let aborted = self.abort(path, &id).await;
                // Only after an error that leaves the outcome open does the caller look for the upload.
                aborted.map_err(|error| Error::retry(outcome.clone().err().unwrap_or(error))).doing(failed)?;
                outcome.map(|_| None).doing(failed)
            }
        }
    }

    async fn look(&self, path: &str, upload: &str, length: u64) -> Result<Fate> {
        let (mark, id) = split(upload);
        let looking = async {
            let parts = self.whole_parts(path, id, length).await?;
            // Asked afterwards, since the upload may become an object in between.
            Ok::<_, Error>(match (self.object(path).await?, parts) {
                (Some(object), _) if object.headers.get(MARK).is_some_and(|its| its == mark) => Fate::Published,
                (Some(_), _) => Fate::Lost("another writer has put an object there"),
                (None, None) => Fate::Lost("its upload is gone"),
                (None, Some(parts)) => {
                    let (bucket, path, id) = (self.clone(), path.to_owned(), id.to_owned());
                    Fate::Waiting(Box::pin(async move {
                        bucket.complete(&path, &id, &parts).await.doing(|| bucket.client.failed("finish", &path))
                    }))
                }
            })
        };
        looking.await.doing(|| self.client.failed("finish", path))
    }

    async fn discard(&self, path: &str, upload: Option<&str>) -> Result<bool> {
        let discarding = async {
            let Some(upload) = upload else { return self.abort_empty(path).await };
            self.abort(path, split(upload).1).await
        };
        discarding.await.doing(|| self.client.failed("abort the upload of", path))
    }
}

impl Bucket {
    pub fn new(client: Client) -> Self {
        let parts = client.context.env.budget.scaled(client.settings.parts_at_once);
        let under_way = Semaphore::new(client.settings.part_bytes * parts).into();
        Self { client: client.into(), under_way }
    }

    async fn initiate(&self, path: &str, mark: &str) -> Result<String> {
        let settings = &self.client.settings;
        let mut headers = [&settings.object_headers[..], &settings.key_headers].concat();
        headers.extend([("content-type", Secret::new("application/octet-stream")), (MARK, Secret::new(mark))]);
        headers.extend(settings.has_checksums.then(|| ("x-amz-checksum-algorithm", Secret::new("CRC32C"))));
        let (method, query) = (Method::POST, &[("uploads", "")]);
        let call = Call { step: "a new upload", method, path, query, headers, is_once: true, ..Call::default() };
        let result = self.client.call(call).await?.result("InitiateMultipartUploadResult")?;
        field(&result, "UploadId").map(String::from)
    }

    /// By anything but our own upload. Uploads are listed first, since one may become an object in between.
    async fn is_taken(&self, path: &str) -> Result<bool> {
        Ok(self.uploads_to(path).await?.len() > 1 || self.object(path).await?.is_some())
    }

    async fn object(&self, path: &str) -> Result<Option<Reply>> {
        let (method, headers) = (Method::HEAD, self.client.settings.key_headers.clone());
        let reply = self.client.call(Call { step: "a look-up", method, path, headers, ..Call::default() }).await?;
        match reply.status {
            StatusCode::NOT_FOUND => Ok(None),
            // An object that is encrypted in another way than ours gives 400.
            StatusCode::OK | StatusCode::BAD_REQUEST => Ok(Some(reply)),
            _ => Err(reply.refusal().doing("cannot tell if the name is free, which takes s3:ListBucket")),
        }
    }

    /// Their ids. A key is listed before the longer ones that begin with it, so the first page is enough.
    async fn uploads_to(&self, path: &str) -> Result<Vec<String>> {
        let key = &path[1..];
        let query = &[("uploads", ""), ("prefix", key)];
        let reply = self.client.call(Call { step: "a list of uploads", path: "/", query, ..Call::default() }).await?;
        reply.result("ListMultipartUploadsResult")?;
        let uploads = reply.all("Upload").into_iter().filter(|upload| upload.get("Key").is_some_and(|it| it == key));
        uploads.map(|upload| field(&upload, "UploadId").map(String::from)).collect()
    }

    /// `None` if the upload is gone. One that stays shorter than it was written is aborted.
    async fn whole_parts(&self, path: &str, upload: &str, length: u64) -> Result<Option<Vec<Fields>>> {
        let mut backoff = Backoff::default();
        for _ in 0..LOOKS_FOR_PARTS {
            let Some(parts) = self.parts(path, upload).await? else { return Ok(None) };
            let sizes = parts.iter().map(|part| field(part, "Size")?.parse::<u64>().map_err(Error::retry));
            // Encryption may add to them.
            if !parts.is_empty()
                && sizes.collect::<Result<Vec<_>>>()?.into_iter().fold(0, u64::saturating_add) >= length
            {
                return Ok(Some(parts));
            }
            backoff.wait().await;
        }
        self.abort(path, upload).await.map(|_| None)
    }

    /// `None` if there is no such upload.
    async fn parts(&self, path: &str, upload: &str) -> Result<Option<Vec<Fields>>> {
        let (mut parts, mut after) = (Vec::new(), "0".to_owned());
        while parts.len() <= MOST_PARTS {
            let query = &[("uploadId", upload), ("part-number-marker", &after)];
            let headers = self.client.settings.key_headers.clone();
            let reply =
                self.client.call(Call { step: "a list of parts", path, query, headers, ..Call::default() }).await?;
            if reply.says_no_upload() {
                return Ok(None);
            }
            let (result, page) = (reply.result("ListPartsResult")?, reply.all("Part"));
            let last = page.last().map(|part| field(part, "PartNumber").map(String::from)).transpose()?;
            parts.extend(page);
            match (field(&result, "IsTruncated")?, last) {
                ("false", _) => return Ok(Some(parts)),
                (_, Some(last)) => after = last,
                (_, None) => break,
            }
        }
        Err(Error::retry("its list of parts has no end"))
    }

    async fn complete(&self, path: &str, upload: &str, parts: &[Fields]) -> Result<()> {
        let mut body = String::from(r#"<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">"#);
        for part in parts {
            let element = |name| {
                let text = part.get(name).filter(|text| !text.is_empty())?.replace('&', "&amp;").replace('<', "&lt;");
                Some(format!("<{name}>{text}</{name}>"))
            };
            let elements: String = ["PartNumber", "ETag", "ChecksumCRC32C"].into_iter().filter_map(element).collect();
            body += &format!("<Part>{elements}</Part>");
        }
        let body = (body + "</CompleteMultipartUpload>" + &" ".repeat(TRAILING_BLANKS)).into();
        let mut headers = self.client.settings.key_headers.clone();
        headers.extend(self.client.settings.is_conditional.then(|| ("if-none-match", Secret::new("*"))));
        let (method, query) = (Method::POST, &[("uploadId", upload)]);
        let call = Call { step: "an object", method, path, query, headers, body, is_once: true };
        let reply = self.client.call(call).await?;
        if matches!(&*reply.code(), "InvalidPart" | "InvalidPartOrder" | "EntityTooSmall") {
            // It would be refused for ever.
            self.abort(path, upload).await?;
        }
        reply.result("CompleteMultipartUploadResult").map(drop)
    }

    async fn abort(&self, path: &str, upload: &str) -> Result<bool> {
        let (method, query) = (Method::DELETE, &[("uploadId", upload)]);
        let reply = self.client.call(Call { step: "an abort", method, path, query, ..Call::default() }).await?;
        match reply.status.is_success() {
            true => Ok(true),
            _ if reply.says_no_upload() => Ok(false),
            _ => Err(reply.refusal()),
        }
    }

    /// An upload of ours whose id we never learnt has no parts. One that has parts is another writer's.
    async fn abort_empty(&self, path: &str) -> Result<bool> {
        let mut found = false;
        for upload in self.uploads_to(path).await? {
            let parts = self.parts(path, &upload).await?;
            if parts.is_some_and(|parts| parts.is_empty()) {
                found |= self.abort(path, &upload).await?;
            }
        }
        Ok(found)
    }
}

/// Into our mark and the server's id.
fn split(upload: &str) -> (&str, &str) {
    upload.split_once(' ').unwrap_or(("", upload))
}
