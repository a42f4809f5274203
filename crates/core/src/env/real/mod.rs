//! The real disk, network and machine.

mod disk;
mod machine;
mod net;
mod watcher;

pub use disk::RealDisk;
pub use machine::RealMachine;
pub use net::RealNet;
