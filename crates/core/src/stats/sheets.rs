//! The hourly counts that an agent tells the next tier. The hop only carries them. The agent writes and reads them.

use super::Stats;
use crate::counts::Hour;
use crate::limits::MIB;
use bytes::Bytes;
use std::collections::BTreeMap;

pub const MAX_SHEET_BYTES: usize = MIB;
const MAX_HEARD_BYTES: usize = 64 * MIB;

#[derive(Default)]
pub struct Sheets {
    /// A sink's latest for each hour, by a number that only grows.
    to_tell: BTreeMap<u64, (Hour, Bytes)>,
    /// What a source has got since the agent last looked.
    heard: Vec<Bytes>,
    heard_bytes: usize,
}

impl Stats {
    /// Makes these the sheets that each connection of a sink sends. One that has not changed is not sent again.
    pub fn tell_sheets(&self, mut sheets: BTreeMap<Hour, Bytes>) {
        self.0.sheets.update(|Sheets { to_tell, .. }| {
            let next = to_tell.last_key_value().map_or(1, |(last, _)| last + 1);
            to_tell.retain(|_, (hour, told)| sheets.get(hour) == Some(told) && sheets.remove(hour).is_some());
            to_tell.extend((next..).zip(sheets));
        });
    }

    /// Waits for a sheet after the one numbered `told`. Safe to cancel.
    pub async fn next_sheet(&self, told: &mut u64) -> Bytes {
        let mut next = Bytes::new();
        let take = |sheets: &Sheets| {
            sheets
                .to_tell
                .range(*told + 1..)
                .next()
                .map(|(number, it)| (*told, next) = (*number, it.1.clone()))
                .is_some()
        };
        self.0.sheets.wait_for(take).await;
        next
    }

    pub fn hear_sheet(&self, sheet: Bytes) {
        let mut sheets = self.0.sheets.lock();
        if sheets.heard_bytes < MAX_HEARD_BYTES {
            sheets.heard_bytes += size_of::<Bytes>() + sheet.len();
            sheets.heard.push(sheet);
        }
        drop(sheets);
        drop(self.changing());
    }

    pub fn take_heard_sheets(&self) -> Vec<Bytes> {
        let mut sheets = self.0.sheets.lock();
        sheets.heard_bytes = 0;
        std::mem::take(&mut sheets.heard)
    }
}
