//! What systemd hears, through a socket of the test's own.

use crate::{FLUMEN, Folder, counting};
use flumen_testkit::{Agent, AgentOptions, PATIENCE, Signal, free_port, outcome, wait_until};
use std::fs;
use std::os::unix::net::UnixDatagram;

struct Systemd {
    folder: Folder,
    socket: UnixDatagram,
}

impl Systemd {
    fn new() -> Self {
        let folder = Folder::with(&[("conf/flume-env.sh", "export SOURCED=yes")]);
        let socket = UnixDatagram::bind(folder.path("notify")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { folder, socket }
    }

    fn unit(&self, config: &str) -> AgentOptions {
        let agent = Agent::flumen(FLUMEN, config).arg("-c").arg(self.folder.path("conf"));
        agent.env("NOTIFY_SOCKET", self.folder.path("notify"))
    }

    /// The next message, but for the extensions that a slow machine may cause.
    fn hear(&self) -> String {
        let mut buffer = [0; 1024];
        let length = self.socket.recv(&mut buffer).unwrap();
        let message = String::from_utf8(buffer[..length].into()).unwrap();
        if message.starts_with("EXTEND") { self.hear() } else { message }
    }

    #[track_caller]
    fn expect(&self, start: &str, end: &str) {
        let message = self.hear();
        assert!(message.starts_with(start) && message.ends_with(end), "{message}");
    }
}

#[test]
fn the_start_each_reload_and_the_stop_are_told() {
    let systemd = Systemd::new();
    let mut agent = systemd.unit(&counting(1)).arg("--no-reload-conf").arg("--drain-timeout=100").spawn();
    systemd.expect("READY=1\nSTATUS=agent a1 runs configuration ", "\n");
    assert_eq!(outcome(Folder::with(&[]).command("why --state-dir").arg(agent.state_dir())).0, 0);

    for (config, end) in [(counting(2), "\n"), (counting(2).replace("= logger", "= loger"), "was refused\n")] {
        fs::write(agent.config_file(), &*config).unwrap();
        agent.signal(Signal::HUP);
        systemd.expect("RELOADING=1\nMONOTONIC_USEC=", "\nSTATUS=reloading\n");
        systemd.expect("READY=1\n", end);
    }
    assert!(agent.terminate().success());
    assert_eq!(systemd.hear(), "STOPPING=1\nEXTEND_TIMEOUT_USEC=135000000\nSTATUS=stopping\n");
}

#[test]
fn an_agent_that_cannot_start_is_never_ready() {
    let (systemd, taken) = (Systemd::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let config = counting(1).set("a1.sources.r1.type", "netcat").set("a1.sources.r1.bind", "127.0.0.1");
    let mut agent = systemd.unit(&config.set("a1.sources.r1.port", taken.local_addr().unwrap().port())).spawn();
    assert_eq!(agent.wait_for_exit().code(), Some(1));
    systemd.socket.set_nonblocking(true).unwrap();
    assert!(systemd.socket.recv(&mut [0; 1024]).is_err());
}

#[test]
fn the_watchdog_is_fed_through_a_dead_sink_and_a_drain_that_is_no_stop_yet() {
    let systemd = Systemd::new();
    let agent = systemd.unit(&counting(5).avro_sink("k1", free_port())).env("WATCHDOG_USEC", "300000").spawn();
    while !systemd.hear().starts_with("READY=1") {}
    (0..3).for_each(|_| systemd.expect("WATCHDOG=1\n", ""));
    let mut drain = agent.command(&["drain", "--timeout", "0"]);
    std::thread::scope(|scope| {
        let drain = scope.spawn(|| outcome(&mut drain));
        while systemd.hear() != "STATUS=draining\n" {}
        (0..3).for_each(|_| systemd.expect("WATCHDOG=1\n", ""));
        assert_eq!(drain.join().unwrap().0, 1);
    });
}

#[test]
fn a_drained_agent_tells_that_it_stops() {
    let systemd = Systemd::new();
    let mut agent = systemd.unit(&counting(5)).start();
    assert_eq!(outcome(&mut agent.command(&["drain"])).0, 0);
    ["READY=1", "STATUS=draining", "STOPPING=1"].iter().for_each(|start| systemd.expect(start, ""));
    assert!(agent.wait_for_exit().success());
}

#[test]
fn children_know_nothing_of_systemd_and_a_socket_that_is_gone_stops_nothing() {
    let systemd = Systemd::new();
    let seen = systemd.folder.path("seen");
    let config = counting(1).set("a1.sources.r1.type", "exec").set("a1.sources.r1.shell", "/bin/sh -c");
    let config = config.set("a1.sources.r1.command", format!("env > {0}.new; mv {0}.new {0}", seen.display()));
    fs::remove_file(systemd.folder.path("notify")).unwrap();
    let mut agent = systemd.unit(&config).env("WATCHDOG_USEC", "60000000").start();
    wait_until("the command to run", || seen.exists());
    let seen = fs::read_to_string(seen).unwrap();
    assert!(seen.contains("SOURCED=yes") && !seen.contains("NOTIFY_SOCKET") && !seen.contains("WATCHDOG"), "{seen}");
    agent.wait_for_log("cannot notify systemd");
    assert!(agent.terminate().success());
}
