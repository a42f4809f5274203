//! Interceptors and selectors in `flumen test`, in `flumen check` and in a running agent.

use flate2::{Compression, write::GzEncoder};
use flumen_testkit::{Agent, Config, files_under, outcome_given, read_folder, wait_until};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
const INTERCEPTORS: &str = "a1.sources.r1.interceptors";

/// Lines of two columns, routed by the first.
fn config(dir: &Path) -> Config {
    let (dir, i) = (dir.display(), INTERCEPTORS);
    Config::new(&format!(
        "a1.sources = r1\na1.channels = c1 c2\na1.sinks = k1 k2
         a1.sources.r1.type = TAILDIR\na1.sources.r1.channels = c1 c2\na1.sources.r1.positionFile = {dir}/position
         a1.sources.r1.filegroups = f\na1.sources.r1.filegroups.f = {dir}/input
         {i} = shape\n{i}.shape.type = columns\n{i}.shape.count = 2\n{i}.shape.headers.kind = 1
         a1.sources.r1.selector.type = multiplexing\na1.sources.r1.selector.header = kind
         a1.sources.r1.selector.mapping.web = c1 c2\na1.sources.r1.selector.mapping.mail = c1
         a1.sources.r1.selector.optional.mail = c2
         a1.channels.c1.type = memory\na1.channels.c2.type = memory
         a1.sinks.k1.type = hdfs\na1.sinks.k1.channel = c1\na1.sinks.k1.hdfs.path = file://{dir}/out
         a1.sinks.k1.hdfs.fileType = DataStream\na1.sinks.k2.type = null\na1.sinks.k2.channel = c2"
    ))
}

/// The exit code, and standard output followed by standard error. `dir` is also the home folder.
fn run(dir: &Path, words: &str, input: &[u8]) -> (i32, String) {
    let mut command = Command::new(FLUMEN);
    command.args(words.split(' ')).args(["--log-level", "error"]).current_dir(dir).env("HOME", dir);
    let (code, output, errors) = outcome_given(&mut command, input);
    (code, output + &errors)
}

fn folder_with(change: impl Fn(Config) -> Config) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("f"), &*change(config(dir.path()))).unwrap();
    dir
}

#[test]
fn test_shows_each_event_with_its_channels_and_each_reject_with_its_reason() {
    let dir = folder_with(|config| config);
    let (code, text) = run(dir.path(), "test -f f --source r1 -H a=b", b"web,1\r\nshort\nmail,\x1b\nftp,3");
    let expected = [
        r#"c1, c2  {"a": "b", "kind": "web"} "web,1""#,
        r#"c1, c2 (optional)  {"a": "b", "kind": "mail"} "mail,\u{1b}""#,
        "rejected by shape (dead letter): ",
        r#"no channel  {"a": "b", "kind": "ftp"} "ftp,3""#,
    ];
    assert_eq!((code, text.lines().count()), (0, 4), "{text}");
    assert!(text.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{text}");
    assert_eq!(run(dir.path(), "test -f f --source r1 --raw", b"web,1\nftp,2\n").1, "web,1\n");
    assert!(run(dir.path(), "test -f f --source r2", b"").1.contains("agent a1 has no source named r2"));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1, "it writes no state");
}

#[test]
fn on_error_drops_or_passes_an_event() {
    for (fate, lines, ending) in [("DROP", 1, "(dropped)"), ("pass", 2, "(passed on)")] {
        let dir = folder_with(|config| config.set(&format!("{INTERCEPTORS}.shape.onError"), fate));
        let text = run(dir.path(), "test -f f --source r1", b"short\n").1;
        assert!(text.lines().count() == lines && text.contains(ending), "{text}");
    }
}

#[test]
fn a_cut_off_gzip_is_rejected_whole_and_none_of_its_lines_pass() {
    let dir = folder_with(|config| {
        let config = config.set(INTERCEPTORS, "unzip lines shape");
        config
            .set(&format!("{INTERCEPTORS}.unzip.type"), "decompress")
            .set(&format!("{INTERCEPTORS}.lines.type"), "split")
    });
    let lines: String = (0..100_000).map(|line| format!("web,{line}\n")).collect();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(lines.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    assert!(run(dir.path(), "test -f f --source r1 --whole --raw", &gzip) == (0, lines));
    let text = run(dir.path(), "test -f f --source r1 --whole", &gzip[..gzip.len() - 5]).1;
    assert!(text.starts_with("rejected by unzip (dead letter)") && text.lines().count() == 1, "{text:.200}");
}

#[test]
fn check_shows_interceptors_and_routes() {
    let dir = folder_with(|config| config);
    let (code, text) = run(dir.path(), "check -f f", b"");
    let steps = "
  r1: interceptor shape (columns), which dead-letters what it rejects
  r1: kind = mail -> c1, c2 (optional)
  r1: kind = web -> c1, c2
  r1: any other kind -> no channel
";
    assert!(code == 0 && text.contains(steps) && text.contains("events that match no mapping are dropped"), "{text}");
}

#[test]
fn an_event_without_a_channel_is_counted_and_its_value_named() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("input"), "ftp,1\nweb,2\nftp,3\nmail,4\n").unwrap();
    let agent = Agent::flumen(FLUMEN, &config(dir.path())).start();
    agent.wait_for_metric("SINK.k2", "EventDrainSuccessCount", 2);
    agent.wait_for_log(r#"events whose kind is "ftp" have no channel"#);
    assert_eq!(agent.metrics().get("SOURCE.r1", "UnroutedEventCount"), 2);
}

#[test]
fn where_a_flow_encrypts_the_letters_of_source_and_sink_are_sealed_and_can_be_replayed() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    assert_eq!(run(dir, "keygen key", b"").0, 0);
    fs::write(dir.join("input"), "web,secret1,surplus\nweb,secret2\nsecret3,unrouted\n").unwrap();
    let protect =
        [("type", "encrypt"), ("delimiter", ","), ("columns", "2"), ("keyFile", &format!("{}/key", dir.display()))]
            .iter()
            .fold(config(dir), |config, (key, value)| config.set(&format!("{INTERCEPTORS}.protect.{key}"), value));
    let config = protect.set(INTERCEPTORS, "shape protect").set("a1.sources.r1.headers.f.who", "secret4");
    let mut agent = Agent::flumen(FLUMEN, &config.clone().replace("/out", "/out/%Y")).start();
    ["SOURCE.r1", "SINK.k1"].iter().for_each(|owner| agent.wait_for_metric(owner, "DeadLetterEventCount", 1));
    assert!(agent.terminate().success());

    let place = format!("-n a1 -f {} --state-dir {}", agent.config_file().display(), agent.state_dir().display());
    let letters = |words: &str| run(dir, &format!("deadletter {words} {place}"), b"");
    let stored =
        files_under(agent.state_dir()).into_iter().map(|path| fs::read(path).unwrap().escape_ascii().to_string());
    assert!(!stored.chain([agent.log(), letters("list").1, letters("show").1]).any(|text| text.contains("secret")));
    assert_eq!(letters("show").1.matches("1 sealed events").count(), 2);
    assert_eq!(letters("show --raw").0, 1);
    assert_eq!(letters("show --raw --decrypt --source r1").1, "web,secret1,surplus\n");
    assert!(letters("show --decrypt --sink k1").1.contains("secret4"));

    let mended = config.without(&format!("{INTERCEPTORS}.shape.count"));
    fs::write(agent.config_file(), &*mended.set(&format!("{INTERCEPTORS}.protect.count"), 3)).unwrap();
    assert_eq!(letters("replay").0, 0);
    agent.restart();
    wait_until("the dead letters to go", || letters("list").1.is_empty());
    assert!(agent.terminate().success());
    let mut output = Vec::new();
    read_folder(dir.join("out"), &mut output);
    assert!(!output.escape_ascii().to_string().contains("secret"));
    let plain = run(dir, "decrypt --key key", &output).1;
    let mut lines: Vec<_> = plain.lines().collect();
    lines.sort();
    assert_eq!(lines, ["web,secret1,surplus", "web,secret2"]);
}

#[test]
fn a_file_beyond_any_body_is_cut_only_at_the_delimiter_of_split() {
    let dir = folder_with(|config| {
        let keys = [("unzip.type", "decompress"), ("cut.type", "split"), ("cut.delimiter", ";")];
        let config = keys.iter().fold(config, |config, (key, to)| config.set(&format!("{INTERCEPTORS}.{key}"), to));
        config.set(INTERCEPTORS, "unzip cut shape")
    });
    let mut member = GzEncoder::new(Vec::new(), Compression::fast());
    write!(member, "other,one\n{};", "x".repeat(1 << 20)).unwrap();
    // No channel takes these records, so only a torn one, which has the wrong columns, would be shown.
    let outcome = run(dir.path(), "test -f f --source r1 --whole --raw", &member.finish().unwrap().repeat(65));
    assert!(outcome == (0, String::new()), "{:.200}", outcome.1);
}
