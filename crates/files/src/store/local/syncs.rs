//! Syncs many files on a few threads. A checkpoint asks for all its syncs before it waits for any.

use super::LocalStore;
use super::file::Handle;
use flumen_core::{Error, Result};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use tokio::sync::oneshot;

const MOST_THREADS: usize = 32;
/// Other work waits for these threads too.
const LARGEST_GROUP: usize = 16;

/// A sync that was asked for, and has not begun.
pub struct DueSync {
    handle: Weak<Handle>,
    old_end: Option<NonZeroU64>,
    done: oneshot::Sender<Result<()>>,
}

impl LocalStore {
    /// The first that is waited for makes all that are due.
    pub(super) fn sync(&self, handle: Arc<Handle>, old_end: Option<NonZeroU64>) -> BoxFuture<'static, Result<()>> {
        let (store, (done, outcome)) = (self.clone(), oneshot::channel());
        self.due_syncs.lock().push(DueSync { handle: Arc::downgrade(&handle), old_end, done });
        Box::pin(async move {
            let _kept_open = handle;
            store.make_due_syncs().await;
            outcome.await.map_err(|_| Error::retry("a sync was cancelled"))?
        })
    }

    async fn make_due_syncs(&self) {
        let mut due = std::mem::take(&mut *self.due_syncs.lock()).into_iter();
        let each = due.len().div_ceil(MOST_THREADS).min(LARGEST_GROUP);
        let groups = std::iter::from_fn(|| Some(Vec::from_iter(due.by_ref().take(each))).filter(|it| !it.is_empty()));
        let syncs = Vec::from_iter(groups.map(|group| self.wait_for("a sync", |_| sync_all(group))));
        stream::iter(syncs).buffer_unordered(MOST_THREADS).count().await;
    }
}

/// Blocks. With every file's bytes on their way first, the waits overlap, and the file system records them together.
fn sync_all(group: Vec<DueSync>) {
    let group = Vec::from_iter(group.into_iter().filter_map(|due| Some((due.handle.upgrade()?, due))));
    group.iter().skip(1).for_each(|(handle, _)| handle.start_sync());
    for (handle, DueSync { old_end, done, .. }) in group {
        let _ = done.send(handle.sync(old_end));
    }
}

#[cfg(test)]
mod tests {
    use super::super::file::LocalFile;
    use super::*;
    use flumen_core::Env;
    use flumen_core::env::{File, Metadata};
    use flumen_core::stats::{Role, Stats};
    use flumen_core::store::OpenFile;
    use parking_lot::Mutex;
    use std::io;

    #[derive(Default)]
    struct Recording {
        is_failing: bool,
        written: Mutex<usize>,
        synced: Mutex<usize>,
    }

    impl File for Recording {
        fn write_at(&self, _: u64, pieces: &[&[u8]]) -> io::Result<()> {
            *self.written.lock() += pieces.concat().len();
            Ok(())
        }

        fn sync(&self) -> io::Result<()> {
            *self.synced.lock() = *self.written.lock();
            if self.is_failing { Err(io::Error::other("the disk failed")) } else { Ok(()) }
        }

        fn read_at(&self, _: u64, _: usize, _: &mut Vec<u8>) -> io::Result<usize> {
            unreachable!()
        }

        fn set_len(&self, _: u64) -> io::Result<()> {
            unreachable!()
        }

        fn metadata(&self) -> io::Result<Metadata> {
            unreachable!()
        }

        fn next_data(&self, _: u64) -> io::Result<Option<u64>> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn each_of_many_files_is_synced_and_gets_its_own_outcome_whichever_is_waited_for_first_or_never() {
        let (store, mut waits) = (LocalStore::new(Env::real(), Stats::new(Role::Sink, "k1"), "/"), Vec::new());
        for number in 1..=1000 {
            let disk = Arc::new(Recording { is_failing: number % 7 == 0, ..Recording::default() });
            let mut file = LocalFile::new(store.clone(), &number.to_string(), disk.clone());
            file.write(vec![vec![0; number].into()]).await.unwrap();
            waits.push((number, disk, file.sync().await.unwrap()));
        }
        fastrand::Rng::with_seed(1).shuffle(&mut waits);
        waits.truncate(900);
        for (number, disk, wait) in waits {
            let expected = disk.is_failing.then(|| format!("cannot sync {number}: the disk failed"));
            assert_eq!(wait.await.err().map(|error| error.to_string()), expected);
            assert_eq!(*disk.synced.lock(), number);
        }
    }
}
