//! Writes, recovers and renames files in HDFS.

mod site;

pub use site::Site;

use flumen_core::stats::Stats;
use flumen_core::store::FileStore;
use flumen_core::{Error, Result};
use std::sync::Arc;
use std::time::Duration;

pub struct Options {
    /// The longest wait for one answer.
    pub call_timeout: Duration,
    /// Where slow calls are published, and under whose name warnings are logged.
    pub stats: Stats,
}

/// The cluster at `authority`: "host", "host:port", a name service, or "" for that of `fs.defaultFS`.
/// Contacts nothing until it is used.
pub fn connect(_site: &Site, authority: &str, _options: Options) -> Result<Arc<dyn FileStore>> {
    Err(Error::retry(format_args!("cannot write to hdfs://{authority} yet")))
}
