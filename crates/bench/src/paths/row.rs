//! What a row of the table says. Each starts as the base row, and changes one thing.
//!
//! Keys are written short, as `k1.type = avro; k1.port = @hop`: see [`super::config`].

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::forms::Form;
use super::limit::Limit;
use super::verdict::Target;
use crate::input::{ACCESS, Text};
use crate::tally::Expect;

#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub text: Text,
    pub source: Source,
    /// In which the lines lie in the file or the topic, unless they are plain.
    pub form: Option<Form>,
    /// The topic's `compression.type`.
    pub topic_codec: &'static str,
    /// Files or connections.
    pub streams: usize,
    /// So many agents have the source, and send to one more. With none, one agent does it all.
    pub collectors: usize,
    pub collector_keys: String,
    /// The tier that is Flume whatever the system, and is not timed.
    pub flume_tier: Option<Tier>,
    /// Those of the last agent.
    pub keys: String,
    pub output: Output,
    /// What a line becomes, unless it stays as it is.
    pub expect: Option<Expect>,
    /// Whether flumen promises the order of the whole output.
    pub is_ordered: bool,
    pub timed: Timed,
    /// The most megabytes of input.
    pub most: u64,
    pub flumes: &'static [System],
    /// What Flume runs in its place, since it lacks the part: the same job without it, or with a class in Java.
    pub stand_in: Option<Box<Row>>,
    /// The name of this flow in the configurations of the other agents.
    pub peers: Option<&'static str>,
    pub limit: Option<Limit>,
    pub target: Target,
    /// Earlier rows with a tenth of the files, senders, buckets or backlog, whose CPU per event is a further target.
    pub tenth: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum System {
    Flumen,
    /// Tuned
    Flume,
    /// With flumen's configuration
    FlumeAsWritten,
    Rsyslog,
    FluentBit,
    Vector,
    /// A copy, a codec alone, or `hdfs dfs -put`
    Limit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Collectors,
    Last,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Taildir,
    Spooldir,
    Exec,
    Netcat,
    NetcatUdp,
    SyslogTcp,
    SyslogUdp,
    MultiportSyslog,
    Http,
    /// Lines as they are, in the body of a request.
    HttpText,
    Thrift,
    Avro(Events),
    /// An avro source, fed by the system's own command. That is what is timed.
    AvroClient,
    Kafka,
    Stress,
    Seq,
}

/// How lines become the events of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Events {
    Bare,
    TenHeaders,
    OneBlock,
    OneGzipFile,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// Plain text in a folder for each place, whose size shows the progress.
    Text,
    /// The same, written by a web server in the benchmark.
    Posted,
    /// Plain text in too many folders to look at.
    Buckets,
    /// For Hadoop's or Avro's reader, in a folder of this name.
    Java(&'static str),
    /// For this program, with `-dc`.
    Program(&'static str),
    /// Hadoop's chunks of LZO.
    Lzo,
    Encrypted,
    Hdfs,
    Kafka,
    /// There is only a count to check.
    Discarded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timed {
    FlatOut,
    /// The same, with the status page open and the metrics scraped.
    Watched,
    Idle,
    /// The delay until the last agent's channel has a line, at so many lines a second.
    Delay(u64),
    /// All the input is queued, and then delivered by a new process.
    Backlog,
    /// `flumen channel verify`, between the two.
    Verify,
    /// `flumen check`.
    Check,
    /// `flumen decrypt`, of the output.
    Decrypt,
}

pub const PEERS: [System; 3] = [System::Rsyslog, System::FluentBit, System::Vector];

/// The base row: one file of 200-byte lines, taildir, a memory channel and file_roll.
pub fn row(name: &str) -> Row {
    Row {
        name: name.into(),
        text: ACCESS,
        source: Source::Taildir,
        form: None,
        topic_codec: "producer",
        streams: 1,
        collectors: 0,
        collector_keys: String::new(),
        flume_tier: None,
        keys: String::new(),
        output: Output::Text,
        expect: None,
        is_ordered: true,
        timed: Timed::FlatOut,
        most: 1100,
        flumes: &[System::Flume],
        stand_in: None,
        peers: None,
        limit: Some(Limit::SyncedCopy(1)),
        target: Target::Usual,
        tenth: Vec::new(),
    }
}

impl Row {
    pub fn text(self, text: Text) -> Row {
        Row { text, ..self }
    }

    /// Input that must be encoded beforehand is kept smaller.
    pub fn source(self, source: Source) -> Row {
        let is_raw = matches!(source, Source::Spooldir | Source::Exec | Source::Netcat | Source::AvroClient);
        Row { source, ..self }.most(if is_raw { 1100 } else { 520 })
    }

    pub fn form(self, form: Form) -> Row {
        Row { form: Some(form), ..self }.most(520)
    }

    pub fn streams(self, streams: usize) -> Row {
        Row { streams, is_ordered: self.is_ordered && streams == 1, ..self }.most(520)
    }

    /// The collectors have an avro sink, and the last agent an avro source, unless the keys say otherwise.
    pub fn collectors(self, collectors: usize, keys: &str) -> Row {
        Row { collectors, collector_keys: keys.into(), is_ordered: collectors == 1, ..self }
    }

    pub fn with_flume_as(self, tier: Tier) -> Row {
        Row { flume_tier: Some(tier), ..self }.most(260)
    }

    pub fn keys(self, keys: &str) -> Row {
        Row { keys: format!("{}; {keys}", self.keys), ..self }
    }

    /// Output that is slow to read back is kept smaller.
    pub fn output(self, output: Output) -> Row {
        let is_ordered = self.is_ordered && !matches!(output, Output::Buckets | Output::Kafka);
        let is_slow = matches!(output, Output::Java(_) | Output::Kafka | Output::Encrypted);
        Row { output, is_ordered, ..self }.most(if is_slow { 260 } else { 1100 })
    }

    pub fn expect(self, expect: Expect) -> Row {
        Row { expect: Some(expect), ..self }
    }

    pub fn unordered(self) -> Row {
        Row { is_ordered: false, ..self }
    }

    pub fn timed(self, timed: Timed) -> Row {
        Row { timed, ..self }
    }

    pub fn most(self, megabytes: u64) -> Row {
        Row { most: self.most.min(megabytes), ..self }
    }

    pub fn flumes(self, flumes: &'static [System]) -> Row {
        Row { flumes, ..self }
    }

    pub fn no_flume(self) -> Row {
        self.flumes(&[])
    }

    pub fn or_for_flume(self, stand_in: Row) -> Row {
        Row { stand_in: Some(stand_in.text(self.text).into()), ..self }
    }

    pub fn peers(self, flow: &'static str) -> Row {
        Row { peers: Some(flow), ..self }
    }

    pub fn limit(self, limit: Limit) -> Row {
        Row { limit: Some(limit), ..self }
    }

    pub fn target(self, target: Target) -> Row {
        let has_limit = matches!(target, Target::Usual | Target::Faster { .. } | Target::MainJob);
        Row { target, limit: self.limit.filter(|_| has_limit), ..self }
    }

    pub fn tenfold(mut self, of: &'static str) -> Row {
        self.tenth.push(of);
        self
    }

    pub fn systems(&self) -> impl Iterator<Item = System> {
        let others = self.flumes.iter().copied().chain(PEERS.into_iter().filter(|_| self.peers.is_some()));
        [System::Flumen].into_iter().chain(others).chain(self.limit.map(|_| System::Limit))
    }

    pub fn has_java_interceptor(&self) -> bool {
        self.keys.contains("LengthInterceptor")
    }

    /// What runs in a tier while `system` is timed.
    pub fn system_of(&self, tier: Tier, system: System) -> System {
        if self.flume_tier == Some(tier) { System::Flume } else { system }
    }

    /// The lines of the smallest input. Every other is a multiple.
    pub fn unit(&self) -> u64 {
        (250_000 / self.text.line_bytes()).max(1) * self.collectors.max(1) as u64
    }
}

impl System {
    pub fn is_flume(self) -> bool {
        matches!(self, System::Flume | System::FlumeAsWritten)
    }

    pub fn name(self) -> &'static str {
        match self {
            System::Flumen => "flumen",
            System::Flume => "Flume",
            System::FlumeAsWritten => "Flume as written",
            System::Rsyslog => "rsyslog",
            System::FluentBit => "Fluent Bit",
            System::Vector => "Vector",
            System::Limit => "limit",
        }
    }
}
