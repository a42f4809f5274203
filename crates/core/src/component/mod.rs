//! The contracts between the agent and its components, and the list from which a configuration picks them.

mod channel;
mod claim;
mod dates;
mod interceptor;
mod progress;
mod sink;
mod source;
mod trial;

pub use channel::{Backlog, Channel, ChannelSettings, Lender, Loan, Offer, Part, Receipt, Receipts, Ticket};
pub use claim::{Claim, Claims};
pub use dates::Dates;
pub use interceptor::{Interceptor, InterceptorSettings, OnError, Parts, Reason, Rejects, Traits};
pub use progress::Progress;
pub use sink::{
    Checkpoint, Delivery, NoNotes, Note, NoteChange, Notebook, Pace, Publisher, SetAside, Sink, SinkPromise,
    SinkSettings,
};
pub use source::{Acknowledge, DeadLetters, Intake, Source, SourcePromise, SourceSettings, Stop, until};
pub use trial::Trial;

use crate::Env;
use crate::settings::{Section, Settings, Spec};
use crate::stats::Stats;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// What a component is given when it starts.
#[derive(Clone)]
pub struct Context {
    pub env: Env,
    /// Also has the component's name, and the target for its log lines.
    pub stats: Stats,
    /// The component's own folder for state that the configuration gives no place. It may not exist yet.
    pub state_dir: PathBuf,
    pub launch: Arc<Launch>,
}

/// What the command line says besides the configuration file.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// `-c`, or else `FLUME_CONF_DIR`. Hadoop's site files may be there.
    pub conf_dir: Option<PathBuf>,
    /// `-Dname=value`.
    pub properties: BTreeMap<String, String>,
    /// The environment variables, with those that `flume-env.sh` sets, such as `JAVA_HOME`.
    pub variables: BTreeMap<String, String>,
    /// `FLUME_HOME`, or else the folder above the `bin/flume-ng` that was called.
    pub flume_home: Option<PathBuf>,
    /// The entries of `-C`, then those of `FLUME_CLASSPATH`. One may end in `*`.
    pub class_path: Vec<PathBuf>,
    /// `--plugins-path`, or else `plugins.d` in Flume's home. They need not exist.
    pub plugin_dirs: Vec<PathBuf>,
    /// The options for a JVM in `JAVA_OPTS`, `FLUME_JAVA_OPTS` and on the command line, except `-D`.
    pub jvm_options: Vec<String>,
    /// What [`crate::budget::MEMORY_PROPERTY`] says.
    pub memory_bytes: Option<usize>,
}

impl Launch {
    /// A file that Flume would find on its class path. Jars are not searched.
    pub fn resource(&self, name: &str) -> crate::Result<PathBuf> {
        let mut paths = self.conf_dir.iter().chain(&self.class_path).map(|it| it.join(name.trim_start_matches('/')));
        let missing = || crate::Error::retry(format_args!("{name} is neither in the -c folder nor in a folder of -C"));
        paths.find(|path| path.is_file()).ok_or_else(missing)
    }
}

/// What `check` needs to know of any component. None of it may contact anything.
pub trait Describe: Send + Sync {
    /// Where it reads or writes, in a few words: "127.0.0.1:4141". Never a secret.
    fn place(&self) -> String {
        String::new()
    }

    /// What no other component of the agent may use.
    fn claims(&self) -> Vec<Claim> {
        Vec::new()
    }

    /// The key and value of its batch size, which Flume compares with the channel's `transactionCapacity`.
    fn batch_size(&self) -> Option<(&'static str, u64)> {
        None
    }

    /// What `check --connect` tries. Nothing is contacted until their outcomes are awaited.
    fn trials(&self, _context: &Context) -> Vec<Trial> {
        Vec::new()
    }
}

/// A component as a configuration names it.
pub struct Type<S: ?Sized> {
    pub spec: &'static Spec,
    /// `None` if the section has errors, which it then holds.
    pub read: fn(&mut Section) -> Option<Arc<S>>,
}

impl Type<dyn SourceSettings> {
    pub fn source<S: Settings + SourceSettings>() -> Self {
        Self { spec: S::SPEC, read: |section| Some(Arc::new(S::read_checked(section)?)) }
    }
}

impl Type<dyn InterceptorSettings> {
    pub fn interceptor<S: Settings + InterceptorSettings>() -> Self {
        Self { spec: S::SPEC, read: |section| Some(Arc::new(S::read_checked(section)?)) }
    }
}

impl Type<dyn ChannelSettings> {
    pub fn channel<S: Settings + ChannelSettings>() -> Self {
        Self { spec: S::SPEC, read: |section| Some(Arc::new(S::read_checked(section)?)) }
    }
}

impl Type<dyn SinkSettings> {
    pub fn sink<S: Settings + SinkSettings>() -> Self {
        Self { spec: S::SPEC, read: |section| Some(Arc::new(S::read_checked(section)?)) }
    }
}

/// Every type that a configuration may name.
#[derive(Default)]
pub struct Catalog {
    pub sources: Vec<Type<dyn SourceSettings>>,
    pub interceptors: Vec<Type<dyn InterceptorSettings>>,
    pub channels: Vec<Type<dyn ChannelSettings>>,
    pub sinks: Vec<Type<dyn SinkSettings>>,
}
