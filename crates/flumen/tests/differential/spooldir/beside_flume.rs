//! The same files through both, and each going on where the other stopped.

use super::{flows, names_under, put};
use crate::lines::{Event, Flows, bodies};
use flumen_testkit::{Agent, AgentOptions, Config, read_folder, server, wait_for, wait_until};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// Avro files that Java wrote, by name.
static AVRO: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential/spooldir/WriteAvro.java");
    assert!(server().args(["java", "flume", program]).arg(folder.path()).status().unwrap().success());
    names_under(folder.path())
        .into_iter()
        .map(|name| (name.clone(), fs::read(folder.path().join(name)).unwrap()))
        .collect()
});

const SOURCES: &[(&str, &str)] = &[
    ("plain", "fileHeader = true; basenameHeader = true"),
    ("young", "consumeOrder = YOUNGEST; fileSuffix = .done; basenameHeader = true; basenameHeaderKey = name"),
    (
        "picked",
        r"includePattern = .*\\.log; ignorePattern = old.*; deletePolicy = immediate; fileHeader = true; fileHeaderKey = path",
    ),
    ("deep", "recursiveDirectorySearch = true; ignorePattern = old.*; trackingPolicy = tracker_dir; fileHeader = true"),
    ("gbk", "inputCharset = GBK; decodeErrorPolicy = ignore"),
    ("wide", "inputCharset = UTF-16; deserializer.outputCharset = UTF-16"),
    ("latin", "inputCharset = ISO-8859-1; deserializer.outputCharset = ISO-8859-1"),
    ("ascii", "inputCharset = US-ASCII; decodeErrorPolicy = REPLACE; deserializer.outputCharset = GBK"),
    ("replace", "decodeErrorPolicy = REPLACE"),
    ("hash", "deserializer = avro"),
    (
        "literal",
        "deserializer = org.apache.flume.serialization.AvroEventDeserializer$Builder; deserializer.schemaType = literal",
    ),
    ("faults", "deserializer.maxLineLength = 5"),
];

fn fill(root: &Path) {
    for source in ["plain", "young", "picked", "deep"] {
        let files = ["b.log", "a.log", "c.txt", "old.log", ".hidden.log", "in/d.log", "older/e.log", ".in/f.log"];
        for (name, second) in files.into_iter().zip([2, 2, 1, 3, 4, 5, 6, 7]) {
            put(root.join(source).join(name), second, format!("{name}\r\n\n\u{4e2d}\u{1f600}\nunended"));
        }
    }
    put(root.join("plain/sent.COMPLETED"), 1, "sent\n");
    put(root.join("deep/marked"), 1, "marked\n");
    put(root.join("deep/.flumespool/marked.COMPLETED"), 2, "");
    put(root.join("gbk/a"), 1, b"\xd6\xd0\xce\xc4\na\xff\xd6\xd0\n");
    let wide = "\u{feff}\u{10a}\u{a00}\u{1f600}\n\nb\n".encode_utf16().flat_map(u16::to_le_bytes);
    put(root.join("wide/a"), 1, Vec::from_iter(wide));
    put(root.join("latin/a"), 1, Vec::from_iter((0..=255).rev()));
    put(root.join("ascii/a"), 1, b"a\x80\xe9b\n");
    put(root.join("replace/a"), 1, b"a\xffb\xe4\xb8c\nd\n");
    AVRO.iter()
        .filter(|(name, _)| *name != "long")
        .for_each(|(name, bytes)| put(root.join("hash").join(name), 1, bytes));
    put(root.join("literal/a"), 1, &AVRO["snappy"]);
    put(root.join("faults/a"), 1, "");
    put(root.join("faults/b"), 2, "abcdefghij\n\u{feff}x\n");
    put(root.join("faults/c"), 3, "\u{feff}y\n");
}

struct Outcome {
    events: BTreeMap<&'static str, Vec<Event>>,
    /// Of the sinks whose bodies are not text.
    bytes: [Vec<u8>; 5],
    names: Vec<String>,
    counts: Vec<[u64; 2]>,
}

fn run(agent: impl Fn(&Flows) -> AgentOptions, invented_events: u64) -> Outcome {
    let root = tempfile::tempdir().unwrap();
    let mut flows = flows(root.path(), SOURCES);
    // Flume repeats Avro records when it finds its channel full.
    flows.config = flows.config.set("a1.channels.hash.capacity", 5000).set("a1.channels.literal.capacity", 5000);
    fill(root.path());
    let mut agent = agent(&flows).start();
    for ((name, _), count) in SOURCES.iter().zip([16, 16, 8, 16, 2, 3, 2, 1, 2, 2500, 500, 4 + invented_events]) {
        agent.wait_for_metric(&format!("SINK.{name}"), "EventDrainSuccessCount", count);
    }
    let counts = |(name, _): &(_, _)| {
        let component = format!("SOURCE.{name}");
        agent.wait_for_metric(&component, "AppendBatchAcceptedCount", 1);
        ["EventReceivedCount", "EventAcceptedCount"].map(|counter| agent.metrics().get(&component, counter))
    };
    let counts = SOURCES.iter().map(counts).collect();
    agent.terminate();

    let events = |name| {
        let mut events = flows.events(name);
        let values = events.iter_mut().flat_map(|event| event.headers.values_mut());
        values.for_each(|value| *value = value.replace(root.path().to_str().unwrap(), ""));
        (name, events)
    };
    let bytes = ["wide", "latin", "ascii", "hash", "literal"].map(|name| {
        let mut bytes = Vec::new();
        read_folder(flows.dir.path().join(name), &mut bytes);
        bytes
    });
    Outcome { events: SOURCES.iter().map(|it| events(it.0)).collect(), bytes, names: names_under(root.path()), counts }
}

#[test]
fn bodies_headers_names_and_counts_are_flumes() {
    let [mut flume, mut flumen] =
        [run(|flows| Agent::flume(&flows.config).arg("-Dfile.encoding=UTF-8").metrics(true), 2), run(Flows::flumen, 0)];
    let faults =
        [&mut flume, &mut flumen].map(|outcome| (outcome.events.remove("faults").unwrap(), outcome.counts.pop()));
    assert_eq!(bodies(&faults[0].0), ["", "abcde", "fghij", "", "\u{feff}x", "\u{feff}y"]);
    assert_eq!(bodies(&faults[1].0), ["abcde", "fghij", "\u{feff}x", "y"]);

    for (name, events) in &flume.events {
        assert_eq!(&flumen.events[name], events, "{name}");
    }
    assert!(flume.bytes.iter().all(|bytes| !bytes.is_empty()) && flumen.bytes == flume.bytes);
    assert_eq!((flumen.names, flumen.counts), (flume.names, flume.counts));
}

/// Without sinks, so that each source stops in the middle of its file.
fn stalled(flows: &Flows, names: &[&str], channel: impl Fn(Config, &str) -> Config) -> Config {
    names.iter().fold(flows.config.clone().without("a1.sinks"), |config, name| channel(config, name))
}

#[test]
fn each_goes_on_where_the_other_stopped() {
    const SOURCES: [(&str, &str); 2] = [("lines", "trackingPolicy = tracker_dir"), ("avro", "deserializer = AVRO")];
    let (root, names) = (tempfile::tempdir().unwrap(), SOURCES.map(|(name, _)| name));
    let flows = flows(root.path(), &SOURCES);
    put(root.path().join("lines/a"), 1, String::from_iter((0..50).map(|_| "done\n")));
    put(root.path().join("lines/b"), 2, String::from_iter((0..20_000).map(|number| format!("é{number:060}\n"))));
    put(root.path().join("avro/b"), 2, &AVRO["long"]);
    let accepted = |agent: &Agent, name| agent.metrics().get(&format!("CHANNEL.{name}"), "EventPutSuccessCount");

    let with_room = |config: Config, name: &str| config.set(&format!("a1.channels.{name}.capacity"), 250);
    let mut flume = Agent::flume(&stalled(&flows, &names, with_room)).metrics(true).start();
    wait_until("Flume to fill its channels", || names.map(|name| accepted(&flume, name)) == [250, 200]);
    wait_until("Flume to be refused", || flume.log().matches("The channel is full").count() >= 2);
    // A source with a full channel takes 10 s to stop, and leaves the same tracker.
    flume.kill();

    let on_disk = |config: Config, name: &str| {
        let (key, folder) = (|key| format!("a1.channels.{name}.{key}"), flows.dir.path().join("channels").join(name));
        let config = config.set(&key("type"), "file").set(&key("capacity"), 100).set(&key("transactionCapacity"), 100);
        config.set(&key("checkpointDir"), folder.display()).set(&key("dataDirs"), folder.join("data").display())
    };
    let config = stalled(&flows, &names, on_disk);
    let mut flumen = Agent::flumen(env!("CARGO_BIN_EXE_flumen"), &config).start();
    let counts = names.map(|name| wait_for("a batch", || Some(accepted(&flumen, name) as usize).filter(|&it| it > 0)));
    assert!(flumen.terminate().success());

    let _flume = Agent::flume(&flows.config).start();
    // Flume had read 200 of each. In an Avro file, it knows only that the sixth block of 33 records has ended.
    for ((name, first), count) in names.into_iter().zip([200, 198]).zip(counts) {
        assert!(first + count < 20_000, "flumen stopped in the middle");
        let events = flows.wait_for(name, 20_000 - first - count);
        let numbers = events.iter().map(|event| event.body[event.body.len() - 60..].parse::<usize>().unwrap());
        assert!(numbers.eq(first + count..20_000), "{name}: after {count} of flumen's came {:?}", events[0]);
    }
}
