//! The threads on which a command runs, and the signals that end it.

use flumen_core::{Doing, Env, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The workers only pass batches along, and waking each other costs more than that. So they get half of the cores, up
/// to this many. What is heavy runs on the blocking threads.
const MOST_WORKERS: usize = 4;
const MOST_BLOCKING_THREADS: usize = 64;

/// `work` itself stays on the calling thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    raise_descriptor_limit();
    let workers = Env::real().machine.cores().div_ceil(2);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers.min(MOST_WORKERS))
        .max_blocking_threads(MOST_BLOCKING_THREADS)
        .thread_name("flumen")
        .enable_all()
        .build()
        .doing(|| "cannot start threads")?;
    let result = runtime.block_on(work);
    // A thread that is stuck on a dead disk must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// The usual soft limit of 1,024 is too few for an aggregator. A JVM raises it in the same way.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        log::warn!("cannot raise the limit on open files: {error}");
    }
}

/// SIGTERM and SIGINT, which from now on no longer end the process by themselves.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    /// Its name. Safe to cancel.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
        }
    }
}
