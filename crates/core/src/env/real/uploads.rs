//! Follows new files from their creation to their close, which inotify reports whoever the writer is.

use crate::env::Uploads;
use inotify::{EventMask, Inotify, WatchMask};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// For a first write. A link is created too, and nobody ever closes it.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct RealUploads {
    inotify: Inotify,
    folders: BTreeMap<i32, PathBuf>,
    /// The files that are not closed yet, each with its time of creation until it is written.
    open: BTreeMap<PathBuf, Option<Instant>>,
}

impl RealUploads {
    pub fn new() -> io::Result<Self> {
        Ok(Self { inotify: Inotify::init()?, folders: BTreeMap::new(), open: BTreeMap::new() })
    }
}

impl Uploads for RealUploads {
    fn watch(&mut self, folder: &Path) -> io::Result<()> {
        let mask = WatchMask::CREATE | WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::MOVE | WatchMask::DELETE;
        self.folders.insert(self.inotify.watches().add(folder, mask)?.get_watch_descriptor_id(), folder.into());
        Ok(())
    }

    fn catch_up(&mut self) {
        let mut buffer = [0; 8 << 10];
        while let Ok(events) = self.inotify.read_events(&mut buffer) {
            for event in events {
                let watch = event.wd.get_watch_descriptor_id();
                let path = self.folders.get(&watch).zip(event.name).map(|(folder, name)| folder.join(name));
                match (event.mask, path) {
                    // A close may be among what was missed.
                    (EventMask::Q_OVERFLOW, _) => self.open.clear(),
                    (EventMask::IGNORED, _) => drop(self.folders.remove(&watch)),
                    (EventMask::CREATE, Some(path)) => drop(self.open.insert(path, Some(Instant::now()))),
                    (EventMask::MODIFY, Some(path)) => drop(self.open.entry(path).and_modify(|it| *it = None)),
                    (_, Some(path)) => drop(self.open.remove(&path)),
                    (_, None) => {}
                }
            }
        }
        self.open.retain(|_, created| created.is_none_or(|at| at.elapsed() < PATIENCE));
    }

    fn is_under_way(&self, path: &Path, len: u64) -> bool {
        self.open.get(path).is_some_and(|created| created.is_none() || len == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::io::Write;

    #[test]
    fn a_file_is_under_way_from_its_creation_to_its_close_and_a_link_never() {
        let (folder, mut uploads) = (tempfile::tempdir().unwrap(), RealUploads::new().unwrap());
        uploads.watch(folder.path()).unwrap();
        let mut is_under_way = |path: &Path| {
            uploads.catch_up();
            uploads.is_under_way(path, path.metadata().unwrap().len())
        };
        let (path, link) = (folder.path().join("a"), folder.path().join("b"));
        let mut writer = fs::File::create(&path).unwrap();
        assert!(is_under_way(&path));
        writer.write_all(b"half").unwrap();
        fs::read(&path).unwrap();
        assert!(is_under_way(&path));
        drop(writer);
        fs::hard_link(&path, &link).unwrap();
        assert_eq!([is_under_way(&path), is_under_way(&link)], [false, false]);
    }
}
