//! AVRO: one event for each record of a container file. A piece is whole blocks.

use super::{Block, Piece, bad};
use crate::settings::SchemaType;
use flumen_core::Batch;
use flumen_core::batch::{Headers, Span};
use flumen_core::limits::{BATCH_TARGET_BYTES, KIB, MAX_SCHEMA_BYTES};
use flumen_formats::avro::Header;
use flumen_taildir::Content;
use std::io;

pub struct Records {
    header: Header,
    schema_header: Headers,
}

impl Records {
    pub fn open(content: &mut Content, schema_type: SchemaType) -> io::Result<Self> {
        let mut read = |len| Header::read(&content.read(0, len)?).map_err(bad);
        let header = read(16 * KIB).transpose().or_else(|| read(2 * MAX_SCHEMA_BYTES).transpose());
        let header = header.unwrap_or_else(|| Err(bad("its header is cut short, or longer than 2 MiB".into())))?;
        let schema_header = match schema_type {
            SchemaType::Hash => ("flume.avro.schema.hash", hex::encode(header.schema.fingerprint().to_le_bytes())),
            SchemaType::Literal => {
                ("flume.avro.schema.literal", String::from_utf8_lossy(header.get("avro.schema").unwrap_or(b"")).into())
            }
        };
        Ok(Self { header, schema_header: [schema_header].into_iter().collect() })
    }

    pub(super) fn form(&self, block: Block) -> io::Result<Option<Piece>> {
        let mut len = (self.header.len as u64).saturating_sub(block.from.position) as usize;
        let (mut buffer, mut datums) = (Vec::new(), Vec::new());
        while let Some(rest) = block.bytes.get(len..).filter(|rest| !rest.is_empty())
            && buffer.len() + datums.len() * size_of::<Span>() < BATCH_TARGET_BYTES
        {
            match self.header.read_block(rest, &mut buffer, &mut datums) {
                Ok(Some(taken)) => len += taken,
                Err(problem) if len == 0 => return Err(bad(format!("at byte {}, {problem}", block.from.position))),
                _ => break,
            }
        }
        let batch = Batch::from_spans(buffer, datums).with_shared_headers(self.schema_header.clone());
        Ok((1..=block.bytes.len()).contains(&len).then(|| Piece { batch, ..block.piece(len) }))
    }
}
