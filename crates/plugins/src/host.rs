//! The JVM that a source's Java interceptors share. It is started again, and they are built again, as needed.

use crate::java::Java;
use crate::jvm::{Answer, Jvm};
use crate::wire::Request;
use flumen_core::component::{Context, Launch};
use flumen_core::{Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Starting a JVM on a busy machine, and loading a table in `initialize`, take longer than a call.
const LEAST_BUILD_TIME: Duration = Duration::from_secs(120);

/// Those whose interceptors are still being made.
static HOSTS: Mutex<Vec<Weak<Host>>> = Mutex::new(Vec::new());

pub struct Host {
    label: String,
    pub launch: Arc<Launch>,
    slots: AtomicU32,
    /// Locked for the length of a call.
    state: Mutex<State>,
    /// By which a stop breaks off a call. `None` once it has.
    line: Mutex<Option<Weak<UnixStream>>>,
}

struct State {
    java: Java,
    jvm: Option<Jvm>,
    /// The slots whose interceptor is ready in the present JVM.
    built: BTreeSet<u32>,
}

/// One interceptor's place in the JVM.
pub struct Slot {
    pub number: u32,
    pub build: Request,
    pub timeout: Duration,
}

impl Host {
    /// The host of the interceptors that the context's source is making. Starts nothing.
    pub fn of(context: &Context) -> Arc<Self> {
        let (mut hosts, label, launch) = (HOSTS.lock(), context.stats.label(), &context.launch);
        hosts.retain(|host| host.upgrade().is_some_and(|host| host.line.lock().is_some()));
        let is_ours = |host: &Arc<Self>| host.label == label && Arc::ptr_eq(&host.launch, launch);
        if let Some(host) = hosts.iter().filter_map(Weak::upgrade).find(is_ours) {
            return host;
        }
        let host = Arc::new(Self {
            label: label.into(),
            launch: launch.clone(),
            slots: AtomicU32::new(0),
            state: Mutex::new(State { java: Java::new(launch), jvm: None, built: BTreeSet::new() }),
            line: Mutex::new(Some(Weak::new())),
        });
        hosts.push(Arc::downgrade(&host));
        host
    }

    pub fn next_slot(&self) -> u32 {
        self.slots.fetch_add(1, Ordering::Relaxed)
    }

    pub fn prepare(&self, slot: &Slot) -> Result<()> {
        // The interceptors that a reload makes need a JVM of their own, since closing the earlier ones ends this one.
        HOSTS.lock().retain(|host| !std::ptr::eq(host.as_ptr(), self));
        self.build(&mut self.state.lock(), slot)
    }

    /// The error is none of the events' doing.
    pub fn call(&self, slot: &Slot, request: &Request) -> Result<Answer> {
        let mut state = self.state.lock();
        self.build(&mut state, slot)?;
        self.ask(&mut state, request, slot.timeout)
    }

    /// Has the interceptor built anew before its next call, so that it forgets the events it has seen.
    pub fn reset(&self, slot: &Slot) {
        self.state.lock().built.remove(&slot.number);
    }

    /// Closes all its interceptors, and ends the JVM. A call that is under way fails at once.
    pub fn close(&self) {
        if let Some(socket) = self.line.lock().take().and_then(|socket| socket.upgrade()) {
            let _ = socket.shutdown(Shutdown::Both);
        }
        if let Some(jvm) = self.state.lock().jvm.take() {
            jvm.close();
        }
    }

    fn build(&self, state: &mut State, slot: &Slot) -> Result<()> {
        if state.jvm.is_none() {
            let command = state.java.command()?;
            let mut line = self.line.lock();
            let line = line.as_mut().ok_or_else(stopping)?;
            *line = Arc::downgrade(&state.jvm.insert(Jvm::start(command, &self.label)?).socket);
            state.built.clear();
        }
        if !state.built.contains(&slot.number) {
            if let (_, Some(failure)) = self.ask(state, &slot.build, slot.timeout.max(LEAST_BUILD_TIME))? {
                return Err(Error::retry(format_args!("could not be built: it {}", failure.what)));
            }
            state.built.insert(slot.number);
        }
        Ok(())
    }

    fn ask(&self, state: &mut State, request: &Request, limit: Duration) -> Result<Answer> {
        let answer = state.jvm.as_mut().expect("it was started").ask(request, limit)?;
        match &answer.1 {
            Some(_) if self.line.lock().is_none() => return Err(stopping()),
            Some(failure) if failure.is_fatal => state.jvm = None,
            _ => {}
        }
        Ok(answer)
    }
}

fn stopping() -> Error {
    Error::retry("the agent is stopping")
}
