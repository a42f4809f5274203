//! Every format and codec, as Hadoop's and Avro's readers see it.

use super::*;
use flumen_testkit::{Checker, Format, Hdfs, Lines, output_of, read_with_java, wait_until};
use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

/// Any line of [`Format::Access`] is one such record.
const SCHEMA: &str = r#"/* A comment. */ {"type": "record", "name": "Line", "namespace": "com.example", "fields": [
    {"name": "body", "doc": "Ünïcode", "type": {"type": "fixed", "name": "Text", "size": 199}}]}"#;

/// By the name of its folder, the keys of each sink that Flume can run with the libraries that it has.
fn formats(schema_url: &str) -> BTreeMap<String, String> {
    let bodies = "serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder; serializer.schemaURL";
    let mut formats: BTreeMap<_, _> = [
        ("sequence", "hdfs.fileType=SequenceFile"),
        ("sequence-text", "hdfs.fileType=SequenceFile; hdfs.writeFormat=Text; hdfs.codeC=default"),
        ("sequence-none", "hdfs.fileType=SequenceFile; hdfs.writeFormat=Text; hdfs.codeC=None"),
        ("avro-gzip", "hdfs.fileType=CompressedStream; hdfs.codeC=gzip; serializer=avro_event"),
        ("avro-bodies", &format!("{bodies}={schema_url}; serializer.compressionCodec=snappy")),
    ]
    .map(|(name, keys)| (name.to_owned(), keys.to_owned()))
    .into();
    for codec in ["gzip", "bzip2", "deflate", "snappy", "lz4"] {
        formats.insert(codec.into(), format!("hdfs.fileType=CompressedStream; hdfs.codeC={codec}"));
        formats.insert(format!("sequence-{codec}"), format!("hdfs.fileType=SequenceFile; hdfs.codeC={codec}"));
    }
    for codec in ["null", "deflate", "snappy", "bzip2", "xz"] {
        let keys = format!("serializer=avro_event; serializer.compressionCodec={codec}");
        formats.insert(format!("avro-{codec}"), keys + "; serializer.syncIntervalBytes=100000");
    }
    formats
}

#[test]
fn readers_see_what_they_see_in_flumes_files_and_gzip_is_no_larger() {
    let dir = tempfile::tempdir().unwrap();
    let (out, schema) = (dir.path().join("out"), dir.path().join("line.avsc"));
    fs::write(&schema, SCHEMA).unwrap();
    // Flume closes a full file at the next event.
    Lines::new(Format::Access, 0).append_to(dir.path().join("a.log"), 2001);
    let mut formats = formats(&format!("file://{}", schema.display()));
    formats.insert(
        "headers".into(),
        "hdfs.fileType=CompressedStream; hdfs.codeC=default; serializer=header_and_text".into(),
    );
    let sink = |(name, keys)| format!("hdfs.path=OUT/{name}; hdfs.rollCount=2000; hdfs.batchSize=1000; {keys}");
    let sinks: Vec<_> = formats.iter().map(sink).collect();

    for (agent, name) in [(Agent::flume as fn(&str) -> _, "flume"), (flumen, "flumen")] {
        let out = out.join(name);
        let mut agent = agent(&config(dir.path(), &[("a", "timestamp=1700000000123")], &sinks, &out)).start();
        wait_until("second files", || formats.keys().all(|name| data_files(&out.join(name)).count() == 2));
        agent.terminate();
        formats.keys().for_each(|name| fs::remove_file(data_files(&out.join(name)).last().unwrap()).unwrap());
    }

    let read = read_with_java(&out.to_string_lossy(), dir.path());
    for name in formats.keys() {
        let [theirs, ours] = ["flume", "flumen"].map(|agent| {
            let file = data_files(&out.join(agent).join(name)).next().unwrap();
            let [text, details] = ["text", "details"].map(|kind| text_under(read.join(kind).join(agent).join(name)));
            let ending = file.to_string_lossy().rsplit_once("FlumeData.").unwrap().1[13..].to_owned();
            (text, details, ending, fs::metadata(file).unwrap().len())
        });
        assert!(ours.0 == theirs.0 && ours.0.lines().count() == 2000, "the text of {name}");
        assert!(ours.1 == theirs.1, "the details of {name}: {:.300}\nFlume: {:.300}", ours.1, theirs.1);
        assert_eq!(ours.2, theirs.2, "the extension of {name}");
        let percent = if name == "gzip" { 100 } else { 110 };
        assert!(ours.3 * 100 <= theirs.3 * percent, "{name} takes {} bytes, and Flume's {}", ours.3, theirs.3);
    }
}

#[test]
fn after_kills_every_file_in_hdfs_is_whole_and_each_line_is_there_once() {
    let (dir, hdfs) = (tempfile::tempdir().unwrap(), Hdfs::start());
    let (input, out, schema) = (dir.path().join("a.log"), dir.path().join("out"), dir.path().join("line.avsc"));
    // Long enough for several packets.
    fs::write(&schema, " ".repeat(200_000) + SCHEMA).unwrap();
    hdfs.dfs(&["-put", &schema.to_string_lossy(), "/line.avsc"]);
    let mut formats = formats("hdfs:///line.avsc");
    formats.insert("avro-zstd".into(), "serializer=avro_event; serializer.compressionCodec=zstandard".into());
    for codec in ["zstd", "lzop"] {
        formats.insert(codec.into(), format!("hdfs.fileType=CompressedStream; hdfs.codeC={codec}"));
    }
    let mut sinks: Vec<_> = formats.iter().map(|(name, keys)| format!("hdfs.path=/logs/{name}; {keys}")).collect();
    sinks.push("sink.directory=OUT/avro; sink.serializer=avro_event; sink.serializer.compressionCodec=deflate".into());
    sinks.push("sink.directory=OUT/plain".into());

    let (mut lines, mut random) = (Lines::new(Format::Access, 0), fastrand::Rng::with_seed(1));
    let mut agent = flumen(&config(dir.path(), &[("a", "")], &sinks, &out)).hadoop_conf(hdfs.conf_dir()).start();
    for _ in 0..3 {
        lines.append_to(&input, 1000);
        (0..sinks.len()).for_each(|n| agent.wait_for_metric(&format!("SINK.k{n}"), "EventDrainSuccessCount", 1));
        lines.append_to(&input, 3000);
        std::thread::sleep(Duration::from_millis(random.u64(100..1000)));
        agent.restart();
    }
    lines.append_to(&input, 1000);
    let last_line = fs::read_to_string(&input).unwrap().lines().last().unwrap().to_owned();
    wait_until("the last line", || text_under(out.join("plain")).contains(&last_line));
    for n in 0..sinks.len() {
        wait_until("recovery", || agent.metrics().get(&format!("SINK.k{n}"), "OpenFileCount") <= 1);
    }
    assert!(agent.terminate().success());
    assert!(agent.log().lines().any(|line| line.contains("recovered /logs/lzop/")));

    hdfs.dfs(&["-put", &out.join("avro").to_string_lossy(), "/logs/avro-file-roll"]);
    let read = read_with_java(&format!("{}/logs", hdfs.url()), dir.path()).join("text");
    assert!(!has_file_in_use(&read));
    let check = |name: &str, text: &[u8]| {
        let mut checker = Checker::new(Format::Access);
        std::io::Write::write_all(&mut checker, text).unwrap();
        println!("checking {name}");
        checker.report([&lines]).assert_exact();
    };
    for name in formats.keys().map(String::as_str).chain(["avro-file-roll"]) {
        match name {
            "zstd" | "lzop" => {
                check(name, &output_of(Command::new(name).arg("-dc").args(files_under(read.join(name)))))
            }
            _ => check(name, text_under(read.join(name)).as_bytes()),
        }
    }

    hdfs.dfs(&["-get", "/logs/gzip", &out.to_string_lossy()]);
    output_of(Command::new("gzip").arg("-t").args(data_files(&out.join("gzip"))));
    let globs = ["gzip", "bzip2", "deflate", "snappy", "lz4", "sequence-text"].map(|name| format!("/logs/{name}/*"));
    let shown = String::from_utf8(output_of(hdfs.command("dfs").arg("-text").args(&globs))).unwrap();
    let bodies: String = shown.split_inclusive('\n').filter_map(|line| line.rsplit('\t').next()).collect();
    assert!(bodies == fs::read_to_string(&input).unwrap().repeat(globs.len()));
}

#[test]
fn fifty_kills_leave_no_local_file_that_ends_too_early() {
    let dir = tempfile::tempdir().unwrap();
    let (input, out, codecs) = (dir.path().join("a.log"), dir.path().join("out"), ["gzip", "lzop"]);
    let sink = |codec| format!("hdfs.path=OUT/{codec}; hdfs.fileType=CompressedStream; hdfs.codeC={codec}");
    let sinks = codecs.map(|codec| sink(codec) + "; hdfs.rollCount=700");
    let (mut lines, mut random) = (Lines::new(Format::Access, 0), fastrand::Rng::with_seed(1));
    let mut agent = flumen(&config(dir.path(), &[("a", "")], &sinks, &out)).start();
    for _ in 0..50 {
        lines.append_to(&input, 500);
        std::thread::sleep(Duration::from_millis(random.u64(..120)));
        agent.restart();
    }
    // Files are finished only when full, so these push every earlier line into a finished one.
    let expected = fs::read(&input).unwrap();
    lines.append_to(&input, 700);
    for codec in codecs {
        let read = || {
            let mut files = files_under(out.join(codec));
            files.retain(|file| file.extension().is_some_and(|extension| extension != "tmp"));
            output_of(Command::new(codec).arg("-dcf").args(files))
        };
        wait_until("every line", || read().len() >= expected.len());
    }
    assert!(agent.terminate().success());
    for codec in codecs {
        let text = output_of(Command::new(codec).arg("-dc").args(files_under(out.join(codec))));
        assert!(text.len() >= expected.len() && fs::read(&input).unwrap().starts_with(&text), "{codec}");
    }
}
