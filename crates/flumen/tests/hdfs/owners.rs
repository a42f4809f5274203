//! Who owns the files, compared with Java Flume.

use crate::job::make_folder;
use crate::kerberos::{assert_trial, file, letting_impersonate};
use flumen_testkit::{Agent, Config, Hdfs, wait_for};

/// Sends one line through a sink for each set of keys, which writes to `SIDE/N` in its user's home folder.
/// Returns each file's owner, group and mode, and its folder.
fn owners(hdfs: &Hdfs, side: &str, sinks: &[&[(&str, &str)]]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("a.log"), "line\n").unwrap();
    let names = |letter| (0..sinks.len()).map(|n| format!("{letter}{n}")).collect::<Vec<_>>().join(" ");
    let mut config = Config::new("a1.sources = r1\na1.sources.r1.type = TAILDIR\na1.sources.r1.filegroups = f")
        .set("a1.sources.r1.filegroups.f", dir.path().join("a.log").display())
        .set("a1.sources.r1.positionFile", dir.path().join("positions.json").display())
        .set("a1.sources.r1.channels", names('c'))
        .set("a1.channels", names('c'))
        .set("a1.sinks", names('k'));
    for (n, keys) in sinks.iter().enumerate() {
        config = config.set(&format!("a1.channels.c{n}.type"), "memory").set(&format!("a1.sinks.k{n}.type"), "hdfs");
        config = config.set(&format!("a1.sinks.k{n}.channel"), format!("c{n}"));
        for (key, value) in [&[("path", &*format!("{side}/{n}")), ("rollInterval", "1")], *keys].concat() {
            config = config.set(&format!("a1.sinks.k{n}.hdfs.{key}"), value);
        }
    }
    let agent =
        if side == "java" { Agent::flume(&config) } else { Agent::flumen(env!("CARGO_BIN_EXE_flumen"), &config) };
    let agent = agent.hadoop_conf(hdfs.conf_dir()).env("HADOOP_USER_NAME", "flume");
    let _agent = agent.env("KRB5_CONFIG", file(hdfs, "krb5.conf")).start();
    wait_for("a finished file of each sink", || {
        let describe = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [mode, _, owner, group, .., path] if mode.starts_with('-') && !path.ends_with(".tmp") => {
                let (home, below) = path.split_once(&format!("/{side}/"))?;
                Some(format!("{} {owner} {group} {mode} {home}", below.split_once('/')?.0))
            }
            _ => None,
        };
        let mut found: Vec<_> = hdfs.dfs(&["-ls", "-R", "/user"]).lines().filter_map(describe).collect();
        found.sort();
        (found.len() == sinks.len()).then_some(found)
    })
}

#[track_caller]
fn assert_owners(hdfs: &Hdfs, sinks: &[&[(&str, &str)]], expected: &[&str]) {
    make_folder(hdfs, "/user");
    let ours = owners(hdfs, "flumen", sinks);
    assert_eq!(ours, owners(hdfs, "java", sinks));
    assert_eq!(ours.iter().filter_map(|line| line.split(' ').nth(1)).collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "slow: starts a cluster and Java Flume"]
fn under_kerberos_one_login_serves_all_sinks_and_owners_are_flumes() {
    let hdfs = letting_impersonate(Hdfs::options().kerberos()).start();
    let login = [("kerberosPrincipal", "agent/_HOST@FLUMEN.TEST"), ("kerberosKeytab", &file(&hdfs, "agent.keytab"))];
    let proxied = [&login[..], &[("proxyUser", "alice")]].concat();
    assert_owners(&hdfs, &[&login, &proxied, &[]], &["agent", "alice", "agent"]);
}

#[test]
#[ignore = "slow: starts a cluster and Java Flume"]
fn without_kerberos_a_proxy_user_owns_the_files_as_in_flume() {
    let hdfs = letting_impersonate(Hdfs::options()).start();
    assert_owners(&hdfs, &[&[], &[("proxyUser", "alice")]], &["flume", "alice"]);
}

#[test]
fn without_kerberos_the_cluster_still_decides_on_impersonation() {
    let hdfs = crate::shared_hdfs();
    assert_trial(&hdfs.conf_dir(), &[("proxyUser", "alice")], Some("flume is not allowed to impersonate alice"));
}
