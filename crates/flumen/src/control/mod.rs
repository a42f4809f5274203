//! How commands reach a running agent: through the socket in its state folder, or its monitoring port.

mod address;
mod client;
mod component;
mod counts;
mod drain;
mod restrain;
mod rolling;
mod server;
mod several;
mod socket;
mod tap;
mod token;

pub use address::AgentAddress;
pub use client::Client;
pub use counts::Counted;
pub use drain::DrainReport;
pub use restrain::{in_words, throttle};
pub use rolling::Rolling;
pub use server::{Port, Server};
pub use several::several;
pub use socket::state_dirs;
pub use tap::{MOST_EVENTS_PER_SECOND, Shown, Spot};

use serde::{Deserialize, Serialize};

const ABOUT: &str = "/control/about";

/// What tells the agents of a host apart.
#[derive(Clone, Serialize, Deserialize)]
struct About {
    name: String,
    process: u32,
    /// Where its configuration is.
    places: Vec<String>,
}
