//! The files that a sink has open.

use super::Stats;
use tokio::time::Instant;

#[derive(Clone, Debug)]
pub struct FileFacts {
    pub path: String,
    pub bytes: u64,
    pub opened: Instant,
}

impl Stats {
    /// Lists a file as open until the result is dropped.
    #[must_use]
    pub fn open_file(&self, path: impl Into<String>) -> ListedFile {
        let mut state = self.changing();
        let number = state.next_number();
        state.files.insert(number, FileFacts { path: path.into(), bytes: 0, opened: Instant::now() });
        ListedFile { stats: self.clone(), number }
    }

    /// The oldest, up to `most`.
    pub fn open_files(&self, most: usize) -> Vec<FileFacts> {
        self.0.state.lock().files.values().take(most).cloned().collect()
    }
}

pub struct ListedFile {
    stats: Stats,
    number: u64,
}

impl ListedFile {
    pub fn set_bytes(&self, bytes: u64) {
        self.stats.changing().files.entry(self.number).and_modify(|file| file.bytes = bytes);
    }
}

impl Drop for ListedFile {
    fn drop(&mut self) {
        self.stats.changing().files.remove(&self.number);
    }
}
