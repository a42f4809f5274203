use crate::job::{Job, wait_for_progress};
use crate::shared_hdfs;

#[test]
fn a_stop_closes_and_renames_every_open_file() {
    let hdfs = shared_hdfs();
    let mut job = Job::on(&hdfs, "/stop", 20, &[]);
    job.deliver(6000);
    assert_eq!(job.finish(&hdfs).len(), 20);
}

#[test]
fn a_killed_agent_finishes_its_own_files_and_no_others() {
    let hdfs = shared_hdfs();
    let mut job = Job::on(&hdfs, "/kill", 3, &[("rollSize", "1500000")]);
    let mut neighbour = Job::start(&hdfs.conf_dir(), "/kill", 1, &[]);
    neighbour.deliver(10);
    let theirs = hdfs.list("/kill").remove(0).path;
    let content = hdfs.read(&theirs);

    job.during(|agent| {
        for kill in 0..6 {
            if kill % 3 != 2 {
                wait_for_progress(agent);
            }
            std::thread::sleep(std::time::Duration::from_millis(170 * kill));
            agent.restart();
        }
    });
    job.write(100);
    job.stop();

    assert!(theirs.ends_with(".tmp") && hdfs.read(&theirs) == content);
    neighbour.deliver(10);
    assert_eq!(neighbour.agent.metrics().get("SINK.k1", "EventWriteFail"), 0);
    hdfs.dfs(&["-rm", &theirs]);
    job.check(&hdfs);
}
