//! Hourly counts. A batch is tagged where it is first read, and each ledger adds it up under that tag, so that all
//! tiers count it in the same hour however late it arrives. docs/audit.md says what the figures mean.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::path::Path;
use std::sync::Arc;

/// Hours since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hour(pub u32);

impl Hour {
    pub const MS: i64 = 3_600_000;

    pub fn of(ms: i64) -> Self {
        Self((ms / Self::MS).clamp(0, u32::MAX.into()) as u32)
    }

    pub fn start_ms(self) -> i64 {
        i64::from(self.0) * Self::MS
    }

    pub fn end_ms(self) -> i64 {
        self.start_ms() + Self::MS
    }
}

/// Where and when a batch was first read.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tag {
    pub hour: Hour,
    /// `HOST/AGENT`.
    pub sender: String,
    pub source: String,
    /// The hops that it has made since.
    pub tier: u8,
}

impl Tag {
    /// Of its encoding, with both names at their longest.
    pub const MAX_BYTES: usize = 4096;

    pub fn new(hour: Hour, sender: &str, source: &str) -> Self {
        Self { hour, sender: format!("{sender:.400}"), source: format!("{source:.400}"), tier: 0 }
    }

    pub fn in_next_tier(&self) -> Self {
        Self { tier: self.tier.saturating_add(1), ..self.clone() }
    }
}

macro_rules! figures {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Numbers of events. They only ever grow, so the figures of two moments or two places can be added.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct Figures {
            $($(#[$doc])* pub $name: u64,)*
            /// In a file channel, these events lie in the records before this one.
            pub log_end: u64,
        }

        impl AddAssign for Figures {
            fn add_assign(&mut self, other: Self) {
                $(self.$name = self.$name.saturating_add(other.$name);)*
                self.log_end = self.log_end.max(other.log_end);
            }
        }
    };
}

figures! {
    /// Read by a source, or received from the tier before.
    entered,
    /// Given to a channel by the interceptors and the selector.
    passed,
    /// Made dead letters by interceptors.
    rejected,
    /// Those of them that were replayed.
    retried,
    /// Dropped because the channel had them already.
    repeats,
    queued,
    /// Finished by a sink, whatever it did with them.
    taken,
    /// Of the taken: confirmed by another flumen agent.
    forwarded,
    /// Made dead letters by a sink.
    refused,
    /// Those of them that were replayed.
    replayed,
    postponed,
    /// Those of them that were written again.
    resumed,
}

impl Figures {
    pub fn with(set: impl FnOnce(&mut Self)) -> Self {
        let mut figures = Self::default();
        set(&mut figures);
        figures
    }

    /// What interceptors and selectors have dropped, less what interceptors have added.
    pub fn filtered(&self) -> i64 {
        signed(self.entered) + signed(self.retried) - signed(self.passed) - signed(self.rejected)
    }

    /// Those that have not been replayed.
    pub fn dead_letters(&self) -> u64 {
        self.rejected.saturating_sub(self.retried).saturating_add(self.refused.saturating_sub(self.replayed))
    }

    pub fn still_postponed(&self) -> u64 {
        self.postponed.saturating_sub(self.resumed)
    }

    /// To anything but a flumen agent.
    pub fn delivered(&self) -> u64 {
        let elsewhere = [self.forwarded, self.refused.saturating_sub(self.replayed), self.still_postponed()];
        elsewhere.into_iter().fold(self.taken, u64::saturating_sub)
    }
}

/// Leaves room to add a few.
fn signed(count: u64) -> i64 {
    count.min(1 << 60) as i64
}

/// Bytes of a file that were gone before their delivery was confirmed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vanished {
    /// The same if a crash makes the source notice it again.
    pub id: u64,
    pub path: String,
    /// As far as the source had seen the file grow.
    pub bytes: u64,
    /// The file went while the agent was down, so it may have held more.
    pub may_be_more: bool,
    /// When the source noticed.
    pub at_ms: i64,
}

impl Vanished {
    /// `place` tells it from other losses under the same path.
    pub fn new(path: &Path, place: [u64; 3], bytes: u64, at_ms: i64) -> Self {
        let path = path.to_string_lossy().into_owned();
        let id =
            twox_hash::XxHash3_64::oneshot(&[path.as_bytes(), place.map(u64::to_le_bytes).as_flattened()].concat());
        Self { id, path, bytes, may_be_more: false, at_ms }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub rows: BTreeMap<Tag, Figures>,
    pub vanished: Vec<(Tag, Vanished)>,
}

impl Counts {
    /// Events without a tag are not counted.
    pub fn add(&mut self, tag: Option<&Arc<Tag>>, set: impl FnOnce(&mut Figures)) {
        if let Some(tag) = tag {
            self.add_row(tag, Figures::with(set));
        }
    }

    fn add_row(&mut self, tag: &Tag, figures: Figures) {
        match self.rows.get_mut(tag) {
            Some(row) => *row += figures,
            None => _ = self.rows.insert(tag.clone(), figures),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.vanished.is_empty()
    }

    pub fn hours(&self) -> impl Iterator<Item = Hour> {
        self.rows.keys().chain(self.vanished.iter().map(|(tag, _)| tag)).map(|tag| tag.hour)
    }

    pub fn of_hour(&self, hour: Hour) -> Self {
        let rows = self.rows.range(Tag { hour, ..Tag::default() }..).take_while(|(tag, _)| tag.hour == hour);
        let vanished = self.vanished.iter().filter(|(tag, _)| tag.hour == hour).cloned().collect();
        Self { rows: rows.map(|(tag, figures)| (tag.clone(), *figures)).collect(), vanished }
    }

    pub fn take_before(&mut self, hour: Hour) -> Self {
        let later = self.rows.split_off(&Tag { hour, ..Tag::default() });
        let vanished = self.vanished.extract_if(.., |(tag, _)| tag.hour < hour).collect();
        Self { rows: std::mem::replace(&mut self.rows, later), vanished }
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        other.rows.iter().for_each(|(tag, &figures)| self.add_row(tag, figures));
        self.vanished.extend_from_slice(&other.vanished);
    }
}

/// What one channel has counted for one hour.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub rows: Vec<Row>,
    pub vanished: Vec<(Tag, Vanished)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub tag: Tag,
    pub figures: Figures,
    /// Queued, and still in the channel.
    pub waiting: u64,
}

impl Row {
    /// Queued, and neither taken nor there any more.
    pub fn lost(&self) -> u64 {
        self.figures.queued.saturating_sub(self.figures.taken).saturating_sub(self.waiting)
    }
}

/// What a sink did with the batches of a checkpoint.
#[derive(Debug, Default)]
pub struct Outcome {
    /// They went to another flumen agent.
    pub is_forwarded: bool,
    /// What it has set aside or replayed.
    pub counts: Counts,
}
