//! A set of numbers that are mostly in a row.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each range by its start. Ranges neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn insert(&mut self, mut range: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back()
            && end >= range.start
            && !range.is_empty()
        {
            self.0.remove(&start);
            range = start.min(range.start)..end.max(range.end);
        }
        if !range.is_empty() {
            self.0.insert(range.start, range.end);
        }
    }

    /// The first number from `number` on that is not in the set.
    pub fn next_missing(&self, number: u64) -> u64 {
        self.0.range(..=number).next_back().map_or(number, |(_, &end)| end.max(number))
    }

    pub fn contains(&self, number: u64) -> bool {
        self.next_missing(number) > number
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|(&start, &end)| start..end)
    }

    /// One more than the highest number.
    pub fn end(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(_, &end)| end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn agrees_with_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for _ in 0..15 {
                let start = rng.u64(..40);
                let range = start..start + rng.u64(..6);
                set.extend(range.clone());
                ranges.insert(range);
            }
            for number in 0..50 {
                assert_eq!(Some(ranges.next_missing(number)), (number..).find(|n| !set.contains(n)));
            }
            assert_eq!(ranges.0.len(), set.iter().filter(|&n| !set.contains(&(n + 1))).count());
        }
    }
}
