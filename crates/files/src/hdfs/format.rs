//! What `hdfs.fileType`, `hdfs.codeC` and `hdfs.writeFormat` come to.

use super::HdfsSink;
use crate::schemas::SchemaSource;
use crate::serializer::Mistake;
use flumen_core::settings::{Section, Value};
use flumen_formats::{Codec, Format, Records};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    DataStream,
    CompressedStream,
    SequenceFile,
}

impl Value for FileType {
    const EXPECTS: &'static str = "DataStream, CompressedStream or SequenceFile";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "datastream" => Ok(Self::DataStream),
            "compressedstream" => Ok(Self::CompressedStream),
            "sequencefile" => Ok(Self::SequenceFile),
            _ => Err(String::new()),
        }
    }
}

/// A codec, or the word `None`.
#[derive(Clone, Copy, Debug)]
pub struct CodecChoice(Option<Codec>);

impl Value for CodecChoice {
    const EXPECTS: &'static str = Codec::EXPECTS;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        (!text.eq_ignore_ascii_case("none")).then(|| Codec::parse(text, section)).transpose().map(Self)
    }
}

impl HdfsSink {
    pub(super) fn format(&self) -> Result<(Format, Option<SchemaSource>), Mistake> {
        let codec = self.named_codec();
        if self.file_type != FileType::SequenceFile {
            return self.serializer_keys().format(codec);
        }
        Ok((Format { records: Records::SequenceFile(self.write_format.get("hdfs.writeFormat")?), codec }, None))
    }

    pub(super) fn extension(&self) -> &'static str {
        self.named_codec().map_or("", Codec::extension)
    }

    fn named_codec(&self) -> Option<Codec> {
        self.codec?.0
    }

    pub(super) fn check_format(&self, section: &mut Section) {
        match (self.file_type, self.named_codec()) {
            (FileType::DataStream, Some(_)) => {
                let fix = "set hdfs.fileType = CompressedStream";
                section.error("hdfs.codeC", "is set, but a DataStream is not compressed", fix);
            }
            (FileType::CompressedStream, None) => {
                section.error(
                    "hdfs.fileType",
                    "is CompressedStream, which needs hdfs.codeC",
                    "set it to gzip, for one",
                );
            }
            (FileType::SequenceFile, Some(Codec::Lzop)) => {
                let fix = "set it to lzo, or hdfs.fileType to CompressedStream";
                section.error("hdfs.codeC", "is lzop, which Hadoop cannot read in a SequenceFile", fix);
            }
            _ => {}
        }
        if self.file_type != FileType::SequenceFile {
            return self.serializer_keys().check(section);
        }
        if let Err((key, message)) = self.format() {
            section.error(&key, message, "");
        }
        let fix = "set hdfs.fileType to DataStream or CompressedStream for text or Avro";
        if section.is_set("serializer") {
            section.warn("serializer", "is not used in a SequenceFile", fix);
        } else if !section.is_set("hdfs.fileType") {
            section.warn("hdfs.fileType", "is not set, so each file is a binary SequenceFile, without headers", fix);
        }
    }
}
