//! The source's keys.

use crate::group::Group;
use crate::source::Tailing;
use async_trait::async_trait;
use flumen_core::Result;
use flumen_core::component::{Claim, Context, Describe, Source, SourcePromise, SourceSettings, Trial};
use flumen_core::limits::{MAX_EVENT_BYTES, MIB};
use flumen_core::settings::{Check, Millis, Prefixed, Section, Value, Words};
use flumen_java::{Charset, Pattern};
use std::num::NonZeroU64;
use std::path::PathBuf;

flumen_core::settings! {
    /// Follows log files as they grow and rotate, one event to a line.
    pub struct Taildir as "taildir" | "org.apache.flume.source.taildir.TaildirSource" {
        /// The names of the file groups.
        pub(crate) group_names: Words = "filegroups",
        /// A group's files: a folder, a slash, and a regular expression for the whole file name. In the folder, `*`
        /// and `?` are wildcards, and `**` stands for any number of folders.
        pub(crate) group_paths: Prefixed<String> = "filegroups.*",
        /// `headers.<group>.<name>` sets a header on every event of that group.
        pub(crate) headers: Prefixed<String> = "headers.*",
        /// Flume's position file, which is imported and kept current. The source's own journal lies beside it.
        pub(crate) position_file: PathBuf = "positionFile" or "~/.flume/taildir_position.json",
        /// How often Flume's position file is brought up to date. Delivery does not depend on it.
        pub(crate) export_interval: Millis = "writePosInterval" or "3000",
        /// Skip what a group's files already hold when the group is first started.
        pub(crate) skip_to_end: bool = "skipToEnd" or "false",
        /// Which unread files to read whose names are rotations of a matching name, such as `app.log.2.gz`: `new`
        /// (those that appear after the first start), `all` or `none`.
        pub(crate) read_rotated: ReadRotated = "readRotated" or "new",
        /// A file that has not changed for this long is closed. If it was rotated, its unfinished last line is sent.
        pub(crate) idle_timeout: Millis = "idleTimeout" or "120000",
        /// Add the file's absolute path as a header.
        pub(crate) file_header: bool = "fileHeader" or "false",
        /// The name of that header.
        pub(crate) file_header_key: String = "fileHeaderKey" or "file",
        /// Add the offset of the event's first byte as the header `byteoffset`.
        pub(crate) byte_offset_header: bool = "byteOffsetHeader" or "false",
        /// A line with more bytes than this is split into several events.
        pub(crate) max_line_length: u64 = "maxLineLength" or "16777216",
        /// The files' character set, such as GBK or UTF-16, to be converted to UTF-8. Unset, bytes pass unchanged.
        pub(crate) charset: Option<Charset> = "inputCharset",
        /// `text`, or `container` for the logs that Kubernetes and Docker write.
        pub(crate) format: Format = "format" or "text",
        /// A line in which this is found begins an event. Any other line joins the event before it.
        pub(crate) start_pattern: Option<Pattern> = "multiline.startPattern",
        /// A line in which this is found joins the event before it.
        pub(crate) continue_pattern: Option<Pattern> = "multiline.continuePattern",
        /// A file's last multi-line event is sent when the file has not changed for this long.
        pub(crate) multiline_timeout: Millis = "multiline.timeout" or "1000",
        /// The most lines in one event.
        pub(crate) max_lines: NonZeroU64 = "multiline.maxLines" or "1000",
        /// The most files kept open. Unset, the source's share of the limit on open files.
        pub(crate) max_open_files: Option<NonZeroU64> = "maxOpenFiles",
        /// Deleted files stay open until they are read. Past this many bytes, the oldest are let go unread.
        pub(crate) max_deleted_bytes: Option<u64> = "maxDeletedBytes",
    }
    unneeded {
        "batchSize" => "a batch is whatever is there, up to about 512 KiB",
        "maxBatchCount" => "files always take turns",
        "cachePatternMatching" => "folders are listed when they change, and now and then regardless",
        "backoffSleepIncrement" => "the source wakes when a file changes",
        "maxBackoffSleep" => "the source wakes when a file changes",
    }
}

const SHORTEST_LINE_LIMIT: usize = 16;

impl Taildir {
    /// The groups that have a path, by name.
    fn listed_paths(&self) -> impl Iterator<Item = (&String, &String)> {
        self.group_names.0.iter().filter_map(|name| self.group_paths.0.get_key_value(name))
    }

    pub(crate) fn groups(&self) -> Vec<Group> {
        let group = |(name, path): (&String, &String)| {
            let headers = self.headers.0.iter().filter_map(|(key, value)| Some((header_name(key, name)?, value)));
            Group::new(path, headers.collect()).expect("the settings were checked")
        };
        self.listed_paths().map(group).collect()
    }
}

fn header_name<'a>(key: &'a str, group: &str) -> Option<&'a str> {
    key.strip_prefix(group)?.strip_prefix('.')
}

impl Check for Taildir {
    fn check(&self, section: &mut Section) {
        let names = &self.group_names.0;
        for name in names {
            let key = format!("filegroups.{name}");
            match self.group_paths.0.get(name).map(|path| Group::new(path, Default::default())) {
                Some(Ok(_)) => {}
                Some(Err(problem)) => section.error(&key, problem, "write it like /var/log/app/.*[.]log"),
                None if self.listed_paths().next().is_none() => section.error(&key, "is required", "set it to a path"),
                None => section.warn(&key, "is not set, so the group is skipped", "set it to a path"),
            }
        }
        let unlisted_paths = self.group_paths.0.keys().filter(|name| !names.contains(name));
        let unlisted_headers =
            self.headers.0.keys().filter(|key| names.iter().all(|name| header_name(key, name).is_none()));
        for key in (unlisted_paths.map(|name| format!("filegroups.{name}")))
            .chain(unlisted_headers.map(|key| format!("headers.{key}")))
        {
            section.warn(&key, "is ignored: it names no listed group", "add the group to filegroups");
        }
        // Converted text may be three times as long, and must still fit in a batch.
        let longest = if self.charset.is_some() { 32 * MIB } else { MAX_EVENT_BYTES };
        if !(SHORTEST_LINE_LIMIT as u64..=longest as u64).contains(&self.max_line_length) {
            section.error("maxLineLength", format_args!("must be from {SHORTEST_LINE_LIMIT} to {longest}"), "");
        }
        if self.start_pattern.is_some() && self.continue_pattern.is_some() {
            section.error("multiline.continuePattern", "cannot be used with multiline.startPattern", "remove one");
        }
        if self.position_file.file_name().is_none() {
            section.error("positionFile", "must name a file", "");
        }
    }
}

impl Describe for Taildir {
    fn place(&self) -> String {
        self.listed_paths().map(|(_, path)| path.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let groups = self.listed_paths().filter_map(|(_, path)| Group::new(path, Default::default()).ok());
        let folders: std::collections::BTreeSet<_> = groups.map(|group| group.fixed_folder()).collect();
        let positions = self.position_file.parent().map(|folder| Trial::write_folder(&context.env, folder.into()));
        folders.into_iter().map(|folder| Trial::read_folder(&context.env, folder)).chain(positions).collect()
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Path { key: "positionFile", path: self.position_file.clone() }]
    }
}

#[async_trait]
impl SourceSettings for Taildir {
    fn promise(&self) -> SourcePromise {
        SourcePromise::Replays
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(Tailing::start(self.clone(), context).await?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadRotated {
    New,
    All,
    None,
}

impl Value for ReadRotated {
    const EXPECTS: &'static str = "new, all or none";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "new" => Ok(Self::New),
            "all" => Ok(Self::All),
            "none" => Ok(Self::None),
            _ => Err(String::new()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Container,
}

impl Value for Format {
    const EXPECTS: &'static str = "text or container";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "container" => Ok(Self::Container),
            _ => Err(String::new()),
        }
    }
}
