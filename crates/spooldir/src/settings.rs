//! The source's keys.

use async_trait::async_trait;
use flumen_core::Result;
use flumen_core::component::{Claim, Context, Describe, Source, SourcePromise, SourceSettings, Trial};
use flumen_core::limits::MAX_SPOOLED_LINE_BYTES;
use flumen_core::settings::{Check, Millis, Section, Value};
use flumen_java::{Charset, Pattern};
use std::num::NonZeroU64;
use std::path::PathBuf;

flumen_core::settings! {
    /// Sends each file that is put into a folder, and then renames, marks or deletes it.
    pub struct Spooldir as "spooldir" | "org.apache.flume.source.SpoolDirectorySource" {
        /// The folder. It must exist.
        pub(crate) folder: Spelled = "spoolDir",
        /// Added to the name of a completed file. Names that end in it are skipped.
        pub(crate) suffix: String = "fileSuffix" or ".COMPLETED",
        /// `immediate` deletes a completed file.
        pub(crate) delete_policy: DeletePolicy = "deletePolicy" or "never",
        /// `tracker_dir` leaves a completed file alone, and marks it with an empty file in `trackerDir`.
        pub(crate) tracking_policy: TrackingPolicy = "trackingPolicy" or "rename",
        /// The folder of the source's journal and of Flume's tracker. A relative path starts at `spoolDir`.
        pub(crate) tracker_dir: String = "trackerDir" or ".flumespool",
        /// A file is read only if all of its name matches.
        pub(crate) include: Pattern = "includePattern" or "^.*$",
        /// A file or folder is skipped if all of its name matches.
        pub(crate) ignore: Pattern = "ignorePattern" or "^$",
        /// Look in the folders below too.
        pub(crate) is_recursive: bool = "recursiveDirectorySearch" or "false",
        /// Which file goes first, by the time of its last change. `random` goes by path.
        pub(crate) order: Order = "consumeOrder" or "oldest",
        /// The pause between looks at the folder. It is longer where there are very many files.
        pub(crate) poll_delay: Millis = "pollDelay" or "500",
        /// A file is read once it has been seen unchanged for this long, and nobody has it open for writing.
        pub(crate) stable_time: Millis = "stableTime" or "1000",
        /// Add the file's absolute path as a header.
        pub(crate) file_header: bool = "fileHeader" or "false",
        /// The name of that header.
        pub(crate) file_header_key: String = "fileHeaderKey" or "file",
        /// Add the file's name as a header.
        pub(crate) basename_header: bool = "basenameHeader" or "false",
        /// The name of that header.
        pub(crate) basename_header_key: String = "basenameHeaderKey" or "basename",
        /// What an event is: a line, an Avro record, or a whole file.
        pub(crate) deserializer: Kind = "deserializer" or "LINE",
        /// With LINE, the files' character set.
        pub(crate) input_charset: Charset = "inputCharset" or "UTF-8",
        /// With LINE, what becomes of bytes that are no character. FAIL sets the file aside at that line.
        pub(crate) on_bad_bytes: OnBadBytes = "decodeErrorPolicy" or "FAIL",
        /// With LINE, the character set of the bodies.
        pub(crate) output_charset: Charset = "deserializer.outputCharset" or "UTF-8",
        /// With LINE, a line with more characters becomes several events. Unset, only a line past 16 MiB does.
        pub(crate) max_line_length: Option<NonZeroU64> = "deserializer.maxLineLength",
        /// The old name of `deserializer.maxLineLength`. It wins if both are set.
        pub(crate) buffer_max_line_length: Option<NonZeroU64> = "bufferMaxLineLength",
        /// With LINE, take CR LF for a line end. Flume leaves the CR in the body.
        pub(crate) strips_returns: bool = "deserializer.stripCarriageReturn" or "false",
        /// With AVRO, whether a header has the schema's fingerprint or its text.
        pub(crate) schema_type: SchemaType = "deserializer.schemaType" or "HASH",
        /// With BlobDeserializer, a file with more bytes becomes several events.
        pub(crate) max_blob_length: NonZeroU64 = "deserializer.maxBlobLength" or "100000000",
    }
    unneeded {
        "batchSize" => "a batch is whatever is there, up to about 512 KiB",
        "maxBackoff" => "the source goes on as soon as the channel has room",
    }
}

impl Spooldir {
    pub(crate) fn tracker_dir(&self) -> PathBuf {
        self.folder.path.join(&self.tracker_dir)
    }

    pub(crate) fn line_limit(&self) -> Option<usize> {
        self.buffer_max_line_length.or(self.max_line_length).map(|limit| limit.get() as usize)
    }

    /// Two sources may share a folder if they differ in this.
    pub(crate) fn share(&self) -> String {
        format!("{}\n{}\n{}", self.folder.path.display(), self.include.as_str(), self.ignore.as_str())
    }
}

impl Check for Spooldir {
    fn check(&self, section: &mut Section) {
        if self.suffix.contains(['/', '\0']) {
            section.error("fileSuffix", "must be able to end a file's name", "leave out the slash");
        }
        if self.line_limit() > Some(MAX_SPOOLED_LINE_BYTES) {
            let key = if section.is_set("bufferMaxLineLength") { "bufferMaxLineLength" } else { LINE_LIMIT_KEY };
            section.warn(key, "is past 16 MiB, where a line is split in any case", "");
        }
    }
}

const LINE_LIMIT_KEY: &str = "deserializer.maxLineLength";

impl Describe for Spooldir {
    fn place(&self) -> String {
        self.folder.path.display().to_string()
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let leaves_files = self.delete_policy == DeletePolicy::Never && self.tracking_policy == TrackingPolicy::Marks;
        let written = (!leaves_files).then(|| self.folder.path.clone()).into_iter().chain([self.tracker_dir()]);
        let written = written.map(|folder| Trial::write_folder(&context.env, folder));
        [Trial::read_folder(&context.env, self.folder.path.clone())].into_iter().chain(written).collect()
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Name { key: "spoolDir", name: self.share() }]
    }
}

#[async_trait]
impl SourceSettings for Spooldir {
    fn promise(&self) -> SourcePromise {
        SourcePromise::Replays
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        crate::source::start(self.clone(), context).await
    }
}

/// A folder, and the ways in which Java writes it. Unlike Rust, it keeps each `.`.
#[derive(Clone, Debug)]
pub struct Spelled {
    pub path: PathBuf,
    /// In Flume's tracker.
    pub as_given: PathBuf,
    /// In headers.
    pub absolute: PathBuf,
}

impl Value for Spelled {
    const EXPECTS: &'static str = PathBuf::EXPECTS;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let path = PathBuf::parse(text, section)?;
        let root = text.starts_with('/').then_some("/");
        let as_given: PathBuf = match text.starts_with("~/") {
            true => path.clone(),
            false => root.into_iter().chain(text.split('/').filter(|name| !name.is_empty())).collect(),
        };
        let absolute = if as_given.is_absolute() { PathBuf::new() } else { PathBuf::parse(".", section)? };
        Ok(Self { path, absolute: absolute.join(&as_given), as_given })
    }
}

/// Words that may be written in any case.
macro_rules! choices {
    ($($name:ident, $expects:literal: $($choice:ident = $word:literal),*;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($choice),*
        }

        impl Value for $name {
            const EXPECTS: &'static str = $expects;

            fn parse(text: &str, _: &Section) -> Result<Self, String> {
                match &*text.to_ascii_lowercase() {
                    $($word => Ok(Self::$choice),)*
                    _ => Err(String::new()),
                }
            }
        }
    )*};
}

choices! {
    DeletePolicy, "never or immediate": Never = "never", Immediate = "immediate";
    TrackingPolicy, "rename or tracker_dir": Renames = "rename", Marks = "tracker_dir";
    Order, "oldest, youngest or random": Oldest = "oldest", Youngest = "youngest", Random = "random";
    OnBadBytes, "FAIL, REPLACE or IGNORE": Fail = "fail", Replace = "replace", Ignore = "ignore";
    SchemaType, "HASH or LITERAL": Hash = "hash", Literal = "literal";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Line,
    Avro,
    Blob,
}

impl Value for Kind {
    const EXPECTS: &'static str = "LINE, AVRO or org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text {
            _ if text.eq_ignore_ascii_case("line") => Ok(Self::Line),
            _ if text.eq_ignore_ascii_case("avro") => Ok(Self::Avro),
            "org.apache.flume.serialization.LineDeserializer$Builder" => Ok(Self::Line),
            "org.apache.flume.serialization.AvroEventDeserializer$Builder" => Ok(Self::Avro),
            "org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder" => Ok(Self::Blob),
            _ if text.contains('.') => Err(format!(
                "flumen cannot run the Java class {text}. The nearest ways are taildir's multiline.startPattern, or \
                 BlobDeserializer and an interceptor that splits"
            )),
            _ => Err(String::new()),
        }
    }
}
