//! The two commonest pipelines with Kafka. Each run has a broker of its own.

use std::fs;
use std::path::Path;
use std::time::Instant;

use flumen_testkit::{Agent, Config, Format, Hdfs, Kafka};
use tempfile::TempDir;

use crate::agents::{HDFS_OUTPUT, start, wait_for_count};
use crate::input::{Files, Input};
use crate::results::{Process, Run};
use crate::workload::System;

const TOPIC: &str = "logs";
const PARTITIONS: u32 = 3;

/// Kafka source, file channel, and gzip on HDFS.
pub fn onto_hdfs(system: System, flumen: &Path, megabytes: u64) -> Run {
    let (kafka, dir, input) = prepare(system, megabytes);
    let hdfs = Hdfs::options().full_jvm().start();
    let config = Config::kafka_to_hdfs(dir.path(), &kafka, TOPIC)
        .set("a1.sources.r1.batchSize", 5000)
        .set("a1.sources.r1.maxBackoffSleep", 100)
        .set("a1.sources.r1.kafka.consumer.session.timeout.ms", 1_200_000)
        .set("a1.sources.r1.kafka.consumer.max.poll.interval.ms", 1_200_000);
    let mut agent = start(system, flumen, &config, Some(&hdfs), true);
    // The agent is frozen meanwhile, so that it finds a backlog and shares no core with the producer.
    let feed = |agent: &mut Agent, files: &Files| {
        agent.freeze();
        for path in &files.paths {
            kafka.produce_lines(TOPIC, PARTITIONS, &fs::read(path).expect("read the input"));
        }
        crate::settle(None);
        agent.thaw();
    };
    let run = measure(system, &mut agent, &input, ("SINK.k1", "EventDrainSuccessCount"), feed);
    let mut stored = 0;
    let check = input.check(|mut out| {
        stored = hdfs.read_folder_as_text(HDFS_OUTPUT, &mut out).iter().map(|file| file.length).sum();
    });
    Run { check: Some(check), stored_per_line: Some(stored as f64 / check.written as f64), ..run }
}

/// taildir and a Kafka channel of bare bodies.
pub fn from_taildir(system: System, flumen: &Path, megabytes: u64) -> Run {
    let (kafka, dir, input) = prepare(system, megabytes);
    let config = Config::taildir_to_kafka(dir.path(), &kafka, TOPIC)
        .set("a1.sources.r1.batchSize", 1000)
        .set("a1.sources.r1.maxBackoffSleep", 100);
    let mut agent = start(system, flumen, &config, None, true);
    let feed = |_: &mut Agent, files: &Files| {
        crate::settle(None);
        files.link_into(&[Config::logs_dir(dir.path())]);
    };
    let run = measure(system, &mut agent, &input, ("CHANNEL.c1", "EventPutSuccessCount"), feed);
    Run { check: Some(input.check(|mut out| kafka.read_lines(TOPIC, &mut out))), ..run }
}

fn prepare(system: System, megabytes: u64) -> (Kafka, TempDir, Input) {
    let kafka = Kafka::options().full_jvm().start();
    kafka.create_topic(TOPIC, PARTITIONS);
    let bytes = megabytes * 1_000_000;
    let input = Input::warm_up(Format::Access, 1, system.warm_up_bytes(bytes)).then_generate(bytes);
    (kafka, TempDir::with_prefix("flumen-bench-").expect("create the run's folder"), input)
}

/// Runs until `counter` has counted every line, and stops the agent.
fn measure(
    system: System,
    agent: &mut Agent,
    input: &Input,
    counter: (&str, &str),
    feed: impl Fn(&mut Agent, &Files),
) -> Run {
    let (component, name) = counter;
    feed(agent, &input.warm_up);
    wait_for_count(agent, &[component], name, input.warm_up.lines);
    let before = agent.usage();
    feed(agent, &input.timed);
    let began = Instant::now();
    wait_for_count(agent, &[component], name, input.warm_up.lines + input.timed.lines);
    let (seconds, after) = (began.elapsed().as_secs_f64(), agent.usage());
    let status = agent.terminate();
    assert!(system.is_flume() || status.success(), "flumen ended with {status}");
    Run {
        system,
        lines: input.timed.lines,
        bytes: input.timed.bytes,
        seconds,
        processes: vec![Process::between("agent".into(), before, after)],
        datanode_cpu: None,
        check: None,
        stored_per_line: None,
    }
}
