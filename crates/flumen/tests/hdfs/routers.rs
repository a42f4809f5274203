use crate::job::{Job, make_folder, name_service, wait_for_progress};
use crate::namenodes::OFTEN;
use crate::shared_hdfs;
use flumen_testkit::{Direction, Hdfs, Proxy, wait_until};
use std::time::Duration;

#[test]
#[ignore = "slow: starts a router"]
fn all_routers_are_used_until_one_is_slow() {
    let hdfs = Hdfs::options().router().start();
    make_folder(&hdfs, "/logs");
    // To the client, two ways to one router are two routers.
    let [quick, slow] = [(); 2].map(|()| Proxy::to(hdfs.port("router")));
    let site = name_service(&[slow.port(), quick.port()]);
    let mut job = Job::start(site.path(), "/logs", 2, OFTEN);
    job.during(|agent| {
        wait_until("calls to both", || quick.request_bytes().min(slow.request_bytes()) > 5000);
        slow.delay(Direction::Replies, Duration::from_secs(8));
        agent.wait_for_log(&format!("127.0.0.1:{} is slow to answer", slow.port()));
        wait_for_progress(agent);
    });
    job.deliver(1000);

    let before = slow.request_bytes();
    job.deliver(20_000);
    assert!(slow.request_bytes() < before + 1000, "the slow router got more than a probe");
    assert_eq!(job.agent.metrics().get("SINK.k1", "EventWriteFail"), 0);
    slow.heal();
    job.during(|agent| {
        agent.restart();
        wait_for_progress(agent);
    });
    job.finish(&hdfs);
}

#[test]
#[ignore = "slow: waits for calls of 16 s"]
fn a_create_that_takes_16_seconds_everywhere_succeeds() {
    let hdfs = shared_hdfs();
    make_folder(&hdfs, "/patient");
    let proxies = [(); 2].map(|()| Proxy::to(hdfs.port("namenode")));
    let site = name_service(&proxies.each_ref().map(Proxy::port));
    let mut job = Job::start(site.path(), "/patient", 1, &[]);
    proxies.iter().for_each(|proxy| proxy.delay(Direction::Replies, Duration::from_secs(16)));
    job.deliver(1000);
    assert_eq!(job.agent.metrics().get("SINK.k1", "EventWriteFail"), 0);
    proxies.iter().for_each(Proxy::heal);
    assert_eq!(job.finish(&hdfs).len(), 1);
}
