//! How commands find an agent, and who may steer it.

use super::*;
use flumen_testkit::wait_until;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

const IDLE: &str = "a1.channels = c1\na1.sinks = k1\na1.channels.c1.type = memory
                    a1.sinks.k1.type = null\na1.sinks.k1.channel = c1\n";

/// An agent with a state folder of the test's choice.
struct Placed(Child);

impl Placed {
    fn start(mut program: Command, dir: &Path, name: &str, state_dir: &Path) -> Self {
        let config = dir.join(format!("{name}.conf"));
        fs::write(&config, IDLE.replace("a1", name)).unwrap();
        program.args(["agent", "-n", name, "-f"]).arg(config).arg("--state-dir").arg(state_dir);
        let agent = Self(program.stderr(Stdio::null()).spawn().unwrap());
        wait_until("the agent has its socket", || state_dir.join("control/flumen.sock").exists());
        agent
    }
}

impl Drop for Placed {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn several_agents_are_listed_and_told_apart_however_long_their_paths() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, long) = (dir.path(), dir.path().join("deep ".repeat(40)).join("state"));
    let start = |name, state_dir: &Path| Placed::start(Command::new(FLUMEN), dir, name, state_dir);
    expect(within(dir, "pause k1"), 1, "no agent of yours is running in");
    let _deep = start("a1", &long);
    expect(within(dir, "pause k1"), 0, "sink k1 is paused");
    assert_eq!(fs::metadata(long.join("control")).unwrap().permissions().mode() & 0o777, 0o700);

    let (twin, other) = (start("a1", &dir.join("twin")), start("b2", &dir.join("other")));
    let listed = format!("--state-dir {0}/twin   agent a1 of {0}/a1.conf, process {1}", dir.display(), twin.0.id());
    expect(within(dir, "resume k1"), 1, &listed);
    expect(within(dir, "resume k1"), 1, &format!("--state-dir '{}'", long.display()));
    expect(within(dir, "resume k1 -n a1"), 1, "2 agents are running");
    expect(within(dir, "resume k1 -n c3"), 1, "no agent of yours named c3");
    expect(within(dir, "resume k1 -n b2"), 0, "running freely, as it was");
    let mut by_file = within(dir, "pause k1 -f b2.conf");
    by_file.current_dir(dir);
    expect(by_file, 0, "sink k1 is paused");
    expect(within(dir, "resume k1 -n b2"), 0, "(it was paused)");
    expect(within(&long, "resume k1"), 0, "(it was paused)");

    drop((twin, other));
    assert!(dir.join("twin/control/flumen.sock").exists(), "kill -9 leaves the file");
    expect(within(dir, "pause k1"), 0, "sink k1 is paused");
}

#[test]
#[ignore = "needs root"]
fn without_options_a_user_finds_only_their_own_agent() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, binary) = (dir.path(), dir.path().join("flumen"));
    fs::copy(FLUMEN, &binary).unwrap();
    fs::set_permissions(dir, fs::Permissions::from_mode(0o777)).unwrap();
    // In a network namespace of its own, the test sees no agents but its own.
    let mut apart = Command::new("unshare");
    apart.arg("--net").arg(&binary);
    let of_root = Placed::start(apart, dir, "a1", &dir.join("root"));
    let as_user = |user: u32, words: &str| {
        let mut command = Command::new("nsenter");
        command.args(format!("--net -t {} -S {user} -G {user}", of_root.0.id()).split(' ')).arg(&binary);
        command.args(words.split_whitespace()).current_dir(dir);
        command
    };
    expect(as_user(4001, "pause k1"), 1, "run this as the agent's user");
    let _of_user = Placed::start(as_user(4001, ""), dir, "b2", &dir.join("user"));
    expect(as_user(4001, "top"), 0, "b2 on ");
    expect(as_user(0, "top"), 0, "a1 on ");
    expect(as_user(0, "top --state-dir user"), 0, "b2 on ");
    expect(as_user(4002, "pause k1 --state-dir user"), 1, "is another user's");

    for path in ["user/control", "user/control/flumen.sock"] {
        fs::set_permissions(dir.join(path), fs::Permissions::from_mode(0o777)).unwrap();
    }
    expect(as_user(4002, "pause k1 --state-dir user"), 1, "is that of another user, 4001");
    let curl = |user: u32| {
        let mut curl = Command::new("curl");
        curl.args(["-sf", "--unix-socket", "user/control/flumen.sock", "http://localhost/control/about"]);
        std::os::unix::process::CommandExt::uid(&mut curl, user).current_dir(dir).output().unwrap().status.success()
    };
    assert_eq!((curl(4001), curl(4002)), (true, false));
}

#[test]
#[ignore = "needs root"]
fn root_finds_a_service_without_options_and_does_not_write_in_its_place() {
    let dir = tempfile::tempdir().unwrap();
    fs::copy(FLUMEN, dir.path().join("flumen")).unwrap();
    fs::write(dir.path().join("a1.conf"), IDLE).unwrap();
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
    // The namespaces give the test a /var/lib of its own, and hide other agents.
    let script = r#"mount -t tmpfs none /var/lib && install -d -o 4001 /var/lib/flumen/a1
        options="-n a1 -f a1.conf --state-dir /var/lib/flumen/a1"
        setpriv --reuid 4001 ./flumen agent $options &
        timeout 60 sh -c 'until ./flumen why; do sleep 0.1; done'
        kill $! && wait && ./flumen why --at 1s && ./flumen drain $options"#;
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "sh", "-c", script]).current_dir(&dir).env("HOME", dir.path());
    let told = expect(command, 1, "run this under sudo -u '#4001'");
    assert!(told.contains("Nothing holds c1 back") && told.contains("\nAt "), "{told}");
}

#[test]
fn the_monitoring_port_has_controls_only_for_its_token() {
    let flow = Flow::new();
    let token = "0123456789abcdef0123";
    let files = [("token", token.into()), ("saved", format!("\u{feff}{token} \r\n")), ("wrong", format!("{token}4"))];
    files.iter().for_each(|(name, text): &(_, String)| fs::write(flow.path(name), text).unwrap());
    let remote = |agent: &Agent, words: &str| {
        let mut command = flumen(words);
        command.args(["--url", &agent.url()]).current_dir(flow.dir.path());
        command
    };
    let closed = agent_of(IDLE).start();
    expect(remote(&closed, "top"), 0, "sink k1");
    expect(remote(&closed, "pause k1 --token-file token"), 1, "its monitoring port is read-only");

    let property = format!("-Dflume.monitoring.tokenFile={}", flow.path("token").display());
    let open = agent_of(IDLE).arg(&property).start();
    for words in ["pause k1", "tap k1", "pause k1 --token-file wrong"] {
        expect(remote(&open, words), 1, "this needs the agent's token");
    }
    assert_eq!(open.get("/control/drain").unwrap().0, 401);
    expect(remote(&open, "pause k1 --token-file saved"), 0, "sink k1 is paused");
    expect(flumen("top --url ftp://127.0.0.1"), 1, "--url must be http://HOST:PORT");
    assert!(!open.log().contains(token));

    fs::write(flow.path("token"), "\n").unwrap();
    let mut refused = agent_of(IDLE).arg(&property).spawn();
    assert!(!refused.wait_for_exit().success() && refused.log().contains("must hold one word of 16"));
}
