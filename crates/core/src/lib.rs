//! Batches, ids, settings, and the contracts between the agent and its components.
//!
//! Nothing here knows any particular source, channel or sink.
//!
//! | For | Modules |
//! |---|---|
//! | Writing a component | [`component`], [`settings`](mod@settings), [`batch`], [`error`], [`stats`], [`env`](mod@env) |
//! | Delivering exactly once | [`id`], [`replay`], [`journal`], [`store`] |
//! | Keeping within bounds | [`limits`], [`budget`], [`fair`], [`retry`] |
//! | What travels beside the events | [`counts`], [`marks`] |
//! | The agent | [`plan`], [`cipher`], [`value_file`], [`watch`] |

mod address;
pub mod batch;
pub mod budget;
pub mod cipher;
pub mod component;
pub mod counts;
pub mod env;
pub mod error;
pub mod fair;
pub mod id;
pub mod journal;
pub mod limits;
pub mod marks;
pub mod plan;
pub mod replay;
pub mod retry;
pub mod settings;
pub mod stats;
pub mod store;
pub mod value_file;
pub mod watch;

pub use address::Address;
pub use batch::{Batch, Events};
pub use env::Env;
pub use error::{Doing, Error, ErrorKind, Result};

/// CRC-32C of the parts, as if they were joined.
pub fn checksum(parts: &[&[u8]]) -> u32 {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize() as u32
}
