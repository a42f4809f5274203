//! Flume's spillable memory channel. A file channel serves it, being fast enough to need no memory in front.

use crate::FileChannel;
use flumen_core::component::{ChannelSettings, Type};
use flumen_core::settings;
use flumen_core::settings::{Check, Key, Lenient, Seconds, Section, Settings, Spec};
use std::num::NonZeroU64;
use std::sync::Arc;

const DEFAULT_OVERFLOW: NonZeroU64 = NonZeroU64::new(100_000_000).unwrap();
/// The file channel's first keys, each with the one that takes its place.
const REPLACED: [(&str, &str); 2] = [("capacity", "overflowCapacity"), ("keep-alive", "overflowTimeout")];

settings! {
    /// A file channel under the keys of Flume's spillable memory channel. Every event is synced, so a stop or a crash
    /// loses none.
    struct Spillable as "spillablememory" | "org.apache.flume.channel.SpillableMemoryChannel" {
        /// Added to `overflowCapacity`, it gives the number of waiting events at which senders wait.
        memory_capacity: Lenient<u64> = "memoryCapacity" or "10000",
        /// See `memoryCapacity`. Events go to disk even if it is 0.
        overflow_capacity: Lenient<i64> = "overflowCapacity" or "100000000",
        /// How long a Java sender waits for room before it is told to try again, and a source for an optional channel.
        overflow_timeout: Lenient<Seconds> = "overflowTimeout" or "3",
    }
    unneeded {
        "overflowDeactivationThreshold" => "no events wait in memory",
        "byteCapacity" => "no events wait in memory",
        "byteCapacityBufferPercentage" => "no events wait in memory",
        "avgEventSize" => "no events wait in memory",
    }
}

impl Check for Spillable {
    fn check(&self, section: &mut Section) {
        if self.overflow_capacity.0 < 1 && self.memory_capacity.0 > 0 {
            let fix = "to keep them off the disk, use type = memory";
            section.warn("overflowCapacity", "is 0, but flumen stores this channel's events in dataDirs", fix);
        }
    }
}

pub fn spillable_type() -> Type<dyn ChannelSettings> {
    Type { spec: &SPEC, read }
}

fn read(section: &mut Section) -> Option<Arc<dyn ChannelSettings>> {
    let own = Spillable::read_checked(section);
    let mut ignored = Vec::new();
    for (key, instead) in REPLACED {
        if section.take(key).is_some() {
            section.warn(key, "is ignored on this type of channel, as in Flume", format_args!("set {instead}"));
            ignored.extend(section.properties.remove_entry(key));
        }
    }
    let file = FileChannel::read(section).inspect(|file| file.check_encryption(section));
    section.read_other_keys(FileChannel::SPEC);
    section.properties.extend(ignored);
    let (own, mut file) = own.zip(file).filter(|_| !section.has_errors())?;
    let capacity = own.memory_capacity.0.saturating_add(own.overflow_capacity.0.max(0) as u64);
    file.capacity = Lenient(NonZeroU64::new(capacity).unwrap_or(DEFAULT_OVERFLOW));
    file.keep_alive = own.overflow_timeout.0;
    Some(Arc::new(file))
}

const FILE_KEYS: &[Key] = FileChannel::SPEC.keys.split_at(REPLACED.len()).1;
const OWN: &Spec = Spillable::SPEC;

static SPEC: Spec = Spec {
    keys: &join::<_, { OWN.keys.len() + FILE_KEYS.len() }>(OWN.keys, FILE_KEYS),
    unneeded: &join::<_, { OWN.unneeded.len() + FileChannel::SPEC.unneeded.len() }>(
        OWN.unneeded,
        FileChannel::SPEC.unneeded,
    ),
    ..*OWN
};

const fn join<T: Copy, const LEN: usize>(first: &[T], second: &[T]) -> [T; LEN] {
    let mut all = [first[0]; LEN];
    let (front, back) = all.split_at_mut(first.len());
    front.copy_from_slice(first);
    back.copy_from_slice(second);
    all
}
