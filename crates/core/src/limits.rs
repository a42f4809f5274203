//! Sizes that more than one component must agree on.

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// What a source aims for when it has a backlog. Small enough to stay in a core's cache from read to write.
pub const BATCH_TARGET_BYTES: usize = 512 * KIB;
/// The longest body.
pub const MAX_EVENT_BYTES: usize = 64 * MIB;
/// The most that the bodies of one batch, or its headers, may unpack to. Also the longest RPC request.
pub const MAX_BATCH_BYTES: usize = 128 * MIB;
pub const MAX_BATCH_EVENTS: usize = 4_000_000;
/// The most headers on one event.
pub const MAX_HEADERS: usize = 10_000;
/// The memory that the batches lent to one sink may hold before it must finish some.
pub const SINK_WINDOW_BYTES: usize = 16 * MIB;
