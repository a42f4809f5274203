//! Picks from a fetched partition the record batches that a consumer should see.

use crate::messages::fetch_response::PartitionData;
use crate::records::{self, CODEC_BITS, at};
use bytes::Bytes;
use flumen_core::{Error, Result};
use std::collections::BTreeSet;
use std::ops::Range;

/// A record batch as the broker stores it, with its checksum verified.
#[derive(Clone, Debug)]
pub struct StoredBatch {
    pub offsets: Range<i64>,
    pub bytes: Bytes,
}

impl StoredBatch {
    /// The fields before the records. They hold a checksum of the rest.
    pub fn head(&self) -> &[u8] {
        &self.bytes[..at::RECORDS]
    }

    /// A guess, as a compressed batch does not tell.
    pub fn likely_plain_bytes(&self) -> usize {
        let is_compressed = self.head()[at::ATTRIBUTES + 1] & CODEC_BITS != 0;
        self.bytes.len() * if is_compressed { 6 } else { 1 }
    }
}

/// The batches that reach `from` or later, without markers and aborted transactions, and the offset to fetch next.
pub(super) fn visible(data: PartitionData, from: i64) -> Result<(Vec<StoredBatch>, i64)> {
    let bytes = data.records.unwrap_or_default();
    let mut aborts = data.aborted_transactions.unwrap_or_default();
    aborts.sort_by_key(|abort| std::cmp::Reverse(abort.first_offset));
    let (mut batches, mut next, mut aborting) = (Vec::new(), from, BTreeSet::new());
    for batch in records::batches(&bytes) {
        let intact = batch.and_then(|batch| match batch.is_intact() {
            true => Ok(batch),
            false => Err(Error::retry(format_args!("the record batch at offset {next} fails its checksum"))),
        });
        let batch = match intact {
            Ok(batch) => batch,
            // The next fetch begins with it, and reports it.
            Err(_) if next > from => break,
            Err(error) => return Err(error),
        };
        while let Some(abort) = aborts.pop_if(|abort| abort.first_offset < batch.next_offset) {
            aborting.insert(abort.producer_id.0);
        }
        if batch.is_control {
            aborting.remove(&batch.producer_id);
        } else if batch.next_offset > next && !(batch.is_transactional && aborting.contains(&batch.producer_id)) {
            let offsets = batch.base_offset..batch.next_offset;
            batches.push(StoredBatch { offsets, bytes: bytes.slice_ref(batch.bytes) });
        }
        next = next.max(batch.next_offset);
    }
    Ok((batches, next))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Compression, Shape, Writer, seal};

    /// Skipping it would lose records that another replica, or the next fetch, may have whole.
    #[test]
    fn a_batch_that_fails_its_checksum_is_reported_and_never_passed() {
        let [whole, mut damaged, later] = [0_i64, 1, 2].map(|offset| {
            let mut writer = Writer::with_capacity(0);
            writer.push(&Shape::default(), b"value");
            let mut bytes = writer.finish(Compression::None);
            seal(&mut bytes, -1, -1, -1, false);
            [&offset.to_be_bytes(), &bytes[at::LENGTH..]].concat()
        });
        *damaged.last_mut().unwrap() ^= 1;
        let fetched = |log: Vec<u8>, from| visible(PartitionData::default().with_records(Some(log.into())), from);
        let (batches, next) = fetched([&whole[..], &damaged, &later].concat(), 0).unwrap();
        assert_eq!((batches.len(), next), (1, 1));
        let error = fetched([damaged, later].concat(), 1).unwrap_err();
        assert_eq!(error.to_string(), "the record batch at offset 1 fails its checksum");
    }
}
