//! The places that files are written to.

mod folder;
mod local;
mod s3;
mod uri;

pub use folder::Folder;
pub use local::read_start;
pub use s3::S3Keys;
pub use uri::{FileUrl, Uri, normalise};

use flumen_core::component::Context;
use flumen_core::store::{FileStore, ObjectStore};
use flumen_core::{Error, Result};
use flumen_hdfs_client::{Identity, Options, Site};
use local::LocalStore;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Whether this build reaches HDFS and S3.
const HAS_CLIENTS: bool = cfg!(feature = "hdfs");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Local,
    /// A NameNode's host and port, or a name service.
    Hdfs(String),
    /// A bucket.
    S3(String),
}

impl Location {
    /// Splits what `format!("{location}{path}")` gave.
    pub fn split(uri: &str) -> Option<(Self, &str)> {
        if let Some(path) = uri.strip_prefix("file://") {
            return Some((Self::Local, path));
        }
        let (scheme, rest) = uri.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find('/')?);
        match scheme {
            "hdfs" => Some((Self::Hdfs(authority.into()), path)),
            "s3a" => Some((Self::S3(authority.into()), path)),
            _ => None,
        }
    }

    pub fn is_hdfs(&self) -> bool {
        matches!(self, Self::Hdfs(_))
    }

    fn left_out(&self) -> Error {
        Error::retry(format_args!("this build cannot reach {self}; install the package flumen, not flumen-slim"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("file://"),
            Self::Hdfs(authority) => write!(f, "hdfs://{authority}"),
            Self::S3(bucket) => write!(f, "s3a://{bucket}"),
        }
    }
}

#[derive(Clone)]
pub enum Store {
    Files(Arc<dyn FileStore>),
    Objects(Arc<dyn ObjectStore>),
}

impl Store {
    /// Removes an unfinished file. Returns whether it was there.
    pub async fn discard(&self, path: &str, upload: Option<&str>) -> Result<bool> {
        match self {
            Self::Files(store) => store.delete(path).await,
            Self::Objects(store) => store.discard(path, upload).await,
        }
    }
}

/// One sink's stores: the one that it writes to, and those where an earlier configuration left unfinished files.
pub struct Stores {
    context: Context,
    /// That which all the sink's files are in.
    folder: String,
    call_timeout: Duration,
    identity: Identity,
    s3: S3Keys,
    opened: Mutex<BTreeMap<Location, Store>>,
}

impl Stores {
    pub fn new(context: Context, folder: &str, call_timeout: Duration) -> Self {
        let (folder, (identity, s3, opened)) = (folder.into(), Default::default());
        Self { context, folder, call_timeout, identity, s3, opened }
    }

    pub fn used_by(self, identity: Identity, s3: S3Keys) -> Self {
        Self { identity, s3, ..self }
    }

    /// Contacts nothing.
    pub fn get(&self, location: &Location) -> Result<Store> {
        let mut opened = self.opened.lock();
        if let Some(store) = opened.get(location) {
            return Ok(store.clone());
        }
        let Context { env, stats, launch, .. } = &self.context;
        let store = match location {
            Location::Local => Store::Files(Arc::new(LocalStore::new(env.clone(), stats.clone(), &self.folder))),
            _ if !HAS_CLIENTS => return Err(location.left_out()),
            Location::Hdfs(authority) => {
                let options =
                    Options { call_timeout: self.call_timeout, stats: stats.clone(), identity: self.identity.clone() };
                Store::Files(flumen_hdfs_client::connect(&Site::load(launch)?, authority, options)?)
            }
            Location::S3(bucket) => {
                let settings = self.s3.settings(bucket, launch)?;
                Store::Objects(flumen_s3::connect(&self.context, settings, self.call_timeout))
            }
        };
        opened.insert(location.clone(), store.clone());
        Ok(store)
    }

    #[cfg(test)]
    pub fn with(self, location: Location, store: Store) -> Self {
        self.opened.lock().insert(location, store);
        self
    }
}
