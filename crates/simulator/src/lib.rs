//! Simulated disks, networks and machines, and the campaign that runs real agents on them. A run replays from its seed.

pub mod campaign;
mod world;

pub use world::{Boot, Crash, Failing, Host, NetFault, World};
