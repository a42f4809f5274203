//! Which sink drains which channel. That is as the plan says, except while a reload empties a channel.

use super::standing::Rank;
use crate::channel::OpenChannel;
use flumen_core::plan::{Plan, PlannedSink};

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
    /// Whether the two have the same notes in the same ledger.
    pub fn succeeds(&self, other: &Self) -> bool {
        (self.channel, &self.planned.name) == (other.channel, &other.planned.name)
    }

    /// As the plan has it. `ids` are those of its channels.
    pub fn planned(plan: &Plan, ids: &[u64]) -> Vec<Self> {
        let post = |(at, sink): (usize, &PlannedSink)| Self {
            planned: sink.clone(),
            channel: ids[sink.channel],
            rank: Rank::of(plan, at),
            has_sibling: false,
            dead_letter_capacity: plan.channels[sink.channel].settings.dead_letter_capacity(),
        };
        plan.sinks.iter().enumerate().map(post).collect()
    }
}

/// A channel that is open and not among `ids` is leaving. The sinks of the channel that now has its name empty it, or
/// else those that it had. They do so before anything else, with their latest settings.
pub fn posts(plan: &Plan, ids: &[u64], open: &[OpenChannel]) -> Vec<Post> {
    let (planned, mut all) = (Post::planned(plan, ids), Vec::<Post>::new());
    let mut appoint = |post: &Post, channel| {
        if !all.iter().any(|other| other.planned.name == post.planned.name) {
            let latest = planned.iter().find(|it| it.planned.name == post.planned.name).unwrap_or(post);
            all.push(Post { channel, ..latest.clone() });
        }
    };
    for leaving in open.iter().filter(|channel| !ids.contains(&channel.id) && !channel.can_spare_sinks()) {
        let is_heir = |post: &&Post| plan.channels[post.planned.channel].name == leaving.planned.name;
        let heirs: Vec<_> = planned.iter().filter(is_heir).cloned().collect();
        if heirs.is_empty() { &leaving.sinks } else { &heirs }.iter().for_each(|post| appoint(post, leaving.id));
    }
    planned.iter().for_each(|post| appoint(post, post.channel));
    let has_sibling = |post: &Post| all.iter().filter(|other| other.channel == post.channel).count() > 1;
    all.iter().map(|post| Post { has_sibling: has_sibling(post), ..post.clone() }).collect()
}
