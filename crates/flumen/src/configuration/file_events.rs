//! What the kernel tells of the configuration's files: that one may have changed, and that one is being written.

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::io::unix::AsyncFd;

/// A writer that is silent for this long is taken to be done, though it has not closed the file.
const PATIENCE: Duration = Duration::from_secs(60);
/// So that a busy folder causes few looks, and a SIGHUP that follows an edit comes first.
const GATHERING_TIME: Duration = Duration::from_secs(1);

pub struct FileEvents {
    files: Vec<PathBuf>,
    inotify: Option<Inotify>,
    /// The files that were written and not closed since, with when that was last seen.
    open: HashMap<WatchDescriptor, Instant>,
}

impl FileEvents {
    pub fn of(files: Vec<PathBuf>) -> Self {
        let inotify = (!files.is_empty()).then(Inotify::init).and_then(|made| {
            made.inspect_err(|error| log::warn!("cannot watch the configuration, so it is only polled: {error}")).ok()
        });
        let files = files.into_iter().map(|file| std::path::absolute(&file).unwrap_or(file)).collect();
        let mut events = Self { files, inotify, open: HashMap::new() };
        events.is_being_written();
        events
    }

    /// Calls back after each change, and once at first, since the files were read before they were watched.
    pub fn follow<F: Fn()>(&self, on_change: F) -> Option<impl Future<Output = ()> + use<F>> {
        let events = self.inotify.as_ref()?.as_fd().try_clone_to_owned().ok()?;
        // SAFETY: it owns the descriptor from now on.
        #[expect(unsafe_code)]
        let events = unsafe { AsyncFd::register(events) }.ok()?;
        Some(async move {
            loop {
                tokio::time::sleep(GATHERING_TIME).await;
                on_change();
                let Ok(mut ready) = events.readable().await else { return };
                ready.clear_ready();
            }
        })
    }

    /// Also renews the watches, since a path may lead to another file by now.
    pub fn is_being_written(&mut self) -> bool {
        let Some(inotify) = &mut self.inotify else { return false };
        for folder in self.files.iter().flat_map(|file| deciding_folders(file)) {
            let _ = inotify.watches().add(folder, WatchMask::CREATE | WatchMask::MOVED_TO);
        }
        let changes = WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::ATTRIB | WatchMask::MOVE_SELF;
        let watched: Vec<_> = self.files.iter().filter_map(|file| inotify.watches().add(file, changes).ok()).collect();
        let mut buffer = [0; 1024];
        while let Ok(events) = inotify.read_events(&mut buffer) {
            for event in events {
                if event.mask.contains(EventMask::MODIFY) {
                    self.open.insert(event.wd, Instant::now());
                } else if event.mask.contains(EventMask::CLOSE_WRITE) {
                    self.open.remove(&event.wd);
                }
            }
        }
        self.open.retain(|file, written| watched.contains(file) && written.elapsed() < PATIENCE);
        !self.open.is_empty()
    }
}

/// Those in which a new entry makes the path lead elsewhere: the file's own, and that of each link above it.
fn deciding_folders(file: &Path) -> impl Iterator<Item = &Path> {
    file.ancestors().filter(move |step| *step == file || step.is_symlink()).filter_map(Path::parent)
}
