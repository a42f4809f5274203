//! Which sink drains which channel. That is as the plan says, except while a reload empties a channel.

use super::standing::Rank;
use crate::channel::OpenChannel;
use crate::grouped;
use flumen_core::plan::{Plan, PlannedSink};
use std::collections::{BTreeMap, BTreeSet};

/// All that a sink is started with.
#[derive(Clone)]
pub struct Post {
    pub planned: PlannedSink,
    /// An [`OpenChannel::id`].
    pub channel: u64,
    pub rank: Rank,
    pub has_sibling: bool,
    pub dead_letter_capacity: u64,
}

impl PartialEq for Post {
    fn eq(&self, other: &Self) -> bool {
        (&self.planned.name, &self.planned.properties) == (&other.planned.name, &other.planned.properties)
            && (self.channel, &self.rank, self.has_sibling) == (other.channel, &other.rank, other.has_sibling)
            && self.dead_letter_capacity == other.dead_letter_capacity
    }
}

impl Post {
    /// Posts with the same seat have the same notes in the same ledger.
    pub fn seat(&self) -> (u64, String) {
        (self.channel, self.planned.name.clone())
    }

    pub fn by_seat<'a>(posts: impl IntoIterator<Item = &'a Self>) -> BTreeMap<(u64, String), &'a Self> {
        posts.into_iter().map(|post| (post.seat(), post)).collect()
    }

    /// As the plan has it. `ids` are those of its channels.
    pub fn planned(plan: &Plan, ids: &[u64]) -> Vec<Self> {
        let post = |(sink, membership): (&PlannedSink, _)| Self {
            planned: sink.clone(),
            channel: ids[sink.channel],
            rank: Rank::of(plan, membership),
            has_sibling: false,
            dead_letter_capacity: plan.channels[sink.channel].settings.dead_letter_capacity(),
        };
        plan.sinks.iter().zip(plan.memberships()).map(post).collect()
    }
}

/// A channel that is open and not among `ids` is leaving. The sinks of the channel that now has its name empty it, or
/// else those that it had. They do so before anything else, with their latest settings.
pub fn posts(plan: &Plan, ids: &[u64], open: &[OpenChannel]) -> Vec<Post> {
    let (planned, mut all) = (Post::planned(plan, ids), Vec::<Post>::new());
    let latest = BTreeMap::from_iter(planned.iter().map(|post| (&post.planned.name, post)));
    let mut appointed = BTreeSet::new();
    let mut appoint = |post: &Post, channel| {
        if appointed.insert(post.planned.name.clone()) {
            all.push(Post { channel, ..latest.get(&post.planned.name).copied().unwrap_or(post).clone() });
        }
    };
    let heirs = grouped(planned.iter().map(|post| (&plan.channels[post.planned.channel].name, post.clone())));
    let ids = BTreeSet::from_iter(ids);
    for leaving in open.iter().filter(|channel| !ids.contains(&channel.id) && !channel.can_spare_sinks()) {
        heirs.get(&leaving.planned.name).unwrap_or(&leaving.sinks).iter().for_each(|post| appoint(post, leaving.id));
    }
    planned.iter().for_each(|post| appoint(post, post.channel));
    let sharers = grouped(all.iter().map(|post| (post.channel, ())));
    all.into_iter().map(|post| Post { has_sibling: sharers[&post.channel].len() > 1, ..post }).collect()
}
