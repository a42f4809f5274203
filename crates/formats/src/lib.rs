//! Text, SequenceFile and Avro files, and Hadoop's codecs: events in, bytes out. Avro files are also read, and
//! any file is decompressed for searching. Nothing here does I/O.
//!
//! A file is a row of [`Block`]s, each encoded on its own, so that they can be compressed side by side. Cut after any
//! block and followed by [`Format::ending`], it is complete.

pub mod avro;
mod codec;
mod decode;
mod encoder;
mod sequence_file;
mod text;
pub mod varint;

pub use codec::Codec;
pub use codec::raw::gzip;
pub use decode::{decode, pieces};
pub use encoder::{Block, Encoder};
pub use sequence_file::WriteFormat;
pub use text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub records: Records,
    /// Compresses the blocks of a SequenceFile, and the whole of any other file.
    pub codec: Option<Codec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Records {
    Text(Text),
    SequenceFile(WriteFormat),
    Avro(avro::Container),
}

/// Random bytes that are chosen for each file. A reader that starts in the middle looks for them.
pub type SyncMarker = [u8; 16];

impl Format {
    /// What must follow the last block.
    pub fn ending(&self) -> &'static [u8] {
        self.codec.map_or(&[], Codec::ending)
    }

    /// Whether [`Block::encode`] is heavy, and short blocks make a larger file.
    pub fn compresses(&self) -> bool {
        self.codec.is_some() || matches!(self.records, Records::Avro(avro) if avro.codec != avro::Codec::Null)
    }
}
