//! Where a source's events leave its intake: each channel gets its share, and the letterbox the rejects.

use super::chain::Rejected;
use super::ids::Division;
use super::selector::{Routed, Router};
use super::tags::{Arrival, Tagger};
use super::target::Target;
use crate::control::{Control, Point};
use crate::dead_letters::Letterbox;
use flumen_core::component::{Channel, Context, Offer, OnError, Receipt, Stop, until};
use flumen_core::counts::{Counts, Figures, Tag, Vanished};
use flumen_core::id::Stamp;
use flumen_core::plan::{Plan, PlannedSource, Route, Selector};
use flumen_core::stats::{Metric, Stats};
use flumen_core::{Batch, Env, Events};
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const OPTIONAL_SKIPPED: Metric = Metric("OptionalChannelSkippedCount");
const REJECTED: Metric = Metric("RejectedEventCount");
const UNROUTED: Metric = Metric("UnroutedEventCount");
const RESENT: Metric = Metric("ResentUnderNewIdEventCount");
/// The values without a channel that the log names. A header may have another for each event.
const MOST_VALUES_NAMED: usize = 20;

pub struct Outlet {
    pub env: Env,
    pub stats: Stats,
    pub control: Control,
    pub stop: Stop,
    /// Fires when a reload has another outlet take over, which must not wait behind a full channel of this one.
    pub replaced: Stop,
    pub router: Router,
    pub tagger: Tagger,
    pub letterbox: Option<Letterbox>,
    /// By their place in the agent's list.
    targets: BTreeMap<usize, Target>,
    channels: Route,
    letters: Option<Target>,
    division: Division,
    earlier: Vec<Division>,
    /// Its mark is new at each start, but is needed only for a batch that has dead letters.
    marks_only_letters: bool,
    /// Events balanced so far.
    balanced: AtomicU64,
    named_values: Mutex<BTreeSet<String>>,
    /// The flow encrypts, so not even a header's value may be logged.
    is_secret: bool,
    /// Makes a batch enter all channels in one step, since its repeat may arrive at the same time.
    putting: Mutex<()>,
}

/// One part of a batch, ready for the channels.
pub struct Shares {
    /// One for each required channel, in their order.
    required: Vec<Events>,
    optional: Vec<(usize, Events)>,
    letters: Events,
    figures: Figures,
}

impl Outlet {
    pub async fn new(
        (plan, source): (&Plan, &PlannedSource),
        open: &[(Arc<dyn Channel>, Control)],
        (context, stop, control): (&Context, &Stop, Control),
        letterbox: Option<Letterbox>,
        is_secret: bool,
    ) -> Self {
        let target = |&at: &usize| {
            let (planned, (channel, control)) = (&plan.channels[at], open[at].clone());
            (at, Target::new(channel, control.taps, &planned.name, planned.settings.keep_alive()))
        };
        let (division, mut earlier) = Division::load(plan, source, context).await;
        let marks_only_letters = source.unsteady_interceptor().is_some() && source.divides_only_for_letters();
        // Ids without a mark are then still in use, and the channels drop their repeats.
        earlier.retain(|division| division.is_marked() || !marks_only_letters);
        let is_multiplexing = matches!(source.selector, Selector::Multiplexing { .. });
        for (metric, may_count) in
            [(REJECTED, !source.interceptors.is_empty()), (UNROUTED, is_multiplexing), (RESENT, !earlier.is_empty())]
        {
            may_count.then(|| context.stats.declare(&[metric]));
        }
        Self {
            env: context.env.clone(),
            stats: context.stats.clone(),
            control,
            stop: stop.clone(),
            replaced: Stop::new(),
            router: Router::new(source),
            tagger: Tagger::new(plan, source, &context.env),
            targets: source.required.iter().chain(&source.optional).map(target).collect(),
            channels: Route { required: source.required.clone(), optional: source.optional.clone() },
            letters: letterbox
                .as_ref()
                .map(|it| Target::new(it.channel.clone(), Arc::default(), "the dead letters", Duration::ZERO)),
            letterbox,
            division,
            earlier,
            marks_only_letters,
            balanced: AtomicU64::new(0),
            named_values: Mutex::default(),
            is_secret,
            putting: Mutex::default(),
        }
    }

    pub fn keep_alive(&self) -> Duration {
        let keep_alive = |at: &usize| self.targets[at].keep_alive;
        self.channels.required.iter().map(keep_alive).min().unwrap_or_default()
            + self.channels.optional.iter().map(keep_alive).max().unwrap_or_default()
    }

    fn required(&self) -> impl Iterator<Item = &Target> {
        self.channels.required.iter().map(|at| &self.targets[at])
    }

    /// The channel whose ledger has the source's own counts.
    fn bookkeeper(&self) -> Option<&Target> {
        self.required().find(|target| target.channel.records_ids())
    }

    pub fn vanished(&self, losses: Vec<Vanished>) -> Receipt {
        let offer = Offer { events: Batch::default().into(), stamp: None, awaited: true };
        self.bookkeeper()
            .map_or_else(Receipt::confirmed, |it| it.channel.put_counted(offer, self.tagger.vanished(losses)))
    }

    /// The receipt for a batch that got through while the source divided its batches differently. If only some of it
    /// may have, it is counted, and must be sent again.
    pub fn done_before(&self, stamp: Stamp, events: u64) -> Option<Receipt> {
        let mut is_known = false;
        for division in &self.earlier {
            let stamp = division.stamp(stamp, 0);
            let letters = self.letters.iter().filter(|_| division.has_letters);
            let holders: Vec<_> = self.required().chain(letters).filter(|it| it.channel.knows(stamp.id)).collect();
            let needed = self.channels.required.len() + usize::from(division.has_letters);
            if !holders.is_empty() && holders.len() == needed && division.is_covered_by(&self.division) {
                // After a reload the original may still be under way, and a repeat is confirmed when it is.
                let repeat = || Offer { events: Batch::default().into(), stamp: Some(stamp), awaited: false };
                return holders.iter().map(|target| target.channel.put(repeat())).reduce(Receipt::and);
            }
            is_known |= !holders.is_empty();
        }
        if is_known {
            self.stats.add(RESENT, events);
            let why = "may be routed differently than before";
            log::warn!(target: self.stats.label(), "a batch that was under way {why}, so its events may repeat");
        }
        None
    }

    pub fn stamp(&self, stamp: Option<Stamp>, part: u64) -> Option<Stamp> {
        stamp.map(|stamp| self.division.stamp(stamp, part))
    }

    /// Whether the shares go under their batch's own id. Each then stands for the whole batch, so it does not matter
    /// from which run of an interceptor that is not repeatable a channel has it.
    pub fn keeps_id(&self, shares: &Shares) -> bool {
        self.marks_only_letters && shares.letters.is_empty()
    }

    /// Gives every channel all events, unread.
    pub fn replicate(&self, events: &Events) -> Shares {
        self.control.taps.show(&Point::Whole, || events.clone());
        Shares {
            required: vec![events.clone(); self.channels.required.len()],
            optional: self.channels.optional.iter().map(|&at| (at, events.clone())).collect(),
            letters: Batch::default().into(),
            figures: Figures::with(|it| it.passed = events.len() as u64),
        }
    }

    /// Heavy, unless all events have the same headers and none is rejected. `tag` is for the rejected.
    pub fn divide(&self, batch: &Batch, rejected: &[Rejected], stamp: Option<Stamp>, tag: Option<&Arc<Tag>>) -> Shares {
        self.control.taps.show(&Point::Whole, || batch.clone().into());
        let routed = self.router.route(batch, self.turn(batch, stamp));
        let passed = batch.len() as u64 - self.report_unrouted(batch, &routed);
        let letters = rejected.iter().filter(|it| it.on_error == OnError::DeadLetter).map(|it| it.events.len() as u64);
        let required = |at: &usize| routed.share(batch, |route| route.required.contains(at)).into();
        let optional = |at: &usize| (*at, routed.share(batch, |route| route.optional.contains(at)).into());
        Shares {
            required: self.channels.required.iter().map(required).collect(),
            optional: self.targets.keys().map(optional).filter(|(_, share): &(_, Events)| !share.is_empty()).collect(),
            letters: Batch::from_bodies(rejected.iter().filter_map(|rejected| self.letter(rejected, tag))).into(),
            figures: Figures { passed, rejected: letters.sum(), ..Figures::default() },
        }
    }

    fn turn(&self, batch: &Batch, stamp: Option<Stamp>) -> u64 {
        match (self.router.selector(), stamp) {
            // From the id alone, so that a repeat goes the same way.
            (Selector::LoadBalancing { .. }, Some(Stamp { id, .. })) => {
                u128::from_le_bytes(id.run.mixed(&id.number.to_le_bytes()).0) as u64
            }
            (Selector::LoadBalancing { is_random: true }, None) => self.env.machine.random(),
            (Selector::LoadBalancing { .. }, None) => self.balanced.fetch_add(batch.len() as u64, Ordering::Relaxed),
            _ => 0,
        }
    }

    fn letter(&self, rejected: &Rejected, tag: Option<&Arc<Tag>>) -> Option<Vec<u8>> {
        let Rejected { interceptor, passed, on_error, reason, events } = rejected;
        self.stats.add(REJECTED, events.len() as u64);
        let reason =
            if interceptor.is_empty() { reason.to_string() } else { format!("interceptor {interceptor}: {reason}") };
        if *on_error != OnError::DeadLetter {
            log::debug!(target: self.stats.label(), "{} events are rejected by {reason}", events.len());
            return None;
        }
        let events = events.clone().with_tag(tag.cloned());
        Some(self.letterbox.as_ref().expect("interceptors come with a letterbox").encode(&events, reason, passed))
    }

    /// Returns how many there are.
    fn report_unrouted(&self, batch: &Batch, routed: &Routed) -> u64 {
        let Selector::Multiplexing { header, .. } = self.router.selector() else { return 0 };
        let unrouted = routed.0.iter().filter(|(_, route)| **route == Route::default()).map(|(events, _)| events);
        let count @ 1.. = unrouted.clone().map(|events| events.len() as u64).sum() else { return 0 };
        self.stats.add(UNROUTED, count);
        let mut named = self.named_values.lock();
        for event in unrouted.map(|events| events.start).take(MOST_VALUES_NAMED) {
            let which = match batch.header(event, header) {
                None => format!("without the header {header}"),
                Some(_) if self.is_secret || named.len() >= MOST_VALUES_NAMED => format!("with an unmapped {header}"),
                Some(value) => format!("whose {header} is {:?}", format!("{value:.60}")),
            };
            if !named.contains(&which) {
                log::warn!(target: self.stats.label(), "events {which} have no channel, and are dropped");
                named.insert(which);
            }
        }
        count
    }

    /// Waits for room in the channels that get events, then puts all shares in one step. Safe to cancel.
    pub async fn put(&self, shares: Shares, stamp: Option<Stamp>, awaited: bool, arrival: &mut Arrival) -> Receipt {
        let mut counts = Counts::default();
        for figures in [std::mem::take(&mut arrival.figures), shares.figures] {
            counts.add(Some(&arrival.tag), |it| *it = figures);
        }
        let is_bookkeeper = |target: &Target| self.bookkeeper().is_some_and(|it| std::ptr::eq(it, target));
        let mut with_room = Vec::new();
        for (at, share) in &shares.optional {
            with_room.push(self.targets[at].has_room_soon(share.held_bytes()).await);
        }
        // Dead letters are stored before any sender hears, however little it would wait for.
        let letters = self.letters.iter().map(|target| (target, shares.letters.clone(), true));
        let required = self
            .required()
            .zip(shares.required)
            .map(|(target, share)| (target, share.with_tag(Some(arrival.tag.clone())), awaited));
        let records_empty = |target: &Target| {
            is_bookkeeper(target) || (stamp.is_some() && self.division.is_marked() && target.channel.records_ids())
        };
        let due: Vec<_> =
            letters.chain(required).filter(|(target, share, _)| !share.is_empty() || records_empty(target)).collect();
        // Its source reads files or a topic, where later events can wait.
        if stamp.is_some() && !awaited {
            let pauses = due.iter().map(|(target, share, _)| target.channel.give_way(share.held_bytes()));
            until(&self.replaced, join_all(pauses)).await;
        }
        // Only the last turn is kept: holding one while waiting for another channel would stop other sources too.
        let mut turn = None;
        for (target, share, _) in due.iter().filter(|(_, share, _)| !share.is_empty()) {
            drop(turn.take());
            turn = until(&self.replaced, target.room(share.held_bytes(), &self.stats)).await;
        }
        let putting = self.putting.lock();
        let receipts = due.into_iter().map(|(target, events, awaited)| {
            let counts = if is_bookkeeper(target) { std::mem::take(&mut counts) } else { Counts::default() };
            target.put(Offer { events, stamp, awaited }, counts)
        });
        let receipt = receipts.reduce(Receipt::and).unwrap_or_else(Receipt::confirmed);
        drop((putting, turn));

        for ((at, events), has_room) in shares.optional.into_iter().zip(with_room) {
            let target @ Target { name, .. } = &self.targets[&at];
            if has_room {
                // Without its id, since the sender's floor does not wait for this channel, and so uncounted.
                drop(
                    target.put(Offer { events: events.with_tag(None), stamp: None, awaited: false }, Counts::default()),
                );
            } else {
                self.stats.add(OPTIONAL_SKIPPED, events.len() as u64);
                log::warn!(target: self.stats.label(), "optional channel {name} is full, and misses events");
            }
        }
        receipt
    }
}
