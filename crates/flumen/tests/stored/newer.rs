//! Each format as a later flumen might write it. It is refused by name, and stays as it is.

use crate::Scene;
use flumen_core::checksum;
use flumen_testkit::{outcome, outcome_given};
use std::fs;
use std::path::PathBuf;

/// Makes a file newer, and returns where it then is.
type Change = fn(PathBuf) -> PathBuf;

fn edited(path: PathBuf, edit: impl FnOnce(&mut Vec<u8>)) -> PathBuf {
    let mut bytes = fs::read(&path).unwrap();
    edit(&mut bytes);
    fs::write(&path, bytes).unwrap();
    path
}

fn put_checksum(bytes: &mut [u8], at: usize, of: std::ops::Range<usize>) {
    let sum = checksum(&[&bytes[of]]);
    bytes[at..at + 4].copy_from_slice(&sum.to_le_bytes());
}

fn extension(path: PathBuf) -> PathBuf {
    fs::rename(&path, path.with_extension("v9")).unwrap();
    path.with_extension("v9")
}

fn journal_state(path: PathBuf) -> PathBuf {
    edited(path, |bytes| {
        bytes[8] = 9;
        put_checksum(bytes, 28, 0..28);
    })
}

fn journal_layout(path: PathBuf) -> PathBuf {
    edited(path, |bytes| *bytes = b"FLUMENJ9 and whatever may follow it in those days".into())
}

/// The first byte of the batch, or of its seal, in each record of a segment.
fn batches(path: PathBuf) -> PathBuf {
    const HEAD: usize = 97;
    edited(path, |bytes| {
        let mut rest = &mut bytes[..];
        while !rest.is_empty() {
            let (record, after) =
                rest.split_at_mut(HEAD + u32::from_le_bytes(rest[8..12].try_into().unwrap()) as usize);
            let batch = postcard::take_from_bytes::<flumen_core::counts::Counts>(&record[HEAD..]).unwrap().1.len();
            record[record.len() - batch] = 9;
            put_checksum(record, 12, HEAD..record.len());
            put_checksum(record, HEAD - 4, 0..HEAD - 4);
            rest = after;
        }
    })
}

/// Its fields have other types too.
fn json(path: PathBuf) -> PathBuf {
    edited(path, |bytes| *bytes = br#"{"senders": 7, "collectors": 7, "history_version": 9, "version": 9}"#.into())
}

/// Changes the last file whose path holds `file`. What `meet` then hears from flumen must hold `words`.
#[track_caller]
fn check(name: &str, file: &str, change: Change, words: &str, meet: impl FnOnce(&Scene, &str)) {
    let mut scene = Scene::latest(name);
    scene.set("KAFKA", format!("127.0.0.1:{}", scene.port()));
    let path = change(scene.files("", file).pop().unwrap_or_else(|| panic!("{name} has no {file}")));
    let before = fs::read(&path).unwrap();
    meet(&scene, words);
    assert!(fs::read(&path).is_ok_and(|after| after == before), "{} was changed", path.display());
}

fn does_not_start(agent: &str) -> impl FnOnce(&Scene, &str) {
    move |scene, words| {
        let mut agent = scene.spawn(agent);
        flumen_testkit::wait_until("the start or the end", || agent.has_started() || agent.exit_status().is_some());
        assert!(!agent.has_started() && agent.log().contains(words), "no {words:?} in {}", agent.log());
        assert!(!agent.wait_for_exit().success());
    }
}

/// The first agent warns. It works without the file, or waits.
fn warns(agents: &[&str]) -> impl FnOnce(&Scene, &str) {
    move |scene, words| {
        let mut agents = Vec::from_iter(agents.iter().map(|agent| scene.spawn(agent)));
        agents[0].wait_for_log(words);
        if agents[0].has_started() {
            agents[0].terminate();
        }
    }
}

fn fails(command: &str) -> impl FnOnce(&Scene, &str) {
    move |scene, words| {
        let (code, text) = outcome(&mut scene.command(command));
        assert!(code != 0 && text.contains(words), "{command}: exit code {code}, and no {words:?} in {text}");
    }
}

const FORMAT_9: &str = "has format 9, and this flumen reads 1";
const V9: &str = ".v9 has format v9, and this flumen reads v1";
const VERSION_9: &str = "has version 9, of a newer flumen";

#[test]
fn an_agent_does_not_start_on_what_exactly_once_depends_on() {
    for (name, file, change, words, agent) in [
        ("tiers", "data/ledger.0", journal_state as Change, FORMAT_9, "aggregator"),
        ("tiers", "data/ledger.1", journal_layout, "has format J9, and this flumen reads J1", "aggregator"),
        ("tiers", "channel-c1/ledger.0", journal_state, FORMAT_9, "collector"),
        ("tiers", "data/batches-", extension, V9, "aggregator"),
        ("tiers", "flumen-data-dirs", extension, V9, "aggregator"),
        ("tiers", "tail/positions.json.journal.0", journal_state, FORMAT_9, "collector"),
        ("spooldir", ".flumen-r1.0", journal_state, FORMAT_9, "agent"),
        ("kafka", "positions.0", journal_state, FORMAT_9, "agent"),
        ("encrypted", "data/batches-", extension, V9, "agent"),
        ("encrypted", "rejected/dead-", extension, V9, "agent"),
    ] {
        check(name, file, change, words, does_not_start(agent));
    }
}

#[test]
fn a_whole_record_with_a_newer_batch_or_seal_is_not_taken_for_damage() {
    check("tiers", "data/batches-", batches, FORMAT_9, warns(&["aggregator"]));
    check("encrypted", "data/batches-", batches, FORMAT_9, warns(&["agent"]));
}

#[test]
fn an_agent_warns_of_the_rest() {
    for (name, file, change, words, agents) in [
        ("tiers", "aggregator/channels.", extension as Change, V9, &["aggregator"][..]),
        ("tiers", "told/last.", extension, V9, &["aggregator", "collector"]),
        ("tiers", "senders.json", json, VERSION_9, &["aggregator"]),
        ("tiers", "collectors.json", json, VERSION_9, &["aggregator", "collector"]),
        ("tiers", "/writers/", json, VERSION_9, &["aggregator"]),
        ("letters", "k1/dead-", extension, V9, &["agent"]),
        ("letters", "k1/postponed-", extension, V9, &["agent"]),
        ("letters", "last-run.", extension, V9, &["agent"]),
        ("encrypted", "divisions.", extension, V9, &["agent"]),
    ] {
        check(name, file, change, words, warns(agents));
    }
}

#[test]
fn commands_fail() {
    let audit = "audit --day 2020-06-01 --state-dir aggregator";
    let hour = format!("told/{}-", crate::scene::MADE / 3600);
    for file in ["data/counts/", "aggregator/channels.", &hour, "told/last."] {
        check("tiers", file, extension, V9, fails(audit));
    }
    check(
        "tiers",
        "aggregator/history/",
        json,
        VERSION_9,
        fails("why --at 2020-06-02T13:00:00Z --state-dir aggregator"),
    );
    check("letters", "k1/dead-", extension, V9, fails("deadletter list -n a1 -f agent.conf --state-dir agent"));
    check("leftovers", "last-run.", extension, V9, fails("drain -n a1 -f agent.conf --state-dir agent"));
    let newer_keys = |path| edited(path, |bytes| bytes.splice(..0, *b"version = 9\n").for_each(drop));
    check("encrypted", "keys", newer_keys, VERSION_9, fails("decrypt --key keys"));
}

#[test]
fn decrypt_does_not_pass_a_newer_value_on_as_text() {
    let scene = Scene::latest("encrypted");
    for (ours, newer) in [("|aes1.", "|aes9."), ("|sm4v1.", "|sm4v9.")] {
        let text = scene.text("out").replace(ours, newer);
        let (code, _, errors) = outcome_given(&mut scene.command("decrypt --key keys"), text.as_bytes());
        assert!(code == 1 && errors.contains(VERSION_9), "{errors}");
    }
    let host = "aes9.example.com\n";
    assert_eq!(outcome_given(&mut scene.command("decrypt --key keys"), host.as_bytes()).1, host);
}
