//! What `check` says of a configuration that is past a limit, or too much for its memory.

use crate::{CAPPED, FLUMEN, assert_says, flow, listening, lists};
use flumen_core::limits::*;
use flumen_testkit::outcome;
use std::process::Command;

/// The exit code, and all that it printed.
fn check(config: &str, options: &[&str]) -> (i32, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    outcome(Command::new(CAPPED[0]).args([CAPPED[1], FLUMEN, "check", "-f"]).arg(file.path()).args(options))
}

fn flows(count: usize) -> String {
    lists(1..=count) + &String::from_iter((1..=count).map(|it| flow(it, "type=seq", "type=memory", "type=null")))
}

#[track_caller]
fn assert_refused(more: &str, options: &[&str], phrase: &str) {
    let (code, said) = check(&(flows(1) + more), options);
    assert!(code != 0 && said.contains(phrase), "{code}: {said}");
}

#[test]
fn a_configuration_is_taken_at_each_limit_and_refused_past_it() {
    let padding = |bytes: usize| "#".repeat(bytes - flows(1).len());
    assert_eq!(check(&(flows(1) + &padding(MAX_CONFIGURATION_BYTES)), &[]).0, 0);
    assert_refused(&padding(MAX_CONFIGURATION_BYTES + 1), &[], "at most 4 MiB");

    let filter = "a1.sources.r1.interceptors=i\na1.sources.r1.interceptors.i.type=regex_filter\n";
    let nested =
        |depth| format!("{filter}a1.sources.r1.interceptors.i.regex={}x{}\n", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(check(&(flows(1) + &nested(MAX_PATTERN_DEPTH - 1)), &[]).0, 0);
    assert_refused(&nested(MAX_PATTERN_DEPTH + 1), &[], "nested more than 100 deep");
    assert_refused(&nested(1_000_000), &[], "nested more than 100 deep");

    let references = |links: usize, link: &str| {
        let chain = (0..links).map(|it| format!("v{it}={}\n", link.replace('N', &(it + 1).to_string())));
        format!("a1.channels.c1.capacity=${{v0}}\n{}v{links}=500\n", String::from_iter(chain))
    };
    assert_refused(&references(MAX_REFERENCE_DEPTH + 1, "${vN}"), &[], "nest more than 64 deep");
    assert_refused(&references(40, "${vN}${vN}"), &[], "4 MiB");
}

#[test]
#[ignore = "slow"]
fn checking_ten_times_the_flows_takes_about_ten_times_the_instructions() {
    let instructions = |count: usize| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let ports = (1..=count).map(|it| flow(it, &listening("type=netcat", it as u16), "type=memory", "type=null"));
        std::fs::write(&file, lists(1..=count) + &String::from_iter(ports)).unwrap();
        let mut command = Command::new("valgrind");
        command.args(["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]);
        let (code, said) = outcome(command.args([FLUMEN, "check", "-f"]).arg(file.path()));
        assert_eq!(code, 0, "{said}");
        let line = said.lines().find_map(|line| line.split_once("refs:")).expect("a count").1;
        line.trim().replace(',', "").parse::<u64>().unwrap()
    };
    let (few, many) = (instructions(200), instructions(2000));
    // Looking up a name in a tree takes a little longer in a larger one.
    assert!(many < 14 * few, "{few} instructions, and then {many}");
}

#[test]
fn an_endless_file_that_a_setting_names_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::File::create(folder.path().join("core-site.xml")).unwrap().set_len(1 << 40).unwrap();
    let sink = "a1.sinks.k1.type=hdfs\na1.sinks.k1.hdfs.path=/logs\n";
    assert_refused(sink, &["-c", folder.path().to_str().unwrap()], "longer than 16 MiB");
}

#[test]
fn check_says_what_the_memory_limit_does_to_a_configuration() {
    let under = |limit: &str| check(&flows(10), &["--strict", &format!("-Dflumen.memory={limit}")]);
    let (code, said) = under("8GiB");
    assert!(code == 0 && !said.contains("memory limit"), "{said}");
    let (code, said) = under("512MiB");
    assert_says(&said, &["buffers have 1/12 of their usual size", "a request may have 64 MiB"]);
    assert_eq!(code, 0);
    let (code, said) = under("128MiB");
    assert_says(&said, &["the memory limit of 128 MiB is too small for 30 components", "they need 180 MiB"]);
    assert_eq!(code, 1);
    ["-Dflumen.memory=256", "-Dflumen.memory=lots"].iter().for_each(|it| assert_refused("", &[it], "-Dflumen.memory"));
}
