//! Reads a fixed set of partitions from their leaders, with one call under way to each.

use super::calls::{self, Answer, Answers, Position};
use super::visible::StoredBatch;
use super::{ConsumerSettings, Partition, Reset};
use crate::Client;
use flumen_core::retry::Backoff;
use flumen_core::stats::{CONSUMER_LAG, Stats};
use flumen_core::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const LEAST_AGE: Duration = Duration::from_secs(1);

pub struct Fetcher {
    client: Client,
    settings: Arc<ConsumerSettings>,
    stats: Stats,
    cursors: BTreeMap<Partition, Cursor>,
    calls: JoinSet<Call>,
    /// The brokers of those calls.
    busy: BTreeSet<i32>,
    /// When to look for the leaders that are not known.
    look_up_at: Option<Instant>,
    /// A leader that is cut off from its cluster goes on answering that there is nothing new.
    looked_up: Instant,
    backoff: Backoff,
    turns: u64,
    /// Every failure leads to a look-up. At other times, a fault is not ours to clear.
    has_looked_up: bool,
}

pub enum Fetched {
    /// All that is visible up to `next`. The first batch may begin before the offset that was asked for.
    Records { batches: Vec<StoredBatch>, next: i64 },
    /// Reading goes on at `to`, as there was no offset or it was out of range.
    Moved { from: Option<i64>, to: i64 },
    /// The topic has this id. If it had another, it was made again, and reading goes on at offset 0.
    Identified { topic_id: u128, is_remade: bool },
}

/// Where reading begins in a partition.
#[derive(Clone, Copy)]
pub struct Start {
    /// Without one, where `auto.offset.reset` says, by default at the end.
    pub offset: Option<i64>,
    /// Of the topic that the offset is in, if that is known.
    pub topic_id: Option<u128>,
}

struct Cursor {
    position: Position,
    topic_id: Option<u128>,
    leader: Option<i32>,
    lag: u64,
    /// Where the partition ended in the latest answer, and when that was asked for.
    end: Option<(i64, Instant)>,
    /// When it last got records. A broker fills its answer in the order asked, so the longest waiting go first.
    turn: u64,
}

struct Call {
    broker: i32,
    began: Instant,
    asked: Vec<(Partition, Position)>,
    answers: Answers,
}

impl Fetcher {
    pub fn new(
        client: Client,
        settings: ConsumerSettings,
        starts: impl IntoIterator<Item = (Partition, Start)>,
    ) -> Self {
        let cursor = |Start { offset, topic_id }| Cursor {
            position: offset.map_or(Position::Unknown(None), Position::At),
            topic_id,
            leader: None,
            lag: 0,
            end: None,
            turn: 0,
        };
        let cursors: BTreeMap<_, _> = starts.into_iter().map(|(partition, at)| (partition, cursor(at))).collect();
        let stats = client.stats().clone();
        stats.set(CONSUMER_LAG, 0);
        Self {
            look_up_at: (!cursors.is_empty()).then(Instant::now),
            settings: Arc::new(settings),
            calls: JoinSet::new(),
            busy: BTreeSet::new(),
            looked_up: Instant::now(),
            backoff: Backoff::default(),
            turns: 0,
            has_looked_up: false,
            client,
            stats,
            cursors,
        }
    }

    /// Waits for news, and returns all there is. Failures are reported and retried.
    pub async fn next(&mut self) -> Vec<(Partition, Fetched)> {
        let mut news = Vec::new();
        while news.is_empty() {
            if self.looked_up.elapsed() >= self.client.metadata_max_age().max(LEAST_AGE) && !self.cursors.is_empty() {
                self.look_up_leaders(&mut news).await;
            }
            self.prefetch();
            tokio::select! {
                biased;
                () = sleep_until(self.look_up_at.unwrap_or_else(Instant::now)), if self.look_up_at.is_some() => {
                    self.look_up_leaders(&mut news).await;
                }
                Some(call) = self.calls.join_next() => {
                    let mut done = Some(call);
                    while let Some(call) = done {
                        self.take_in(call.expect("a call does not panic"), &mut news);
                        done = self.calls.try_join_next();
                    }
                }
                else => std::future::pending().await,
            }
        }
        news
    }

    /// The offsets that the brokers had beyond ours when they last answered.
    pub fn lag(&self) -> u64 {
        self.cursors.values().map(|cursor| cursor.lag).sum()
    }

    /// A time, and offsets that are at least where the partitions then ended. `None` until each has answered.
    pub fn ends(&self) -> Option<(Instant, Vec<(Partition, i64)>)> {
        let (mut time, mut ends) = (Instant::now(), Vec::new());
        for (partition, cursor) in &self.cursors {
            let (end, asked) = cursor.end?;
            time = time.min(asked);
            ends.push((partition.clone(), end));
        }
        Some((time, ends))
    }

    pub fn has_reached(&self, partition: &Partition, offset: i64) -> bool {
        matches!(self.cursors[partition].position, Position::At(position) if position >= offset)
    }

    pub fn seek(&mut self, partition: &Partition, offset: i64) {
        self.cursors.get_mut(partition).expect("one of the fetcher's partitions").position = Position::At(offset);
    }

    /// Calls each leader that is idle, so that it works while the caller does.
    pub fn prefetch(&mut self) {
        let mut cursors: Vec<_> = self.cursors.iter().collect();
        cursors.sort_by_key(|(_, cursor)| cursor.turn);
        let mut by_broker = BTreeMap::<i32, Vec<_>>::new();
        for (partition, cursor) in cursors {
            if let Some(leader) = cursor.leader.filter(|leader| !self.busy.contains(leader)) {
                by_broker.entry(leader).or_default().push((partition.clone(), cursor.position));
            }
        }
        for (broker, mut asked) in by_broker {
            let (connection, settings) = (self.client.broker(broker), self.settings.clone());
            let is_unknown = |(_, position): &(Partition, Position)| matches!(position, Position::Unknown(_));
            let needs_ends = asked.iter().any(is_unknown);
            asked.retain(|asked| is_unknown(asked) == needs_ends);
            self.busy.insert(broker);
            self.calls.spawn(async move {
                let began = Instant::now();
                let answers = match connection {
                    Ok(connection) if needs_ends => calls::ends(&connection, &settings, &asked).await,
                    Ok(connection) => calls::fetch(&connection, &settings, &asked).await,
                    Err(error) => Err(error),
                };
                Call { broker, began, asked, answers }
            });
        }
    }

    async fn look_up_leaders(&mut self, news: &mut Vec<(Partition, Fetched)>) {
        let topics: BTreeSet<_> = self.cursors.keys().map(|partition| partition.topic.as_str()).collect();
        let found = self.client.metadata(Some(&Vec::from_iter(topics)), false).await;
        self.has_looked_up |= self.look_up_at.take().is_some() || found.is_err();
        self.looked_up = Instant::now();
        let found = found.inspect_err(|error| self.stats.failing(error)).ok();
        for (partition, cursor) in &mut self.cursors {
            if let Some(found) = &found {
                let topic = found.get(&partition.topic).and_then(|topic| topic.as_ref().ok());
                cursor.leader = topic.and_then(|topic| *topic.leaders.get(partition.number as usize)?);
                news.extend(topic.and_then(|topic| cursor.identify(topic.id?)).map(|it| (partition.clone(), it)));
            }
            if cursor.leader.is_none() && self.look_up_at.is_none() {
                found.iter().for_each(|_| self.stats.failing(format_args!("{partition} has no leader")));
                self.look_up_at = Some(Instant::now() + self.backoff.pause());
            }
        }
    }

    fn take_in(&mut self, Call { broker, began, asked, answers }: Call, news: &mut Vec<(Partition, Fetched)>) {
        self.busy.remove(&broker);
        let mut answers = answers.inspect_err(|error| self.stats.failing(error)).unwrap_or_default();
        let mut is_leaderless = false;
        for (partition, position) in asked {
            let cursor = self.cursors.get_mut(&partition).expect("one of the fetcher's partitions");
            // Its new leader may have answered first.
            if cursor.position != position {
                continue;
            }
            self.turns += 1;
            let answer = answers.remove(&partition).unwrap_or(Ok(Answer::Elsewhere));
            if let Ok(Answer::Records { end, .. }) = &answer {
                cursor.end = Some((*end, began));
            }
            match answer.and_then(|answer| cursor.follow(answer, self.settings.reset, self.turns)) {
                Ok(fetched) => news.extend(fetched.map(|fetched| (partition, fetched))),
                Err(error) => {
                    self.stats.failing(error.doing(format_args!("cannot read {partition}")));
                    cursor.leader = None;
                }
            }
            is_leaderless |= cursor.leader.is_none();
        }
        if is_leaderless {
            self.look_up_at.get_or_insert_with(|| Instant::now() + self.backoff.pause());
        } else if self.look_up_at.is_none() && !news.is_empty() {
            self.backoff.reset();
            if std::mem::take(&mut self.has_looked_up) {
                self.stats.recovered();
            }
        }
        self.stats.set(CONSUMER_LAG, self.lag());
    }
}

impl Cursor {
    fn identify(&mut self, topic_id: u128) -> Option<Fetched> {
        let before = self.topic_id.replace(topic_id);
        let is_remade = before.is_some_and(|before| before != topic_id);
        if is_remade {
            (self.position, self.end) = (Position::At(0), None);
        }
        (before != Some(topic_id)).then_some(Fetched::Identified { topic_id, is_remade })
    }

    fn follow(&mut self, answer: Answer, reset: Option<Reset>, turn: u64) -> Result<Option<Fetched>> {
        match (answer, self.position) {
            (Answer::Records { batches, next, end }, Position::At(from)) => {
                (self.position, self.lag) = (Position::At(next), end.saturating_sub(next).max(0) as u64);
                if next > from {
                    self.turn = turn;
                }
                return Ok(Some(Fetched::Records { batches, next }));
            }
            // The topic's id is looked up first. If a new one were noticed only later, its records would be read twice.
            (Answer::OutOfRange, Position::At(offset)) => {
                (self.position, self.leader) = (Position::Unknown(Some(offset)), None);
            }
            // A leader that had just taken over was behind for a moment.
            (Answer::Ends { first, end }, Position::Unknown(Some(from))) if (first..=end).contains(&from) => {
                (self.position, self.leader) = (Position::At(from), None);
            }
            (Answer::Ends { first, end }, Position::Unknown(from)) => {
                let to = match reset {
                    Some(Reset::None) => {
                        return Err(Error::retry("it has no valid offset, and auto.offset.reset is none"));
                    }
                    // Retention overtook the reader, or the log was cut. Going to the end would lose what is there.
                    _ if from.is_some() => first,
                    Some(Reset::Earliest) => first,
                    Some(Reset::Latest) | None => end,
                };
                self.position = Position::At(to);
                return Ok(Some(Fetched::Moved { from, to }));
            }
            _ => self.leader = None,
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_an_offset_out_of_range_nothing_is_read_before_the_topic_is_identified_again() {
        let mut cursor =
            Cursor { position: Position::At(7), topic_id: Some(1), leader: Some(0), lag: 0, end: None, turn: 0 };
        assert!(cursor.follow(Answer::OutOfRange, None, 1).unwrap().is_none());
        assert_eq!(cursor.leader, None, "only a look-up gives it a leader to fetch from");
        assert!(matches!(cursor.identify(2), Some(Fetched::Identified { is_remade: true, .. })));
        assert!(cursor.position == Position::At(0) && cursor.identify(2).is_none());
    }
}
