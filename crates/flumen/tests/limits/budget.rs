//! Many flows, whose senders bring several times the memory limit while the next tier is frozen.

use crate::cgroup::Cgroup;
use crate::{FLUMEN, assert_says, connect, file_roll, flow, listening, lists, post};
use flumen_core::limits::MIB;
use flumen_testkit::{Agent, AgentOptions, Checker, Format, Lines, free_port, outcome, read_folder, wait_until};
use std::io::Write;
use std::path::Path;
use std::thread::{self, JoinHandle};

const LINE_BYTES: usize = 1000;

struct Load {
    flows: usize,
    /// To each source that listens.
    senders: usize,
    bytes_per_flow: usize,
    /// What every other HTTP sender posts at once.
    large_request_bytes: usize,
}

/// Flow 0 writes local files, and must go on while all the others are stalled.
fn stall_and_recover(load: &Load, limit: usize, options: impl FnOnce(AgentOptions) -> AgentOptions) {
    let dir = tempfile::tempdir().unwrap();
    let (out, next_port) = (dir.path().join("out"), free_port());
    ["next", "local"].iter().for_each(|name| std::fs::create_dir_all(out.join(name)).unwrap());
    let next = flow(1, &listening("type=avro", next_port), "type=memory", &file_roll(&out.join("next")));
    let mut next = Agent::flumen(FLUMEN, &(lists(1..=1) + &next)).start();

    let ports = Vec::from_iter((0..=load.flows).map(|_| free_port()));
    let roomy = "type=memory capacity=100000000";
    let mut config = lists(0..=load.flows);
    config += &flow(0, &listening("type=http handler=lines", ports[0]), roomy, &file_roll(&out.join("local")));
    let mut written = Vec::new();
    for (number, &port) in ports.iter().enumerate().skip(1) {
        let source = match number % 4 {
            0 => tailing(dir.path(), number, load, &mut written),
            1 => listening("type=http handler=lines", port),
            2 => listening("type=netcat ack-every-event=false max-line-length=2000", port),
            _ => listening("type=avro", port),
        };
        let folder = dir.path().join(format!("c{number}"));
        let on_disk = format!("type=file capacity=5000 checkpointDir={0}/c dataDirs={0}/d", folder.display());
        config += &flow(number, &source, if number % 5 == 3 { &on_disk } else { roomy }, &hop(next_port));
    }
    next.freeze();
    let mut agent = options(Agent::flumen(FLUMEN, &config)).start();
    assert_says(&agent.log(), &[&format!("under the memory limit of {} MiB", limit / MIB)]);

    let (mut senders, mut collectors) = (Vec::new(), Vec::new());
    for (number, &port) in ports.iter().enumerate().skip(1) {
        match number % 4 {
            0 => {}
            1 | 2 => senders.extend((0..load.senders).map(|sender| send(number, sender, port, load))),
            _ => {
                let collector = flow(1, &tailing(dir.path(), number, load, &mut written), "type=memory", &hop(port));
                collectors.push(Agent::flumen(FLUMEN, &(lists(1..=1) + &collector)).start());
            }
        }
    }
    let mut most_held = 0;
    let mut wait_and_watch = |what: &str, condition: &dyn Fn(&Agent) -> bool| {
        wait_until(what, || {
            assert_eq!(agent.exit_status(), None, "the agent has ended");
            most_held = most_held.max(agent.usage().anonymous);
            condition(&agent)
        });
    };
    wait_and_watch("full channels", &|agent| (1..=load.flows).all(|number| is_full(agent, number)));
    let mut local = Lines::new(Format::Json, 0);
    (0..20).for_each(|_| deliver(ports[0], &local.take(500)));
    wait_and_watch("the local flow", &|agent| agent.metrics().get("SINK.k0", "EventDrainSuccessCount") == 10_000);
    written.push(local);

    next.thaw();
    let total = (load.flows * load.bytes_per_flow / LINE_BYTES) as u64;
    wait_and_watch("all events", &|_| next.metrics().get("SINK.k1", "EventDrainSuccessCount") >= total);
    written.extend(senders.into_iter().map(|sender| sender.join().unwrap()));
    assert!(agent.terminate().success() && next.terminate().success());
    assert_delivered(&out, &written);
    println!("at most {} MiB were held", most_held as usize / MIB);
    assert!(most_held < limit as u64, "{most_held} bytes were held");
}

fn assert_delivered(folder: &Path, written: &[Lines]) {
    let mut checker = Checker::new(Format::Json);
    read_folder(folder, &mut checker);
    checker.report(written).assert_exact();
}

fn hop(port: u16) -> String {
    format!("type=avro hostname=127.0.0.1 port={port}")
}

/// Writes a flow's log, and returns the keys of a source that reads it.
fn tailing(dir: &Path, number: usize, load: &Load, written: &mut Vec<Lines>) -> String {
    let (log, mut lines) = (dir.join(format!("{number}.log")), Lines::new(Format::Json, 1000 * number as u32));
    lines.append_to(&log, (load.bytes_per_flow / LINE_BYTES) as u64);
    written.push(lines);
    format!("type=taildir filegroups=f filegroups.f={0} positionFile={0}.json", log.display())
}

fn send(number: usize, sender: usize, port: u16, load: &Load) -> JoinHandle<Lines> {
    let count = (load.bytes_per_flow / load.senders / LINE_BYTES) as u64;
    let at_once = if sender.is_multiple_of(2) { 200 } else { (load.large_request_bytes / LINE_BYTES) as u64 };
    thread::spawn(move || {
        let mut lines = Lines::new(Format::Json, (1000 * number + sender) as u32);
        if number % 4 == 2 {
            connect(port).write_all(&lines.take(count)).unwrap();
        }
        while lines.count() < count {
            deliver(port, &lines.take(at_once.min(count - lines.count())));
        }
        lines
    })
}

/// Posts again for as long as the channel is full.
fn deliver(port: u16, body: &[u8]) {
    let answer = std::iter::repeat_with(|| post(port, body)).find(|answer| !answer.contains("503"));
    assert_says(&answer.unwrap(), &["200 OK"]);
}

fn is_full(agent: &Agent, number: usize) -> bool {
    let (metrics, channel) = (agent.metrics(), format!("CHANNEL.c{number}"));
    let reaches = |level, limit| metrics.find(&channel, limit).is_some_and(|it| metrics.get(&channel, level) >= it);
    reaches("ChannelWaitingBytes", "ChannelByteCapacity") || reaches("ChannelWaitingCount", "ChannelCapacity")
}

#[test]
fn stalled_flows_stay_within_the_set_limit_and_hold_up_no_other() {
    let load = Load { flows: 4, senders: 10, bytes_per_flow: 30_000_000, large_request_bytes: 3_000_000 };
    stall_and_recover(&load, 96 * MIB, |agent| agent.arg("-Dflumen.memory=96MiB"));
}

#[test]
#[ignore = "slow"]
fn in_a_cgroup_of_128_mib_six_stalled_flows_with_large_requests_lose_nothing() {
    let load = Load { flows: 6, senders: 8, bytes_per_flow: 96_000_000, large_request_bytes: 12_000_000 };
    let group = Cgroup::new(128 * MIB);
    stall_and_recover(&load, 128 * MIB, |agent| agent.wrapper(group.wrapper()));
}

#[test]
#[ignore = "slow"]
fn in_a_cgroup_of_256_mib_thirteen_stalled_flows_with_700_senders_lose_nothing() {
    let load = Load { flows: 13, senders: 100, bytes_per_flow: 40_000_000, large_request_bytes: 400_000 };
    let group = Cgroup::new(256 * MIB);
    stall_and_recover(&load, 256 * MIB, |agent| agent.wrapper(group.wrapper()));
}

#[test]
#[ignore = "slow"]
fn large_requests_to_many_stalled_flows_wait_for_memory_and_why_says_so() {
    let (ports, next_port, out) = ([(); 10].map(|()| free_port()), free_port(), tempfile::tempdir().unwrap());
    let http = |number: usize| listening("type=http handler=lines", ports[number]);
    let config =
        lists(0..10) + &String::from_iter((0..10).map(|it| flow(it, &http(it), "type=memory", &hop(next_port))));
    let mut agent = Agent::flumen(FLUMEN, &config).arg("-Dflumen.memory=96MiB").start();
    let senders = Vec::from_iter(ports.into_iter().zip(0..).map(|(port, stream)| {
        let mut lines = Lines::new(Format::Json, stream);
        thread::spawn(move || {
            deliver(port, &lines.take(12_000));
            lines
        })
    }));
    let waits = "waits for room within the memory limit of 96 MiB";
    wait_until("why to name the limit", || outcome(&mut agent.command(&["why"])).1.contains(waits));

    let next = flow(1, &listening("type=avro", next_port), "type=memory", &file_roll(out.path()));
    let mut next = Agent::flumen(FLUMEN, &(lists(1..=1) + &next)).start();
    let mut most_held = 0;
    wait_until("all events", || {
        most_held = most_held.max(agent.usage().anonymous);
        next.metrics().get("SINK.k1", "EventDrainSuccessCount") >= 120_000
    });
    assert!(agent.terminate().success() && next.terminate().success());
    assert_delivered(out.path(), &Vec::from_iter(senders.into_iter().map(|sender| sender.join().unwrap())));
    assert!(most_held < 96 * MIB as u64, "{most_held} bytes were held");
}

#[test]
fn a_reload_divides_the_memory_anew_among_channels_that_run_on() {
    let config = |count| {
        let flows = (1..=count).map(|it| flow(it, "type=netcat bind=127.0.0.1 port=0", "type=memory", "type=null"));
        lists(1..=count) + &String::from_iter(flows)
    };
    let mut agent = Agent::flumen(FLUMEN, &config(1)).arg("-Dflumen.memory=256MiB").arg("-Xmx20m").start();
    let capacity = |agent: &Agent| agent.metrics().get("CHANNEL.c1", "ChannelByteCapacity") as usize;
    assert_eq!(capacity(&agent), 64 * MIB);
    std::fs::write(agent.config_file(), config(4)).unwrap();
    agent.signal(flumen_testkit::Signal::HUP);
    wait_until("a smaller share", || capacity(&agent) == 16 * MIB);
}
