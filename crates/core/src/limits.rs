//! Every fixed limit on input, and the sizes that components must agree on.

use std::io::{self, Read};
use std::path::Path;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// What a source aims for when it has a backlog. Small enough to stay in a core's cache from read to write.
pub const BATCH_TARGET_BYTES: usize = 512 * KIB;
/// Going through the headers of a batch up to this size costs less than a change of threads.
pub const LIGHT_BATCH_BYTES: usize = 128 * KIB;
/// The memory that the batches lent to one sink may hold before it must finish some, on a roomy machine.
pub const SINK_WINDOW_BYTES: usize = 16 * MIB;

/// A size as messages give it, rounded down: "64 MiB".
pub fn in_units(bytes: usize) -> String {
    match bytes {
        ..KIB => format!("{bytes} bytes"),
        KIB..MIB => format!("{} KiB", bytes / KIB),
        MIB.. => format!("{} MiB", bytes / MIB),
    }
}

/// Reads a short file that a setting names. By mistake it may be a log, or a device that never ends. Blocks.
pub fn read_named_file(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    // Growing would leave copies of a secret behind.
    bytes.reserve(MAX_NAMED_FILE_BYTES.min(file.metadata()?.len() as usize) + 1);
    match file.take(MAX_NAMED_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? {
        ..=MAX_NAMED_FILE_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!("it is longer than {}", in_units(MAX_NAMED_FILE_BYTES)))),
    }
}

/// Declares limits, each of which must have its row in docs/limits.md.
macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident: $kind:ty = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: $kind = $value;)*
        pub const ALL: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

limits! {
    // Events

    /// The longest body.
    MAX_EVENT_BYTES: usize = 64 * MIB;
    /// The most headers on one event.
    MAX_HEADERS: usize = 10_000;
    /// The most that the bodies of one batch, or its headers, may unpack to. Also the longest request.
    MAX_BATCH_BYTES: usize = 128 * MIB;
    MAX_BATCH_EVENTS: usize = 4_000_000;
    /// In bytes of the file. Converted, it still fits in an event.
    MAX_SPOOLED_LINE_BYTES: usize = 16 * MIB;
    MAX_COLUMNS: usize = 65_535;

    // Connections

    /// Of one source.
    MAX_CONNECTIONS: usize = 10_000;
    /// The calls of one connection that may wait for their reply.
    MAX_OPEN_CALLS: usize = 64;
    /// The batches of one connection that may be unacknowledged.
    MAX_OPEN_BATCHES: u64 = 1024;
    MAX_AVRO_PROTOCOL_BYTES: usize = 256 * KIB;
    /// How many types a message may have once names are replaced. It also ends a type that contains itself.
    MAX_AVRO_PROTOCOL_TYPES: usize = 200;
    /// Twice what Active Directory allows a ticket.
    MAX_SASL_TOKEN_BYTES: usize = 128 * KIB;
    /// Of a request to the http source, which are not those of its events.
    MAX_HTTP_HEADERS: usize = 100;
    MAX_MONITORING_CONNECTIONS: usize = 64;
    MAX_MONITORING_HEAD_BYTES: usize = 16 * KIB;

    // Nesting

    /// In a body. Jackson's limit.
    MAX_JSON_DEPTH: usize = 1000;
    /// In a request to the http source. Gson's limit.
    MAX_HTTP_JSON_DEPTH: usize = 255;
    /// Only a record that holds itself can go deeper than its schema's JSON may.
    MAX_AVRO_DEPTH: usize = 512;
    /// Thrift's own limit.
    MAX_THRIFT_DEPTH: usize = 64;
    /// Every walk over a pattern's tree recurses.
    MAX_PATTERN_DEPTH: usize = 100;
    /// Of one search that backtracks, besides those for each byte of the text.
    MAX_PATTERN_STEPS: usize = 10_000_000;

    // Configuration, and the files that it names

    MAX_CONFIGURATION_BYTES: usize = 4 * MIB;
    /// By references. A few lines that each refer twice to the one before would otherwise fill the memory.
    MAX_INSERTED_BYTES: usize = 4 * MIB;
    MAX_REFERENCE_DEPTH: usize = 64;
    MAX_FILTER_OUTPUT_BYTES: usize = MIB;
    /// Ends a circle of includes, or of `${variables}`. Hadoop has the same limit for the latter.
    MAX_HADOOP_XML_DEPTH: usize = 20;
    /// A password, a token, a login file or Hadoop's XML.
    MAX_NAMED_FILE_BYTES: usize = 16 * MIB;
    MAX_SCHEMA_BYTES: usize = MIB;
    /// Of a type, with its namespace, which each reference to the type repeats.
    MAX_AVRO_NAME_BYTES: usize = KIB;
    MAX_LOOKUP_BYTES: u64 = 128 * MIB as u64;
    MAX_KEY_FILE_BYTES: usize = MIB;
    /// Far more than all public authorities together.
    MAX_KEY_STORE_BYTES: usize = 16 * MIB;
    /// Java's limit too. A damaged count must not keep the agent busy for minutes.
    MAX_KEY_STORE_ITERATIONS: i32 = 5_000_000;

    // What destinations take

    /// On Linux, and by default in HDFS.
    MAX_FILE_NAME_BYTES: usize = 255;
    /// Within Linux's 4,096 bytes and HDFS's 8,000 characters.
    MAX_PATH_BYTES: usize = 4000;
    /// Within HDFS's 1,000.
    MAX_PATH_DEPTH: usize = 900;
    MAX_S3_KEY_BYTES: usize = 1024;
    MAX_ROW_KEY_BYTES: usize = i16::MAX as usize;
    /// Java's Thrift library hangs up on a longer one.
    MAX_THRIFT_SINK_FRAME_BYTES: usize = 16_384_000;

    // Servers' replies

    /// From an avro or thrift source.
    MAX_RPC_REPLY_BYTES: usize = MIB;
    /// A longer one is not worth reading in order to keep the connection.
    MAX_HTTP_REPLY_BYTES: usize = MIB;
    MAX_HTTP_REDIRECTS: usize = 5;
    MAX_KAFKA_REPLY_BYTES: usize = MAX_BATCH_BYTES + MIB;
    /// A refusal comes with a stack trace for each row.
    MAX_HBASE_REPLY_BYTES: usize = 256 * MIB;
    MAX_PULSAR_REPLY_BYTES: usize = MIB;
    MAX_PULSAR_PARTITIONS: u32 = 100_000;
    /// A page of a listing has 1,000 entries, each with a key of up to 1,024 bytes.
    MAX_S3_REPLY_BYTES: usize = 8 * MIB;
    MAX_ZOOKEEPER_REPLY_BYTES: usize = 4 * MIB;
}
