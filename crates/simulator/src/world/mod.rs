//! Hosts, disks and a network in memory, on one thread, in virtual time.

mod disk;
mod host;
mod net;

pub use disk::Failing;
pub use host::{Boot, Crash, Host};
pub use net::NetFault;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use twox_hash::XxHash3_64;

/// 2024-02-28 23:59:50 UTC, so that a day ends in most runs.
const START_MS: i64 = 1_709_164_790_000;

/// All that one run shares: chance, the clock and the network.
#[derive(Clone)]
pub struct World(Arc<Shared>);

struct Shared {
    rng: Mutex<Rng>,
    start: Instant,
    trace: Mutex<XxHash3_64>,
    network: Mutex<net::Network>,
}

impl World {
    /// Runs a story to its end. Time passes only when every task waits, so waiting costs nothing.
    pub fn run<T>(seed: u64, story: impl AsyncFnOnce(World) -> T) -> T {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().expect("a runtime without threads or I/O").block_on(async {
            let (rng, start) = (Mutex::new(Rng::with_seed(seed)), Instant::now());
            story(Self(Arc::new(Shared { rng, start, trace: Mutex::default(), network: Mutex::default() }))).await
        })
    }

    /// Adds a host with an empty disk. Others connect to it by this name.
    pub fn host(&self, name: &str) -> Host {
        Host::new(self, name)
    }

    /// A generator of its own, for one part of the story.
    pub fn fork_rng(&self) -> Rng {
        self.rng().fork()
    }

    pub fn elapsed(&self) -> Duration {
        self.0.start.elapsed()
    }

    /// A digest of every disk call and packet so far, with its time. Equal seeds give equal traces.
    pub fn trace(&self) -> u64 {
        self.0.trace.lock().finish()
    }

    fn record(&self, event: impl Hash) {
        (self.elapsed(), event).hash(&mut *self.0.trace.lock());
    }

    fn rng(&self) -> MutexGuard<'_, Rng> {
        self.0.rng.lock()
    }

    pub fn now_ms(&self) -> i64 {
        START_MS + self.elapsed().as_millis() as i64
    }
}
