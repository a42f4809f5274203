//! The taildir source: follows files through rotation, and replays what was not confirmed.
//!
//! `source` records each batch in the journal of `positions` before it is offered. The `tailer` finds and reads
//! the files, and `events` turns a range of bytes into a batch, the same way every time.

mod content;
mod events;
mod group;
mod position_file;
mod positions;
mod rotation;
mod settings;
mod source;
mod tailer;

pub use content::{Content, Mark, Print};
pub use positions::Name;
pub use settings::Taildir;

use flumen_core::stats::Metric;

/// Bytes that were known to be in a file, and were gone before their delivery was confirmed.
pub const BYTES_VANISHED: Metric = Metric("BytesVanishedCount");
/// Zero bytes of holes that were passed over.
pub const ZEROS_SKIPPED: Metric = Metric("ZeroBytesSkippedCount");
/// Cuts made in lines longer than `maxLineLength`.
pub const LINES_SPLIT: Metric = Metric("LineSplitCount");
/// Unconfirmed batches that read differently after a restart, and so went under a new id.
pub const BATCHES_CHANGED: Metric = Metric("BatchChangedCount");
/// The size of the deleted files that are still open.
pub const DELETED_BYTES_HELD: Metric = Metric("DeletedBytesHeld");
/// Files whose position is remembered.
pub const FILES_TRACKED: Metric = Metric("TrackedFileCount");
/// Files that hold a descriptor.
pub const FILES_OPEN: Metric = Metric("OpenFileCount");

const METRICS: &[Metric] =
    &[BYTES_VANISHED, ZEROS_SKIPPED, LINES_SPLIT, BATCHES_CHANGED, DELETED_BYTES_HELD, FILES_TRACKED, FILES_OPEN];
