//! Takes up again the file channels that a reload had removed, and had not emptied when the agent stopped.

use crate::channel::Folders;
use crate::sink::Post;
use crate::{Agent, start_interceptors};
use flumen_core::Result;
use flumen_core::env::Disk;
use flumen_core::plan::{Plan, PlannedChannel};
use flumen_core::stats::Role;
use std::collections::BTreeSet;

impl Agent {
    /// The hashes of the plans that the next start needs, since channels of theirs are still being emptied.
    pub fn earlier_plans(&self) -> BTreeSet<String> {
        let leaving = self.channels.iter().filter(|open| open.is_leaving && has_own_disk(&open.planned));
        leaving.map(|open| open.plan_hash.clone()).collect()
    }

    /// `earlier` is oldest first. A channel that cannot be opened does not keep the agent from starting.
    pub(super) async fn reopen(&mut self, earlier: &[Plan]) {
        let (present, mut folders) = (self.channels.len(), Folders::of(&self.channels));
        // The latest plan that has a channel knows its sinks best.
        for plan in earlier.iter().rev() {
            for (at, channel) in plan.channels.iter().enumerate().filter(|(_, it)| has_own_disk(it)) {
                if folders.holder(channel, &self.site.context(Role::Channel, &channel.name)).await.is_none()
                    && let Err(error) = self.reopen_channel(plan, at, &mut folders).await
                {
                    let (name, place) = (&channel.name, channel.settings.place());
                    log::error!("cannot empty the earlier channel {name}, whose events stay in {place}: {error}");
                }
            }
        }
        self.channels[present..].reverse();
    }

    async fn reopen_channel(&mut self, plan: &Plan, at: usize, folders: &mut Folders) -> Result<()> {
        let contexts: Vec<_> = plan.sources.iter().map(|it| self.site.context(Role::Source, &it.name)).collect();
        let (whole_plan, env) = (plan.clone(), self.site.env.clone());
        let ciphers = move |_: &dyn Disk| start_interceptors(&whole_plan, &contexts, &env).map(|started| started.1);
        let seal = self.site.env.blocking(ciphers).await?.of_channel(at);
        let id = self.open_channel(&plan.channels[at], seal.clone(), folders).await?;
        let mut posts = Post::planned(plan, &vec![id; plan.channels.len()]);
        posts.retain(|post| post.planned.channel == at);
        self.channels.last_mut().expect("it was just opened").adjust((plan, at), posts, &seal);
        Ok(())
    }
}

fn has_own_disk(channel: &PlannedChannel) -> bool {
    channel.settings.is_durable() && !channel.settings.is_shared()
}
