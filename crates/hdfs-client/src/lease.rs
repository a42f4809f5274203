//! The client names under which we hold files open.
//!
//! A NameNode renews all the files of one name together. So once a file is left open by mistake, new files get a
//! new name, and the old one runs out when the last of its other files is closed.

use crate::messages::{Empty, RenewLease};
use crate::namenode::NameService;
use flumen_core::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

/// A third of the minute after which others may take a file.
const RENEWAL: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Leases(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    current: Weak<Holder>,
    paths: HashSet<String>,
}

struct Holder {
    name: String,
    _renewal: AbortOnDropHandle<()>,
}

/// Our hold on one path.
pub struct Lease {
    pub path: String,
    holder: Arc<Holder>,
    state: Arc<Mutex<State>>,
    released: bool,
}

impl Leases {
    /// `None` if we hold the path already.
    pub fn take(&self, path: &str, names: &Arc<NameService>) -> Result<Option<Lease>> {
        let mut state = self.0.lock();
        let holder = match state.current.upgrade() {
            Some(holder) => holder,
            None => {
                let name = client_name()?;
                let renewal = tokio::spawn(renew(name.clone(), names.clone()));
                Arc::new(Holder { name, _renewal: AbortOnDropHandle::new(renewal) })
            }
        };
        state.current = Arc::downgrade(&holder);
        let lease = || Lease { path: path.into(), holder, state: self.0.clone(), released: false };
        Ok(state.paths.insert(path.into()).then(lease))
    }
}

impl Lease {
    pub fn client(&self) -> &str {
        &self.holder.name
    }

    /// Call when the NameNode certainly does not hold the path open for us.
    pub fn release(mut self) {
        self.released = true;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        state.paths.remove(&self.path);
        if !self.released && state.current.as_ptr() == Arc::as_ptr(&self.holder) {
            state.current = Weak::new();
        }
    }
}

/// A name that no other client has.
pub fn client_name() -> Result<String> {
    Ok(format!("DFSClient_flumen_{:016x}", getrandom::u64().map_err(Error::retry)?))
}

async fn renew(client: String, names: Arc<NameService>) {
    let request = RenewLease { client };
    loop {
        tokio::time::sleep(RENEWAL).await;
        // If the lease is really lost, the file's next call says so.
        let _: Result<Empty, _> = names.call("renewLease", &request, "renewing the lease").await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Site, settings::Settings};
    use flumen_core::stats::{Role, Stats};

    #[tokio::test]
    async fn a_name_with_an_abandoned_file_gets_no_new_ones() {
        let settings =
            Arc::new(Settings::new(&Site::default(), "127.0.0.1", Duration::ZERO, Default::default()).unwrap());
        let names = Arc::new(NameService::new(&settings, Stats::new(Role::Sink, "k1")));
        let leases = Leases::default();
        let take = |path| leases.take(path, &names).unwrap();

        let open = take("/open").unwrap();
        assert!(take("/open").is_none());
        take("/closed").unwrap().release();
        let abandoned = take("/abandoned").unwrap();
        assert_eq!(abandoned.client(), open.client());
        drop(abandoned);
        assert_ne!(take("/abandoned").unwrap().client(), open.client());
    }
}
