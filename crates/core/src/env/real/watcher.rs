use crate::env::Watcher;
use async_trait::async_trait;
use inotify::{EventMask, Inotify, WatchMask};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use tokio::io::unix::AsyncFd;

/// What `statfs` calls ext2 to ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 6] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x2FC1_2FC1, 0x0102_1994, 0x794C_7630];

pub struct RealWatcher {
    inotify: AsyncFd<Inotify>,
    /// Links can give one folder several paths.
    folders: BTreeMap<i32, BTreeSet<PathBuf>>,
    buffer: Vec<u8>,
    is_local: bool,
}

impl RealWatcher {
    pub fn new() -> io::Result<Self> {
        // SAFETY: `Inotify` owns its descriptor, and keeps the same one until it is dropped.
        #[expect(unsafe_code)]
        let inotify = unsafe { AsyncFd::register(Inotify::init()?) }?;
        Ok(Self { inotify, folders: BTreeMap::new(), buffer: vec![0; 32 << 10], is_local: true })
    }
}

#[async_trait]
impl Watcher for RealWatcher {
    fn watch(&mut self, folder: &Path) -> io::Result<()> {
        let mask = WatchMask::MODIFY | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::ONLYDIR;
        let watch = self.inotify.get_ref().watches().add(folder, mask)?;
        if self.folders.entry(watch.get_watch_descriptor_id()).or_default().insert(folder.into()) {
            self.is_local &=
                rustix::fs::statfs(folder).is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32)));
        }
        Ok(())
    }

    fn is_local(&self) -> bool {
        self.is_local
    }

    async fn changes(&mut self) -> Option<Vec<PathBuf>> {
        loop {
            let mut ready = self.inotify.readable_mut().await.ok()?;
            let Ok(events) = ready.try_io(|inotify| inotify.get_mut().read_events(&mut self.buffer)) else { continue };
            let (mut paths, mut missed) = (Vec::new(), false);
            for event in events.ok()? {
                let watch = event.wd.get_watch_descriptor_id();
                missed |= event.mask.contains(EventMask::Q_OVERFLOW);
                if event.mask.contains(EventMask::IGNORED) {
                    paths.extend(self.folders.remove(&watch).into_iter().flatten());
                } else if let (Some(folders), Some(name)) = (self.folders.get(&watch), event.name) {
                    paths.extend(folders.iter().map(|folder| folder.join(name)));
                }
            }
            return (!missed).then_some(paths);
        }
    }
}
