//! What an agent is doing, what holds its flows back, and what did in the last week.
//!
//! The [`Monitor`] samples the components' `Stats` once a second, unless nothing happens. [`diagnose`] reads only
//! such samples.

mod arrivals;
mod collectors;
mod diagnosis;
pub mod history;
mod hour;
mod links;
mod model;
mod monitor;
mod reports;
mod sampler;
pub mod words;

pub use diagnosis::diagnose;
pub use model::*;
pub use monitor::Monitor;

const TARGET: &str = "status";
const DAY_MS: i64 = 24 * 3600 * 1000;
const WEEK_MS: i64 = 7 * DAY_MS;
