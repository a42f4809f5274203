//! The loop that every sink runs in: take, write, checkpoint, and after an error rewind and try again.

use super::Standing;
use super::commit::{commit, decide_prepared};
use super::stretch::Stretch;
use crate::catch_panic;
use crate::control::Control;
use crate::dead_letters::{Replay, Store};
use crate::shutdown::Phase;
use flumen_core::budget::Budget;
use flumen_core::component::{Delivery, Lender, Loan, Pace, SetAside, Sink};
use flumen_core::counts::Outcome;
use flumen_core::limits::SINK_WINDOW_BYTES;
use flumen_core::retry::Backoff;
use flumen_core::stats::{self, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Error, ErrorKind, Result};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

const WRITES_IN_WINDOW: usize = 16;
/// How long a sink that asks for a wider window waits for a write of the full size.
const GATHERING: Duration = Duration::from_millis(50);
/// A hop holds a packed copy of its batches too.
const HOP_WINDOW_BYTES: usize = SINK_WINDOW_BYTES / 4 * 3;

/// Whatever has been lent is in one of `unwritten`, `written`, `under_way` and `failed`, so that a panic loses none.
pub struct Runner {
    sink: Box<dyn Sink>,
    lender: Arc<dyn Lender>,
    store: Store,
    standing: Standing,
    phase: Watch<Phase>,
    stats: Stats,
    budget: Budget,
    control: Control,
    backoff: Backoff,
    pace: Pace,
    unwritten: VecDeque<Loan>,
    written: Stretch,
    under_way: JoinSet<(Stretch, Result<()>)>,
    bytes_under_way: usize,
    /// With whether the far end certainly has none of it.
    failed: Vec<(Stretch, bool)>,
    last_checkpoint: Option<Instant>,
    /// The latest failure was to open, so opening is proof enough that the sink works again.
    failed_to_open: bool,
}

impl Runner {
    pub fn new(
        sink: Box<dyn Sink>,
        lender: Arc<dyn Lender>,
        store: Store,
        standing: Standing,
        phase: Watch<Phase>,
        control: Control,
        budget: Budget,
    ) -> Self {
        Self {
            backoff: Backoff::up_to(standing.longest_rest),
            pace: Pace::Timed,
            unwritten: VecDeque::new(),
            written: Stretch::default(),
            under_way: JoinSet::new(),
            bytes_under_way: 0,
            failed: Vec::new(),
            last_checkpoint: None,
            failed_to_open: false,
            sink,
            lender,
            store,
            standing,
            phase,
            stats: control.stats.clone(),
            budget,
            control,
        }
    }

    pub async fn run(mut self) {
        while let Err(error) = catch_panic(self.deliver()).await {
            self.stats.add(stats::EVENT_WRITE_FAIL, 1);
            self.stats.failing(&error);
            self.standing.set_failing(true);
            self.rewind(&error).await;
            let closing = self.phase.wait_for(|&phase| phase == Phase::Closing);
            if tokio::time::timeout(self.backoff.pause(), closing).await.is_ok() {
                break;
            }
        }
        self.sink.close().await;
    }

    /// Returns once the last checkpoint is made, or at the first error.
    async fn deliver(&mut self) -> Result<()> {
        self.open().await?;
        loop {
            let phase = *self.phase.lock();
            if phase == Phase::Closing {
                self.settle_all().await?;
                self.checkpoint(true).await?;
                return self.settle_all().await;
            }
            let now = Instant::now();
            let is_held = self.written.is_held();
            // Only a checkpoint ends a stop, or shows that a failing sink works again.
            if is_held && (phase != Phase::Running || self.stats.fault().is_some()) {
                self.written.want_soon(now);
            }
            let usual = self.budget.scaled(SINK_WINDOW_BYTES);
            let is_overheld = is_held && self.written.bytes >= usual && !self.lender.hold(&[]);
            let store_has_room = self.store.has_room();
            let window = if self.pace == Pace::Hop { HOP_WINDOW_BYTES } else { self.sink.window_bytes() };
            let window = if window > SINK_WINDOW_BYTES { window } else { self.budget.scaled(window) };
            let due = self.written.due(phase, self.last_checkpoint, window, is_overheld || !store_has_room, now);
            let due = due.filter(|_| self.under_way.is_empty());
            let checkpoint_at = due.map(|due| due.at);
            if let Some(due) = due.filter(|due| due.at <= now) {
                if due.ends_hold {
                    self.sink.stop_holding();
                }
                self.checkpoint(false).await?;
                continue;
            }
            let has_window = if is_held { !is_overheld } else { self.written.bytes + self.bytes_under_way < window };
            let may_take = has_window && store_has_room;
            let may_replay = has_window && matches!(phase, Phase::Running | Phase::Emptying);
            let (fresh, at_once) = (self.standing.may_take_fresh(), window.max(usual) / WRITES_IN_WINDOW);
            tokio::select! {
                biased;
                Some(ended) = self.under_way.join_next() => self.settle(ended.expect("a checkpoint catches its panics"))?,
                () = self.phase.wait_for(|&now| now != phase) => {}
                () = self.standing.changed_from(fresh) => {}
                wish = self.sink.attention(), if self.written.due_after != Some(Duration::ZERO) => {
                    wish?;
                    self.written.due_within(Duration::ZERO);
                }
                () = self.lender.needs_space(), if is_held && self.under_way.is_empty() => self.written.want_by(now),
                () = sleep_until(checkpoint_at.unwrap_or(now)), if checkpoint_at.is_some() => {}
                () = self.control.when_open(self.store.has_work()), if may_replay => match self.store.work().await? {
                    Some(replay) => self.replay(replay).await?,
                    None if self.store.has_changes() => self.written.due_within(self.sink.checkpoint_period()),
                    None => {}
                },
                loans = self.control.take(&*self.lender, fresh, at_once), if may_take => {
                    self.unwritten = loans.into();
                    if window > SINK_WINDOW_BYTES {
                        self.gather(fresh, at_once).await;
                    }
                    self.write().await?;
                }
            }
        }
    }

    async fn open(&mut self) -> Result<()> {
        let failed_before = std::mem::replace(&mut self.failed_to_open, true);
        decide_prepared(&*self.lender, self.sink.publisher()).await?;
        self.store.load().await?;
        self.sink.open().await?;
        (self.failed_to_open, self.pace) = (false, self.sink.pace());
        // A connection shows that the far end is back. A sink that writes files has shown nothing yet.
        if failed_before || self.pace == Pace::Hop {
            self.works();
        }
        Ok(())
    }

    fn works(&self) {
        self.stats.recovered();
        self.standing.set_failing(false);
    }

    /// Takes more, unless a sender waits: a channel's capacity may be far below the size of a write.
    async fn gather(&mut self, fresh: bool, bytes: usize) {
        let (until, mut counted, mut taken) = (Instant::now() + GATHERING, 0, 0);
        while !self.unwritten.range(counted..).any(|loan| loan.awaited) {
            taken += self.unwritten.range(counted..).map(|loan| loan.delivery.events.plain_bytes()).sum::<usize>();
            counted = self.unwritten.len();
            if taken >= bytes {
                return;
            }
            let more = self.control.take(&*self.lender, fresh, bytes - taken);
            let Ok(more) = timeout_at(until, more).await else { return };
            self.unwritten.extend(more);
        }
    }

    async fn write(&mut self) -> Result<()> {
        if self.pace == Pace::Hop {
            self.lender.claim(&self.unwritten.iter().map(|loan| loan.ticket).collect::<Vec<_>>()).await;
        }
        while !self.unwritten.is_empty() {
            let count = if self.pace == Pace::Hop { 1 } else { self.unwritten.len() };
            let mut deliveries = Vec::with_capacity(count);
            for loan in self.unwritten.drain(..count) {
                self.written.add(&loan);
                deliveries.push(loan.delivery);
            }
            let aside = self.hand_over(deliveries, None).await?;
            self.store.keep(aside).await?;
            self.after_write().await?;
        }
        Ok(())
    }

    async fn replay(&mut self, replay: Replay) -> Result<()> {
        self.control.lent(&replay.delivery.events);
        let aside = self.hand_over(vec![replay.delivery.clone()], replay.folder()).await?;
        self.store.replayed(replay, aside).await?;
        self.after_write().await
    }

    /// Writes to the sink. Events for `open_folder` are not held back behind earlier ones, since they are those.
    async fn hand_over(&mut self, deliveries: Vec<Delivery>, open_folder: Option<&str>) -> Result<SetAside> {
        let events: usize = deliveries.iter().map(|delivery| delivery.events.len()).sum();
        self.written.bytes += deliveries.iter().map(|delivery| delivery.events.held_bytes()).sum::<usize>();
        self.stats.add(stats::EVENT_DRAIN_ATTEMPT, events as u64);
        let waiting_folders =
            self.store.waiting_folders().filter(|&folder| Some(folder) != open_folder).map(String::from);
        let mut aside = SetAside {
            batches: Vec::new(),
            waiting_folders: waiting_folders.collect(),
            has_sibling: self.standing.has_sibling,
        };
        self.sink.write(deliveries, &mut aside).await?;
        self.written.due_within(self.sink.checkpoint_period());
        if self.written.is_held() || self.sink.is_holding() {
            self.lender.hold(self.written.hold());
        }
        self.written.events += events.saturating_sub(events_in(&aside)) as u64;
        Ok(aside)
    }

    async fn after_write(&mut self) -> Result<()> {
        if self.pace == Pace::Timed {
            return Ok(());
        }
        // Checkpoints may end in any order, but those with the store's lengths must not.
        let is_alone = self.store.has_changes();
        if is_alone {
            self.settle_all().await?;
        }
        self.checkpoint(false).await?;
        if is_alone { self.settle_all().await } else { Ok(()) }
    }

    async fn checkpoint(&mut self, last: bool) -> Result<()> {
        let mut aside = SetAside::default();
        self.sink.finish_writes(&mut aside).await?;
        self.written.events = self.written.events.saturating_sub(events_in(&aside) as u64);
        self.store.keep(aside).await?;
        // The store cannot leave out what belongs to the latest events.
        if self.store.has_changes() {
            self.sink.stop_holding();
        }
        let of_sink = self.sink.checkpoint(last).await?;
        let outcome = Outcome { is_forwarded: self.pace == Pace::Hop, counts: std::mem::take(&mut self.store.counts) };
        let (of_store, lender, publisher) = (self.store.checkpoint(), self.lender.clone(), self.sink.publisher());
        let (stretch, part) = self.written.take_all_but(self.sink.left_out());
        self.bytes_under_way += stretch.window_bytes();
        self.last_checkpoint = Some(Instant::now());
        self.under_way.spawn(async move {
            let committing = async {
                let notes = [of_sink.await?, of_store.await?].concat();
                commit(&*lender, publisher, stretch.tickets.clone(), notes, part, outcome).await
            };
            let result = catch_panic(committing).await;
            (stretch, result)
        });
        Ok(())
    }

    fn settle(&mut self, (stretch, result): (Stretch, Result<()>)) -> Result<()> {
        self.bytes_under_way -= stretch.window_bytes();
        if let Err(error) = &result {
            self.failed.push((stretch, error.kind == ErrorKind::Declined));
            return result;
        }
        self.sink.committed();
        self.store.committed();
        self.stats.add(stats::EVENT_DRAIN_SUCCESS, stretch.events);
        self.stats.add(stats::BATCH_COMPLETE, stretch.tickets.len() as u64);
        if (!stretch.tickets.is_empty() || stretch.events > 0) && self.failed.is_empty() {
            self.backoff.reset();
            self.works();
        }
        Ok(())
    }

    async fn settle_all(&mut self) -> Result<()> {
        while let Some(ended) = self.under_way.join_next().await {
            self.settle(ended.expect("a checkpoint catches its panics"))?;
        }
        Ok(())
    }

    /// Returns to the channel all that no checkpoint covers.
    async fn rewind(&mut self, error: &Error) {
        self.failed.push((std::mem::take(&mut self.written), error.kind == ErrorKind::Declined));
        while catch_panic(self.settle_all()).await.is_err() {}
        let _ = catch_panic(async {
            self.sink.abandon();
            Ok(())
        })
        .await;
        self.lender.give_back(&self.unwritten.drain(..).map(|loan| loan.ticket).collect::<Vec<_>>(), true);
        for (stretch, declined) in self.failed.drain(..) {
            self.lender.give_back(&stretch.tickets, declined);
        }
    }
}

fn events_in(aside: &SetAside) -> usize {
    aside.batches.iter().map(|(batch, ..)| batch.len()).sum()
}
