//! When a changed file counts.

use crate::*;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::thread::sleep;
use std::time::Duration;

/// Long enough for two looks at a file, and for it to settle.
const A_WHILE: Duration = Duration::from_secs(4);

fn capacity(agent: &Agent) -> u64 {
    agent.metrics().get("CHANNEL.c1", "ChannelCapacity")
}

#[test]
fn a_file_counts_once_its_writer_has_closed_it() {
    let site = Site::new();
    let mut agent = flumen(&site.config).arg("-i1").start();
    let mut file = File::create(agent.config_file()).unwrap();
    // What is there so far would be a valid configuration.
    write!(file, "{}a1.channels.c1.capacity = 5", site.config).unwrap();
    sleep(A_WHILE);
    assert_eq!(outcomes(&agent), [""; 0]);
    assert_outcome(&outcome_of(&mut agent, move |_| writeln!(file, "000").unwrap()), "applied", "changed channel c1");
    assert_eq!(capacity(&agent), 5000);
}

#[test]
fn a_swapped_link_counts_as_in_a_kubernetes_volume_and_a_missing_file_changes_nothing() {
    let site = Site::new();
    let publish = |version: &str, text: &str| {
        fs::create_dir(site.path(version)).unwrap();
        fs::write(site.path(version).join("site.conf"), text).unwrap();
        symlink(version, site.path("..data_tmp")).unwrap();
        fs::rename(site.path("..data_tmp"), site.path("..data")).unwrap();
    };
    publish("..1", "a1.channels.c1.capacity = 101");
    symlink("..data/site.conf", site.path("site.conf")).unwrap();
    let mut agent = flumen(&site.config).arg("-f").arg(site.path("site.conf")).arg("-i1").start();
    let outcome = outcome_of(&mut agent, |_| fs::remove_dir_all(site.path("..1")).unwrap());
    assert_outcome(&outcome, "refused", "cannot read");
    assert_eq!(capacity(&agent), 101);
    outcome_of(&mut agent, |_| publish("..2", "a1.channels.c1.capacity = 102"));
    assert_eq!(capacity(&agent), 102);
}

#[test]
fn with_no_reload_conf_only_a_hang_up_reloads() {
    let site = Site::new();
    let mut agent = flumen(&site.config).arg("--no-reload-conf").arg("-i1").start();
    fs::write(agent.config_file(), &*site.config.clone().set("a1.channels.c1.capacity", 7)).unwrap();
    sleep(A_WHILE);
    assert_eq!(capacity(&agent), 100);
    outcome_of(&mut agent, |agent| agent.signal(Signal::HUP));
    assert_eq!(capacity(&agent), 7);
}

#[test]
fn a_file_that_is_saved_another_way_changes_nothing() {
    let site = Site::new();
    let mut agent = start(&site.config);
    let clean = reload(&mut agent, &site.config);
    assert_outcome(&clean, "applied", "no component changed");
    let reversed: String = site.config.lines().rev().map(|line| format!("  {line} \t\r\n")).collect();
    assert_eq!(reload(&mut agent, &format!("\u{feff}# saved again\r\n{reversed}")), clean);
}

#[test]
fn the_status_quotes_no_value_of_a_refused_file() {
    let site = Site::new();
    let mut agent = start(&site.config);
    reload(&mut agent, &site.config.clone().set("a1.sources.r1.port", "4141 password=hunter2"));
    let status = wait_for("the refusal", || Some(agent.get("/status").unwrap().1).filter(|it| it.contains("r1.port")));
    assert!(!status.contains("hunter2"), "{status}");
}

#[test]
fn an_edit_a_replaced_file_and_a_swapped_folder_are_noticed_without_polling() {
    let site = Site::new();
    let write =
        |path: &str, capacity| fs::write(site.path(path), format!("a1.channels.c1.capacity = {capacity}")).unwrap();
    for (release, capacity) in [("one", 101), ("two", 104)] {
        fs::create_dir(site.path(release)).unwrap();
        write(&format!("{release}/site.conf"), capacity);
    }
    symlink("one", site.path("current")).unwrap();
    let mut agent = flumen(&site.config).arg("-f").arg(site.path("current/site.conf")).arg("-i100000").start();
    let mut expect = |wanted, change: &dyn Fn()| {
        outcome_of(&mut agent, |_| change());
        assert_eq!(capacity(&agent), wanted);
    };
    expect(102, &|| write("one/site.conf", 102));
    expect(103, &|| {
        write("new", 103);
        fs::rename(site.path("new"), site.path("one/site.conf")).unwrap();
    });
    expect(104, &|| {
        symlink("two", site.path("new")).unwrap();
        fs::rename(site.path("new"), site.path("current")).unwrap();
    });
}
