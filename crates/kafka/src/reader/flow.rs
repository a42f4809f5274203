//! The way of records from the brokers to the channels, while the reader owns their partitions.

use super::cutter::{Cutter, Piece};
use super::decode::Decoded;
use super::positions::{Change, Resumption};
use super::{EMPTY_FETCHES, GET_TIMER, MISSED, OUT_OF_RANGE, Reader};
use flumen_core::Result;
use flumen_core::component::{Intake, Offer, Receipt, Stop};
use flumen_core::id::BatchId;
use flumen_core::limits::KIB;
use flumen_core::marks::{self, ReadPast};
use flumen_core::replay::{self, ROUND_GAP, Replays};
use flumen_kafka_client::consumer::{Committed, Fetched, Fetcher, Partition, Start};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until};

/// Above this, decoding is worth a change of threads.
const HEAVY_BYTES: usize = 32 * KIB;

/// For each partition, its cutter and where it begins.
pub type Cutters = BTreeMap<Partition, (Cutter, Start)>;

type Ends = Vec<(Partition, i64)>;

type Round = replay::Round<Piece>;
pub type Issued = UnboundedSender<(BatchId, Receipt)>;

impl Reader {
    /// Squares the journal with the group's offsets.
    pub(super) fn resume(&self, partitions: &[Partition], committed: &BTreeMap<Partition, Committed>) -> Cutters {
        let resume = |partition: &Partition| {
            let committed = committed.get(partition);
            let Resumption { next, wanted_after } =
                self.journal.state().resume(partition, committed, self.settings.reset);
            let mut replays = self.journal.state().unconfirmed_in(partition);
            let fresh_from = next.unwrap_or(0);
            let is_wanted = |end| wanted_after < end && end <= fresh_from;
            let unwanted = replays.extract_if(.., |(_, stretch)| !is_wanted(stretch.offsets.end));
            unwanted.for_each(|(id, _)| self.journal.append(Change::Settled(id)));
            replays.retain(|(id, _)| !self.in_flight.lock().contains(id));
            self.journal.append(match next {
                Some(to) => Change::Moved { partition: partition.clone(), to },
                None => Change::Forgotten(partition.clone()),
            });
            let offset = committed.map(|committed| committed.offset);
            self.journal.append(Change::Committed { partition: partition.clone(), offset });
            let cutter = Cutter { partition: partition.clone(), replays: replays.into(), fresh_from, held: Vec::new() };
            let topic_id = next.and_then(|_| self.journal.state().topic_id(partition, committed));
            let start = Start { offset: next.map(|_| cutter.wanted_from()), topic_id };
            (partition.clone(), (cutter, start))
        };
        partitions.iter().map(resume).collect()
    }

    /// Never returns.
    async fn fetch(&self, mut cutters: Cutters, next_id: &mut BatchId, rounds: Sender<Round>) {
        let starts = cutters.iter().map(|(partition, (_, start))| (partition.clone(), *start));
        let mut fetcher = Fetcher::new(self.client.clone(), self.settings.clone(), starts);
        let mut marks = ReadPast::new(self.stats.clone());
        while let Ok(room) = rounds.reserve().await {
            self.follow_ends(&mut marks, &fetcher, &cutters, *next_id);
            if cutters.is_empty() {
                self.stats.marks().wait_for(|marks| marks.is_asked()).await;
                sleep(marks::PERIOD).await;
                continue;
            }
            let began = Instant::now();
            let news = fetcher.next().await;
            let (fetched, mut pieces) = (Instant::now(), Vec::new());
            for (partition, news) in news {
                let (cutter, _) = cutters.get_mut(&partition).expect("an assigned partition");
                match news {
                    Fetched::Records { batches, next } => {
                        cutter.cut(batches, next, &mut pieces);
                        fetcher.seek(&partition, next.max(cutter.wanted_from()));
                    }
                    Fetched::Moved { from, to } => {
                        self.record_move(cutter, from, to);
                        fetcher.seek(&partition, to.max(cutter.wanted_from()));
                    }
                    Fetched::Identified { topic_id, is_remade } => {
                        if is_remade {
                            self.start_over(cutter);
                        }
                        self.journal.append(Change::Identified(partition, topic_id));
                    }
                }
            }
            if pieces.is_empty() {
                self.stats.add(EMPTY_FETCHES, 1);
                continue;
            }
            self.stats.add(GET_TIMER, (fetched - began).as_millis() as u64);
            let pieces = pieces.into_iter().map(|piece| (self.record(&piece, next_id), piece)).collect();
            room.send(Round::new(&self.journal, pieces));
            if fetcher.lag() == 0 {
                sleep_until(fetched + ROUND_GAP).await;
            }
            fetcher.prefetch();
        }
    }

    fn follow_ends(&self, marks: &mut ReadPast<Ends>, fetcher: &Fetcher, cutters: &Cutters, next_id: BatchId) {
        let now_ms = self.env.now_ms();
        let dated = |(at, ends): (Instant, Ends)| (now_ms - at.elapsed().as_millis() as i64, ends, Duration::ZERO);
        marks.note(Instant::now(), || fetcher.ends().map(dated));
        let is_read = |ends: &mut Ends| {
            ends.iter()
                .all(|(partition, end)| fetcher.has_reached(partition, *end) && cutters[partition].0.replays.is_empty())
        };
        // What is unconfirmed in a partition that has moved away is not this reader's to confirm.
        let positions = self.journal.state();
        let ours = positions.unconfirmed().iter().filter(|(_, it)| cutters.contains_key(&it.partition));
        marks.advance(is_read, next_id, ours.map(|(id, _)| id));
    }

    /// Returns the piece's id: its old one if it is unchanged.
    fn record(&self, piece: &Piece, next_id: &mut BatchId) -> BatchId {
        if let Some((id, true)) = piece.was {
            return id;
        }
        let id = next_id.take_next(self.env.now_ms());
        self.journal.append(Change::Read(id, piece.stretch.clone()));
        if let Some((old, _)) = piece.was {
            let (partition, offsets) = (&piece.stretch.partition, &piece.stretch.offsets);
            log::warn!(target: self.stats.label(), "offsets {offsets:?} of {partition} have changed, and may repeat");
            self.journal.append(Change::Settled(old));
        }
        id
    }

    fn record_move(&self, cutter: &mut Cutter, from: Option<i64>, to: i64) {
        cutter.moved(from, to).into_iter().for_each(|id| self.journal.append(Change::Settled(id)));
        let (partition, target) = (cutter.partition.clone(), self.stats.label());
        self.stats.add(OUT_OF_RANGE, from.is_some().into());
        match from {
            None => log::info!(target: target, "the group has no offset in {partition}; beginning at {to}"),
            Some(from) if from < to => {
                self.stats.add(MISSED, to.abs_diff(from));
                log::error!(target: target, "offsets {from} to {} of {partition} were deleted before they were read", to - 1);
            }
            Some(from) => {
                log::warn!(target: target, "{partition} now ends before offset {from}; going on at {to}");
                self.journal.append(Change::Committed { partition: partition.clone(), offset: None });
            }
        }
        self.journal.append(Change::Moved { partition, to: cutter.fresh_from });
    }

    fn start_over(&self, cutter: &mut Cutter) {
        let partition = cutter.partition.clone();
        log::warn!(target: self.stats.label(), "{partition} was deleted and made again, and is read from its start");
        self.stats.add(OUT_OF_RANGE, 1);
        cutter.moved(None, 0).into_iter().for_each(|id| self.journal.append(Change::Settled(id)));
        self.journal.append(Change::Committed { partition: partition.clone(), offset: None });
        self.journal.append(Change::Moved { partition, to: 0 });
    }

    /// Fetches and offers until one of `ends` fires. What was not offered by then counts as unread.
    pub(super) async fn flow(
        &self,
        cutters: Cutters,
        intake: &dyn Intake,
        ends: [&Stop; 2],
        next_id: &mut BatchId,
        receipts: &Issued,
    ) {
        let (rounds, fetched) = mpsc::channel(1);
        let mut unoffered = *next_id;
        tokio::select! {
            biased;
            () = ends[0].cancelled() => {}
            () = ends[1].cancelled() => {}
            () = self.fetch(cutters, next_id, rounds) => {}
            _ = self.offer(fetched, intake, &mut unoffered, receipts) => {}
        }
        let ids = Vec::from_iter(self.journal.state().unconfirmed().range(unoffered..*next_id).map(|it| *it.0));
        ids.into_iter().rev().for_each(|id| self.journal.append(Change::Withdrawn(id)));
    }

    /// Fails only when the agent stops.
    async fn offer(
        &self,
        mut rounds: Receiver<Round>,
        intake: &dyn Intake,
        unoffered: &mut BatchId,
        receipts: &Issued,
    ) -> Result<()> {
        let dead_letters = intake.dead_letters().expect("a reader may reject");
        while let Some(round) = rounds.recv().await {
            for (id, piece) in round.synced().await {
                let Decoded { events, rejected } = self.decode(piece).await;
                for (records, reason) in rejected {
                    dead_letters.keep(records, &reason).await?;
                }
                let stamp = Some(self.journal.state().stamp(id));
                let receipt = intake.offer(Offer { events: events.into(), stamp, awaited: false }).await;
                if id.run == unoffered.run {
                    unoffered.number = unoffered.number.max(id.number + 1);
                }
                self.in_flight.update(|ids| ids.extend([id]));
                let _ = receipts.send((id, receipt));
            }
        }
        Ok(())
    }

    async fn decode(&self, piece: Piece) -> Decoded {
        let bytes: usize = piece.batches.iter().map(|batch| batch.likely_plain_bytes()).sum();
        let decoder = self.decoder.clone();
        if bytes > HEAVY_BYTES {
            self.env.blocking(move |_| decoder.decode(&piece)).await
        } else {
            decoder.decode(&piece)
        }
    }
}
