//! Everything outside the process: disk, network, clock, chance and threads.
//!
//! Components reach these only through [`Env`], so that the simulator can run them unchanged, cut the power at any
//! write and replay the run from a seed. For the same reason they take elapsed time from `tokio::time`, write
//! `biased;` in each `select!`, and never let a hash map's order decide anything.

mod disk;
mod net;
mod real;

pub use disk::{Disk, Entry, File, FileKind, Lock, Metadata, Open, Uploads, Watcher};
pub use net::{DatagramSocket, Datagrams, Listener, Net, SocketFacts, Stream};

use crate::budget::Budget;
use crate::id::Run;
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::any::Any;
use std::sync::Arc;

#[derive(Clone)]
pub struct Env {
    pub disk: Arc<dyn Disk>,
    pub net: Arc<dyn Net>,
    pub machine: Arc<dyn Machine>,
    pub budget: Budget,
}

#[async_trait]
pub trait Machine: Send + Sync {
    /// The wall clock, in milliseconds since 1970.
    fn now_ms(&self) -> i64;
    fn random(&self) -> u64;
    fn host_name(&self) -> String {
        host_name()
    }
    /// The memory that the process holds, and that the kernel cannot take back. It costs system calls.
    fn resident_bytes(&self) -> usize {
        0
    }
    /// How many pieces of heavy work are worth running at once.
    fn cores(&self) -> usize {
        2
    }
    /// Runs work that blocks or is heavy away from the async workers. It may go on if the caller is cancelled.
    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);
}

/// What this agent calls its machine. A pod's own name changes with each pod, so `FLUMEN_HOST_NAME` may replace it.
pub fn host_name() -> String {
    let given = std::env::var("FLUMEN_HOST_NAME").ok().map(|name| name.trim().to_owned());
    given.filter(|name| !name.is_empty()).unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into())
}

/// A task that ends when this is dropped, so that nothing outlives its component.
pub type Task<T = ()> = tokio_util::task::AbortOnDropHandle<T>;

pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Task<T> {
    // Unboxed, each future would get its own copy of the runtime's code for a task.
    Task::new(tokio::spawn(future.boxed()))
}

impl Env {
    /// The machine that the process runs on.
    pub fn real() -> Self {
        Self {
            disk: Arc::new(real::RealDisk),
            net: Arc::new(real::RealNet),
            machine: Arc::new(real::RealMachine),
            budget: Budget::of_process(*real::MEMORY_BYTES),
        }
    }

    pub fn now_ms(&self) -> i64 {
        self.machine.now_ms()
    }

    pub fn new_run(&self) -> Run {
        Run((u128::from(self.machine.random()) << 64 | u128::from(self.machine.random())).to_le_bytes())
    }

    /// Runs disk calls or heavy work. One call costs microseconds, so make it per batch.
    pub fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Disk) -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send {
        self.blocking_untyped(Box::new(|disk| Box::new(work(disk)))).map(unboxed)
    }

    /// Compiled once, where a generic body would be for each of hundreds of callers.
    fn blocking_untyped(&self, work: UntypedWork) -> BoxFuture<'_, Untyped> {
        Box::pin(async move {
            let (disk, (result, received)) = (self.disk.clone(), tokio::sync::oneshot::channel());
            self.machine.run_blocking(Box::new(move || drop(result.send(work(&*disk))))).await;
            received.await.expect("the work ran")
        })
    }
}

type Untyped = Box<dyn Any + Send>;
type UntypedWork = Box<dyn FnOnce(&dyn Disk) -> Untyped + Send>;

fn unboxed<T: 'static>(result: Untyped) -> T {
    *result.downcast().expect("it is what the work returned")
}
