//! What only the real kernel shows: writers, kills, and very many files.

use super::{flows, names_under, put};
use crate::lines::bodies;
use flumen_testkit::{Checker, Format, Lines, read_folder, wait_until};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

#[test]
fn a_file_waits_while_it_is_open_for_writing_and_a_pipe_is_never_read() {
    let root = tempfile::tempdir().unwrap();
    let (flows, folder) = (flows(root.path(), &[("r", "stableTime = 0")]), root.path().join("r"));
    let mut writer = File::create(folder.join("open")).unwrap();
    writer.write_all(b"half").unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("pipe"), rustix::fs::Mode::RWXU).unwrap();
    put(folder.join(".whole"), 1 << 32, "whole\n");
    std::fs::rename(folder.join(".whole"), folder.join("whole")).unwrap();
    let _agent = flows.flumen().start();
    wait_until("the whole file", || folder.join("whole.COMPLETED").exists());
    writer.write_all(b" and half\n").unwrap();
    drop(writer);
    assert_eq!(bodies(&flows.wait_for("r", 2)), ["whole", "half and half"]);
}

#[test]
#[ignore = "slow: needs root"]
fn a_file_waits_for_a_writer_whom_the_agent_may_not_look_at() {
    let root = tempfile::tempdir().unwrap();
    let (flows, folder) = (flows(root.path(), &[("r", "stableTime = 0")]), root.path().join("r"));
    let _agent = flows.flumen().wrapper(["setpriv", "--bounding-set=-lease,-sys_ptrace"]).start();
    put(folder.join("first"), 1, "first\n");
    wait_until("the first file", || folder.join("first.COMPLETED").exists());
    let mut writer = File::create(folder.join("open")).unwrap();
    std::os::unix::fs::fchown(&writer, Some(65534), None).unwrap();
    writer.write_all(b"half").unwrap();
    put(folder.join("whole"), 1 << 32, "whole\n");
    wait_until("the whole file", || folder.join("whole.COMPLETED").exists());
    writer.write_all(b" and half\n").unwrap();
    drop(writer);
    assert_eq!(bodies(&flows.wait_for("r", 3)), ["first", "whole", "half and half"]);
}

#[test]
fn avro_files_with_zstandard_that_a_sink_wrote_are_read() {
    let root = tempfile::tempdir().unwrap();
    let mut flows = flows(root.path(), &[("text", "stableTime = 0"), ("avro", "deserializer = AVRO; stableTime = 0")]);
    flows.config = (flows.config.set("a1.sinks.text.sink.directory", root.path().join("avro").display()))
        .set("a1.sinks.text.sink.rollInterval", 1)
        .set("a1.sinks.text.sink.serializer", "avro_event")
        .set("a1.sinks.text.sink.serializer.compressionCodec", "zstandard");
    put(root.path().join("text/a"), 1, "one\ntwo\n");
    let _agent = flows.flumen().start();
    assert_eq!(bodies(&flows.wait_for("avro", 2)), ["\0\x06one", "\0\x06two"]);
}

/// Kills the agent so often while it sends so many files.
fn send_files(files: u64, lines_of: impl Fn(u64) -> u64, kills: u64) {
    let (root, mut lines) = (tempfile::tempdir().unwrap(), Lines::new(Format::Access, 0));
    let mut flows = flows(root.path(), &[("r", "stableTime = 0; basenameHeader = true")]);
    flows.config = flows.config.without("a1.sinks.r.sink.serializer");
    let mut add = |number| put(root.path().join(format!("r/{number}")), number, lines.take(lines_of(number)));
    let (mut numbers, share) = (0..files, (files / (kills + 1)) as usize);
    numbers.by_ref().take(share).for_each(&mut add);
    let (mut agent, mut rng) = (flows.flumen().start(), fastrand::Rng::with_seed(1));
    for _ in 0..kills {
        std::thread::sleep(Duration::from_millis(rng.u64(..250)));
        agent.kill();
        numbers.by_ref().take(share).for_each(&mut add);
        agent.restart();
    }
    let is_completed = |folder: &Path| names_under(folder).iter().all(|name| name.ends_with(".COMPLETED"));
    wait_until("the last file", || root.path().join(format!("r/{}.COMPLETED", files - 1)).exists());
    assert!(agent.terminate().success() && is_completed(root.path()));
    let mut checker = Checker::new(Format::Access);
    read_folder(flows.dir.path().join("r"), &mut checker);
    checker.report([&lines]).assert_exact();
}

#[test]
fn every_line_arrives_once_and_in_order_through_kills() {
    send_files(1300, |number| if number % 100 == 0 { 8000 } else { 3 }, 12);
}

#[test]
#[ignore = "slow: 100,000 files"]
fn a_hundred_thousand_small_files_all_arrive() {
    send_files(100_000, |_| 2, 0);
}
