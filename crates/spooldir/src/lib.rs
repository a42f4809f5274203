//! The spooldir source: sends each file that is put into a folder, and then renames, marks or deletes it.
//!
//! `source` drives the `spool`, which records each batch in the journal of `positions` before it is offered. A
//! `deserializer` turns a range of bytes into events, the same way every time.

mod deserializer;
mod folder;
mod positions;
mod settings;
mod source;
mod spool;
mod tracker;

pub use flumen_taildir::{BATCHES_CHANGED, BYTES_VANISHED, LINES_SPLIT};
pub use settings::Spooldir;

use flumen_core::stats::Metric;

/// Files that were renamed, marked or deleted.
pub const FILES_COMPLETED: Metric = Metric("FileCompletedCount");
/// Files that are still being written, or wait for their turn.
pub const FILES_WAITING: Metric = Metric("WaitingFileCount");
/// Files that cannot be sent as they are.
pub const FILES_SET_ASIDE: Metric = Metric("SetAsideFileCount");

const METRICS: &[Metric] =
    &[FILES_COMPLETED, FILES_WAITING, FILES_SET_ASIDE, BATCHES_CHANGED, BYTES_VANISHED, LINES_SPLIT];
