//! Config filters.

use crate::{FLUMEN, Folder, counting, log_until, outcome};
use flumen_testkit::{Agent, Config, free_port, server, wait_for};

/// Has the filter `f` with these keys, and gives each event the header `seen`.
fn filtered(keys: &[(&str, &str)], value: &str) -> Config {
    let config = (counting(1).set("a1.configfilters", "f").set("a1.sources.r1.interceptors", "i"))
        .set("a1.sources.r1.interceptors.i.type", "static")
        .set("a1.sources.r1.interceptors.i.key", "seen")
        .set("a1.sources.r1.interceptors.i.value", value);
    keys.iter().fold(config, |config, (key, value)| config.set(&format!("a1.configfilters.f.{key}"), value))
}

fn external(value: &str) -> Config {
    filtered(&[("type", "external"), ("command", "sh vault.sh"), ("charset", "ISO-8859-1")], value)
}

/// Shows the header with its secrets hidden. A test learns a secret by seeing that its guess is hidden too.
const TRY: &str = "test -f flume.conf --source r1 --whole";
const VAULT: &str = r#"echo "$1" >> asked
    case $1 in
    total) echo 1 ;;
    word) printf 'caf\351\r\nsecond line\n' ;;
    endless) exec yes ;;
    broken) echo hunter2; echo hunter2 >&2; exit 3 ;;
    esac"#;

#[test]
fn each_way_to_write_a_key_is_filled_in_and_the_rest_stays() {
    let value = r#"${f['A']} ${f["A"]}${f[A]} ${f['NONE']} ${g['A']} ${f['a.b']}"#;
    let folder = Folder::with(&[("flume.conf", &filtered(&[("type", "env")], value))]);
    let (code, output) = outcome(folder.command(TRY).env("A", "$1{x}"));
    assert!(code == 0 && output.contains("(hidden) (hidden)(hidden) ${f['NONE']} ${g['A']} ${f['a.b']}"), "{output}");
    for warning in ["filter f has no value for NONE", "names no config filter", "a key that Flume does not take"] {
        assert!(output.contains(warning), "{output}");
    }
}

#[test]
fn a_secret_is_in_no_message() {
    let config = filtered(&[("type", "env")], "${f['SECRET']}");
    let folder = Folder::with(&[("flume.conf", &config.clone().set("a1.sinks.k1.type", "${f['SECRET']}"))]);
    let run = |words: &str| outcome(folder.command(words).env("SECRET", "hunter2")).1;
    let mut shown = vec![run("check -f flume.conf"), run("agent -n a1 -f flume.conf --log-format json")];

    folder.write(
        "flume.conf",
        &config
            .clone()
            .set("a1.sinks.k1.type", "file_roll")
            .set("a1.sinks.k1.sink.directory", "flume.conf/${f['SECRET']}"),
    );
    shown.push(run("check -f flume.conf --connect"));
    folder.write("flume.conf", &config);
    shown.push(log_until(
        folder.command("agent -n a1 -f flume.conf --log-level trace").env("SECRET", "hunter2"),
        "Event: ",
    ));
    assert!(shown.iter().all(|text| text.contains("(hidden)") && !text.contains("hunter2")), "{shown:#?}");
}

#[test]
fn a_secret_is_in_no_event_that_test_shows() {
    let config = (filtered(&[("type", "env")], "${f['SECRET']}").set("a1.sources.r1.interceptors", "i body"))
        .set("a1.sources.r1.interceptors.body.type", "search_replace")
        .set("a1.sources.r1.interceptors.body.searchPattern", "^")
        .set("a1.sources.r1.interceptors.body.replaceString", "${f['SECRET']}");
    let folder = Folder::with(&[("flume.conf", &config)]);
    for words in [TRY, &format!("{TRY} --raw")] {
        let (code, output) = outcome(folder.command(words).env("SECRET", "hunter\"2"));
        assert!(code == 0 && output.contains("(hidden)") && !output.contains("hunter"), "{output}");
    }
}

#[test]
fn a_secret_is_in_no_metric() {
    let config = filtered(&[("type", "env")], "x").avro_sink("k1", free_port());
    let agent =
        Agent::flumen(FLUMEN, &config.set("a1.sinks.k1.hostname", "${f['HOST']}")).env("HOST", "127.0.0.1").start();
    let metrics = wait_for("a fault", || Some(format!("{:?}", agent.metrics())).filter(|it| it.contains("Fault")));
    assert!(metrics.contains("(hidden)") && !metrics.contains("127.0.0.1"), "{metrics}");
}

#[test]
fn a_command_is_asked_once_for_a_key_and_gives_its_first_line() {
    let folder = Folder::with(&[("flume.conf", &external("${f['word']} ${f['word']}")), ("vault.sh", VAULT)]);
    folder.expect(&format!("{TRY} -H guess=café"), 0, r#"{"guess": "(hidden)", "seen": "(hidden) (hidden)"}"#);
    assert_eq!(std::fs::read_to_string(folder.path("asked")).unwrap(), "word\n");
}

#[test]
fn a_command_that_fails_stops_the_agent_and_its_output_is_not_shown() {
    let folder = Folder::with(&[("vault.sh", VAULT)]);
    for (key, text) in
        [("broken", "filter f cannot give broken: sh: exit status: 3"), ("endless", "filter f cannot give endless")]
    {
        folder.write("flume.conf", &external(&format!("${{f['{key}']}}")));
        assert!(!folder.expect("agent -n a1 -f flume.conf", 1, text).contains("hunter2"));
    }
}

#[test]
fn check_runs_no_command_unasked_and_blames_nothing_on_the_missing_value() {
    let config = external("x").set("a1.sources.r1.totalEvents", "${f['total']}");
    let folder = Folder::with(&[("flume.conf", &config), ("vault.sh", VAULT)]);
    folder.expect("check -f flume.conf --strict", 0, "note: a1.sources.r1.totalEvents: is not checked");
    assert!(!folder.path("asked").exists());
    folder.expect("check -f flume.conf --strict --resolve", 0, "k1 (logger)");

    folder.write("flume.conf", &config.without("a1.sources.r1.channels"));
    folder.expect("check -f flume.conf", 1, "error: a1.sources.r1.channels: is required");
}

#[test]
fn stores_that_hadoop_wrote_are_read_with_each_kind_of_password() {
    let folder = Folder::with(&[("conf/password.txt", "opensesame\r\n")]);
    let uri = |store: &str| format!("jceks://file{}", folder.path(store).display());
    let create = |store: &str, password: Option<&str>| {
        let mut hadoop = server();
        hadoop.args(["java", "hdfs", "org.apache.hadoop.security.alias.CredentialShell", "create", "DB_Password"]);
        hadoop.args(["-value", "s3cr3t value", "-provider", &uri(store)]).env_remove("HADOOP_CREDSTORE_PASSWORD");
        assert_eq!(outcome(hadoop.envs(password.map(|it| ("HADOOP_CREDSTORE_PASSWORD", it)))).0, 0);
    };
    create("plain.jceks", None);
    create("locked.jceks", Some("opensesame"));
    let with = |path: &str| filtered(&[("type", "hadoop"), ("credential.provider.path", path)], "${f['DB_Password']}");

    folder.write("flume.conf", &with(&format!("{},local{}", uri("gone.jceks"), uri("plain.jceks"))));
    let guessed = outcome(folder.command(TRY).args(["-H", "guess=s3cr3t value"])).1;
    assert!(guessed.contains(r#"{"guess": "(hidden)", "seen": "(hidden)"}"#), "{guessed}");
    folder.write("flume.conf", &with(&uri("locked.jceks")));
    folder.expect(TRY, 1, "the store's password is wrong");
    assert!(outcome(folder.command(TRY).env("HADOOP_CREDSTORE_PASSWORD", "opensesame")).1.contains("(hidden)"));
    let password_file = "a1.configfilters.f.credstore.java-keystore-provider.password-file";
    folder.write("flume.conf", &with(&uri("locked.jceks")).set(password_file, "password.txt"));
    folder.expect(&format!("{TRY} -c conf"), 0, "(hidden)");

    for (path, error) in
        [(&*uri("gone.jceks"), "No such file"), ("jceks://hdfs@localhost/a.jceks", "copy the store here")]
    {
        folder.write("flume.conf", &with(path));
        folder.expect("check -f flume.conf", 1, error);
    }
}
