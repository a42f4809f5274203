use super::*;
use flumen_testkit::{Checker, Format, Lines, wait_until};
use std::time::Duration;

#[test]
fn kills_leave_each_line_once_in_order_and_no_file_in_use() {
    let dir = tempfile::tempdir().unwrap();
    let (input, out) = (dir.path().join("a.log"), dir.path().join("out"));
    let sinks = [
        "hdfs.path=file://OUT/renamed; hdfs.rollSize=300000",
        "hdfs.path=OUT/in-place; hdfs.rollCount=1500; hdfs.emptyInUseSuffix=true",
        "sink.directory=OUT/file-roll; sink.rollInterval=1",
    ];
    let (mut lines, mut random) = (Lines::new(Format::Access, 0), fastrand::Rng::with_seed(1));
    let mut agent = flumen(&config(dir.path(), &[("a", "")], &sinks, &out)).start();
    for _ in 0..12 {
        for _ in 0..2 {
            lines.append_to(&input, 2000);
            std::thread::sleep(Duration::from_millis(random.u64(..400)));
        }
        agent.restart();
    }
    lines.append_to(&input, 1);
    let last_line = fs::read_to_string(&input).unwrap().lines().last().unwrap().to_owned();
    let folders = ["renamed", "in-place", "file-roll"].map(|name| out.join(name));
    for folder in &folders {
        let has_last_line = |file| fs::read_to_string(file).is_ok_and(|text| text.contains(&last_line));
        wait_until("the last line", || files_under(folder).into_iter().any(has_last_line));
    }
    assert!(agent.terminate().success());

    assert!(!has_file_in_use(&out));
    for folder in folders {
        let mut checker = Checker::new(Format::Access);
        read_folder(folder, &mut checker);
        checker.report([&lines]).assert_exact();
    }
}

#[test]
fn a_restart_finishes_our_files_where_the_old_configuration_put_them_and_no_others() {
    let dir = tempfile::tempdir().unwrap();
    let out = dir.path().join("out");
    fs::write(dir.path().join("a.log"), "line\n").unwrap();
    let config = |sink: &str| config(dir.path(), &[("a", "")], &[sink], &out);
    let mut agent = flumen(&config("hdfs.path=OUT/old")).start();
    agent.wait_for_metric("SINK.k0", "EventDrainSuccessCount", 1);
    agent.kill();

    let ours = files_under(&out).pop().unwrap();
    fs::write(&ours, "line\na torn ta").unwrap();
    let theirs = out.join("old/FlumeData.1.tmp");
    fs::write(&theirs, "theirs\n").unwrap();
    fs::write(agent.config_file(), config("hdfs.path=OUT/new")).unwrap();
    agent.restart();
    assert!(agent.terminate().success());

    assert_eq!(files_under(&out), [theirs, ours.with_extension("").with_extension("")]);
    assert_eq!(text_under(&out), "theirs\nline\n");
}
