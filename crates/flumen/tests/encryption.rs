//! `flumen keygen`, `flumen decrypt`, and an agent that encrypts.

use flumen_testkit::{Agent, files_under, outcome_given, read_folder, wait_until};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
/// Begins every subscriber's number.
const PREFIX: &str = "1380000";

/// The exit code, standard output and standard error.
fn run(dir: &Path, words: &str, input: &[u8]) -> (i32, String, String) {
    outcome_given(Command::new(FLUMEN).args(words.split(' ')).current_dir(dir), input)
}

/// Column 2 is encrypted and column 3 becomes a token. `channel` has further keys for the channel.
fn config(dir: &Path, channel: &str) -> String {
    let (dir, i) = (dir.display(), "a1.sources.r1.interceptors");
    format!(
        "a1.sources = r1\na1.channels = c1\na1.sinks = k1
         a1.sources.r1.type = TAILDIR\na1.sources.r1.channels = c1\na1.sources.r1.positionFile = {dir}/out/position
         a1.sources.r1.filegroups = f\na1.sources.r1.filegroups.f = {dir}/input
         {i} = seal token
         {i}.seal.type = encrypt\n{i}.seal.delimiter = |\n{i}.seal.columns = 2\n{i}.seal.keyFile = {dir}/keys
         {i}.token.type = encrypt\n{i}.token.delimiter = |\n{i}.token.columns = 3\n{i}.token.keyFile = {dir}/keys
         {i}.token.mode = token\n{i}.seal.count = 3
         a1.channels.c1.type = file\na1.channels.c1.minimumRequiredSpace = 0\n{channel}
         a1.channels.c1.checkpointDir = {dir}/out/checkpoint\na1.channels.c1.dataDirs = {dir}/out/data
         a1.sinks.k1.type = file_roll\na1.sinks.k1.channel = c1\na1.sinks.k1.sink.directory = {dir}/out/files"
    )
}

#[test]
fn decrypt_names_each_line_that_was_changed_and_keeps_the_rest() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let (code, _, error) = run(dir, "decrypt --key keys", b"");
    assert!(code == 1 && error.contains("cannot use key file keys"), "{error}");
    assert_eq!(run(dir, "keygen keys", b"").0, 0);
    fs::write(dir.join("agent.conf"), config(dir, "")).unwrap();
    let (_, sealed, _) = run(dir, "test -f agent.conf --source r1 --raw", b"a|one|\nb|two|\nc|three|\n");

    let windows = sealed.trim_end().replace('\n', "\r\n");
    assert_eq!(
        run(dir, "decrypt --key keys", windows.as_bytes()),
        (0, "a|one|\r\nb|two|\r\nc|three|".into(), "".into())
    );
    let changed = sealed.replace("|\nc|", "AAAA|\nc|");
    for (option, expected) in [("", "a|one|\n"), (" --keep-going", "a|one|\nc|three|\n")] {
        let (code, plain, error) = run(dir, &format!("decrypt --key keys{option}"), changed.as_bytes());
        assert_eq!((code, &*plain), (1, expected));
        assert!(error.starts_with("line 2: the value at byte 3 was changed"), "{error}");
    }
}

#[test]
fn a_stray_delimiter_shifts_no_value_past_encrypt() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, i) = (dir.path(), "a1.sources.r1.interceptors");
    assert_eq!(run(dir, "keygen keys", b"").0, 0);
    let uncounted = config(dir, "").replace(&format!("{i}.seal.count = 3"), "");
    let shape = format!("{i} = s seal token\n{i}.s.type = columns\n{i}.s.delimiter = |\n{i}.s.count = 3");
    let try_with = |keys: &str| {
        fs::write(dir.join("agent.conf"), format!("{uncounted}\n{keys}")).unwrap();
        run(dir, "test -f agent.conf --source r1 --raw", format!("a|{PREFIX}|\na|b|c|{PREFIX}\n").as_bytes())
    };
    for keys in [format!("{i}.seal.count = 3"), format!("{shape}\n{i}.s.onError = pass")] {
        let (code, sealed, rejected) = try_with(&keys);
        assert!(code == 0 && sealed.lines().count() == 1 && !sealed.contains(PREFIX), "{sealed}{rejected}");
        assert!(rejected.contains("rejected by seal (dead letter): has another number of columns"), "{rejected}");
    }
    for keys in [String::new(), format!("{shape}\n{i}.s.select = 2 3")] {
        let (code, output, error) = try_with(&keys);
        assert!(code == 1 && (output + &error).contains("seal.count: is required with columns"), "{error}");
    }
}

#[test]
fn through_rotations_and_kills_every_record_decrypts_tokens_join_and_no_file_holds_a_number() {
    const ROUNDS: usize = 6;
    const LINES: usize = 3000;
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let rotate = || ["keygen keys", "keygen channel"].map(|command| assert_eq!(run(dir, command, b"").0, 0));
    rotate();
    let mut input = File::create(dir.join("input")).unwrap();
    let channel = format!("a1.channels.c1.encryption.keyFile = {}/channel", dir.display());
    let mut agent = Agent::flumen(FLUMEN, &config(dir, &channel)).start();
    let delivered = || {
        let mut text = Vec::new();
        read_folder(dir.join("out/files"), &mut text);
        String::from_utf8(text).unwrap()
    };
    for round in 0..ROUNDS {
        let lines: String = (0..LINES).map(|line| format!("{round}|{PREFIX}{line:04}|{PREFIX}{line:04}\n")).collect();
        write!(input, "{PREFIX} lacks columns\n{lines}").unwrap();
        wait_until("the round to begin", || delivered().lines().count() > round * LINES);
        rotate();
        if round % 2 == 0 {
            agent.kill();
            agent.restart();
        }
    }
    wait_until("every record", || delivered().lines().count() >= ROUNDS * LINES);
    assert!(agent.terminate().success());

    let (code, plain, error) = run(dir, "decrypt --key keys", delivered().as_bytes());
    assert_eq!(code, 0, "{error}");
    let mut rows: Vec<Vec<&str>> = plain.lines().map(|line| line.split('|').collect()).collect();
    rows.sort_by_key(|row| (row[2], row[0]));
    assert_eq!(rows.len(), ROUNDS * LINES);
    for subscriber in rows.chunks(ROUNDS) {
        assert!(
            subscriber
                .iter()
                .enumerate()
                .all(|(round, row)| row[0] == round.to_string() && row[1..] == subscriber[0][1..])
        );
        assert!(subscriber[0][1].starts_with(PREFIX));
    }
    let names: BTreeSet<_> = delivered().lines().map(|line| line.split('.').nth(1).unwrap().to_string()).collect();
    assert!(names.len() >= ROUNDS);

    let written = [files_under(dir.join("out")), files_under(agent.state_dir())].concat();
    let texts = written.iter().map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned());
    assert!(!texts.chain([agent.log()]).any(|text| text.contains(PREFIX)));
    let (config, state) = (agent.config_file(), agent.state_dir());
    let show = format!("deadletter show --raw --decrypt -n a1 -f {} --state-dir {}", config.display(), state.display());
    assert_eq!(run(dir, &show, b"").1, format!("{PREFIX} lacks columns\n").repeat(ROUNDS));
}

#[test]
fn a_file_channel_with_flumes_key_store_keeps_its_backlog_through_a_rotation() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    for (alias, password) in [("key-0", "its own"), ("Key 1/2", "store's")] {
        let mut keytool = Command::new("keytool");
        keytool
            .args("-genseckey -keyalg AES -keysize 128 -storetype jceks -keystore store -storepass store's".split(' '));
        let output = keytool.args(["-alias", alias, "-keypass", password]).current_dir(dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    fs::write(dir.join("store.password"), "store's\n").unwrap();
    fs::write(dir.join("key.password"), "\u{feff}its own \r\n").unwrap();
    let configure = |active: &str| {
        let (path, e) = (dir.display(), "a1.channels.c1.encryption");
        let text = format!(
            "a1.sources = r1\na1.sources.r1.type = seq\na1.sources.r1.totalEvents = 10\na1.sources.r1.channels = c1
             a1.channels = c1\na1.channels.c1.type = file\na1.channels.c1.minimumRequiredSpace = 0
             a1.channels.c1.checkpointDir = {path}/checkpoint\na1.channels.c1.dataDirs = {path}/data
             {e}.activeKey = {active}\n{e}.cipherProvider = AESCTRNOPADDING\n{e}.keyProvider = JCEKSFILE
             {e}.keyProvider.keyStoreFile = {path}/store\n{e}.keyProvider.keyStorePasswordFile = {path}/store.password
             {e}.keyProvider.keys = key-0\n{e}.keyProvider.keys.key-0.passwordFile = {path}/key.password"
        );
        fs::write(dir.join("agent.conf"), &text).unwrap();
        text
    };
    for active in ["key-0", "key 1/2"] {
        let mut agent = Agent::flumen(FLUMEN, &configure(active)).start();
        agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 10);
        agent.kill();
    }
    let (code, text, _) = run(dir, "channel verify -n a1 -f agent.conf", b"");
    assert!(code == 0 && text.contains("20 events in") && text.contains("needs keys  key-0, key_1_2"), "{text}");

    fs::write(dir.join("key.password"), "a guess").unwrap();
    for (active, expected) in [("key 1/2", "the password of key \"key-0\" is wrong"), ("key-9", "no secret key")] {
        configure(active);
        let (code, output, error) = run(dir, "check -n a1 -f agent.conf", b"");
        let text = output + &error;
        assert!(code != 0 && text.contains(expected) && !text.contains("guess"), "{text}");
    }
}
