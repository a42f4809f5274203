//! Joining and leaving a group, by the protocol in which one member deals out the partitions.

use super::assign::{self, Wish};
use super::coordinator::Group;
use super::generation::{Generation, Watched};
use super::{ConsumerSettings, millis};
use crate::messages::join_group_request::JoinGroupRequestProtocol;
use crate::messages::sync_group_request::SyncGroupRequestAssignment;
use crate::messages::{JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest};
use crate::{Client, ResponseError, Topic, text};
use flumen_core::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub struct Member {
    group: Arc<Group>,
    subscription: Subscription,
    /// Empty until the coordinator gives one. A process that sets the id of its dead predecessor takes its place
    /// at once, and mostly its partitions.
    pub id: String,
}

#[derive(Clone)]
pub enum Subscription {
    Listed(BTreeSet<String>),
    Matching(Arc<dyn Fn(&str) -> bool + Send + Sync>),
}

impl Subscription {
    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Listed(names) => names.contains(topic),
            Self::Matching(matches) => matches(topic),
        }
    }

    async fn describe(&self, group: &Group) -> Result<BTreeMap<String, Result<Topic, ResponseError>>> {
        Ok(match self {
            Self::Listed(names) if names.is_empty() => BTreeMap::new(),
            Self::Listed(names) => {
                let names: Vec<_> = names.iter().map(String::as_str).collect();
                group.client.metadata(Some(&names), group.settings.creates_topics).await?
            }
            Self::Matching(matches) => {
                let mut all = group.client.metadata(None, false).await?;
                let hides_internal = group.settings.excludes_internal;
                all.retain(|name, topic| {
                    matches(name) && !topic.as_ref().is_ok_and(|topic| topic.is_internal && hides_internal)
                });
                all
            }
        })
    }

    /// The number of partitions of each of its topics that exists.
    pub(super) async fn look_up(&self, group: &Group) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for (name, topic) in self.describe(group).await? {
            match topic {
                Ok(topic) => drop(counts.insert(name, topic.leaders.len())),
                Err(why) => {
                    log::warn!(target: group.client.stats().label(), "waiting for topic {name}: {}", crate::refusal(why))
                }
            }
        }
        Ok(counts)
    }
}

impl Member {
    pub fn new(client: Client, settings: ConsumerSettings, subscription: Subscription) -> Self {
        let group = Group { client, settings, coordinator: Default::default() };
        Self { group: Arc::new(group), subscription, id: String::new() }
    }

    /// Every topic that is listed or exists, with its number of partitions if it is the member's and the brokers tell.
    pub async fn topics(&self) -> Result<BTreeMap<String, Option<usize>>> {
        let all = self.group.client.metadata(None, false).await?.into_keys().map(|name| (name, None));
        let own = self.subscription.describe(&self.group).await?.into_iter().map(|(name, topic)| match topic {
            Err(ResponseError::UnknownTopicOrPartition) => (name, Some(0)),
            topic => (name, topic.ok().map(|topic| topic.leaders.len())),
        });
        Ok(all.chain(own).collect())
    }

    /// Waits for the other members. `None` means "call again", perhaps with a new [`Self::id`].
    pub async fn join(&mut self) -> Result<Option<Generation>> {
        let group = self.group.clone();
        let mut watched = Vec::new();
        let topics = match &self.subscription {
            Subscription::Listed(names) => names.clone(),
            pattern => {
                let found = Watched::now(pattern.clone(), &group).await?;
                let names = found.counts.keys().cloned().collect();
                watched.push(found);
                names
            }
        };
        let patience = group.settings.rebalance_timeout.0;
        let joined = group.call(patience, 5, self.join_request(&topics)).await?;
        if group.refusal(joined.error_code) == Some(ResponseError::MemberIdRequired) {
            self.id = joined.member_id.to_string();
            return Ok(None);
        }
        if !self.is_accepted(joined.error_code)? {
            return Ok(None);
        }
        self.id = joined.member_id.to_string();

        let mut request = (SyncGroupRequest::default().with_group_id(group.id()))
            .with_generation_id(joined.generation_id)
            .with_member_id(text(&self.id))
            .with_group_instance_id(group.instance());
        if joined.leader == joined.member_id {
            let (shares, topics) = self.deal(&joined).await?;
            request.assignments = shares;
            watched.push(topics);
        }
        let synced = group.call(patience, 3, request).await?;
        if !self.is_accepted(synced.error_code)? {
            return Ok(None);
        }
        let partitions = assign::decode_share(synced.assignment)?;
        Ok(Some(Generation::begin(group, joined.generation_id, text(&self.id), partitions, watched)))
    }

    /// Gives up the member's place, so that the others need not wait for its session to end.
    pub async fn leave(&mut self) -> Result<()> {
        if self.id.is_empty() || self.group.settings.instance.is_some() {
            return Ok(());
        }
        // An abandoned call to join may still hold up its connection.
        self.group.disconnect();
        let request = LeaveGroupRequest::default().with_group_id(self.group.id()).with_member_id(text(&self.id));
        let answer = self.group.call(Duration::ZERO, 2, request).await?;
        self.is_accepted(answer.error_code)?;
        self.id.clear();
        Ok(())
    }

    fn join_request(&self, topics: &BTreeSet<String>) -> JoinGroupRequest {
        let (settings, wish) = (&self.group.settings, assign::encode_wish(topics));
        let protocols = settings.assignors.0.iter().map(|assignor| {
            JoinGroupRequestProtocol::default().with_name(text(assignor.protocol())).with_metadata(wish.clone())
        });
        (JoinGroupRequest::default().with_group_id(self.group.id()))
            .with_session_timeout_ms(millis(settings.session_timeout.0))
            .with_rebalance_timeout_ms(millis(settings.rebalance_timeout.0))
            .with_member_id(text(&self.id))
            .with_group_instance_id(self.group.instance())
            .with_protocol_type(text("consumer"))
            .with_protocols(protocols.collect())
    }

    /// False if the member only has to join again.
    fn is_accepted(&mut self, code: i16) -> Result<bool> {
        match self.group.refusal(code) {
            None => return Ok(true),
            Some(ResponseError::RebalanceInProgress | ResponseError::IllegalGeneration) => {}
            Some(ResponseError::UnknownMemberId) if !self.id.is_empty() => self.id.clear(),
            Some(refusal) => return Err(crate::refusal(refusal)),
        }
        Ok(false)
    }

    /// The leader's part. It also has to notice when the topics of any member gain partitions.
    async fn deal(&self, joined: &JoinGroupResponse) -> Result<(Vec<SyncGroupRequestAssignment>, Watched)> {
        let chosen = joined.protocol_name.as_deref().unwrap_or_default();
        let assignor = (self.group.settings.assignors.0.iter().find(|assignor| assignor.protocol() == chosen))
            .ok_or_else(|| Error::retry("the coordinator chose an assignor that was not offered"))?;
        let mut members: Vec<_> = joined.members.iter().collect();
        // Static members first and by their own names, so that a restart does not change their shares.
        members
            .sort_by_key(|member| (member.group_instance_id.is_none(), &member.group_instance_id, &member.member_id));
        let wishes: Vec<Wish> =
            members.iter().map(|member| assign::decode_wish(member.metadata.clone())).collect::<Result<_>>()?;
        let names = wishes.iter().flat_map(|wish| wish.topics.iter().cloned()).collect();
        let topics = Watched::now(Subscription::Listed(names), &self.group).await?;
        let shares = members.iter().zip(assignor.assign(&wishes, &topics.counts)).map(|(member, share)| {
            (SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone()))
                .with_assignment(assign::encode_share(&share))
        });
        Ok((shares.collect(), topics))
    }
}
