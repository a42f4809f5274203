//! A host, whose disk lasts, and its boots, which do not.

use super::World;
use super::disk::{SimDisk, Storage};
use super::net::SimNet;
use async_trait::async_trait;
use flumen_core::budget::Budget;
use flumen_core::env::{Disk, Env, Machine};
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Host(Arc<Shared>);

struct Shared {
    world: World,
    name: String,
    storage: Mutex<Storage>,
    life: Mutex<Life>,
}

#[derive(Default)]
struct Life {
    process: Option<Arc<Process>>,
    boots: u64,
    /// A crash, and how many more changes to the disk come before it.
    armed: Option<(u32, Crash)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Crash {
    /// kill -9: the page cache stays, and peers see their connections end.
    Kill,
    /// What was not synced is kept, lost or torn, and peers hear nothing.
    PowerCut,
}

/// One life of the process under test.
pub struct Boot {
    pub env: Env,
    process: Arc<Process>,
}

/// Whoever makes a call. Once it is dead, its calls do nothing.
#[derive(Default)]
pub(super) struct Process {
    /// 0 for the bystander.
    pub number: u64,
    dead: AtomicBool,
    died: Notify,
}

impl Host {
    pub(super) fn new(world: &World, name: &str) -> Self {
        let storage = Mutex::new(Storage::new(world.fork_rng()));
        Self(Arc::new(Shared { world: world.clone(), name: name.into(), storage, life: Mutex::default() }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Starts a process, and the host if it is off. The process before it is killed.
    pub fn boot(&self) -> Boot {
        self.crash(Crash::Kill);
        self.world().set_powered(self.name(), true);
        let mut life = self.0.life.lock();
        life.boots += 1;
        let process = Arc::new(Process { number: life.boots, ..Process::default() });
        life.process = Some(process.clone());
        let env = Env {
            disk: Arc::new(SimDisk::new(self, &process)),
            net: Arc::new(SimNet::new(self, &process)),
            machine: Arc::new(SimMachine {
                world: self.world().clone(),
                name: self.name().into(),
                process: process.clone(),
            }),
            budget: Budget::new(1 << 30, 65_536),
        };
        Boot { env, process }
    }

    /// The disk as a bystander sees it. Its calls set off no crash and meet no injected failure.
    pub fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(SimDisk::new(self, &Arc::default()))
    }

    pub fn crash(&self, crash: Crash) {
        let process = {
            let mut life = self.0.life.lock();
            life.armed = None;
            life.process.take()
        };
        if process.is_some() || crash == Crash::PowerCut {
            log::info!(target: "simulator", "{}: {crash:?}", self.name());
            self.world().record((self.name(), crash));
        }
        if let Some(process) = process {
            process.dead.store(true, Relaxed);
            process.died.notify_waiters();
            self.storage().release(process.number);
            self.world().hang_up(&process, crash);
        }
        if crash == Crash::PowerCut {
            self.world().set_powered(self.name(), false);
            self.storage().cut_power();
        }
    }

    /// Lets the running process make so many changes to the disk, syncs included, and crashes at the next.
    pub fn crash_after(&self, changes: u32, crash: Crash) {
        self.0.life.lock().armed = Some((changes, crash));
    }

    /// Counts a change, and returns the crash that is due at it.
    pub(super) fn due_crash(&self) -> Option<Crash> {
        let mut life = self.0.life.lock();
        let (left, crash) = life.armed.as_mut()?;
        left.checked_sub(1).map(|fewer| *left = fewer).is_none().then_some(*crash)
    }

    pub(super) fn world(&self) -> &World {
        &self.0.world
    }

    pub(super) fn storage(&self) -> MutexGuard<'_, Storage> {
        self.0.storage.lock()
    }
}

impl Boot {
    pub fn is_dead(&self) -> bool {
        self.process.is_dead()
    }

    /// Resolves at the crash.
    pub async fn died(&self) {
        let died = self.process.died.notified();
        if !self.is_dead() {
            died.await;
        }
    }
}

impl Process {
    pub fn is_dead(&self) -> bool {
        self.dead.load(Relaxed)
    }

    /// Never resolves for a dead process.
    pub async fn go_on(&self) {
        if self.is_dead() {
            std::future::pending().await
        }
    }
}

struct SimMachine {
    world: World,
    name: String,
    process: Arc<Process>,
}

#[async_trait]
impl Machine for SimMachine {
    fn now_ms(&self) -> i64 {
        self.world.now_ms()
    }

    fn random(&self) -> u64 {
        self.world.rng().u64(..)
    }

    fn host_name(&self) -> String {
        self.name.clone()
    }

    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let (world, process) = (self.world.clone(), self.process.clone());
        // A task of its own, because a real thread goes on when its caller is cancelled.
        let thread = tokio::spawn(async move {
            dawdle(&world).await;
            if !process.is_dead() {
                work();
                dawdle(&world).await;
            }
        });
        if let Err(Ok(panic)) = thread.await.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
        self.process.go_on().await;
    }
}

/// Mostly no time or a little, and now and then as long as a busy disk takes.
async fn dawdle(world: &World) {
    let millis = {
        let mut rng = world.rng();
        match rng.u8(..100) {
            0..55 => return,
            55..99 => rng.u64(1..4),
            _ => rng.u64(10..150),
        }
    };
    tokio::time::sleep(Duration::from_millis(millis)).await;
}
