//! Kills real agents and breaks their networks and disks while logs are written, then checks every line.
//!
//! Each of the [`scenarios`] builds a [`Rig`], does its damage, and returns an [`Outcome`]. A seed fixes the random
//! choices, but not how the processes interleave: the simulator is the tool for exact replays.

mod app_log;
mod outcome;
mod output;
mod rig;
pub mod scenarios;
pub mod soak;

pub use outcome::Outcome;
pub use output::Output;
pub use rig::{Rig, Setup};
