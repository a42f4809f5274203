//! The `hdfs` sink.

mod access;
mod format;
mod readers;

use crate::commit::{FileSink, Layout, Rolling};
use crate::path::{Calendar, InUse, Namer, Naming, Rounding, Router, Template, Unit, Zone};
use crate::serializer::{IfUsed, Serializer, SerializerKeys};
use crate::store::{FileUrl, Location, S3Keys, Stores, Uri};
use async_trait::async_trait;
use flumen_core::component::{Context, Describe, Launch, Notebook, Sink, SinkPromise, SinkSettings, Trial};
use flumen_core::settings::{Check, Commas, Lenient, Millis, Seconds, Section};
use flumen_core::{Error, Result, settings};
use flumen_formats::{WriteFormat, avro};
use flumen_kerberos::{Keytab, Principal};
use format::{CodecChoice, FileType};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

settings! {
    /// Writes events to files in HDFS, in S3 or on the local disk, in folders chosen by their time and headers.
    pub struct HdfsSink as "hdfs" | "org.apache.flume.sink.hdfs.HDFSEventSink" {
        /// The folder, with escapes such as `%Y%m%d` and `%{host}`. Without `hdfs://`, `s3a://` or `file:` it is on
        /// `fs.defaultFS` of core-site.xml, or else on the local disk.
        path: Uri = "hdfs.path",
        /// The start of each file's name. It may hold escapes and slashes.
        file_prefix: String = "hdfs.filePrefix" or "FlumeData",
        /// The end of each file's name. No dot is added. Without it, the codec's extension.
        file_suffix: Option<String> = "hdfs.fileSuffix",
        /// Stands before a file's name until it is finished.
        in_use_prefix: Option<String> = "hdfs.inUsePrefix",
        /// Stands after a file's name until it is finished.
        in_use_suffix: String = "hdfs.inUseSuffix" or ".tmp",
        /// Use no in-use suffix, whatever `hdfs.inUseSuffix` says.
        empty_in_use_suffix: bool = "hdfs.emptyInUseSuffix" or "false",
        /// Close a file this many seconds after it was opened. 0 is never.
        roll_interval: Seconds = "hdfs.rollInterval" or "30",
        /// Close a file once its events' bodies come to this many bytes. 0 is never.
        roll_size: i64 = "hdfs.rollSize" or "1024",
        /// Close a file once it holds this many events. 0 is never.
        roll_count: i64 = "hdfs.rollCount" or "10",
        /// Close a file this many seconds after its latest event. 0 is never.
        idle_timeout: Seconds = "hdfs.idleTimeout" or "0",
        /// Beyond this many, the file that was written longest ago is closed. All sinks share a quarter of the limit on open files.
        max_open_files: NonZeroU64 = "hdfs.maxOpenFiles" or "5000",
        /// Only compared with the channel's `transactionCapacity`: a write takes whatever is there.
        batch_size: NonZeroU64 = "hdfs.batchSize" or "100",
        /// A `DataStream` holds what the serializer writes, and a `CompressedStream` holds that compressed.
        file_type: FileType = "hdfs.fileType" or "SequenceFile",
        /// Compresses a CompressedStream, or the blocks of a SequenceFile.
        codec: Option<CodecChoice> = "hdfs.codeC",
        /// The class of a SequenceFile's values: `BytesWritable` or `Text`.
        write_format: IfUsed<WriteFormat> = "hdfs.writeFormat" or "Writable",
        /// `text` writes each body, and `header_and_text` puts `{name=value, ...}` and a space before it. `avro_event`
        /// writes Avro records of headers and body. The class takes bodies that are Avro data already.
        serializer: IfUsed<Serializer> = "serializer" or "text",
        /// In text, write a line feed after each event.
        append_newline: bool = "serializer.appendNewline" or "true",
        /// Compresses the blocks of an Avro file.
        avro_codec: Lenient<avro::Codec> = "serializer.compressionCodec" or "null",
        /// The most bytes in a block of an Avro file, before compression, unless it is one event.
        sync_interval: u64 = "serializer.syncIntervalBytes" or "2048000",
        /// The Avro schema of bodies whose headers give none.
        schema_url: Option<IfUsed<FileUrl>> = "serializer.schemaURL",
        /// The files and folders that the header `flume.avro.schema.url` may name, besides `schemaURL` and
        /// the cluster of `hdfs.path`.
        allowed_urls: Option<Commas<FileUrl>> = "serializer.allowedSchemaURLs",
        /// Round the time down for every escape but `%t`.
        round: bool = "hdfs.round" or "false",
        /// `second`, `minute` or `hour`.
        round_unit: String = "hdfs.roundUnit" or "second",
        /// The step to round down to: 1 to 60, or 1 to 24 for hours.
        round_value: i64 = "hdfs.roundValue" or "1",
        /// The zone that escapes show. Without it, `-Duser.timezone` or the machine's.
        time_zone: Option<Zone> = "hdfs.timeZone",
        /// Take the time from the clock when the event is written, not from its `timestamp` header.
        use_local_time: bool = "hdfs.useLocalTimeStamp" or "false",
        /// Write `_SUCCESS` into a time folder once every sender has read past its end and all its files are closed.
        /// Events that come later go to `hdfs.lateFolder`.
        mark_complete: bool = "hdfs.markComplete" or "false",
        /// The seconds by which an event's timestamp may lie before the moment when it reaches its log or source.
        mark_grace: Seconds = "hdfs.markGrace" or "60",
        /// The seconds for which a silent sender or writer holds a marker back. It is then named in the marker.
        mark_deadline: Seconds = "hdfs.markDeadline" or "3600",
        /// Takes the place of the folders before the first escape of `hdfs.path`, for late events. A relative path is
        /// below those folders.
        late_folder: String = "hdfs.lateFolder" or "_late",
        /// The milliseconds that one call to HDFS or S3 may take. 0 is an hour.
        call_timeout: Millis = "hdfs.callTimeout" or "30000",
        /// Who logs in to a cluster with Kerberos. `_HOST` stands for this machine's full name. Without it, the login
        /// of another hdfs sink of the agent, or else the user's ticket cache if the site files ask for Kerberos.
        principal: Option<Principal> = "hdfs.kerberosPrincipal",
        /// The principal's keys. It is read again for each login.
        keytab: Option<Keytab> = "hdfs.kerberosKeytab",
        /// The user to act as, who then owns the files. The cluster's `hadoop.proxyuser` rules must allow it.
        proxy_user: Option<String> = "hdfs.proxyUser",
        /// Hadoop's keys for an `s3a://` path. They come before those in core-site.xml.
        s3: S3Keys = "fs.s3a.*",
    }
    unneeded {
        "writeFormat.*" => "Writable and Text have no settings",
        "hdfs.minBlockReplicas" => "too few replicas never roll a file",
        "hdfs.closeTries" => "a file is recovered and renamed however many tries that takes",
        "hdfs.retryInterval" => "tries are at most five seconds apart",
        "hdfs.threadsPoolSize" => "calls need no threads",
        "hdfs.rollTimerPoolSize" => "timers need no threads",
        "hdfs.useRawLocalFileSystem" => "no .crc files are written",
    }
}

impl HdfsSink {
    pub(crate) fn layout(&self, launch: &Launch) -> Result<Layout, String> {
        let (format, schemas) = self.format().map_err(|mistake| mistake.1)?;
        let suffix = self.file_suffix.as_deref().unwrap_or(self.extension()).to_owned();
        let in_use = InUse {
            prefix: self.in_use_prefix.clone().unwrap_or_default(),
            suffix: if self.empty_in_use_suffix { String::new() } else { self.in_use_suffix.clone() },
        };
        let marks = in_use.prefix.len() + in_use.suffix.len();
        let calendar = self.calendar(launch);
        let limit = |value: i64| NonZeroU64::new(value.max(0) as u64);
        Ok(Layout {
            router: Router {
                template: self.folder()?.then(&format!("/{}.", self.file_prefix))?,
                time_folders: self.time_folders(&calendar)?,
                calendar,
                uses_event_time: !self.use_local_time,
                location: self.path.location.clone(),
                name_bytes: "1700000000000.0123456789ab".len() + suffix.len() + marks,
            },
            namer: Namer::new(Naming::Counter, suffix),
            in_use: (marks > 0).then_some(in_use),
            format,
            schemas,
            rolling: Rolling {
                events: limit(self.roll_count),
                body_bytes: limit(self.roll_size),
                interval: self.roll_interval.unless_zero(),
                idle: self.idle_timeout.unless_zero(),
                expects_late_events: !self.use_local_time,
            },
            max_open_files: self.max_open_files.get() as usize,
            marking: self.marking(),
        })
    }

    fn calendar(&self, launch: &Launch) -> Calendar {
        let zone = self.time_zone.clone().unwrap_or_else(|| Zone::of_machine(launch));
        let rounding = self.rounding_unit().map(|unit| Rounding { unit, step: self.round_value.clamp(1, 60) as i8 });
        Calendar { zone: zone.0, rounding }
    }

    fn serializer_keys(&self) -> SerializerKeys<'_> {
        SerializerKeys {
            key: "serializer",
            serializer: &self.serializer,
            append_newline: self.append_newline,
            codec: self.avro_codec.0,
            sync_interval: self.sync_interval,
            schema_url: &self.schema_url,
            allowed_urls: &self.allowed_urls,
        }
    }

    fn folder(&self) -> Result<Template, String> {
        Template::literal(&self.path.fixed).then(&self.path.rest)
    }

    fn rounding_unit(&self) -> Option<Unit> {
        let units = [("second", Unit::Second), ("minute", Unit::Minute), ("hour", Unit::Hour)];
        units.iter().find(|(name, _)| self.round && self.round_unit.eq_ignore_ascii_case(name)).map(|found| found.1)
    }

    fn check_names(&self, section: &mut Section) {
        for (key, text) in [("hdfs.path", &self.path.rest), ("hdfs.filePrefix", &self.file_prefix)] {
            match Template::default().then(text).map(|template| template.unknown.first().copied()) {
                Ok(None) => {}
                Ok(Some(letter)) => section.warn(key, format_args!("%{letter} is no escape, and is left out"), ""),
                Err(reason) => section.error(key, reason, ""),
            }
        }
        if let Ok(layout) = self.layout(&section.launch)
            && let Err(reason) = layout.router.stem(0, |_| Some("x"))
        {
            section.error("hdfs.path", format_args!("with hdfs.filePrefix, {reason}"), "");
        }
        let on_hdfs = self.path.location.is_hdfs();
        for (key, text, is_prefix) in [
            ("hdfs.fileSuffix", self.file_suffix.as_deref(), false),
            ("hdfs.inUseSuffix", Some(&*self.in_use_suffix), false),
            // It may name a folder for the files in use.
            ("hdfs.inUsePrefix", self.in_use_prefix.as_deref(), true),
        ] {
            let is_refused = |c: char| c.is_control() || (c == ':' && on_hdfs) || (c == '/' && !is_prefix);
            if let Some(refused) = text.and_then(|text| text.chars().find(|&c| is_refused(c))) {
                section.error(key, format_args!("cannot hold {refused:?}"), "");
            }
        }
    }

    fn check_rounding(&self, section: &mut Section) {
        match self.rounding_unit().map(|unit| if unit == Unit::Hour { 24 } else { 60 }) {
            None if self.round => section.warn("hdfs.roundUnit", "must be second, minute or hour; not rounding", ""),
            Some(most) if !(1..=most).contains(&self.round_value) => {
                section.error("hdfs.roundValue", format_args!("must be from 1 to {most}"), "");
            }
            _ => {}
        }
    }
}

impl Check for HdfsSink {
    fn check(&self, section: &mut Section) {
        self.check_format(section);
        self.check_names(section);
        self.check_rounding(section);
        self.check_login(section);
        self.check_readers(section);
        self.s3.check(&self.path.location, section);
        for (key, limit) in [("hdfs.rollCount", "10 events"), ("hdfs.rollSize", "1,024 bytes")] {
            if !section.is_set(key) {
                let message = format!("is not set, so files are tiny: each is closed at {limit}");
                section.warn(key, message, "set it higher, or to 0 for no limit");
            }
        }
    }
}

impl Describe for HdfsSink {
    fn place(&self) -> String {
        let Uri { location, fixed, rest } = &self.path;
        let path = if rest.is_empty() && fixed != "/" { fixed.trim_end_matches('/') } else { fixed };
        match location {
            Location::Local => format!("{path}{rest} on the local disk"),
            Location::Hdfs(_) | Location::S3(_) => format!("{location}{path}{rest}"),
        }
    }

    fn batch_size(&self) -> Option<(&'static str, u64)> {
        Some(("hdfs.batchSize", self.batch_size.get()))
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        vec![self.trial(context)]
    }
}

#[async_trait]
impl SinkSettings for HdfsSink {
    fn promise(&self) -> SinkPromise {
        SinkPromise::ExactlyOnce
    }

    /// Only the batches of objects that are being published can be in doubt.
    fn doubt_timeout(&self) -> Duration {
        Duration::from_secs(300)
    }

    async fn start(&self, context: Context, notebook: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        self.keytab.iter().try_for_each(Keytab::check)?;
        let mut layout = self.layout(&context.launch).map_err(Error::retry)?;
        layout.router.template.look_up_host(&context.env).await?;
        if let Some(folders) = &mut layout.router.time_folders {
            folders.template.look_up_host(&context.env).await?;
        }
        let call_timeout = self.call_timeout.unless_zero().unwrap_or(Duration::from_secs(3600));
        let stores = Stores::new(context.clone(), self.path.folder(), call_timeout);
        Ok(Box::new(FileSink::new(layout, &context, notebook, stores.used_by(self.identity(), self.s3.clone()))?))
    }
}
