//! An open file. It gathers parts, and sends a few at a time.

use crate::client::{Call, Client};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use crc_fast::{CrcAlgorithm::Crc32Iscsi, Digest};
use flumen_core::settings::Secret;
use flumen_core::store::OpenFile;
use flumen_core::{Doing, Error, Result};
use futures_util::future::BoxFuture;
use hyper::Method;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub struct Upload {
    target: Arc<Target>,
    under_way: Arc<Semaphore>,
    /// A copy, since the pieces would keep whole batches in memory.
    part: Vec<u8>,
    /// Summed as the part grows, while its bytes are in the cache.
    checksum: Digest,
    parts_begun: u32,
    sending: JoinSet<Result<()>>,
}

struct Target {
    client: Arc<Client>,
    path: String,
    id: String,
}

impl Upload {
    pub fn new(client: Arc<Client>, under_way: Arc<Semaphore>, path: &str, id: &str) -> Self {
        let target = Arc::new(Target { client, path: path.into(), id: id.into() });
        Self {
            target,
            under_way,
            part: Vec::new(),
            checksum: Digest::new(Crc32Iscsi),
            parts_begun: 0,
            sending: JoinSet::new(),
        }
    }

    async fn send_part(&mut self) {
        let turn = self.under_way.clone().acquire_many_owned(self.part.len() as u32).await;
        self.parts_begun += 1;
        let (target, number, body) = (self.target.clone(), self.parts_begun, std::mem::take(&mut self.part));
        let checksum = self.checksum.finalize_reset() as u32;
        self.sending.spawn(async move {
            let _turn = turn;
            target.put(number, body.into(), checksum).await.doing(|| target.client.failed("write", &target.path))
        });
    }
}

impl Target {
    async fn put(&self, number: u32, body: Bytes, checksum: u32) -> Result<()> {
        let mut headers = self.client.settings.key_headers.clone();
        if self.client.settings.has_checksums {
            let sum = BASE64_STANDARD.encode(checksum.to_be_bytes());
            headers.push(("x-amz-checksum-crc32c", Secret::new(sum)));
        }
        let query = &[("partNumber", &*number.to_string()), ("uploadId", &self.id)];
        let call = Call { step: "a part", method: Method::PUT, path: &self.path, query, headers, body, is_once: false };
        let reply = self.client.call(call).await?;
        if reply.status.is_success() { Ok(()) } else { Err(reply.refusal()) }
    }
}

#[async_trait]
impl OpenFile for Upload {
    fn is_whole_or_nothing(&self) -> bool {
        true
    }

    fn kept_bytes(&self) -> usize {
        self.part.len()
    }

    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        while let Some(sent) = self.sending.try_join_next() {
            sent.map_err(Error::retry)??;
        }
        let part_bytes = self.target.client.settings.part_bytes;
        for mut piece in pieces {
            while !piece.is_empty() {
                // A file that has filled one part is likely to fill the next.
                if self.parts_begun > 0 {
                    self.part.reserve_exact(part_bytes - self.part.len());
                }
                let fitting = piece.split_to(piece.len().min(part_bytes - self.part.len()));
                self.part.extend_from_slice(&fitting);
                self.checksum.update(&fitting);
                if self.part.len() == part_bytes {
                    self.send_part().await;
                }
            }
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<BoxFuture<'static, Result<()>>> {
        Err(Error::retry("an upload cannot be synced"))
    }

    async fn close(mut self: Box<Self>) -> Result<()> {
        if !self.part.is_empty() || self.parts_begun == 0 {
            self.send_part().await;
        }
        while let Some(sent) = self.sending.join_next().await {
            sent.map_err(Error::retry)??;
        }
        Ok(())
    }
}
