//! A place that a sink writes files to: the local disk, or HDFS.

use crate::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;

/// Paths are absolute. Every call ends by itself within a deadline, and a change has survived a power cut once its
/// call returns. After an error nobody knows whether the change was made, so each call can safely be repeated.
///
/// Errors of permission, quota or a file in a folder's place are [`crate::ErrorKind::Folder`]. A path that the store
/// can never take is [`crate::ErrorKind::Rejected`].
#[async_trait]
pub trait FileStore: Send + Sync {
    /// Creates a file and its missing folders. `None` if the name is taken.
    async fn create(&self, path: &str) -> Result<Option<Box<dyn OpenFile>>>;

    /// Shuts out whoever was writing the file, closes it, and cuts it to `length` if it is longer.
    /// Returns the length that it has now, or `None` if there is no such file.
    async fn recover(&self, path: &str, length: u64) -> Result<Option<u64>>;

    /// Adds a few bytes to a closed file. Unlike the other calls, it may be repeated only after [`Self::recover`].
    async fn append(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// The first `limit` bytes, or `None` if there is no such file.
    async fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>>;

    /// Never replaces a file.
    async fn rename(&self, from: &str, to: &str) -> Result<Renamed>;

    /// Deletes a file, even an open one. Returns whether it was there.
    async fn delete(&self, path: &str) -> Result<bool>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renamed {
    Done,
    /// There is no file to rename, as after an earlier try whose reply was lost.
    Gone,
    NameTaken,
}

/// After any error, drop the file and call [`FileStore::recover`].
#[async_trait]
pub trait OpenFile: Send {
    /// Appends the pieces. They may still be on their way when this returns, within a bounded buffer.
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()>;

    /// Starts to make all that was written survive a power cut, and returns the wait for that. Writing may go on,
    /// and the file may be closed, before the wait is polled.
    async fn sync(&mut self) -> Result<BoxFuture<'static, Result<()>>>;

    /// Syncs and closes.
    async fn close(self: Box<Self>) -> Result<()>;
}
