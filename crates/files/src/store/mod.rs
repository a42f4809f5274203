//! The places that files are written to.

mod local;
mod uri;

pub use local::read_start;
pub use uri::{FileUrl, Uri, normalise};

use flumen_core::Result;
use flumen_core::component::Context;
use flumen_core::store::FileStore;
use flumen_hdfs_client::{Identity, Options, Site};
use local::LocalStore;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Local,
    /// A NameNode's host and port, or a name service.
    Hdfs(String),
}

impl Location {
    /// Splits what `format!("{location}{path}")` gave.
    pub fn split(uri: &str) -> Option<(Self, &str)> {
        if let Some(path) = uri.strip_prefix("file://") {
            return Some((Self::Local, path));
        }
        let rest = uri.strip_prefix("hdfs://")?;
        let (authority, path) = rest.split_at(rest.find('/')?);
        Some((Self::Hdfs(authority.into()), path))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("file://"),
            Self::Hdfs(authority) => write!(f, "hdfs://{authority}"),
        }
    }
}

/// One sink's stores: the one that it writes to, and those where an earlier configuration left unfinished files.
pub struct Stores {
    context: Context,
    call_timeout: Duration,
    identity: Identity,
    opened: Mutex<BTreeMap<Location, Arc<dyn FileStore>>>,
}

impl Stores {
    pub fn new(context: Context, call_timeout: Duration) -> Self {
        Self { context, call_timeout, identity: Identity::default(), opened: Mutex::default() }
    }

    pub fn used_by(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Contacts nothing.
    pub fn get(&self, location: &Location) -> Result<Arc<dyn FileStore>> {
        let mut opened = self.opened.lock();
        if let Some(store) = opened.get(location) {
            return Ok(store.clone());
        }
        let Context { env, stats, launch, .. } = &self.context;
        let store = match location {
            Location::Local => Arc::new(LocalStore::new(env.clone(), stats.clone())),
            Location::Hdfs(authority) => {
                let options =
                    Options { call_timeout: self.call_timeout, stats: stats.clone(), identity: self.identity.clone() };
                flumen_hdfs_client::connect(&Site::load(launch)?, authority, options)?
            }
        };
        opened.insert(location.clone(), store.clone());
        Ok(store)
    }

    #[cfg(test)]
    pub fn with(self, location: Location, store: Arc<dyn FileStore>) -> Self {
        self.opened.lock().insert(location, store);
        self
    }
}
