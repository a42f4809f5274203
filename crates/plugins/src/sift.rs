//! Passes a batch through a class that may fail, and tells a bad event from a fault that hits all events.
//!
//! An event is bad if a call with it failed, another call then worked, and it fails again alone.

use crate::jvm::Failure;
use crate::wire::{Output, lists};
use flumen_core::{Batch, Error, Result};
use std::ops::Range;
use std::time::{Duration, Instant};

/// How many events in a row may be taken for bad while none is known to pass. Without this, a bad first line would
/// block its source for good.
const MOST_UNPROVEN: usize = 100;
/// How long the last event that passed must fail before it counts for nothing. It may have become too old for the class.
const WITNESS_PATIENCE: Duration = Duration::from_secs(60);
const MOST_PROBES: usize = 32;
const PROBING_TIME: Duration = Duration::from_secs(5);

pub trait Class {
    /// Calls it with the first of the events' lists, and perhaps with more. The error is none of the events' doing.
    fn call(&self, batch: &Batch, events: Range<usize>, list_size: usize, output: &mut Output) -> Result<Called>;

    /// Makes it forget the events that it has seen. One that drops repeats would else drop those it is given again.
    fn reset(&self);
}

pub struct Called {
    /// The events of the lists that passed. What the class made of them is in the output.
    pub passed: usize,
    /// Of the list after those.
    pub failure: Option<Failure>,
}

#[derive(Default)]
pub struct Sifter {
    /// The last event that passed.
    witness: Option<Batch>,
    witness_fails_since: Option<Instant>,
    unproven: usize,
    /// Makes each search try other events.
    searches: usize,
}

/// What passed, and each bad event with what it made the class do.
pub type Sifted = (Batch, Vec<(usize, String)>);

impl Sifter {
    /// After an error the whole batch must be tried again.
    pub fn sift(&mut self, class: &impl Class, batch: &Batch, list_size: usize) -> Result<Sifted> {
        // Each with whether it is suspected of a failure. The next is last.
        let mut due = vec![(0..batch.len(), false)];
        let (mut output, mut bad) = (Output::of(batch), Vec::new());
        let (mut last_call_worked, mut none_works) = (false, false);
        while let Some((events, is_suspected)) = due.pop() {
            if events.is_empty() {
                continue;
            }
            let is_on_trial = is_suspected && events.len() == 1;
            if is_on_trial && !last_call_worked && !none_works {
                last_call_worked = self.finds_one_that_passes(class, batch, events.end)?;
                none_works = !last_call_worked;
            }
            let Called { passed, failure } = class.call(batch, events.clone(), list_size, &mut output)?;
            let rest = events.start + passed..events.end;
            if passed > 0 {
                self.passed(batch, rest.start - 1);
                (last_call_worked, none_works) = (true, false);
            }
            let Some(failure) = failure else {
                due.push((rest, false));
                continue;
            };
            class.reset();
            if !is_on_trial {
                // One list at a time from here on, since a JVM that crashes may take earlier lists' replies with it.
                let mut lists = lists(rest, list_size);
                let failed = lists.next().expect("a list failed");
                due.extend(lists.rev().map(|list| (list, false)));
                due.extend(narrowed(failed, failure.touched).into_iter().rev());
            } else if last_call_worked || self.may_guess(batch.len() - events.start) {
                bad.push((events.start, failure.what));
            } else {
                return Err(Error::retry(format_args!("fails for every event that was tried: it {}", failure.what)));
            }
            last_call_worked = false;
        }
        Ok((output.finish(), bad))
    }

    fn passed(&mut self, batch: &Batch, event: usize) {
        *self = Self { witness: Some(batch.select(event..event + 1)), ..Self::default() };
    }

    /// Tries the witness, then some of the batch's events from `first` on. What the class makes of them is discarded.
    fn finds_one_that_passes(&mut self, class: &impl Class, batch: &Batch, first: usize) -> Result<bool> {
        let passes = |batch: &Batch, event: usize| {
            let called = class.call(batch, event..event + 1, 1, &mut Output::of(batch));
            class.reset();
            called.map(|called| called.failure.is_none())
        };
        if let Some(witness) = &self.witness {
            if passes(witness, 0)? {
                self.witness_fails_since = None;
                return Ok(true);
            }
            self.witness_fails_since.get_or_insert_with(Instant::now);
        }
        let (start, step) = (Instant::now(), (batch.len() - first).div_ceil(MOST_PROBES).max(1));
        self.searches += 1;
        for event in (first..batch.len()).rev().skip(self.searches % step).step_by(step) {
            if passes(batch, event)? {
                self.passed(batch, event);
                return Ok(true);
            }
            if start.elapsed() > PROBING_TIME {
                break;
            }
        }
        Ok(false)
    }

    /// Whether to take one of the `left` events for bad without proof. Only if that could get the batch through.
    fn may_guess(&mut self, left: usize) -> bool {
        let has_waited = self.witness_fails_since.is_none_or(|since| since.elapsed() >= WITNESS_PATIENCE);
        let may = has_waited && self.unproven + left <= MOST_UNPROVEN;
        self.unproven += usize::from(may);
        may
    }
}

/// The parts in which to try events that failed together.
fn narrowed(Range { start, end }: Range<usize>, touched: Option<usize>) -> Vec<(Range<usize>, bool)> {
    match touched.map(|touched| start + touched).filter(|&likely| likely < end) {
        Some(likely) => vec![(start..likely, false), (likely..likely + 1, true), (likely + 1..end, false)],
        None => vec![(start..start.midpoint(end), true), (start.midpoint(end)..end, true)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::reply_of;
    use std::cell::{Cell, RefCell};
    use std::collections::BTreeSet;

    /// Drops repeats, and fails for a body that begins with `!`, and for all during an outage.
    #[derive(Default)]
    struct Fake {
        seen: RefCell<BTreeSet<Vec<u8>>>,
        calls: Cell<usize>,
        outage: Range<usize>,
        /// Added to the place of the event that it blames.
        misleads_by: Option<usize>,
    }

    impl Class for Fake {
        fn call(&self, batch: &Batch, events: Range<usize>, list_size: usize, output: &mut Output) -> Result<Called> {
            let mut passed = 0;
            for list in lists(events, list_size).take(2).map(|list| batch.part(list)) {
                let is_down = self.outage.contains(&self.calls.replace(self.calls.get() + 1));
                let new = list.retain(|_, body| self.seen.borrow_mut().insert(body.into()));
                if let Some(at) = list.bodies().position(|body| is_down || body.starts_with(b"!")) {
                    let touched = self.misleads_by.map(|by| at + by);
                    let failure = Some(Failure { what: "threw".into(), touched, is_fatal: false });
                    return Ok(Called { passed, failure });
                }
                output.add(&reply_of(&new), 0..0).unwrap();
                passed += list.len();
            }
            Ok(Called { passed, failure: None })
        }

        fn reset(&self) {
            self.seen.take();
        }
    }

    fn batch(len: usize, is_bad: impl Fn(usize) -> bool) -> Batch {
        Batch::from_bodies((0..len).map(|at| format!("{}{at}", if is_bad(at) { "!" } else { "" })))
    }

    fn bad_places(sifted: &Sifted) -> Vec<usize> {
        sifted.1.iter().map(|(event, _)| *event).collect()
    }

    #[test]
    fn exactly_the_bad_events_are_rejected_and_the_rest_keep_their_order_whatever_the_class_blames() {
        for (pattern, misleads_by) in (0..256).flat_map(|bits| [None, Some(0), Some(2)].map(|by| (bits, by))) {
            let (is_bad, class) = (|at: usize| pattern >> at & 1 == 1, Fake { misleads_by, ..Fake::default() });
            let input = batch(8, is_bad);
            let sifted = Sifter::default().sift(&class, &input, 3).unwrap();
            assert_eq!(bad_places(&sifted), Vec::from_iter((0..8).filter(|&at| is_bad(at))));
            assert!(sifted.0.bodies().eq(input.retain(|at, _| !is_bad(at)).bodies()));
        }
    }

    #[test]
    fn an_outage_of_any_length_rejects_nothing() {
        for (end, misleads_by) in (2..60).flat_map(|end| [None, Some(0)].map(|by| (end, by))) {
            let class = Fake { outage: 1..end, misleads_by, ..Fake::default() };
            let (mut sifter, input) = (Sifter::default(), batch(20, |_| false));
            let sifted = std::iter::repeat_with(|| sifter.sift(&class, &input, 5)).find_map(Result::ok).unwrap();
            assert!(sifted.1.is_empty() && sifted.0.bodies().eq(input.bodies()), "{end}");
        }
    }

    #[test]
    fn a_long_stretch_of_bad_events_does_not_block_a_class_that_is_known_to_work() {
        let (mut sifter, class) = (Sifter::default(), Fake::default());
        sifter.sift(&class, &batch(1, |_| false), 100).unwrap();
        assert_eq!(sifter.sift(&class, &batch(1000, |_| true), 100).unwrap().1.len(), 1000);
    }

    #[test]
    fn one_good_event_anywhere_in_a_first_batch_is_found() {
        let (mut sifter, class, input) = (Sifter::default(), Fake::default(), batch(1000, |at| at != 617));
        let sifted = (0..MOST_PROBES).find_map(|_| sifter.sift(&class, &input, 100).ok()).unwrap();
        assert_eq!((sifted.0.len(), sifted.1.len()), (1, 999));
    }

    #[test]
    fn a_class_that_never_worked_has_only_so_many_events_rejected() {
        let (mut sifter, class) = (Sifter::default(), Fake { outage: 0..usize::MAX, ..Fake::default() });
        assert!(sifter.sift(&class, &batch(MOST_UNPROVEN + 1, |_| false), 100).is_err());
        let batches = (0..50).filter_map(|_| sifter.sift(&class, &batch(10, |_| false), 100).ok());
        assert_eq!(batches.map(|sifted| sifted.1.len()).sum::<usize>(), MOST_UNPROVEN);
    }
}
