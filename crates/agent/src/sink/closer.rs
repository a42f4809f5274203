//! Finishes the files of a sink that a reload had to cut off, and that has no successor on its channel.

use super::commit::decide_prepared;
use super::{Lease, Post, start_until};
use crate::channel::OpenChannel;
use crate::dead_letters::hidden_from_sink;
use flumen_core::component::{Context, Lender};
use flumen_core::env::{Task, spawn};
use flumen_core::retry::Backoff;
use flumen_core::stats::Stats;

pub struct Closer {
    pub post: Post,
    pub stats: Stats,
    pub task: Task,
}

impl Closer {
    /// `None` if the sink has left nothing.
    pub fn start(post: Post, channel: &OpenChannel, context: Context) -> Option<Self> {
        let (settings, stats) = (post.planned.settings.clone(), context.stats.clone());
        let lease = Lease::new(channel.channel.lender(&post.planned.name, settings.doubt_timeout()));
        if hidden_from_sink(lease.clone()).notes().is_empty() && lease.prepared().is_none() {
            return None;
        }
        let task = spawn(async move {
            let Some(mut sink) = start_until(&*settings, &context, &lease, std::future::pending::<()>).await else {
                return;
            };
            let mut backoff = Backoff::default();
            while let Err(error) = decide_prepared(&*lease, sink.publisher()).await {
                log::warn!(target: context.stats.label(), "{error}; will retry");
                backoff.wait().await;
            }
            // It is never opened, since that could fence a sink that has taken its place under another name.
            sink.abandon();
            sink.close().await;
        });
        Some(Self { post, stats, task })
    }

    pub fn in_words(&self) -> String {
        format!("the earlier {} has yet to finish its files", self.stats.label())
    }
}
