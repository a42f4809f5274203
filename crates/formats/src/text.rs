//! The serializers `text` and `header_and_text`.

use bytes::Bytes;
use flumen_core::Batch;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text {
    pub with_headers: bool,
    pub append_newline: bool,
}

impl Text {
    pub const LINES: Self = Self { with_headers: false, append_newline: true };

    /// What [`Self::put`] would make of the events, where the batch can give that at once.
    pub(crate) fn whole(self, batch: &Batch, events: Range<usize>) -> Option<Bytes> {
        match self {
            Self { with_headers: true, .. } => None,
            Self { append_newline: true, .. } => Some(batch.lines(events)),
            Self { append_newline: false, .. } => batch.adjoining_bodies(events),
        }
    }

    #[inline]
    pub(crate) fn put(self, batch: &Batch, event: usize, out: &mut Vec<u8>) {
        if self.with_headers {
            out.push(b'{');
            for (index, (name, value)) in batch.headers(event).enumerate() {
                for part in [if index == 0 { "" } else { ", " }, name, "=", value] {
                    out.extend_from_slice(part.as_bytes());
                }
            }
            out.extend_from_slice(b"} ");
        }
        out.extend_from_slice(batch.body(event));
        if self.append_newline {
            out.push(b'\n');
        }
    }
}
