//! Sends blocks to DataNodes.

mod handshake;
mod health;
mod key;
mod link;
mod packet;
mod pipeline;
mod reader;

pub use health::DataNodes;
pub use packet::CHUNK;
pub use pipeline::{Acked, Pipeline};
pub use reader::read_block;
