//! What an agent runs at the moment, for whoever reports on it or steers it.

use flumen_core::component::Channel;
use flumen_core::plan::Plan;
use flumen_core::stats::{Role, Stats};
use flumen_core::watch::Watch;
use futures_util::FutureExt;
use futures_util::future::select_all;
use std::sync::{Arc, Weak};

/// Follows reloads. Clones share it.
#[derive(Clone, Default)]
pub struct Live(Watch<Arc<View>>);

/// One moment's wiring. The lists are in the plan's order, so the plan's links hold for them too.
/// A component keeps its [`Stats`] for as long as it keeps its name, and a channel its store.
#[derive(Clone, Default)]
pub struct View {
    pub plan: Plan,
    pub sources: Vec<Stats>,
    pub channels: Vec<ViewedChannel>,
    pub sinks: Vec<Stats>,
    /// `None` until the configuration first changes.
    pub last_reload: Option<Reload>,
    /// The parts of a reload that wait for events to be delivered, in words.
    pub unfinished: Vec<String>,
}

#[derive(Clone)]
pub struct ViewedChannel {
    pub stats: Stats,
    /// The folder of its ledger.
    pub home: std::path::PathBuf,
    /// Weak, so that an old view does not keep a removed channel's folders locked.
    pub channel: Weak<dyn Channel>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reload {
    /// Counts from 1, refused ones included.
    pub number: u64,
    pub at_ms: i64,
    /// What changed, or why the agent goes on with the configuration that it had. Neither holds a secret.
    pub outcome: Result<String, String>,
}

/// How far the wiring and each component's figures had come. Two are equal if nothing happened in between.
#[derive(Clone)]
pub struct Seen {
    pub view: Arc<View>,
    changes: Vec<u64>,
}

impl PartialEq for Seen {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.view, &other.view) && self.changes == other.changes
    }
}

impl Live {
    pub fn now(&self) -> Arc<View> {
        self.0.lock().clone()
    }

    /// Waits for a view other than `seen`. Safe to cancel.
    pub async fn after(&self, seen: &Arc<View>) -> Arc<View> {
        self.0.wait_for(|view| !Arc::ptr_eq(view, seen)).await;
        self.now()
    }

    /// Take it before reading the figures, so that no change falls in between.
    pub fn seen(&self) -> Seen {
        let view = self.now();
        Seen { changes: view.stats().map(Stats::changes).collect(), view }
    }

    /// Sleeps for as long as nothing happens. Safe to cancel.
    pub async fn changed_since(&self, Seen { view, changes }: &Seen) {
        let figures = view.stats().zip(changes).map(|(stats, &seen)| stats.changed_since(seen).boxed());
        select_all(figures.chain([self.after(view).map(drop).boxed()])).await;
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut View)) {
        self.0.update(|view| {
            let mut next = View::clone(view);
            change(&mut next);
            *view = Arc::new(next);
        });
    }
}

impl View {
    /// Of the sources, then the channels, then the sinks.
    pub fn stats(&self) -> impl Iterator<Item = &Stats> {
        self.sources.iter().chain(self.channels.iter().map(|it| &it.stats)).chain(&self.sinks)
    }

    pub fn find(&self, role: Role, name: &str) -> Option<&Stats> {
        self.stats().find(|stats| stats.role() == role && stats.name() == name)
    }
}
