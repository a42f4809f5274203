//! The memory and file channels, and the ledger that they share.
//!
//! Both lend batches from a [`queue::Queue`]. The memory channel fills it directly. The file channel writes batches to
//! a log, and fills the queue from there.

pub mod counts;
mod file;
mod ledger;
mod memory;
mod queue;
mod spillable;

pub use file::{FileChannel, Report};
pub use memory::MemoryChannel;
pub use spillable::spillable_type;

use flumen_core::settings::Section;

/// Flume drops such a channel. Here a transaction has no size, so the intent is plain.
fn check_transaction_capacity(section: &mut Section, transaction_capacity: u64, capacity: u64) {
    if section.is_set("transactionCapacity") && transaction_capacity > capacity {
        section.warn(
            "transactionCapacity",
            "is above capacity, which Flume refuses",
            format!("lower it to {capacity}"),
        );
    }
}
