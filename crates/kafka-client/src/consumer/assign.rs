//! How a group's leader deals out partitions, and the forms in which members and leader tell each other.

use super::{Partition, by_topic};
use crate::messages::consumer_protocol_assignment::TopicPartition;
use crate::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use bytes::{Buf, Bytes};
use flumen_core::settings::{Section, Value};
use flumen_core::{Error, Result};
use kafka_protocol::protocol::{Decodable, Encodable, Message};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Assignor {
    Range,
    RoundRobin,
    /// Java members keep their partitions through a rebalance. We give ours up first, which that protocol allows.
    CooperativeSticky,
}

impl Value for Assignor {
    const EXPECTS: &'static str = "RangeAssignor, RoundRobinAssignor or CooperativeStickyAssignor";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.strip_prefix("org.apache.kafka.clients.consumer.").unwrap_or(text) {
            "RangeAssignor" => Ok(Self::Range),
            "RoundRobinAssignor" => Ok(Self::RoundRobin),
            "CooperativeStickyAssignor" => Ok(Self::CooperativeSticky),
            _ => Err(format!("flumen has only {}", Self::EXPECTS)),
        }
    }
}

/// What one member asks for.
#[derive(Clone, Debug, Default)]
pub(super) struct Wish {
    pub topics: BTreeSet<String>,
    /// What a cooperative member is still reading.
    pub owned: BTreeSet<Partition>,
}

impl Assignor {
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
            Self::CooperativeSticky => "cooperative-sticky",
        }
    }

    /// Each member's share of the topics, whose numbers of partitions are given.
    pub fn assign(self, members: &[Wish], topics: &BTreeMap<String, usize>) -> Vec<Vec<Partition>> {
        let mut shares = vec![Vec::new(); members.len()];
        let (mut turn, mut sticky) = (0, Vec::new());
        for (topic, &count) in topics {
            let takers: Vec<_> = (0..members.len()).filter(|&at| members[at].topics.contains(topic)).collect();
            let Some(&first) = takers.first() else { continue };
            let mut partitions = (0..count).map(|number| Partition::new(topic, number as i32));
            match self {
                Self::Range => {
                    for (rank, &taker) in takers.iter().enumerate() {
                        let share = count / takers.len() + usize::from(rank < count % takers.len());
                        shares[taker].extend(partitions.by_ref().take(share));
                    }
                }
                Self::RoundRobin => partitions.for_each(|partition| {
                    let taker = takers.iter().copied().find(|&taker| taker >= turn).unwrap_or(first);
                    shares[taker].push(partition);
                    turn = taker + 1;
                }),
                Self::CooperativeSticky => sticky.extend(partitions),
            }
        }
        deal_stickily(members, sticky, &mut shares);
        shares
    }
}

/// Leaves partitions with their owners as far as the shares stay even.
fn deal_stickily(members: &[Wish], partitions: Vec<Partition>, shares: &mut [Vec<Partition>]) {
    let owner = |partition: &Partition| members.iter().position(|member| member.owned.contains(partition));
    let mut partitions: Vec<_> = partitions.into_iter().map(|partition| (owner(&partition), partition)).collect();
    partitions.sort();
    let mut loads = vec![0; members.len()];
    partitions.iter().filter_map(|(owner, _)| *owner).for_each(|owner| loads[owner] += 1);
    for (owner, partition) in partitions {
        let wants = |at: &usize| members[*at].topics.contains(&partition.topic);
        let taker = (0..members.len()).filter(wants).min_by_key(|&at| loads[at]).expect("the topic has takers");
        match owner {
            Some(owner) if wants(&owner) && loads[owner] <= loads[taker] + 1 => shares[owner].push(partition),
            // It goes to nobody yet. Its owner gives it up, and starts another rebalance.
            Some(owner) => (loads[owner], loads[taker]) = (loads[owner] - 1, loads[taker] + 1),
            None => {
                loads[taker] += 1;
                shares[taker].push(partition);
            }
        }
    }
}

pub(super) fn encode_wish(topics: &BTreeSet<String>) -> Bytes {
    encode(&ConsumerProtocolSubscription::default().with_topics(topics.iter().map(|name| crate::text(name)).collect()))
}

pub(super) fn decode_wish(bytes: Bytes) -> Result<Wish> {
    let wish: ConsumerProtocolSubscription = decode(bytes)?;
    let owned = wish.owned_partitions.iter().flat_map(|owned| listed(&owned.topic, &owned.partitions));
    Ok(Wish { topics: wish.topics.iter().map(ToString::to_string).collect(), owned: owned.collect() })
}

pub(super) fn encode_share(share: &[Partition]) -> Bytes {
    let topics = by_topic(share.iter().map(|partition| (partition, partition.number)), |topic, numbers| {
        TopicPartition::default().with_topic(topic).with_partitions(numbers)
    });
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics))
}

pub(super) fn decode_share(bytes: Bytes) -> Result<Vec<Partition>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let share: ConsumerProtocolAssignment = decode(bytes)?;
    Ok(share.assigned_partitions.iter().flat_map(|given| listed(&given.topic, &given.partitions)).collect())
}

fn listed(topic: &str, numbers: &[i32]) -> impl Iterator<Item = Partition> {
    numbers.iter().map(|&number| Partition::new(topic, number))
}

/// In version 0, which every client reads.
fn encode(message: &impl Encodable) -> Bytes {
    let mut bytes = vec![0, 0];
    message.encode(&mut bytes, 0).expect("version 0 has the fields that are set");
    bytes.into()
}

/// Later versions only add fields at the end.
fn decode<M: Decodable + Message>(mut bytes: Bytes) -> Result<M> {
    let version = bytes.try_get_i16().unwrap_or_default().clamp(0, M::VERSIONS.max);
    M::decode(&mut bytes, version)
        .map_err(|error| Error::retry(format_args!("another member sent what cannot be read: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wish(topics: &str) -> Wish {
        Wish { topics: topics.split(' ').map(String::from).collect(), ..Wish::default() }
    }

    fn shares(assignor: Assignor, members: &[Wish]) -> Vec<String> {
        let shares = assignor.assign(members, &[("a".into(), 3), ("b".into(), 3)].into());
        shares.iter().map(|share| share.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn range_and_round_robin_deal_as_javas_do() {
        let both = [wish("a b"), wish("a b")];
        assert_eq!(shares(Assignor::Range, &both), ["a-0 a-1 b-0 b-1", "a-2 b-2"]);
        assert_eq!(shares(Assignor::RoundRobin, &both), ["a-0 a-2 b-1", "a-1 b-0 b-2"]);
        assert_eq!(shares(Assignor::RoundRobin, &[wish("a"), wish("a b")]), ["a-0 a-2", "a-1 b-0 b-1 b-2"]);
    }

    #[test]
    fn a_cooperative_group_settles_evenly_and_no_partition_has_two_readers() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (count, mut members) = (rng.usize(1..20), vec![wish("a"); rng.usize(1..6)]);
            for number in 0..count as i32 {
                if let Some(member) = members.get_mut(rng.usize(..4)) {
                    member.owned.insert(Partition::new("a", number));
                }
            }
            for _ in 0..2 {
                let shares = Assignor::CooperativeSticky.assign(&members, &[("a".into(), count)].into());
                for (at, share) in shares.iter().enumerate() {
                    let mut others = members.iter().enumerate().filter(|(other, _)| *other != at);
                    assert!(others.all(|(_, other)| share.iter().all(|given| !other.owned.contains(given))));
                }
                members.iter_mut().zip(shares).for_each(|(member, share)| member.owned = share.into_iter().collect());
            }
            let loads = || members.iter().map(|member| member.owned.len());
            assert_eq!(loads().sum::<usize>(), count, "seed {seed}");
            assert!(loads().max().unwrap() - loads().min().unwrap() <= 1, "seed {seed}");
        }
    }
}
