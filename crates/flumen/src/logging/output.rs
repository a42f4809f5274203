//! Standard error, behind a thread, so that a reader who stops reading cannot stop the agent.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(1);
const MOST_WAITING: usize = 512;

pub struct Output {
    lines: SyncSender<(String, Sender<()>)>,
    is_stalled: Arc<AtomicBool>,
    dropped: AtomicU64,
}

impl Output {
    pub fn start() -> Self {
        let (lines, waiting) = mpsc::sync_channel::<(String, Sender<()>)>(MOST_WAITING);
        let output = Self { lines, is_stalled: Arc::default(), dropped: AtomicU64::new(0) };
        let is_stalled = output.is_stalled.clone();
        std::thread::spawn(move || {
            for (line, written) in waiting {
                write_now(&line);
                is_stalled.store(false, Relaxed);
                written.send(()).unwrap_or_default();
            }
        });
        output
    }

    /// Waits until the line is out, so that a crash cannot lose it, unless the reader has stalled.
    pub fn write(&self, line: String) {
        let (written, wait) = mpsc::channel();
        if self.lines.try_send((line, written)).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        } else if !self.is_stalled.load(Relaxed) && wait.recv_timeout(PATIENCE).is_err() {
            self.is_stalled.store(true, Relaxed);
        }
    }

    pub fn has_dropped(&self) -> bool {
        self.dropped.load(Relaxed) > 0
    }

    /// How many lines found no room since this was last asked. It is 0 until there is room to say so.
    pub fn take_dropped(&self) -> u64 {
        if self.is_stalled.load(Relaxed) { 0 } else { self.dropped.swap(0, Relaxed) }
    }
}

/// Blocks for as long as the reader does.
pub fn write_now(line: &str) {
    // A closed or full standard error is no reason to stop moving events.
    crate::output::progress::aside(|| std::io::stderr().write_all(line.as_bytes())).unwrap_or_default();
}
