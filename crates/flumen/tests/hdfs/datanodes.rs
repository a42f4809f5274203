use crate::job::{Job, wait_for_progress};
use flumen_testkit::Hdfs;

/// With three nodes and three replicas, every block is on the node that fails. Each file has its own order of nodes.
fn survive(fail: fn(&Hdfs, &str)) {
    let hdfs = Hdfs::options().datanodes(3).start();
    let mut job = Job::on(&hdfs, "/logs", 6, &[]);
    job.during(|agent| {
        wait_for_progress(agent);
        fail(&hdfs, "datanode2");
        agent.wait_for_log("DataNode 127.0.0.1:");
        wait_for_progress(agent);
    });
    job.deliver(1000);
    job.stop();
    // Hadoop's client would wait long for a frozen node.
    if job.agent.log().contains("does not answer") {
        hdfs.kill("datanode2");
    }
    assert_eq!(job.check(&hdfs).len(), 12);
}

#[test]
fn writing_goes_on_without_a_killed_datanode() {
    survive(Hdfs::kill);
}

#[test]
#[ignore = "slow: waits until the NameNode takes the node for stale"]
fn writing_goes_on_without_a_frozen_datanode() {
    survive(Hdfs::freeze);
}

#[test]
#[ignore = "slow: restarts a DataNode"]
fn writing_goes_on_when_the_only_datanode_returns() {
    let hdfs = Hdfs::start();
    let mut job = Job::on(&hdfs, "/logs", 2, &[]);
    job.during(|agent| {
        wait_for_progress(agent);
        hdfs.kill("datanode1");
        agent.wait_for_log("is down");
        hdfs.restart_dead();
        wait_for_progress(agent);
    });
    job.finish(&hdfs);
}
