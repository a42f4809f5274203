//! Flume's tracker: an Avro file that names the file in progress, and whose last record is the offset in it.

use flumen_formats::SyncMarker;
use flumen_formats::avro::{Header, file_of_long};
use flumen_formats::varint;

pub const FILE_NAME: &str = ".flumespool-main.meta";
const SCHEMA: &str = concat!(
    r#"{"type":"record","name":"TransferStateFileMeta","namespace":"org.apache.flume.serialization","#,
    r#""fields":[{"name":"offset","type":"long"}]}"#
);

pub struct Tracker {
    /// As `spoolDir` spells it.
    pub file: String,
    pub offset: u64,
}

impl Tracker {
    /// Flume never syncs it, so a torn end is passed over.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header = Header::read(bytes).ok()??;
        let (mut rest, mut buffer, mut records) = (&bytes[header.len..], Vec::new(), Vec::new());
        let mut offset = 0;
        while let Ok(Some(len)) = header.read_block(rest, &mut buffer, &mut records) {
            rest = &rest[len..];
            offset = records.last().map_or(Some(offset), |last| varint::take_signed(&mut &buffer[last.range()]))?;
            // Each block may unpack to megabytes.
            buffer.clear();
            records.clear();
        }
        Some(Self { file: String::from_utf8_lossy(header.get("file")?).into(), offset: offset.try_into().ok()? })
    }

    pub fn to_bytes(&self, marker: &SyncMarker) -> Vec<u8> {
        file_of_long([("avro.schema", SCHEMA), ("file", &self.file)], self.offset, marker)
    }
}
