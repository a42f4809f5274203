//! A source's interceptors, and a batch's way through them.

use crate::control::{Control, Point};
use flumen_core::cipher::Cipher;
use flumen_core::component::{Context, Interceptor, OnError, Parts, Reason, Rejects};
use flumen_core::limits::{BATCH_TARGET_BYTES, LIGHT_BATCH_BYTES};
use flumen_core::plan::PlannedInterceptor;
use flumen_core::stats::{Peer, Wait};
use flumen_core::{Batch, Doing, Error, Result};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

/// Interceptors in their order. Clones share them.
#[derive(Clone, Default)]
pub struct Chain(Arc<[Stage]>);

#[derive(Clone)]
struct Stage {
    name: String,
    /// How a dead letter remembers it. Not by the name alone: `i2` may be `encrypt` by the time of a replay.
    identity: String,
    interceptor: Arc<dyn Interceptor>,
    on_error: OnError,
    splits: bool,
    /// The identities of those before it.
    passed: Arc<[String]>,
    /// Those at which no later interceptor hides the events from a tap.
    before: Option<Point>,
    after: Option<Point>,
    /// Its source's, in an agent.
    control: Option<Control>,
}

impl Chain {
    /// Blocks, as interceptors may read files.
    pub fn start(planned: &[PlannedInterceptor], context: &Context) -> Result<Self> {
        let identity = |it: &PlannedInterceptor| format!("{} {}", it.name, it.type_name);
        let may_show = |from: usize| !planned[from..].iter().any(|it| it.settings.hides_input());
        let stage = |(at, PlannedInterceptor { name, settings, on_error, .. }): (usize, &PlannedInterceptor)| {
            Ok(Stage {
                name: name.clone(),
                identity: identity(&planned[at]),
                interceptor: settings.start(context).doing(|| format!("interceptor {name}"))?,
                on_error: *on_error,
                splits: settings.traits().splits,
                passed: planned[..at].iter().map(identity).collect(),
                before: may_show(at).then(|| Point::Before(name.as_str().into())),
                after: may_show(at + 1).then(|| Point::After(name.as_str().into())),
                control: None,
            })
        };
        planned.iter().enumerate().map(stage).collect::<Result<_>>().map(Self)
    }

    /// The same interceptors, which now publish their time and can be tapped.
    pub(super) fn under(&self, control: &Control) -> Self {
        Self(self.0.iter().map(|stage| Stage { control: Some(control.clone()), ..stage.clone() }).collect())
    }

    /// Blocks. Call it before the first batch.
    pub fn initialize(&self) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|stage| stage.interceptor.initialize().doing(|| format!("interceptor {}", stage.name)))
    }

    /// Blocks.
    pub fn close(&self) {
        self.0.iter().for_each(|stage| stage.interceptor.close());
    }

    pub(super) fn needs_order(&self) -> bool {
        self.0.iter().any(|stage| stage.interceptor.needs_order())
    }

    /// Those that a dead letter has yet to pass. The list may have been edited in between.
    pub(super) fn without(&self, passed: &[String]) -> Self {
        if passed.is_empty() {
            return self.clone();
        }
        let left = self.0.iter().filter(|stage| !passed.contains(&stage.identity));
        let with_passed = |stage: &Stage| {
            let earlier = passed.iter().filter(|name| !stage.passed.contains(name));
            Stage { passed: earlier.chain(&*stage.passed).cloned().collect(), ..stage.clone() }
        };
        Self(left.map(with_passed).collect())
    }

    /// Those that cut a batch into parts or need order, with any before them, and the rest. The rest work on many
    /// parts at once.
    pub(super) fn halves(&self) -> (Self, Self) {
        let is_last_cut = |&at: &usize| self.0[at].splits && self.0.get(at + 1).is_none_or(|next| !next.splits);
        let last_ordered = self.0.iter().rposition(|stage| stage.interceptor.needs_order());
        let last = (0..self.0.len()).find(is_last_cut).max(last_ordered);
        let (head, tail) = self.0.split_at(last.map_or(0, |last| last + 1));
        (Self(head.into()), Self(tail.into()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn ciphers(&self) -> impl Iterator<Item = Arc<dyn Cipher>> {
        self.0.iter().filter_map(|stage| stage.interceptor.cipher())
    }

    pub fn walk(&self, batch: Batch) -> Walk {
        Walk { chain: self.clone(), open: Vec::new(), next: Some(batch), rejected: Vec::new() }
    }
}

/// Events that one interceptor could not handle, for one reason, as they were when they reached it.
pub struct Rejected {
    /// Empty for a batch that could not even be read.
    pub interceptor: String,
    pub passed: Arc<[String]>,
    pub on_error: OnError,
    pub reason: Reason,
    pub events: Batch,
}

pub enum Step {
    /// The next step must wait so long.
    Pause(Duration),
    /// An interceptor is out of order. The next step tries it again.
    Failed(Error),
    /// Events that have passed every interceptor, and those rejected since the last part. Either may be empty.
    Part(Batch, Vec<Rejected>),
}

/// Goes depth first, so it holds one part of each interceptor, however many the batch becomes. A step may be heavy.
pub struct Walk {
    chain: Chain,
    /// For each interceptor so far: its input, and what it has yet to make of it.
    open: Vec<(Batch, Parts)>,
    /// For the interceptor after those.
    next: Option<Batch>,
    rejected: Vec<Rejected>,
}

impl Iterator for Walk {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        loop {
            match self.next.take().filter(|batch| !batch.is_empty()) {
                Some(batch) if self.open.len() == self.chain.0.len() => return Some(self.part(batch)),
                Some(batch) => {
                    if let Err(error) = self.enter(batch) {
                        return Some(Step::Failed(error));
                    }
                }
                None if !self.rejected.is_empty() => return Some(self.part(Batch::default())),
                None if self.open.is_empty() => return None,
                None => {}
            }
            if let Some(pause) = self.make_part().filter(|pause| !pause.is_zero()) {
                return Some(Step::Pause(pause));
            }
        }
    }
}

impl Walk {
    /// Whether it is known that no step is left.
    pub(super) fn is_spent(&self) -> bool {
        self.next.is_none() && self.open.iter().all(|(_, parts)| parts.is_spent())
    }

    /// Whether the next step costs less than a change of threads.
    pub(super) fn is_light(&self) -> bool {
        self.next.as_ref().is_some_and(|batch| batch.held_bytes() <= LIGHT_BATCH_BYTES)
            && self.chain.0.iter().all(|stage| stage.interceptor.is_light())
    }

    /// Whether the batch has no interceptor left to pass, and is small enough to compact on this thread.
    pub(super) fn is_through(&self) -> bool {
        self.chain.is_empty() && self.next.as_ref().is_some_and(|batch| batch.held_bytes() <= 2 * BATCH_TARGET_BYTES)
    }

    fn part(&mut self, batch: Batch) -> Step {
        Step::Part(batch, std::mem::take(&mut self.rejected))
    }

    fn enter(&mut self, batch: Batch) -> Result<()> {
        let stage = &self.chain.0[self.open.len()];
        let wait = stage.waiting();
        let parts = stage.call(&batch, &mut self.rejected, |it| Ok(stage.interceptor.intercept(batch.clone(), it)));
        drop(wait);
        if let Some(error) = parts.as_ref().and_then(Parts::error) {
            self.next = Some(batch);
            return Err(error.clone().doing(format_args!("interceptor {}", stage.name)));
        }
        stage.show(&stage.before, &batch);
        self.open.push((batch, parts.unwrap_or_else(|| Batch::default().into())));
        Ok(())
    }

    /// Has the innermost interceptor make its next part, and returns how long that must wait.
    fn make_part(&mut self) -> Option<Duration> {
        let stage = &self.chain.0[self.open.len() - 1];
        let (input, parts) = self.open.last_mut().expect("an interceptor has the batch");
        let next = |rejects: &mut Rejects| {
            let _wait = stage.splits.then(|| stage.waiting());
            let part = parts.next(rejects);
            assert!(
                stage.splits || parts.is_spent(),
                "an interceptor that splits must say so, or its parts share an id"
            );
            part.as_ref().map_or(Ok(()), Batch::check_limits).map(|()| part)
        };
        self.next = stage.call(input, &mut self.rejected, next).flatten().inspect(|it| stage.show(&stage.after, it));
        match &self.next {
            Some(part) => return (!part.is_empty()).then(|| stage.interceptor.pause(part)),
            None => self.open.pop(),
        };
        None
    }
}

impl Stage {
    fn waiting(&self) -> Option<Wait> {
        self.control.as_ref().map(|control| control.stats.waiting(Peer::Interceptor, "a batch", &self.name))
    }

    fn show(&self, point: &Option<Point>, batch: &Batch) {
        if let (Some(control), Some(point)) = (&self.control, point) {
            control.taps.show(point, || batch.clone().into());
        }
    }

    /// Adds what the call rejects to `rejected`. If it fails or panics, that is the whole input, so that nothing is lost.
    fn call<T>(
        &self,
        input: &Batch,
        rejected: &mut Vec<Rejected>,
        call: impl FnOnce(&mut Rejects) -> Result<T, &'static str>,
    ) -> Option<T> {
        let mut rejects = Rejects::new(self.on_error);
        let result = catch_unwind(AssertUnwindSafe(|| call(&mut rejects))).unwrap_or(Err("internal error"));
        if result.is_err() {
            // Those are part of the input.
            rejected.retain(|earlier| !Arc::ptr_eq(&earlier.passed, &self.passed));
        }
        let mut add = |on_error, reason, events| {
            let (interceptor, passed) = (self.name.clone(), self.passed.clone());
            rejected.push(Rejected { interceptor, passed, on_error, reason, events });
        };
        if let Err(reason) = result {
            add(OnError::DeadLetter, reason.into(), input.clone());
            return None;
        }
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        rejects.take().into_iter().for_each(|(event, reason)| by_reason.entry(reason).or_default().push(event));
        by_reason.into_iter().for_each(|(reason, events)| add(self.on_error, reason, input.part(events)));
        result.ok()
    }
}
