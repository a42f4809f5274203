//! The kit against the servers alone, so that a fault in it is not taken for one in flumen.

use flumen_testkit::{Agent, Checker, Format, Hdfs, Lines, wait_until};

#[test]
fn what_flume_writes_to_hdfs_is_read_back_after_a_datanode_restart() {
    let hdfs = Hdfs::start();
    let dir = tempfile::tempdir().unwrap();
    let mut lines = Lines::new(Format::Access, 0);
    lines.append_to(dir.path().join("app.log"), 1200);
    let config = format!(
        "a1.sources = r1
         a1.channels = c1
         a1.sinks = k1
         a1.sources.r1.type = TAILDIR
         a1.sources.r1.positionFile = {dir}/positions.json
         a1.sources.r1.filegroups = f1
         a1.sources.r1.filegroups.f1 = {dir}/app.log
         a1.sources.r1.channels = c1
         a1.channels.c1.type = memory
         a1.channels.c1.capacity = 2000
         a1.sinks.k1.type = hdfs
         a1.sinks.k1.hdfs.path = /logs
         a1.sinks.k1.hdfs.fileType = DataStream
         a1.sinks.k1.hdfs.rollSize = 0
         a1.sinks.k1.hdfs.idleTimeout = 5
         a1.sinks.k1.hdfs.rollCount = 500
         a1.sinks.k1.channel = c1",
        dir = dir.path().display()
    );
    let mut flume = Agent::flume(&config).hadoop_conf(hdfs.conf_dir()).start();
    wait_until("the last file to be closed", || flume.log().matches("Renaming ").count() == 3);
    assert!(flume.usage().peak_rss > 0);
    flume.terminate();

    hdfs.kill("datanode1");
    hdfs.restart_dead();
    let mut checker = Checker::new(Format::Access);
    assert_eq!(hdfs.read_folder("/logs", &mut checker).len(), 3);
    checker.report([&lines]).assert_exact();
}
