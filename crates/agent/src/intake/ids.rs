//! The ids of a batch's shares.
//!
//! An id stands for the same events for ever. So where a source divides its batches, the ids carry a mark of how it
//! does: a batch that may be divided differently when it comes again gets other ids, and can repeat but not be dropped.

use flumen_core::component::Context;
use flumen_core::env::Disk;
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::{Error, value_file};
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "divisions.v1";
/// How many earlier ways are remembered. Forgetting one can only cause repeats.
const REMEMBERED: usize = 16;
const PART_BITS: u32 = 20;

/// One way in which a source divides its batches.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Division {
    /// `None` if each channel gets all that is left of a batch.
    mark: Option<Run>,
    splits: bool,
    /// The required ones, sorted.
    channels: Vec<String>,
    /// The letterbox gets a share too.
    pub has_letters: bool,
}

impl Division {
    /// The present one, and those of earlier starts.
    pub async fn load(plan: &Plan, source: &PlannedSource, context: &Context) -> (Self, Vec<Self>) {
        let mut channels: Vec<_> = source.required.iter().map(|&at| plan.channels[at].name.clone()).collect();
        channels.sort();
        let whole = Self { channels, ..Self::default() };
        let now = if source.divides() {
            let seed = source.unsteady_interceptor().map_or_else(Run::default, |_| context.env.new_run());
            // Any key may change a header that is routed by, and another version may cut parts elsewhere.
            let causes = (env!("CARGO_PKG_VERSION"), &source.properties, &whole.channels);
            let mark = Some(seed.mixed(&postcard::to_stdvec(&causes).expect("writing to memory")));
            Self { mark, splits: source.splits(), has_letters: !source.interceptors.is_empty(), ..whole.clone() }
        } else {
            whole.clone()
        };
        let (file, stats) = (context.state_dir.join(FILE_NAME), context.stats.clone());
        let load = move |disk: &dyn Disk| {
            let warn =
                |error: &Error| log::warn!(target: stats.label(), "{error}; after a crash, more batches may repeat");
            let known: Vec<Self> =
                value_file::read(disk, &file).inspect_err(warn).ok().flatten().unwrap_or(vec![whole]);
            let earlier: Vec<_> = known.iter().filter(|it| it.mark != now.mark).take(REMEMBERED).cloned().collect();
            if known.first() != Some(&now) {
                let _ = value_file::write(disk, &file, &[&[now.clone()][..], &earlier].concat()).inspect_err(warn);
            }
            (now, earlier)
        };
        context.env.blocking(load).await
    }

    pub fn is_marked(&self) -> bool {
        self.mark.is_some()
    }

    /// Whether a batch is safe if all the channels that `now` has hold their share of it from this division.
    pub fn is_covered_by(&self, now: &Self) -> bool {
        !self.splits && (self.mark.is_none() || self.channels == now.channels)
    }

    /// Parts are numbered within their batch's number, so that ranges and floors work as they do for batches.
    /// The bits that do not fit go into the run.
    pub fn stamp(&self, stamp: Stamp, part: u64) -> Stamp {
        let (Stamp { id: BatchId { run, number }, floor }, Some(mark)) = (stamp, self.mark) else { return stamp };
        if !self.splits {
            return Stamp { id: BatchId { run: run.mixed(&mark.0), number }, floor };
        }
        let beyond = |number: u64| number >> (u64::BITS - PART_BITS);
        let surplus = [beyond(number), part >> PART_BITS].map(u64::to_le_bytes);
        let run = run.mixed(&mark.0).mixed(surplus.as_flattened());
        let id = BatchId { run, number: number << PART_BITS | part & ((1 << PART_BITS) - 1) };
        Stamp { id, floor: if beyond(floor) == beyond(number) { floor << PART_BITS } else { 0 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn parts_have_ids_of_their_own_and_a_floor_passes_only_the_parts_of_confirmed_batches() {
        let division = Division { mark: Some(Run([1; 16])), splits: true, ..Division::default() };
        let numbers = [0, 1, 2, (1 << 44) - 1, 1 << 44, (1 << 44) + 1, 1 << 60, u64::MAX];
        let stamp =
            |number, floor, part| division.stamp(Stamp { id: BatchId { number, ..Default::default() }, floor }, part);
        let all = || numbers.into_iter().flat_map(|number| [0, 1, (1 << 20) - 1, 1 << 20].map(|part| (number, part)));
        assert_eq!(all().map(|(number, part)| stamp(number, 0, part).id).collect::<BTreeSet<_>>().len(), all().count());
        for (floor, (number, part)) in numbers.into_iter().flat_map(|floor| all().map(move |it| (floor, it))) {
            let carrier = stamp(number, floor, part);
            let is_passed = |id: BatchId| id.run == carrier.id.run && id.number < carrier.floor;
            assert!(all().all(|(other, part)| other < floor || !is_passed(stamp(other, 0, part).id)));
        }
        assert!(stamp(1, 0, 7).id.number < stamp(2, 2, 0).floor);
    }
}
