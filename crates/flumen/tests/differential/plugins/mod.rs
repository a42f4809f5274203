//! Users' own Java interceptors, compiled here against Flume's jars.

mod commands;
mod faults;
mod reload;
mod slow;

use flumen_testkit::{Agent, AgentOptions, Config, read_folder, server, wait_until};
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const LIST: &str = "a1.sources.r1.interceptors";
const JAR: &str = "plugins.d/mine/lib/mine.jar";

/// A Flume installation with one plug-in. It is also the user's home folder.
static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("flume-with-plugin");
    let _ = fs::remove_dir_all(&home);
    for folder in ["classes", "plugins.d/mine/lib", "plugins.d/mine/native"] {
        fs::create_dir_all(home.join(folder)).unwrap();
    }
    let jars = String::from_utf8(server().args(["classpath", "flume"]).output().unwrap().stdout).unwrap();
    symlink(Path::new(jars.trim()).parent().unwrap(), home.join("lib")).unwrap();
    let sources = ["crates/flumen/tests/differential/plugins/Users.java", "examples/gateway/SiteInterceptor.java"];
    let mut javac = Command::new("javac");
    javac.args(["--release", "8", "-nowarn", "-proc:none", "-cp", "lib/*", "-d", "classes"]);
    assert!(javac.args(sources.map(|it| format!("{ROOT}/{it}"))).current_dir(&home).status().unwrap().success());
    assert!(Command::new("jar").args(["cf", JAR, "-C", "classes", "."]).current_dir(&home).status().unwrap().success());
    home
});

/// Tails `input` in `dir` through these classes of `Users`, named i1, i2 and so on, into files in `out`.
fn config(dir: &Path, classes: &[&str]) -> Config {
    let at = dir.display();
    let config = Config::new(&format!(
        "a1.sources = r1\na1.channels = c1\na1.sinks = k1
         a1.sources.r1.type = TAILDIR\na1.sources.r1.channels = c1\na1.sources.r1.positionFile = {at}/position
         a1.sources.r1.filegroups = f\na1.sources.r1.filegroups.f = {at}/input
         a1.channels.c1.type = memory\na1.channels.c1.keep-alive = 1
         a1.channels.c1.capacity = 100000\na1.channels.c1.transactionCapacity = 1000"
    ));
    let names: Vec<_> = (1..=classes.len()).map(|number| format!("i{number}")).collect();
    let config = config.file_roll("k1", &dir.join("out")).set(LIST, names.join(" "));
    names.iter().zip(classes).fold(config, |config, (name, class)| {
        config.set(&format!("{LIST}.{name}.type"), format!("com.example.Users${class}"))
    })
}

fn flumen(config: &str) -> AgentOptions {
    Agent::flumen(FLUMEN, config).env("FLUME_HOME", &*HOME).env("HOME", &*HOME).arg("-XX:TieredStopAtLevel=1")
}

/// A command that knows Flume's home, and reads the configuration from a file in `dir`.
fn command(dir: &Path, config: &str, words: &str) -> Command {
    fs::write(dir.join("f"), config).unwrap();
    let mut command = Command::new(FLUMEN);
    command.args(words.split(' ')).args(["-f", "f"]).current_dir(dir).env("FLUME_HOME", &*HOME).env("HOME", &*HOME);
    command
}

/// The exit code, standard output and standard error.
fn run(command: &mut Command, input: &str) -> (i32, String, String) {
    flumen_testkit::outcome_given(command, input.as_bytes())
}

fn text_under(folder: &Path) -> String {
    let mut bytes = Vec::new();
    read_folder(folder, &mut bytes);
    String::from_utf8_lossy(&bytes).into()
}

/// The process id of each JVM that the agent has started.
fn jvms(log: &str) -> Vec<u32> {
    let ids = log.lines().filter_map(|line| line.split_once("started a JVM")?.1.rsplit(' ').next());
    ids.map(|id| id.parse().unwrap()).collect()
}

fn has_ended(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn a_body_that_is_changed_in_place_or_kept_for_a_later_call_arrives_as_the_class_left_it() {
    let dir = tempfile::tempdir().unwrap();
    let mut input = fs::File::create(dir.path().join("input")).unwrap();
    let _agent = flumen(&config(dir.path(), &["InPlace", "OneBehind"])).start();
    // The kept b2 was the second of its call. The next call has the same bytes there, as part of its first body.
    let decoy = "---b2";
    for (lines, expected) in
        [("x1\nb2\n".to_owned(), "y1\n".to_owned()), (format!("{decoy}\nx4\nb5\n"), format!("y1\nb2\n{decoy}\ny4\n"))]
    {
        input.write_all(lines.as_bytes()).unwrap();
        let written = || text_under(&dir.path().join("out"));
        wait_until("the call's events", || written().matches('\n').count() >= expected.lines().count());
        assert_eq!(written(), expected);
    }
}

#[test]
fn classes_get_the_same_keys_and_calls_and_give_the_same_events_as_in_flume() {
    let line = |number: u32| match number % 7 {
        3 => format!("{{broken {number}\n"),
        _ => format!("{{\"ts\": {number}, \"city\": \"\u{6df1}\u{5733}\"}}\n"),
    };
    let outcome = |options: &dyn Fn(&str) -> AgentOptions| {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        fs::write(dir.join("input"), (0..250).map(line).collect::<String>()).unwrap();
        let config = config(dir, &["Reverse", "EtlInterceptor", "Stamp"])
            .set(LIST, "i1 i2 ours i3")
            .set(&format!("{LIST}.ours.type"), "static")
            .set(&format!("{LIST}.i1.onError"), "skip  ")
            .set(&format!("{LIST}.i1.fields.first"), "a b")
            .set("a1.sinks.k1.sink.serializer", "header_and_text")
            .set("a1.sources", "r1 r2")
            .set("a1.channels", "c1 c2")
            .set("a1.sinks", "k1 k2")
            .set("a1.sources.r2.type", "seq")
            .set("a1.sources.r2.totalEvents", 3)
            .set("a1.sources.r2.channels", "c2")
            .set("a1.sources.r2.interceptors", "i")
            .set("a1.sources.r2.interceptors.i.type", "com.example.Users$OnlySingle")
            .set("a1.channels.c2.type", "memory")
            .set("a1.channels.c2.keep-alive", 1)
            .file_roll("k2", &dir.join("singles"))
            .set("a1.sinks.k2.channel", "c2");
        let mut agent = options(&config).arg("-Dsite=north").start();
        let texts = || ["out", "singles"].map(|name| text_under(&dir.join(name)));
        wait_until("all events", || texts().map(|text| text.lines().count()) == [217, 2]);
        agent.terminate();
        let log = agent.log();
        let life: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("life: ")?.1.to_string())).collect();
        ((texts(), life), log)
    };
    let (theirs, _) = outcome(&|config| Agent::flume(config).arg("-C").arg(HOME.join(JAR)));
    let (ours, log) = outcome(&flumen);
    ours.0.concat().lines().zip(theirs.0.concat().lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.1, theirs.1);
    assert_eq!((&*ours.0[1], ours.1.len()), ("single 0\nsingle 2\n", 2));
    assert!(jvms(&log).len() == 2 && jvms(&log).into_iter().all(has_ended), "one JVM for each source: {log}");
    assert!(!log.contains("is ignored"), "{log}");
}
