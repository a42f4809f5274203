//! examples/gateway.conf. Flume gets a Java interceptor in place of the five built-ins. Each run has its own servers.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use flumen_testkit::{Agent, Config, Gateway, Hdfs, Kafka, Report, server};

use crate::agents::{start, wait_for_count};
use crate::input::Multiset;
use crate::results::{Process, Run};
use crate::workload::{BATCH, System};

const NAME: &str = "dpi";
const RECORD_BYTES: u64 = 80;
const PERCENT_BAD: u64 = 1;
/// A file has as many records as Flume can put in one transaction.
const VALID_EACH: u64 = BATCH - BATCH * PERCENT_BAD / 100;

pub fn run(system: System, flumen: &Path, megabytes: u64) -> Run {
    let bytes = megabytes * 1_000_000;
    let [warm_up, timed] = [system.warm_up_bytes(bytes), bytes].map(|bytes| bytes.div_ceil(RECORD_BYTES * BATCH));
    let gateway = Gateway::generate(flumen, warm_up + timed, BATCH, PERCENT_BAD);
    let (kafka, hdfs) = (Kafka::options().full_jvm().start(), Hdfs::options().full_jvm().start());
    let config = gateway.config(&kafka, NAME);
    let mut agent = match system {
        System::Flumen => start(system, flumen, &config, Some(&hdfs), true),
        _ => start_flume(&gateway, config, &hdfs),
    };

    let (mut archived, mut streamed) = (Multiset::default(), Multiset::default());
    let mut valid = BufReader::new(File::open(gateway.file("valid.txt")).expect("open the records")).split(b'\n');
    let mut owed = 0;
    let mut send = |agent: &mut Agent, files: &[PathBuf]| {
        for record in valid.by_ref().take(files.len() * VALID_EACH as usize).map(|it| it.expect("read a record")) {
            archived.expect_line(&record);
            owed += 1;
            if Gateway::is_web(&record) {
                streamed.expect_line(&record);
                owed += 1;
            }
        }
        crate::settle(None);
        let (before, began) = (agent.usage(), Instant::now());
        gateway.send(files);
        wait_for_count(
            agent,
            &["SINK.hdfs1", "SINK.hdfs2", "SINK.kafka1", "SINK.kafka2"],
            "EventDrainSuccessCount",
            owed,
        );
        (began.elapsed().as_secs_f64(), Process::between("agent".into(), before, agent.usage()))
    };
    let (first, rest) = gateway.files.split_at(warm_up as usize);
    send(&mut agent, first);
    let (seconds, process) = send(&mut agent, rest);
    let status = agent.terminate();
    assert!(system.is_flume() || status.success(), "flumen ended with {status}");

    gateway.decrypt(|mut out| drop(hdfs.read_folder_as_text(&format!("/{NAME}"), &mut out)), &mut archived);
    gateway.decrypt(|mut out| kafka.read_lines(NAME, &mut out), &mut streamed);
    let check = [archived, streamed].map(|output| output.report()).into_iter().reduce(|a, b| Report {
        written: a.written + b.written,
        lost: a.lost + b.lost,
        repeated: a.repeated + b.repeated,
        torn: a.torn + b.torn,
        out_of_order: 0,
    });
    let (lines, processes) = (timed * BATCH, vec![process]);
    Run {
        system,
        lines,
        bytes: lines * RECORD_BYTES,
        seconds,
        processes,
        datanode_cpu: None,
        check,
        stored_per_line: None,
    }
}

/// Flume acknowledges on arrival, so its channels would fill, and the collector would spend its time on them. Smaller
/// ones that make the sender wait give it the flow control that flumen has from `acknowledge`.
fn start_flume(gateway: &Gateway, config: Config, hdfs: &Hdfs) -> Agent {
    let mut config = (config.without("a1.sources.r1.acknowledge").without("a1.sources.r1.interceptors"))
        .set("a1.sources.r1.interceptors", "all")
        .set("a1.sources.r1.interceptors.all.type", "GatewayInterceptor$Builder")
        .set("a1.sources.r1.interceptors.all.keyFile", gateway.key_file().display());
    // keep-alive is how long the sender may wait for room, but also how long a sink holds back its last batch.
    for channel in ["a1.channels.ch1", "a1.channels.ch2"] {
        config = config.set(&format!("{channel}.capacity"), 10 * BATCH).set(&format!("{channel}.keep-alive"), 10);
    }
    let options = Agent::flume(&config).arg("-Xmx2g").arg("-XX:+UseParallelGC").arg("-C").arg(compile(gateway));
    options.hadoop_conf(hdfs.conf_dir()).metrics(true).start()
}

/// Returns the folder of the interceptor's classes.
fn compile(gateway: &Gateway) -> PathBuf {
    let (source, classes) = (gateway.file("GatewayInterceptor.java"), gateway.file("classes"));
    fs::write(&source, include_str!("GatewayInterceptor.java")).expect("write the interceptor");
    let jars = server().args(["classpath", "flume"]).output().expect("find Flume's jars").stdout;
    let mut javac = Command::new("javac");
    // Some of Flume's jars name others that it does not ship.
    javac.args(["-proc:none", "-Xlint:all,-path", "-Werror", "-cp", String::from_utf8_lossy(&jars).trim()]);
    assert!(javac.arg("-d").arg(&classes).arg(source).status().expect("run javac").success(), "javac failed");
    classes
}
