//! What Flume's script does: `flume-env.sh`, its variables, and the commands and options around `agent`.

use crate::{FLUMEN, Folder, counting, log_until, outcome};
use flumen_testkit::{Agent, Config};

/// Gives its one event the header `seen`.
fn seeing(value: &str) -> Config {
    (counting(1).set("a1.sources.r1.interceptors", "i").set("a1.sources.r1.interceptors.i.type", "static"))
        .set("a1.sources.r1.interceptors.i.key", "seen")
        .set("a1.sources.r1.interceptors.i.value", value)
}

#[test]
fn flume_env_is_sourced_by_a_shell_and_the_agent_keeps_its_pid() {
    let script = r#"set -eu
        tier() { echo "tier-$1"; }
        export TIER=$(tier 2)
        KEPT=private
        JAVA_OPTS="$JAVA_OPTS -Xmx1g -Dzone=east -Drack=1"
        FLUME_JAVA_OPTS=-Dpid=$$
        umask 027"#;
    let folder = Folder::with(&[("my conf/flume-env.sh", script)]);
    let config = seeing("${env:TIER} ${env:KEPT:-none} ${sys:zone} ${sys:rack} ${sys:other:-none} ${sys:pid}");
    let options = Agent::flumen(FLUMEN, &config).hadoop_conf(folder.path("my conf")).arg("-Drack=2");
    let mut agent = options.env("JAVA_OPTS", "-Dother=program").start();
    agent.wait_for_log(&format!("headers:{{seen=tier-2 none east 2 none {}}}", agent.pid()));
    assert!(std::fs::read_to_string(format!("/proc/{}/status", agent.pid())).unwrap().contains("Umask:\t0027"));
    assert_eq!(agent.terminate().code(), Some(0));
}

#[test]
fn check_sources_flume_env_only_when_asked() {
    let script = "touch sourced; JAVA_OPTS=-Dvalue=1";
    let folder = Folder::with(&[("conf/flume-env.sh", script), ("flume.conf", &seeing("${sys:value}"))]);
    folder.expect("check -c conf -f flume.conf", 0, "flume-env.sh is not sourced");
    assert!(!folder.path("sourced").exists());
    folder.expect("check -c conf -f flume.conf --resolve --strict", 0, "0 warnings");
    assert!(folder.path("sourced").exists());
}

#[test]
fn flume_env_with_the_line_ends_of_windows_is_refused() {
    let folder = Folder::with(&[("conf/flume-env.sh", "export TIER=2\r\n"), ("flume.conf", &seeing("${env:TIER}"))]);
    folder.expect("check -c conf -f flume.conf --resolve", 1, "flume-env.sh has carriage returns");
}

#[test]
fn a_link_named_flume_ng_finds_its_home_and_runs_an_agent() {
    let script = "FLUME_CLASSPATH=/opt/a.jar:/opt/lib/*\nJAVA_HOME=/opt/jdk\nJAVA_OPTS='-server -Dpassword=hunter2'";
    let folder = Folder::with(&[("flume/conf/flume-env.sh", script), ("flume/bin/x", ""), ("a.conf", &counting(0))]);
    let (home, link) = (folder.path("flume").canonicalize().unwrap(), folder.path("flume/bin/flume-ng"));
    std::os::unix::fs::symlink(FLUMEN, &link).unwrap();
    log_until(&mut folder.command_of(&link, "agent -c flume/conf -name a1 -conf-file=a.conf"), "agent a1 started");

    let mut by_name = folder.command_of("flume-ng", "agent -d -n a1 -f a.conf -C b.jar -Xmx1g");
    by_name.env("PATH", format!("{}/bin:{}", home.display(), env!("PATH"))).env("FLUME_CONF_DIR", home.join("conf"));
    let home = home.display();
    let expected = format!(
        "configuration folder: {home}/conf\nFlume's home: {home}\nJava's home: /opt/jdk\n\
         class path: b.jar /opt/a.jar /opt/lib/*\nplug-in folders: {home}/plugins.d\nJVM options: -server -Xmx1g\n\
         system properties: password\n"
    );
    assert_eq!(outcome(&mut by_name), (0, expected));

    let (_, shown) = outcome(folder.command_of(&link, "agent -d --plugins-path /a:/b").env("FLUME_HOME", "/opt/flume"));
    assert!(shown.contains("home: /opt/flume\n") && shown.contains("folders: /a /b\n"), "{shown}");
}

#[test]
fn flume_opts_gives_the_options_that_are_left_out() {
    let folder = Folder::with(&[("conf/flume.opts", "name = a1\nconf-file = a.conf\n"), ("a.conf", &counting(0))]);
    log_until(&mut folder.command("agent -c conf"), "agent a1 started");
    folder.expect("agent -c conf -n a2", 1, "there is no agent a2");
    folder.expect("agent -f a.conf", 2, "--name <AGENT> is required");
    folder.expect("agent -n a1", 2, "--conf-file <FILE> or --conf-uri <URI> is required");
}

#[test]
fn flumes_other_commands_and_options_are_answered() {
    let folder = Folder::with(&[("a.conf", &counting(0))]);
    folder.expect("version", 0, concat!("flumen ", env!("CARGO_PKG_VERSION"), "\nCompatible with Flume 1.11.0\n"));
    folder.expect("tool fcintegritytool -l data", 1, "flumen channel verify");
    folder.expect("check -n a1 -z localhost:2181 -p /agents", 1, "lets it fetch zk://localhost:2181/agents/a1");
    folder.expect("agent -n a1 -prov com.example.Provider", 1, "does not have Java configuration providers");
    folder.expect("agent -n a1 -f a.conf -a com.example.Login", 1, "use -user and -pwd");
    folder.expect("check -f a.conf -i soon", 1, "--poll-interval: must be a number of seconds");
}

#[test]
fn words_that_belong_to_no_option_are_ignored_as_in_flume_and_check_takes_the_same_line() {
    let folder = Folder::with(&[("a.conf", &counting(0)), ("conf/log4j2.xml", "")]);
    let line = "-c conf -n a1 -f a.conf --state-dir s --drain-timeout 1 -Dlevel=INFO, console - Dpassword=hunter2";
    let log = log_until(&mut folder.command(&format!("agent {line}")), "agent a1 started");
    let report = folder.expect(&format!("check {line}"), 0, "log4j2.xml is not read");
    for said in [log, report] {
        assert!(said.contains("belong to no option") && !said.contains("hunter2"), "{said}");
    }
}
