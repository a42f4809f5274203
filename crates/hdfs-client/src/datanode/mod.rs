//! Sends blocks to DataNodes.

mod health;
mod packet;
mod pipeline;

pub use health::DataNodes;
pub use packet::CHUNK;
pub use pipeline::{Acked, Pipeline};
