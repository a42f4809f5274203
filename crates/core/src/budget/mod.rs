//! The memory and the descriptors that an agent may use, and each component's part of them.
//!
//! The parts are fixed by the plan, and none is borrowed while it runs. So a stalled flow cannot starve the others,
//! and nothing is counted as events pass. Each bound admits a batch whole while it is not yet reached, so a small
//! part slows a flow and never stops it. Only connections and large requests draw on something that all sources share.

mod requests;

pub use requests::{Allowance, LONGEST_STALL, Share};

use crate::component::Claim;
use crate::limits::{KIB, MIB, in_units};
use crate::plan::Plan;
use crate::settings::Severity;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The system property that takes the place of the cgroup's limit.
pub const MEMORY_PROPERTY: &str = "flumen.memory";
/// What the hungriest source or sink holds with its buffers at their full size.
const FULL_SHARE_BYTES: usize = 48 * MIB;
/// Beyond this, a buffer would be smaller than the one batch that it holds anyway.
const LARGEST_DIVISOR: usize = 32;
/// One with TLS and zlib holds about a quarter of this.
const BYTES_PER_CONNECTION: usize = 128 * KIB;
/// An open file pins about a 40th of this in the kernel, which counts against the cgroup.
const BYTES_PER_TAILED_FILE: usize = 64 * KIB;
/// Of the connections' descriptors, these are never given to files. A sink may have several sockets for a file.
const RESERVED_DESCRIPTORS: usize = 2048;

#[derive(Clone)]
pub struct Budget(Arc<Inner>);

struct Inner {
    memory: usize,
    descriptors: usize,
    parties: Mutex<Parties>,
    connections: Arc<Semaphore>,
    large_requests: requests::Turns,
}

/// How many share each part.
#[derive(Clone, Copy, Default)]
struct Parties {
    components: usize,
    sources: usize,
    has_listener: bool,
    memory_channels: usize,
    sinks: usize,
}

impl Budget {
    pub fn new(memory: usize, descriptors: usize) -> Self {
        Self(Arc::new(Inner {
            memory,
            descriptors,
            parties: Mutex::default(),
            connections: Semaphore::new(most_connections(memory, descriptors)).into(),
            large_requests: requests::Turns::within(memory / 8),
        }))
    }

    /// What the process may use now.
    pub(crate) fn of_process(memory: usize) -> Self {
        Self::new(memory, getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize))
    }

    /// A budget for one agent, whose operator may have set its memory.
    pub fn with_memory(&self, memory: Option<usize>) -> Self {
        Self::new(memory.unwrap_or(self.0.memory), self.0.descriptors)
    }

    /// Components ask for their part at each batch, so those that run on through a reload follow it.
    pub fn divide(&self, plan: &Plan) {
        let (sources, sinks) = (plan.sources.len(), plan.sinks.len());
        let memory_channels = plan.channels.iter().filter(|channel| !channel.settings.is_durable()).count();
        let mut claims = plan.sources.iter().flat_map(|source| source.settings.claims());
        let has_listener = claims.any(|claim| matches!(claim, Claim::Port { .. }));
        let components = sources + plan.channels.len() + sinks;
        *self.0.parties.lock() = Parties { components, sources, has_listener, memory_channels, sinks };
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.memory
    }

    /// A buffer's size, given that on a roomy machine. All components' buffers together take a quarter of the memory.
    pub fn scaled(&self, full: usize) -> usize {
        full.div_ceil(self.divisor())
    }

    /// How many times smaller than on a roomy machine the buffers are.
    pub fn divisor(&self) -> usize {
        self.memory_for_full_buffers().div_ceil(self.0.memory.max(1)).clamp(1, LARGEST_DIVISOR)
    }

    fn memory_for_full_buffers(&self) -> usize {
        4 * FULL_SHARE_BYTES * self.parties().components
    }

    /// For the events that wait in one memory channel.
    pub fn channel_bytes(&self) -> usize {
        self.0.memory / 4 / self.parties().memory_channels.max(1)
    }

    /// For what one sink keeps of its open files.
    pub fn open_file_bytes(&self) -> usize {
        self.0.memory / 8 / self.parties().sinks.max(1)
    }

    /// The longest request, and the most that a batch from another agent may unpack to.
    pub fn request_bytes(&self) -> usize {
        (self.0.memory / 8).max(2 * MIB)
    }

    /// How many files one sink may keep open.
    pub fn sink_files(&self) -> usize {
        (self.0.descriptors / 4 / self.parties().sinks.max(1)).max(1)
    }

    /// How many files one source may keep open. Where no source takes connections, their part goes to files.
    pub fn source_files(&self) -> usize {
        let (descriptors, Parties { sources, has_listener, .. }) = (self.0.descriptors, self.parties());
        let spare = if has_listener { 0 } else { (descriptors / 2).saturating_sub(RESERVED_DESCRIPTORS) };
        ((descriptors / 8 + spare).min(self.0.memory / BYTES_PER_TAILED_FILE) / sources.max(1)).max(1)
    }

    /// A place for one more connection to a source. `on_full` is told why, if it has to wait for another to close.
    pub async fn connection(&self, on_full: impl FnOnce(String)) -> OwnedSemaphorePermit {
        let Inner { memory, descriptors, connections, .. } = &*self.0;
        if connections.available_permits() == 0 {
            let most = most_connections(*memory, *descriptors);
            let limit = match most == descriptors / 2 {
                true => format!("the limit of {descriptors} open files (ulimit -n)"),
                false => self.memory_limit(),
            };
            on_full(format!("new connections wait, as the {most} that {limit} allows are open"));
        }
        connections.clone().acquire_owned().await.expect("it is never closed")
    }

    /// What an operator should know, if the budget holds the plan back at all.
    pub fn remark(&self) -> Option<(Severity, String)> {
        let (components, limit) = (self.parties().components, self.memory_limit());
        let least = self.memory_for_full_buffers() / LARGEST_DIVISOR;
        if self.0.memory < least {
            let risk = "so the agent may run out of memory if all its flows stall";
            let least = in_units(least.next_multiple_of(MIB));
            return Some((
                Severity::Warning,
                format!("{limit} is too small for {components} components, {risk}; they need {least}"),
            ));
        }
        let effects = [
            (self.divisor() > 1).then(|| format!("buffers have 1/{} of their usual size", self.divisor())),
            (self.request_bytes() < crate::limits::MAX_BATCH_BYTES)
                .then(|| format!("a request may have {}", in_units(self.request_bytes()))),
        ];
        let effects = Vec::from_iter(effects.into_iter().flatten()).join(", and ");
        (!effects.is_empty()).then(|| (Severity::Note, format!("under {limit}, {effects}")))
    }

    fn memory_limit(&self) -> String {
        format!("the memory limit of {}", in_units(self.0.memory))
    }

    fn parties(&self) -> Parties {
        *self.0.parties.lock()
    }
}

fn most_connections(memory: usize, descriptors: usize) -> usize {
    (descriptors / 2).min(memory / BYTES_PER_CONNECTION)
}
