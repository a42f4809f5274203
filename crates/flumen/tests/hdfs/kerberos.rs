//! Secure clusters, with a real KDC.

use crate::job::{Job, make_folder, wait_for_progress};
use flumen_testkit::{Config, Hdfs, HdfsOptions, Proxy, Trials};
use std::path::Path;
use std::thread;
use std::time::Duration;
use tempfile::TempDir;

const LEVELS: [&str; 3] = ["authentication", "integrity", "privacy"];
const AES: (&str, &str) = ("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
const FLUME: &str = "flume@FLUMEN.TEST";
const TICKET_LIFE: Duration = Duration::from_secs(10);

/// `flume` and `agent` may act as `alice`.
pub fn letting_impersonate(options: HdfsOptions) -> HdfsOptions {
    ["flume", "agent"].iter().fold(options, |options, user| {
        options
            .set(&format!("hadoop.proxyuser.{user}.hosts"), "*")
            .set(&format!("hadoop.proxyuser.{user}.users"), "alice")
    })
}

fn secure() -> HdfsOptions {
    letting_impersonate(Hdfs::options().kerberos().set("dfs.blocksize", "1m").set("dfs.heartbeat.interval", 1))
}

pub fn file(hdfs: &Hdfs, name: &str) -> String {
    hdfs.conf_dir().join(name).display().to_string()
}

/// The cluster's site files, with some values changed.
fn site_with(hdfs: &Hdfs, changes: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let include = |name| format!("<xi:include href='{}'/>", file(hdfs, name));
    let mut body = include("core-site.xml") + &include("hdfs-site.xml");
    body.extend(changes.iter().map(|(key, value)| format!("<property name='{key}' value='{value}'/>")));
    let xml = format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>");
    std::fs::write(dir.path().join("core-site.xml"), xml).unwrap();
    std::fs::copy(file(hdfs, "krb5.conf"), dir.path().join("krb5.conf")).unwrap();
    dir
}

fn job(hdfs: &Hdfs, site: &Path, folder: &str, settings: &[(&str, &str)]) -> Job {
    let keytab = file(hdfs, "flume.keytab");
    Job::start(site, folder, 1, &[&[("kerberosPrincipal", FLUME), ("kerberosKeytab", &keytab)], settings].concat())
}

/// Runs `check --connect` on one hdfs sink with these keys after `hdfs.`.
#[track_caller]
pub fn assert_trial(site: &Path, settings: &[(&str, &str)], failure: Option<&str>) {
    let config = Config::new(
        "a1.channels = c1
        a1.sinks = k1
        a1.channels.c1.type = memory
        a1.sinks.k1.type = hdfs
        a1.sinks.k1.channel = c1
        a1.sinks.k1.hdfs.path = /open/new/%Y",
    );
    let config =
        settings.iter().fold(config, |config, (key, value)| config.set(&format!("a1.sinks.k1.hdfs.{key}"), value));
    let variables = [("KRB5_CONFIG", site.join("krb5.conf")), ("KRB5CCNAME", site.join("tickets"))];
    Trials::run(env!("CARGO_BIN_EXE_flumen"), &config, |command| {
        command.arg("-c").arg(site).envs(variables).env("HADOOP_USER_NAME", "flume")
    })
    .assert(&[("sinks.k1", failure)]);
}

#[test]
fn every_level_of_protection_delivers_and_each_refusal_names_its_cause() {
    let all = LEVELS.join(",");
    let options = secure().set("hadoop.rpc.protection", &all).set("dfs.data.transfer.protection", &all);
    let hdfs = options.set(AES.0, AES.1).start();
    make_folder(&hdfs, "/open");

    // Hadoop's client is slow to start, so it reads the three files in one go.
    let mut written = Vec::new();
    for level in LEVELS {
        let site = site_with(&hdfs, &[("hadoop.rpc.protection", level), ("dfs.data.transfer.protection", level)]);
        let proxy_user = [("proxyUser", "alice")];
        let mut job =
            job(&hdfs, site.path(), &format!("/open/{level}"), &proxy_user[..usize::from(level == "privacy")]);
        job.deliver(10_000);
        job.stop();
        written.extend(flumen_testkit::Lines::new(flumen_testkit::Format::Access, 0).take(10_000));
    }
    assert!(hdfs.read("/open/*/0/*") == written);

    refusals_name_their_cause(&hdfs);
    hdfs.restart_dead();
    // The trials made no folder.
    assert_eq!(hdfs.dfs(&["-stat", "%u %n", "/open/*"]), "flume authentication\nflume integrity\nalice privacy\n");
}

fn refusals_name_their_cause(hdfs: &Hdfs) {
    let (site, keytab) = (hdfs.conf_dir(), file(hdfs, "flume.keytab"));
    let with_keytab = |changes: &[(&str, &str)], failure| {
        assert_trial(&site, &[&[("kerberosPrincipal", FLUME), ("kerberosKeytab", &keytab)], changes].concat(), failure);
    };
    with_keytab(&[], None);
    with_keytab(&[("kerberosPrincipal", "flume"), ("proxyUser", "alice")], None);
    with_keytab(
        &[("kerberosPrincipal", "agent/_HOST@FLUMEN.TEST"), ("kerberosKeytab", &file(hdfs, "agent.keytab"))],
        None,
    );
    with_keytab(&[("path", "/closed/%Y")], Some("Permission denied: user=flume"));
    with_keytab(&[("proxyUser", "bob")], Some("impersonation refused"));
    with_keytab(&[("kerberosPrincipal", "other@FLUMEN.TEST")], Some("No key table entry found for other@FLUMEN.TEST"));
    with_keytab(&[("kerberosKeytab", &file(hdfs, "none"))], Some("cannot read the keytab"));
    with_keytab(&[("kerberosKeytab", &file(hdfs, "krb5.conf"))], Some("key table format"));

    assert_trial(&site, &[], Some("the ticket cache has no valid ticket"));
    hdfs.kerberos_tool(&["kinit", "-c", "tickets", "-kt", "flume.keytab", FLUME]);
    assert_trial(&site, &[], None);
    assert_trial(&site, &[("path", "logs")], Some("/user/flume/logs: Permission denied"));
    let simple = site_with(hdfs, &[("hadoop.security.authentication", "simple")]);
    assert_trial(simple.path(), &[], Some("the cluster requires Kerberos"));

    hdfs.kerberos_tool(&["kadmin.local", "cpw", "-randkey", FLUME]);
    with_keytab(&[], Some("the KDC has another key than the keytab"));
    hdfs.kerberos_tool(&["kadmin.local", "delprinc", "-force", FLUME]);
    with_keytab(&[], Some("not found in Kerberos database"));
    hdfs.kill("kdc");
    with_keytab(&[], Some("Cannot contact any KDC"));
}

#[test]
#[ignore = "slow: waits for tickets to expire"]
fn writing_goes_on_through_expiry_a_kdc_outage_and_a_new_keytab() {
    let hdfs = secure().set("hadoop.rpc.protection", "privacy").start();
    let life = format!("{} seconds", TICKET_LIFE.as_secs());
    hdfs.kerberos_tool(&["kadmin.local", "modprinc", "-maxlife", &life, "-maxrenewlife", "25 seconds", FLUME]);
    make_folder(&hdfs, "/logs");
    // Only a new connection needs a ticket.
    let proxy = Proxy::to(hdfs.port("namenode"));
    let path = format!("hdfs://127.0.0.1:{}/logs/0", proxy.port());
    let mut job = job(&hdfs, &hdfs.conf_dir(), "/logs", &[("path", &path), ("rollInterval", "1")]);
    let outlive_the_ticket = || thread::sleep(TICKET_LIFE + Duration::from_secs(1));
    job.during(|agent| {
        wait_for_progress(agent);
        for _ in 0..3 {
            outlive_the_ticket();
            wait_for_progress(agent);
            proxy.cut();
            wait_for_progress(agent);
        }
        assert!(!agent.log().contains("cannot"), "{}", agent.log());

        hdfs.kill("kdc");
        outlive_the_ticket();
        proxy.cut();
        agent.wait_for_log("Cannot contact any KDC");
        hdfs.restart_dead();
        wait_for_progress(agent);

        hdfs.kerberos_tool(&["kadmin.local", "ktadd", "-k", "new.keytab", FLUME]);
        outlive_the_ticket();
        proxy.cut();
        agent.wait_for_log("the KDC has another key than the keytab");
        std::fs::rename(file(&hdfs, "new.keytab"), file(&hdfs, "flume.keytab")).unwrap();
        wait_for_progress(agent);
    });
    job.finish(&hdfs);
}

#[test]
#[ignore = "slow: starts an HA cluster"]
fn an_encrypting_pair_is_written_through_a_failover_and_a_kill() {
    let hdfs = secure().ha().datanodes(2).set("dfs.encrypt.data.transfer", true).set(AES.0, AES.1).start();
    make_folder(&hdfs, "/logs");
    let mut job = job(&hdfs, &hdfs.conf_dir(), "/logs", &[("rollInterval", "2")]);
    job.during(|agent| {
        wait_for_progress(agent);
        hdfs.haadmin(&["-failover", "nn1", "nn2"]);
        wait_for_progress(agent);
        agent.restart();
        wait_for_progress(agent);
    });
    job.finish(&hdfs);
}

#[test]
#[ignore = "slow: starts a cluster of its own"]
fn protection_that_differs_from_the_clusters_is_named_and_privacy_needs_no_aes() {
    let hdfs = secure().set("dfs.data.transfer.protection", "privacy").start();
    make_folder(&hdfs, "/open");
    let mut private = job(&hdfs, &hdfs.conf_dir(), "/open/3des", &[]);
    private.deliver(2000);
    private.finish(&hdfs);

    for (key, value, words) in [
        ("dfs.data.transfer.protection", "integrity", "it offers the protection auth-conf"),
        ("dfs.data.transfer.protection", "", "the site files have no dfs.data.transfer.protection"),
        ("hadoop.rpc.protection", "privacy", "another hadoop.rpc.protection"),
        ("dfs.namenode.kerberos.principal.pattern", "nn/*", "does not match the configured Kerberos pattern"),
    ] {
        let site = site_with(&hdfs, &[(key, value)]);
        let mut job = job(&hdfs, site.path(), "/open/refused", &[("callTimeout", "3000")]);
        job.write(1);
        job.agent.wait_for_log(words);
    }

    hdfs.kerberos_tool(&["kadmin.local", "cpw", "-randkey", "hdfs/localhost"]);
    let login = [("kerberosPrincipal", FLUME), ("kerberosKeytab", &file(&hdfs, "flume.keytab"))];
    assert_trial(&hdfs.conf_dir(), &login, Some("it refused our ticket"));
}
