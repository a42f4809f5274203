use crate::job::{Job, make_folder, name_service};
use crate::shared_hdfs;

#[test]
fn a_folder_at_its_quota_neither_stops_nor_repeats_the_others() {
    let hdfs = shared_hdfs();
    make_folder(&hdfs, "/quota/0");
    hdfs.dfsadmin(&["-setSpaceQuota", "2m", "/quota/0"]);
    let mut job = Job::on(&hdfs, "/quota", 2, &[("idleTimeout", "3")]);
    job.deliver(1000);
    job.write(20_000);
    job.agent.wait_for_log("DiskSpace quota of /quota/0 is exceeded");
    job.write(1000);

    let finished_bytes = || {
        hdfs.list("/quota/1").iter().filter(|file| !file.path.ends_with(".tmp")).map(|file| file.length).sum::<u64>()
    };
    let all = 22_000 * flumen_testkit::Format::Access.line_bytes() as u64;
    flumen_testkit::wait_until("the other folder to be complete", || finished_bytes() == all);
    let files = hdfs.list("/quota/0");
    assert!(files.iter().filter(|file| file.length == 0).count() <= 1, "{files:#?}");

    hdfs.dfsadmin(&["-clrSpaceQuota", "/quota/0"]);
    job.deliver(1000);
    job.finish(&hdfs);
}

#[test]
fn a_folder_that_we_may_not_write_to_is_named_and_waited_for() {
    let hdfs = shared_hdfs();
    hdfs.dfs(&["-mkdir", "/forbidden"]);
    let mut job = Job::start(&hdfs.conf_dir(), "/forbidden", 1, &[]);
    job.write(1000);
    job.agent.wait_for_log("Permission denied: user=flume");
    hdfs.dfs(&["-chown", "flume", "/forbidden"]);
    job.deliver(1000);
    assert_eq!(job.finish(&hdfs).len(), 1);
}

#[test]
fn too_few_datanodes_give_one_warning_and_no_extra_files() {
    let hdfs = shared_hdfs();
    make_folder(&hdfs, "/replicas");
    // This site leaves the replication at its default of 3.
    let site = name_service(&[hdfs.port("namenode")]);
    let mut job = Job::start(site.path(), "/replicas", 2, &[("rollSize", "134217728")]);
    for _ in 0..5 {
        job.deliver(5000);
    }
    assert_eq!(job.finish(&hdfs).len(), 2);
    assert_eq!(job.agent.log().matches("only 1 of 3 replicas").count(), 1);
}
