//! The real disk, network and machine.

mod direct;
mod disk;
mod machine;
mod net;
mod outgoing;
mod udp;
mod uploads;
mod watcher;
mod writers;

pub use disk::RealDisk;
pub use machine::{MEMORY_BYTES, RealMachine};
pub use net::RealNet;
