//! What a reader remembers through a crash: how far it has read, and what each unconfirmed batch stands for.
//!
//! The group's committed offsets trail this. They count when somebody else has moved them.

use flumen_core::id::BatchId;
use flumen_core::journal::State;
use flumen_core::replay::Replays;
use flumen_kafka_client::consumer::{Committed, Partition, Reset};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default, Serialize, Deserialize)]
pub struct Positions {
    pub group: String,
    /// Goes with each commit, so that the reader knows its own.
    pub signature: String,
    pub member: Membership,
    places: BTreeMap<Partition, Place>,
    unconfirmed: BTreeMap<BatchId, Stretch>,
    /// The partitions that each topic had at the first start that could count them.
    topics: BTreeMap<String, Option<usize>>,
    /// Of the topic that each place is in.
    topic_ids: BTreeMap<Partition, u128>,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub id: String,
    /// The host and folder of the process. A copy of the folder must not pass for the same member.
    pub home: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Place {
    /// Everything before it is confirmed, given up, or in an unconfirmed batch.
    next: i64,
    /// The group's offset has been this high.
    committed: Option<i64>,
}

/// The records of one batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub partition: Partition,
    pub offsets: Range<i64>,
    pub checksum: u32,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// Forgets everything.
    Began {
        group: String,
        signature: String,
    },
    Joined(Membership),
    Moved {
        partition: Partition,
        to: i64,
    },
    Forgotten(Partition),
    Read(BatchId, Stretch),
    /// Confirmed or given up.
    Settled(BatchId),
    /// No channel was offered the batch, so its records count as unread.
    Withdrawn(BatchId),
    Committed {
        partition: Partition,
        offset: Option<i64>,
    },
    /// The topics that exist at a start, with their partitions.
    Found(BTreeMap<String, Option<usize>>),
    Identified(Partition, u128),
}

impl Positions {
    /// Where to go on in a partition that has just been assigned, or `None` to let `auto.offset.reset` decide.
    /// The unconfirmed batches are still wanted if they end after `wanted_after`.
    pub fn resume(&self, partition: &Partition, committed: Option<&Committed>, reset: Option<Reset>) -> Resumption {
        let offset = committed.map(|committed| committed.offset);
        let afresh = Resumption { next: offset, wanted_after: i64::MAX };
        let Some(place) = self.places.get(partition) else { return afresh };
        let is_rewound = match committed {
            Some(Committed { offset, note }) => Some(*offset) < place.committed && *note != self.signature,
            // The group or the topic was deleted. Going on from our place still skips less than going to the end.
            None => place.committed.is_some() && reset == Some(Reset::Earliest),
        };
        if is_rewound {
            return afresh;
        }
        Resumption { next: Some(place.next).max(offset), wanted_after: offset.unwrap_or(-1) }
    }

    /// Deleting a topic deletes its offsets, so one that somebody else has committed is in the topic of today.
    pub fn topic_id(&self, partition: &Partition, committed: Option<&Committed>) -> Option<u128> {
        self.topic_ids.get(partition).copied().filter(|_| committed.is_none_or(|it| it.note == self.signature))
    }

    pub fn knows(&self, partition: &Partition) -> bool {
        self.places.contains_key(partition)
    }

    /// Whether it was made after the reader had begun, so that none of its records is old.
    pub fn came_later(&self, partition: &Partition) -> bool {
        self.topics.get(&partition.topic).is_none_or(|count| count.is_some_and(|it| partition.number as usize >= it))
    }

    /// In the order of their offsets.
    pub fn unconfirmed_in(&self, partition: &Partition) -> Vec<(BatchId, Stretch)> {
        let of_partition = self.unconfirmed.iter().filter(|(_, stretch)| stretch.partition == *partition);
        let mut found: Vec<_> = of_partition.map(|(id, stretch)| (*id, stretch.clone())).collect();
        found.sort_by_key(|(_, stretch)| stretch.offsets.start);
        found
    }

    /// For those of the partitions where it is above the group's, the offset before which all is confirmed.
    pub fn to_commit(&self, partitions: &[Partition]) -> BTreeMap<Partition, i64> {
        let places = partitions.iter().filter_map(|partition| self.places.get_key_value(partition));
        let mut places: BTreeMap<_, _> = places.map(|(partition, place)| (partition, *place)).collect();
        for Stretch { partition, offsets, .. } in self.unconfirmed.values() {
            places.entry(partition).and_modify(|place| place.next = place.next.min(offsets.start));
        }
        let ahead = places.into_iter().filter(|(_, place)| Some(place.next) > place.committed);
        ahead.map(|(partition, place)| (partition.clone(), place.next)).collect()
    }
}

impl Replays for Positions {
    type Sent = Stretch;

    fn unconfirmed(&self) -> &BTreeMap<BatchId, Stretch> {
        &self.unconfirmed
    }

    fn settled(id: BatchId) -> Change {
        Change::Settled(id)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Resumption {
    pub next: Option<i64>,
    pub wanted_after: i64,
}

impl State for Positions {
    type Change = Change;
    const VERSION: u32 = 1;

    fn apply(&mut self, change: Change) {
        match change {
            Change::Began { group, signature } => *self = Self { group, signature, ..Self::default() },
            Change::Found(topics) => {
                for (name, count) in topics {
                    let first = self.topics.entry(name).or_default();
                    *first = first.or(count);
                }
            }
            Change::Identified(partition, id) => drop(self.topic_ids.insert(partition, id)),
            Change::Joined(member) => self.member = member,
            Change::Moved { partition, to } => self.places.entry(partition).or_default().next = to,
            Change::Forgotten(partition) => drop(self.places.remove(&partition)),
            Change::Read(id, stretch) => {
                let place = self.places.entry(stretch.partition.clone()).or_default();
                place.next = place.next.max(stretch.offsets.end);
                self.unconfirmed.insert(id, stretch);
            }
            Change::Settled(id) => drop(self.unconfirmed.remove(&id)),
            Change::Withdrawn(id) => {
                // Only the last stretch can be unread. Any other stays unconfirmed.
                if let Some(stretch) = self.unconfirmed.get(&id)
                    && let Some(place) = self.places.get_mut(&stretch.partition)
                    && place.next == stretch.offsets.end
                {
                    place.next = stretch.offsets.start;
                    self.unconfirmed.remove(&id);
                }
            }
            Change::Committed { partition, offset } => {
                self.places.entry(partition).and_modify(|place| place.committed = offset);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flumen_core::id::Run;

    fn partition() -> Partition {
        Partition::new("t", 0)
    }

    fn id(number: u64) -> BatchId {
        BatchId { run: Run([1; 16]), number }
    }

    /// Has committed 100, and read three batches of ten after it.
    fn positions() -> Positions {
        let mut positions = Positions::default();
        positions.apply(Change::Began { group: "g".into(), signature: "mine".into() });
        for (number, start) in [(0, 100), (1, 110), (2, 120)] {
            let stretch = Stretch { partition: partition(), offsets: start..start + 10, checksum: 0 };
            positions.apply(Change::Read(id(number), stretch));
        }
        positions.apply(Change::Committed { partition: partition(), offset: Some(100) });
        positions
    }

    #[test]
    fn the_groups_offset_counts_only_if_another_has_moved_it() {
        let resume = |committed: Option<(i64, &str)>, reset| {
            let committed = committed.map(|(offset, note)| Committed { offset, note: note.into() });
            let Resumption { next, wanted_after } = positions().resume(&partition(), committed.as_ref(), Some(reset));
            (next, wanted_after)
        };
        assert_eq!(resume(Some((100, "mine")), Reset::Latest), (Some(130), 100));
        assert_eq!(resume(Some((40, "mine")), Reset::Latest), (Some(130), 40));
        assert_eq!(resume(Some((115, "peer")), Reset::Latest), (Some(130), 115));
        assert_eq!(resume(Some((500, "peer")), Reset::Latest), (Some(500), 500));
        assert_eq!(resume(Some((40, "")), Reset::Latest), (Some(40), i64::MAX));
        assert_eq!(resume(None, Reset::Latest), (Some(130), -1));
        assert_eq!(resume(None, Reset::Earliest), (None, i64::MAX));
    }

    #[test]
    fn a_partition_came_later_only_if_a_start_is_known_to_have_lacked_it() {
        let mut positions = positions();
        positions.apply(Change::Found([("t".into(), Some(2)), ("forbidden".into(), None)].into()));
        positions.apply(Change::Found([("t".into(), Some(3))].into()));
        let asked = [("t", 1), ("t", 2), ("forbidden", 0), ("new", 0)];
        let found = asked.map(|(topic, number)| positions.came_later(&Partition::new(topic, number)));
        assert_eq!(found, [false, true, false, true]);
    }

    #[test]
    fn a_commit_stops_at_the_first_unconfirmed_batch_and_covers_only_owned_partitions() {
        let mut positions = positions();
        let offsets = |positions: &Positions| positions.to_commit(&[partition()]).into_values().collect::<Vec<_>>();
        positions.apply(Change::Settled(id(1)));
        assert_eq!((offsets(&positions), positions.stamp(id(2)).floor), (vec![], 0));
        positions.apply(Change::Settled(id(0)));
        assert_eq!((offsets(&positions), positions.stamp(id(2)).floor), (vec![120], 2));
        positions.apply(Change::Withdrawn(id(2)));
        assert_eq!((offsets(&positions), positions.unconfirmed_in(&partition())), (vec![120], vec![]));
        assert!(positions.to_commit(&[Partition::new("t", 1)]).is_empty());
    }
}
