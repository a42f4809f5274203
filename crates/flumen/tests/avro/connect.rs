//! `check --connect` on a collector and an aggregator.

use flumen_testkit::{Agent, Config, Trials, free_port};
use std::net::TcpListener;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

#[test]
fn connect_tries_folders_and_the_next_hop_beside_running_agents_and_leaves_nothing() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let (collector, out) = (Config::collector(dir.path(), port), dir.path().join("out"));
    let aggregator = Config::aggregator(dir.path(), port).file_roll("k1", &out);
    let run = |config: &Config| Trials::run(FLUMEN, config, |command| command.args(["--connect-timeout", "3"]));

    ["app", "out"].iter().for_each(|name| std::fs::remove_dir_all(dir.path().join(name)).unwrap());
    run(&collector).assert(&[("sources.r1", Some("No such file")), ("sinks.k1", Some("Connection refused"))]);
    run(&aggregator).assert(&[("channels.c1", None), ("sinks.k1", None)]);
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);

    std::fs::create_dir_all(Config::logs_dir(dir.path())).unwrap();
    let next = Agent::flumen(FLUMEN, &aggregator).start();
    let _running = Agent::flumen(FLUMEN, &collector).start();
    run(&collector).assert(&[("sources.r1", None), ("sinks.k1", None)]);
    run(&aggregator).assert(&[("channels.c1", None), ("sinks.k1", None)]);
    assert_eq!(next.metrics().get("CHANNEL.c1", "EventPutSuccessCount"), 0);
    assert!(!next.log().contains("WARN"), "{}", next.log());

    let in_the_way = aggregator.set("a1.sinks.k1.sink.directory", next.config_file().join("out").display());
    run(&in_the_way).assert(&[("channels.c1", None), ("sinks.k1", Some("is not a folder"))]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let to_silence = collector.set("a1.sinks.k1.port", silent.local_addr().unwrap().port());
    run(&to_silence).assert(&[("sources.r1", None), ("sinks.k1", Some("no answer in 3 s"))]);
}
