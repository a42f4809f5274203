//! Keeps the set-aside events of a flow that encrypts off the disk in clear.

use crate::Chain;
use flumen_core::cipher::Cipher;
use flumen_core::plan::{Ends, Plan};
use flumen_core::{Doing, Env, Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;

/// The ciphers of an agent. Making and using them blocks, as they read key files.
pub struct Ciphers {
    of_sources: Vec<Option<Arc<dyn Cipher>>>,
    of_channels: Vec<Option<Arc<dyn Cipher>>>,
    all: Arc<[Arc<dyn Cipher>]>,
}

/// Seals with one cipher, if any. Opens with all, since the configuration may have changed in between.
/// Clones share it.
#[derive(Clone, Default)]
pub struct Seal(Arc<Mutex<Keys>>);

#[derive(Clone, Default)]
struct Keys {
    own: Option<Arc<dyn Cipher>>,
    all: Arc<[Arc<dyn Cipher>]>,
}

impl Ciphers {
    /// `chains` has one for each source.
    pub fn new(plan: &Plan, chains: &[Chain], env: &Env) -> Result<Self> {
        let channels = plan.channels.iter().map(|it| it.settings.cipher(env).doing(|| format!("channel {}", it.name)));
        let channels: Vec<_> = channels.collect::<Result<_>>()?;
        let source = |(at, chain): (usize, &Chain)| {
            let mut fed = plan.sources[at].channels().into_iter();
            chain.ciphers().next().or_else(|| fed.find_map(|channel| channels[channel].clone()))
        };
        let channel = |(own, ends): (&Option<_>, Ends)| {
            own.clone().or_else(|| ends.sources.iter().find_map(|&source| chains[source].ciphers().next()))
        };
        Ok(Self {
            of_sources: chains.iter().enumerate().map(source).collect(),
            of_channels: channels.iter().zip(plan.ends()).map(channel).collect(),
            all: chains.iter().flat_map(Chain::ciphers).chain(channels.iter().flatten().cloned()).collect(),
        })
    }

    pub fn for_opening(&self) -> Seal {
        self.sealing_with(None)
    }

    fn sealing_with(&self, own: Option<Arc<dyn Cipher>>) -> Seal {
        Seal(Arc::new(Mutex::new(Keys { own, all: self.all.clone() })))
    }

    pub(crate) fn of_source(&self, source: usize) -> Seal {
        self.sealing_with(self.of_sources[source].clone())
    }

    /// Also that of its sinks.
    pub(crate) fn of_channel(&self, channel: usize) -> Seal {
        self.sealing_with(self.of_channels[channel].clone())
    }
}

impl Seal {
    fn keys(&self) -> Keys {
        self.0.lock().clone()
    }

    /// Takes the ciphers of a reloaded configuration.
    pub(crate) fn follow(&self, other: &Self) {
        let keys = other.keys();
        *self.0.lock() = keys;
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.keys().own.is_some()
    }

    pub(super) fn close(&self, plain: &[&[u8]]) -> Vec<u8> {
        self.keys().own.map_or_else(|| plain.concat(), |cipher| cipher.seal(plain))
    }

    pub(super) fn open(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        let mut first_error = None;
        let opened =
            self.keys().all.iter().find_map(|it| it.open(sealed).map_err(|e| first_error.get_or_insert(e)).ok());
        opened.ok_or_else(|| first_error.unwrap_or_else(|| Error::retry("the configuration names no key")))
    }
}
