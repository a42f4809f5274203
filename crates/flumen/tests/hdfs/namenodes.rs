use crate::job::{Job, wait_for_progress};
use flumen_testkit::Hdfs;

/// Keeps the NameNode busy with creates, closes and renames.
pub const OFTEN: &[(&str, &str)] = &[("rollCount", "1000")];

#[test]
fn safe_mode_and_a_restart_only_delay() {
    let hdfs = Hdfs::options().set("dfs.heartbeat.interval", 1).start();
    let mut job = Job::on(&hdfs, "/logs", 2, OFTEN);
    job.during(|agent| {
        wait_for_progress(agent);
        hdfs.dfsadmin(&["-safemode", "enter"]);
        agent.wait_for_log("Name node is in safe mode");
        hdfs.dfsadmin(&["-safemode", "leave"]);
        wait_for_progress(agent);

        hdfs.kill("namenode");
        hdfs.restart_dead();
        wait_for_progress(agent);
    });
    job.finish(&hdfs);
}

#[test]
#[ignore = "slow: starts two NameNodes"]
fn failovers_are_followed() {
    let hdfs = Hdfs::options().ha().start();
    hdfs.haadmin(&["-failover", "nn1", "nn2"]);
    let mut job = Job::on(&hdfs, "/logs", 2, OFTEN);
    job.during(|agent| {
        wait_for_progress(agent);
        for (from, to) in [("nn2", "nn1"), ("nn1", "nn2")] {
            hdfs.haadmin(&["-failover", from, to]);
            wait_for_progress(agent);
        }
        hdfs.kill("nn2");
        hdfs.haadmin(&["-transitionToActive", "--forceactive", "nn1"]);
        wait_for_progress(agent);
    });
    job.finish(&hdfs);
}
