//! The key for DataNodes that a cluster with `dfs.encrypt.data.transfer` hands out.

use crate::messages::{DefaultsReply, Empty, EncryptionKey, KeyReply};
use crate::namenode::{Failure, NameService};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A key that ends sooner is replaced.
const MARGIN: Duration = Duration::from_secs(60);

pub struct TransferKey {
    names: Arc<NameService>,
    /// The NameNode's latest answer, which may be that there is no key.
    known: Mutex<Option<Option<Arc<EncryptionKey>>>>,
}

impl TransferKey {
    pub fn new(names: Arc<NameService>) -> Self {
        Self { names, known: Mutex::default() }
    }

    /// As in Hadoop, the NameNode decides whether there is one, and not the site files.
    pub async fn get(&self) -> Result<Option<Arc<EncryptionKey>>, Failure> {
        let lasts = |key: &Arc<EncryptionKey>| {
            Duration::from_millis(key.expiry)
                > (SystemTime::now() + MARGIN).duration_since(UNIX_EPOCH).unwrap_or_default()
        };
        if let Some(key) = self.known.lock().clone().filter(|key| key.as_ref().is_none_or(lasts)) {
            return Ok(key);
        }
        let doing = "asking how to reach DataNodes";
        let DefaultsReply { defaults } = self.names.call("getServerDefaults", &Empty {}, doing).await?;
        let KeyReply { key } = match defaults.encrypt_transfer() {
            true => self.names.call("getDataEncryptionKey", &Empty {}, doing).await?,
            false => KeyReply::default(),
        };
        Ok(self.known.lock().insert(key.map(Arc::new)).clone())
    }

    /// Call when a DataNode has failed: the cluster may have been restarted with another key.
    pub fn forget(&self) {
        self.known.lock().take();
    }
}
