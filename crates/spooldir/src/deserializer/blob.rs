//! BlobDeserializer: the file as it is.

use super::{Block, Piece, bad};
use flumen_core::Batch;
use flumen_core::limits::MAX_EVENT_BYTES;
use std::io;

pub(super) fn form(mut block: Block, longest: usize) -> io::Result<Option<Piece>> {
    if block.bytes.len().min(longest) > MAX_EVENT_BYTES {
        return Err(bad(
            "it is longer than an event may be, 64 MiB; lower deserializer.maxBlobLength to split it".into()
        ));
    }
    let len = if block.is_last { block.bytes.len() } else { block.bytes.len() / longest * longest };
    if len == 0 {
        return Ok(None);
    }
    let piece = block.piece(len);
    block.bytes.truncate(len);
    let spans = (0..len).step_by(longest).map(|start| (start..len.min(start.saturating_add(longest))).into()).collect();
    Ok(Some(Piece { batch: Batch::from_spans(block.bytes, spans), ..piece }))
}
