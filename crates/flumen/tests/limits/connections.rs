use crate::{Flow, connect};
use flumen_core::limits::MAX_CONNECTIONS;
use flumen_testkit::AgentOptions;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io::{Read, Write};
use std::net::TcpStream;

fn say(port: u16, number: usize) -> TcpStream {
    let mut stream = connect(port);
    writeln!(stream, "{number}").unwrap();
    stream
}

fn is_answered(mut stream: &TcpStream) -> bool {
    let mut reply = [0; 3];
    stream.read_exact(&mut reply).is_ok_and(|()| &reply == b"OK\n")
}

fn assert_delivered(flow: Flow, count: usize) {
    let mut numbers = Vec::from_iter(flow.finish().lines().map(|line| line.parse::<usize>().unwrap()));
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..count));
}

/// The sink delivers meanwhile, and so has the descriptors that it needs.
fn surplus_connections_wait(options: impl FnOnce(AgentOptions) -> AgentOptions, limit: &str) {
    let flow = Flow::start("type=netcat", options);
    let streams = Vec::from_iter((0..300).map(|number| say(flow.port, number)));
    flow.agent.wait_for_log(&format!("new connections wait, as the 128 that {limit} allows are open"));
    flow.agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 128);
    assert!(streams.into_iter().all(|stream| is_answered(&stream)));
    assert!(!flow.agent.log().contains("Too many open files"));
    assert_delivered(flow, 300);
}

#[test]
fn connections_past_half_the_open_files_wait_and_lose_nothing() {
    let limit = "the limit of 256 open files (ulimit -n)";
    surplus_connections_wait(|agent| agent.wrapper(["prlimit", "--nofile=100:256"]), limit);
}

#[test]
fn connections_past_the_memory_wait_and_lose_nothing() {
    surplus_connections_wait(|agent| agent.arg("-Dflumen.memory=16MiB"), "the memory limit of 16 MiB");
}

#[test]
#[ignore = "slow"]
fn the_connection_after_the_last_is_closed_and_the_others_are_served() {
    let files = getrlimit(Resource::Nofile);
    assert!(files.maximum.is_none_or(|it| it >= 20_000), "this test needs `ulimit -Hn` to be 20000 or more");
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let flow = Flow::start("type=netcat", |agent| agent.arg("-Dflumen.memory=2GiB"));
    let mut streams = Vec::new();
    while streams.len() < MAX_CONNECTIONS {
        let more = streams.len();
        streams.extend((more..more + 500).map(|number| say(flow.port, number)));
        assert!(streams[more..].iter().all(is_answered));
    }
    assert!(!is_answered(&connect(flow.port)));
    flow.agent.wait_for_log("10000 connections are open");
    drop(streams);
    assert_delivered(flow, MAX_CONNECTIONS);
}
