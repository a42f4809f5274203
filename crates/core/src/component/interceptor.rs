use super::{Context, Describe};
use crate::cipher::Cipher;
use crate::settings::{Section, Value};
use crate::{Batch, Error, Result};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

pub trait InterceptorSettings: Describe {
    /// Called on a blocking thread, with its source's context. It may read local files, but writes none.
    /// An error here stops the agent.
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>>;

    fn traits(&self) -> Traits;

    /// The headers that it fills from the clock, the machine or chance. They do not count against
    /// [`Traits::repeatable`]: the agent sees for itself whether routing depends on them.
    fn varying_headers(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether `flumen tap` must show nothing of events that have yet to pass it.
    fn hides_input(&self) -> bool {
        false
    }
}

/// What the agent must know to give batches their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// It calls [`Rejects::add`], and so has the key `onError`, which the agent reads.
    pub may_reject: bool,
    /// One batch may become several.
    pub splits: bool,
    /// With the same settings, the same batch gives the same parts, events, headers and rejects, even after a restart.
    /// Fresh nonces and [`InterceptorSettings::varying_headers`] do not count. A table that may be edited does.
    pub repeatable: bool,
}

impl Traits {
    /// Rejects nothing, does not split, and is repeatable.
    pub const PLAIN: Self = Self { may_reject: false, splits: false, repeatable: true };
}

/// Called on blocking threads, for several batches at once, and never for an empty one.
///
/// No body that it makes may be longer than [`crate::limits::MAX_EVENT_BYTES`]. Nothing of an event may reach a log
/// line, a reason or a panic's message.
pub trait Interceptor: Send + Sync {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts;

    /// Called once if it is going to get events. Some commands start it only for its cipher. An error stops the agent.
    fn initialize(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it must get one batch at a time, in their order, since it may remember them.
    fn needs_order(&self) -> bool {
        false
    }

    /// Whether it never blocks, and leaves the bodies unread. A small batch then passes it without a change of threads.
    fn is_light(&self) -> bool {
        false
    }

    /// Called at a clean stop, perhaps while `intercept` runs. It must return within seconds.
    fn close(&self) {}

    /// How long the agent holds back a part that this interceptor has made. Asked once for each.
    fn pause(&self, _part: &Batch) -> Duration {
        Duration::ZERO
    }

    /// Seals the dead letters of its source.
    fn cipher(&self) -> Option<Arc<dyn Cipher>> {
        None
    }
}

/// What a batch becomes: usually `batch.into()`. Parts are made only as the channels have room for them, and should
/// be of about [`crate::limits::BATCH_TARGET_BYTES`].
pub struct Parts(Remaining);

enum Remaining {
    One(Option<Batch>),
    Lazy(Box<NextPart>),
    Retry(Error),
}

type NextPart = dyn FnMut(&mut Rejects) -> Option<Batch> + Send;

impl Parts {
    /// `next` is called until it returns `None`, and may reject events of the input batch as it comes to them.
    /// Only for an interceptor with [`Traits::splits`].
    pub fn lazy(next: impl FnMut(&mut Rejects) -> Option<Batch> + Send + 'static) -> Self {
        Self(Remaining::Lazy(Box::new(next)))
    }

    /// No event is at fault, and none may have been rejected. The agent reports the error, and tries the batch again.
    pub fn retry(error: Error) -> Self {
        Self(Remaining::Retry(error))
    }

    pub fn error(&self) -> Option<&Error> {
        if let Remaining::Retry(error) = &self.0 { Some(error) } else { None }
    }

    pub fn next(&mut self, rejects: &mut Rejects) -> Option<Batch> {
        let part = match &mut self.0 {
            Remaining::One(batch) => batch.take(),
            Remaining::Lazy(next) => next(rejects),
            Remaining::Retry(_) => None,
        };
        if part.is_none() {
            self.0 = Remaining::One(None);
        }
        part
    }

    /// Whether it is known that no part is left.
    pub fn is_spent(&self) -> bool {
        matches!(self.0, Remaining::One(None))
    }

    pub fn collect(mut self, rejects: &mut Rejects) -> Vec<Batch> {
        std::iter::from_fn(|| self.next(rejects)).collect()
    }
}

impl From<Batch> for Parts {
    fn from(batch: Batch) -> Self {
        Self(Remaining::One(Some(batch)))
    }
}

/// The events that an interceptor cannot handle.
#[derive(Debug, Default)]
pub struct Rejects {
    on_error: OnError,
    events: Vec<(usize, Reason)>,
}

/// Names the cause, and holds nothing of the event. Events with equal reasons are stored together.
pub type Reason = Cow<'static, str>;

impl Rejects {
    pub fn new(on_error: OnError) -> Self {
        Self { on_error, events: Vec::new() }
    }

    /// Reports an event by its place in the input batch, once at most. Returns whether it must stay in the output,
    /// unchanged and in its place (`onError = pass`). Otherwise the interceptor leaves it out.
    ///
    /// ```ignore
    /// if rejects.add(event, "is not JSON") { edit.keep(event) }
    /// ```
    #[must_use = "the event must be kept if this is true"]
    pub fn add(&mut self, event: usize, reason: impl Into<Reason>) -> bool {
        self.events.push((event, reason.into()));
        self.on_error == OnError::Pass
    }

    /// Removes and returns what has been reported so far.
    pub fn take(&mut self) -> Vec<(usize, Reason)> {
        std::mem::take(&mut self.events)
    }
}

/// What becomes of an event that an interceptor cannot handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnError {
    #[default]
    DeadLetter,
    Drop,
    Pass,
}

impl Value for OnError {
    const EXPECTS: &'static str = "deadletter, drop or pass";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "deadletter" => Ok(Self::DeadLetter),
            "drop" => Ok(Self::Drop),
            "pass" => Ok(Self::Pass),
            _ => Err(String::new()),
        }
    }
}
