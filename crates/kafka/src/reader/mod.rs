//! Reads a group's share of some topics as batches that can be replayed. The source is this and little more, and
//! the channel feeds its sinks with it.
//!
//! What a batch stands for is synced before the batch is offered. The group's offsets follow the confirmations.

mod cutter;
mod decode;
mod flow;
mod positions;

pub use decode::Decoder;

use flumen_core::component::{Context, Intake, Stop};
use flumen_core::env::Lock;
use flumen_core::id::BatchId;
use flumen_core::journal::Journal;
use flumen_core::replay::confirm;
use flumen_core::retry::Backoff;
use flumen_core::stats::{Metric, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Doing, Env, Result};
use flumen_kafka_client::consumer::{Committed, ConsumerSettings, Generation, Member, Partition, Reset, Subscription};
use flumen_kafka_client::{Client, Properties, Servers, ZooKeeper};
use positions::{Change, Membership, Positions};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

const GET_TIMER: Metric = Metric("KafkaEventGetTimer");
const COMMIT_TIMER: Metric = Metric("KafkaCommitTimer");
const EMPTY_FETCHES: Metric = Metric("KafkaEmptyCount");
const PARTITIONS: Metric = Metric("KafkaAssignedPartitions");
const OUT_OF_RANGE: Metric = Metric("KafkaOffsetOutOfRangeCount");
const MISSED: Metric = Metric("KafkaMissedOffsets");
const UNSETTLED: Metric = Metric("KafkaUnsettledBatches");

const COMMIT_PERIOD: Duration = Duration::from_millis(500);
/// The whole group waits while one member settles its batches.
const LONGEST_SETTLING: Duration = Duration::from_secs(30);
/// For each step of a stop that needs the broker or the disk.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Reader {
    env: Env,
    stats: Stats,
    client: Client,
    settings: ConsumerSettings,
    subscription: Subscription,
    decoder: Arc<Decoder>,
    old_offsets: Option<ZooKeeper>,
    journal: Journal<Positions>,
    /// The batches that are offered and not yet confirmed.
    in_flight: Watch<BTreeSet<BatchId>>,
    home: String,
    _lock: Lock,
}

impl Reader {
    /// Contacts nothing.
    pub async fn open(
        context: &Context,
        servers: &Servers,
        properties: &Properties<ConsumerSettings>,
        subscription: Subscription,
        decoder: Decoder,
    ) -> Result<Self> {
        let (Context { env, stats, .. }, settings) = (context.clone(), properties.own.clone());
        stats.declare(&[GET_TIMER, COMMIT_TIMER, EMPTY_FETCHES, PARTITIONS, OUT_OF_RANGE, MISSED, UNSETTLED]);
        let client = Client::new(context, servers, &properties.client);
        let folder = context.state_dir.join("kafka");
        let home = format!("{}:{}", env.machine.host_name(), folder.display());
        let path = folder.join("positions");
        let _lock = env.blocking(move |disk| disk.lock_folder(&folder)).await?;
        let journal = Journal::<Positions>::open(&env, &stats, path).await?;
        if journal.state().group != settings.group || journal.was_damaged() {
            journal.append(Change::Began {
                group: settings.group.clone(),
                signature: format!("flumen {}", env.new_run()),
            });
        }
        let (decoder, in_flight) = (Arc::new(decoder), Watch::default());
        Ok(Self {
            env,
            stats,
            client,
            settings,
            subscription,
            decoder,
            old_offsets: None,
            journal,
            in_flight,
            home,
            _lock,
        })
    }

    /// Where Flume 1.6 and older kept the group's offsets. They count in a partition that has no others.
    pub fn with_old_offsets(self, zookeeper: Option<&ZooKeeper>) -> Self {
        Self { old_offsets: zookeeper.cloned(), ..self }
    }

    /// Returns after `stop`, once its batches are settled and it has left the group.
    pub async fn read(self, intake: &dyn Intake, stop: &Stop) {
        let (receipts, issued) = mpsc::unbounded_channel();
        let ended = |id, _| self.in_flight.update(|ids| _ = ids.remove(&id));
        tokio::join!(biased; self.take_part(intake, stop, receipts), confirm(&self.journal, issued, ended));
        let _ = timeout(PATIENCE, self.journal.sync()).await;
    }

    /// Reads its share in each generation of the group.
    async fn take_part(&self, intake: &dyn Intake, stop: &Stop, receipts: flow::Issued) {
        let mut member = Member::new(self.client.clone(), self.settings.clone(), self.subscription.clone());
        let before = self.journal.state().member.clone();
        member.id = before.id;
        if before.home != self.home {
            let _ = timeout(PATIENCE, member.leave()).await;
            member.id.clear();
        }
        let (mut next_id, mut has_looked) = (BatchId { run: self.env.new_run(), number: 0 }, false);
        while let Some((generation, cutters)) = stop.run_until_cancelled(self.join(&mut member, &mut has_looked)).await
        {
            let reading = async {
                self.flow(cutters, intake, [stop, &generation.ending], &mut next_id, &receipts).await;
                self.settle(&generation, stop).await;
            };
            tokio::select! {
                biased;
                () = reading => {}
                () = self.keep_committing(&generation) => {}
            }
            if !generation.lost.is_cancelled() {
                let patience = if stop.is_cancelled() { PATIENCE } else { self.settling_time() };
                let _ = timeout(patience, self.commit(&generation)).await;
            }
            self.stats.set(PARTITIONS, 0);
        }
        if let Ok(Ok(())) = timeout(PATIENCE, member.leave()).await {
            self.remember(&member);
        }
    }

    async fn join(&self, member: &mut Member, has_looked: &mut bool) -> (Generation, flow::Cutters) {
        let _joining = self.stats.doing(format!("joining group {}", self.settings.group));
        let mut backoff = Backoff::default();
        loop {
            let tried = async {
                if !*has_looked {
                    self.note_old_topics(member).await?;
                    *has_looked = true;
                }
                let joined = member.join().await;
                if self.remember(member) {
                    self.journal.sync().await;
                }
                let Some(generation) = joined? else { return Ok(None) };
                let committed = generation.committed().await?;
                self.find_beginnings(&generation.partitions, &committed).await?;
                Ok::<_, flumen_core::Error>(Some((generation, committed)))
            };
            match tried.await.doing(|| format!("cannot join group {}", self.settings.group)) {
                Ok(Some((generation, committed))) => {
                    self.stats.recovered();
                    self.stats.set(PARTITIONS, generation.partitions.len() as u64);
                    let names: Vec<_> = generation.partitions.iter().map(ToString::to_string).collect();
                    log::info!(target: self.stats.label(), "reading [{}] in group {}", names.join(", "), self.settings.group);
                    let cutters = self.resume(&generation.partitions, &committed);
                    return (generation, cutters);
                }
                Ok(None) => {}
                Err(error) => {
                    self.stats.failing(error);
                    backoff.wait().await;
                }
            }
        }
    }

    /// Notes the topics that may have a history. Those of others count too, in case the subscription is widened.
    async fn note_old_topics(&self, member: &Member) -> Result<()> {
        let mut topics = member.topics().await?;
        let has_run_before = !self.journal.state().member.home.is_empty();
        if let Subscription::Matching(matches) = &self.subscription
            && has_run_before
        {
            // A match that no earlier start saw was made since.
            topics.retain(|name, _| !(matches(name) && self.journal.state().came_later(&Partition::new(name, 0))));
        }
        self.journal.append(Change::Found(topics));
        Ok(())
    }

    /// For the partitions that have no offset. `latest` is meant to skip history, which a new partition does not have.
    async fn find_beginnings(
        &self,
        partitions: &[Partition],
        committed: &BTreeMap<Partition, Committed>,
    ) -> Result<()> {
        let is_new =
            |partition: &&Partition| !committed.contains_key(partition) && !self.journal.state().knows(partition);
        let new: Vec<_> = partitions.iter().filter(is_new).cloned().collect();
        if matches!(self.settings.reset, None | Some(Reset::Latest)) {
            for partition in new.iter().filter(|partition| self.journal.state().came_later(partition)) {
                log::info!(target: self.stats.label(), "{partition} is new, and is read from its start");
                self.journal.append(Change::Moved { partition: partition.clone(), to: 0 });
            }
        }
        let Some(zookeeper) = self.old_offsets.as_ref().filter(|_| !new.is_empty()) else { return Ok(()) };
        let offsets = flumen_kafka_client::old_offsets(zookeeper, &self.env, &self.settings.group, new).await;
        for (partition, to) in offsets.doing(|| "looking for old offsets, as migrateZookeeperOffsets is true")? {
            log::info!(target: self.stats.label(), "taking over offset {to} of {partition} from ZooKeeper");
            self.journal.append(Change::Moved { partition, to });
        }
        Ok(())
    }

    /// Records the member's id for a successor, and returns whether it is new.
    fn remember(&self, member: &Member) -> bool {
        let membership = Membership { id: member.id.clone(), home: self.home.clone() };
        let is_new = self.journal.state().member != membership;
        if is_new {
            self.journal.append(Change::Joined(membership));
        }
        is_new
    }

    fn settling_time(&self) -> Duration {
        LONGEST_SETTLING.min(self.settings.rebalance_timeout.0 / 3)
    }

    /// Waits for the batches in flight, so that the partitions' next reader does not repeat them.
    async fn settle(&self, generation: &Generation, stop: &Stop) {
        let _settling = self.stats.doing("waiting for its batches to be confirmed, before it gives up its partitions");
        let overdue = async {
            // Until then, nobody is kept waiting by a member that stops.
            if stop.is_cancelled() {
                generation.ending.cancelled().await;
            }
            sleep(self.settling_time()).await;
        };
        tokio::select! {
            biased;
            () = self.in_flight.wait_for(BTreeSet::is_empty) => return,
            () = generation.lost.cancelled() => {}
            () = overdue => {}
        }
        let count = self.in_flight.lock().len();
        self.stats.add(UNSETTLED, count as u64);
        log::warn!(target: self.stats.label(), "{count} batches are unconfirmed, and repeat if their partitions move");
    }

    async fn keep_committing(&self, generation: &Generation) {
        loop {
            sleep(COMMIT_PERIOD).await;
            self.commit(generation).await;
        }
    }

    /// What fails is tried again with the next commit.
    async fn commit(&self, generation: &Generation) {
        let (offsets, signature) = {
            let positions = self.journal.state();
            (positions.to_commit(&generation.partitions), positions.signature.clone())
        };
        if offsets.is_empty() {
            return;
        }
        let began = Instant::now();
        let results = generation.commit(&offsets, &signature).await;
        self.stats.add(COMMIT_TIMER, began.elapsed().as_millis() as u64);
        let mut failure = results.as_ref().err().cloned();
        for (partition, result) in results.unwrap_or_default() {
            match result {
                Ok(()) => {
                    self.journal.append(Change::Committed { offset: offsets.get(&partition).copied(), partition })
                }
                Err(error) => failure = Some(error.doing(partition)),
            }
        }
        if let Some(error) = failure {
            log::warn!(target: self.stats.label(), "cannot commit the offsets of group {}: {error}", self.settings.group);
        }
    }
}
