//! An avro sink with several `hosts`.

use super::*;
use flumen_testkit::{free_port, wait_until};

fn receiver(kind: &str, port: u16) -> (Agent, Site) {
    let site = Site::new().keeping("in", &source(kind, port, ""));
    (site.flumen().start(), site)
}

/// The first of three hosts is never there.
fn sender(keys: &str, [second, third]: [u16; 2]) -> (Agent, impl Fn(&str)) {
    let (port, hosts) =
        (free_port(), format!("hosts = h1 b c; hosts.b = 127.0.0.1:{second}; hosts.c = 127.0.0.1:{third}"));
    let source = source("http", port, "handler = lines; acknowledge = delivered");
    let agent =
        Site::new().flow("out", &source, &sink("avro", free_port(), &format!("{hosts}; {keys}"))).flumen().start();
    (agent, move |line: &str| assert_eq!(request(port, "POST /", line), 200))
}

#[test]
fn failover_stays_with_a_host_until_it_goes() {
    let ports = [free_port(), free_port()];
    let [(mut second, at_second), (_third, at_third)] = ports.map(|port| receiver("avro", port));
    let (_sender, send) = sender("client.type = DEFAULT_FAILOVER; max-attempts = 3", ports);
    ["1", "2"].into_iter().for_each(&send);
    assert!(second.terminate().success());
    send("3");
    second.restart();
    send("4");
    assert_eq!([at_second.events("in", 2), at_third.events("in", 2)], [["{} 1", "{} 2"], ["{} 3", "{} 4"]]);
}

#[test]
fn load_balancing_takes_turns_and_rests_a_host_that_failed() {
    let ports = [free_port(), free_port()];
    let receivers = ports.map(|port| receiver("avro", port));
    let (sender, send) = sender("client.type = default_loadbalance; backoff = true", ports);
    (0..10).for_each(|number| send(&number.to_string()));
    assert!(receivers.iter().all(|(_, site)| site.events("in", 5).len() == 5));
    assert!(sender.metrics().get("SINK.out", "ConnectionFailedCount") < 5);
}

#[test]
fn the_client_type_thrift_makes_a_thrift_sink() {
    let (port, (lines, expected)) = (free_port(), numbered(10));
    let sender = Site::new().sending("out", &lines, &sink("avro", port, "client.type = thrift"));
    let agent = sender.flumen().start();
    wait_until("a refusal", || agent.log().contains("cannot connect"));
    let (_receiver, site) = receiver("thrift", port);
    assert_eq!(site.events("in", 10), expected);
}
