//! Which files are read, when, and what becomes of them.

use crate::rig::{millis, numbered, path, section, with_rig};
use flumen_core::component::Receipts;
use flumen_core::settings::Settings;
use flumen_core::stats::EVENT_READ_FAIL;
use flumen_spooldir::{BYTES_VANISHED, FILES_COMPLETED, FILES_SET_ASIDE, Spooldir};

#[test]
fn a_file_is_completed_only_when_all_of_it_is_confirmed() {
    for (keys, left, marks) in [
        ("", &["a.COMPLETED"][..], &[][..]),
        ("fileSuffix = .done", &["a.done"], &[]),
        ("deletePolicy = IMMEDIATE", &[], &[]),
        ("trackingPolicy = tracker_dir", &["a"], &["a.COMPLETED"]),
    ] {
        with_rig(keys, async |rig| {
            rig.put("a", numbered(0..6000));
            rig.ledger().withheld = Some(Receipts::default());
            rig.run().await;
            assert!(rig.text() == numbered(0..6000));
            assert_eq!((rig.names(""), rig.names(".flumespool")), (vec!["a".into()], vec![]));
            rig.ledger().withheld.take().unwrap().confirm();
            rig.run().await;
            rig.stop().await.unwrap().unwrap();
            rig.run().await;
            assert!(rig.names("") == left && rig.names(".flumespool") == marks, "{keys}");
            assert_eq!((rig.shown().len(), rig.metric(FILES_COMPLETED)), (6000, 1));
        });
    }
}

#[test]
fn files_go_in_the_order_that_is_asked_for() {
    for (order, expected) in [("oldest", "b d a c"), ("YOUNGEST", "c a b d"), ("random", "a b c d")] {
        with_rig(&format!("consumeOrder = {order}"), async |rig| {
            for names in [&["d", "b"][..], &["a"], &["c"]] {
                names.iter().for_each(|name| rig.put(name, name));
                millis(5).await;
            }
            rig.run().await;
            assert_eq!(rig.shown().join(" "), expected);
        });
    }
}

#[test]
fn a_file_that_is_still_being_written_is_waited_for_and_others_pass() {
    with_rig("pollDelay = 60000", async |rig| {
        rig.put("slow", "");
        rig.put("whole", "other\n");
        rig.start();
        for _ in 0..20 {
            rig.append("slow", "x");
            millis(700).await;
        }
        assert_eq!(rig.shown(), ["other"]);
        rig.run().await;
        assert_eq!(rig.shown(), ["other".into(), "x".repeat(20)]);
    });
}

#[test]
fn a_file_that_changes_while_it_is_sent_goes_on_or_begins_again_as_its_contents_say() {
    for (lines, capacity) in [(10, None), (60_000, Some(1))] {
        with_rig("basenameHeader = true", async |rig| {
            rig.put("a", numbered(0..lines));
            rig.ledger().withheld = Some(Receipts::default());
            rig.ledger().capacity = capacity;
            rig.run().await;
            rig.disk.rename(&path("a"), &path("b")).unwrap();
            rig.run().await;
            rig.append("b", numbered(lines..lines + 5));
            rig.ledger().capacity = None;
            rig.run().await;
            assert!(rig.text() == numbered(0..lines + 5));
            assert!(rig.shown().iter().all(|event| event.starts_with("basename=a ")));

            rig.put("b", numbered(0..lines + 6));
            rig.ledger().withheld.take().unwrap().confirm();
            rig.run().await;
            assert!(rig.text() == numbered(0..lines + 5) + &numbered(0..lines + 6));
            assert_eq!((rig.names(""), rig.metric(BYTES_VANISHED)), (vec!["b.COMPLETED".into()], 0));
        });
    }
}

#[test]
fn a_reused_name_is_sent_and_overwrites_nothing() {
    with_rig("", async |rig| {
        for text in ["one", "two", "two"] {
            rig.put("a", text);
            rig.run().await;
        }
        assert_eq!(rig.shown(), ["one", "two", "two"]);
        assert_eq!(rig.names("").iter().filter(|name| name.ends_with(".COMPLETED")).count(), 3);
        assert_eq!(rig.disk.read(&path("a.COMPLETED")).unwrap(), b"one");
    });
}

#[test]
fn a_reused_name_that_is_marked_is_set_aside_until_its_mark_is_removed() {
    with_rig("trackingPolicy = tracker_dir; trackerDir = marks; recursiveDirectorySearch = true", async |rig| {
        for text in ["one", "two"] {
            rig.put("below/a", text);
            rig.run().await;
        }
        assert_eq!((rig.shown().len(), rig.metric(FILES_SET_ASIDE), rig.metric(EVENT_READ_FAIL)), (1, 1, 1));
        rig.disk.remove(&path("marks/below/a.COMPLETED")).unwrap();
        rig.run().await;
        assert_eq!((rig.text(), rig.metric(FILES_SET_ASIDE)), ("one\ntwo\n".into(), 0));
    });
}

#[test]
fn many_small_files_share_batches_and_keep_their_own_headers() {
    with_rig("fileHeader = true; deletePolicy = immediate", async |rig| {
        (0..600).for_each(|number| rig.put(&format!("{number:03}"), format!("{number}\nend\n")));
        rig.run().await;
        let events = |number| [format!("file=/spool/{number:03} {number}"), format!("file=/spool/{number:03} end")];
        assert_eq!(rig.shown(), Vec::from_iter((0..600).flat_map(events)));
        assert!(rig.ledger().batches.len() <= 3 && rig.names("").is_empty());
    });
}

#[test]
fn sources_share_a_folder_only_if_their_patterns_and_names_differ() {
    with_rig("includePattern = a.*", async |rig| {
        let env = rig.host.boot().env;
        let _first = rig.source(&env, "r1").await.unwrap();
        let refusal = |result: flumen_core::Result<_>| result.err().map(|error| error.to_string()).unwrap_or_default();
        assert!(refusal(rig.source(&env, "r2").await).contains("another source is reading the same files"));
        rig.keys = "includePattern = b.*".into();
        assert!(refusal(rig.source(&env, "r1").await).contains("give each its own trackerDir"));
        assert_eq!(refusal(rig.source(&env, "r2").await), "");
        rig.keys = "spoolDir = /missing".into();
        assert!(refusal(rig.source(&env, "r3").await).contains("cannot read spoolDir /missing"));
    });
}

#[test]
fn on_a_full_disk_with_an_empty_tracker_it_waits_for_room_and_leaves_no_litter() {
    with_rig("", async |rig| {
        rig.put("a", numbered(0..10));
        rig.put(".flumespool/.flumespool-main.meta", "");
        rig.host.set_capacity(&path(""), 2000).unwrap();
        rig.run().await;
        assert!(rig.shown().is_empty() && rig.stats.fault().is_some());
        rig.host.set_capacity(&path(""), 1 << 30).unwrap();
        rig.run().await;
        assert_eq!((rig.text(), rig.stats.fault()), (numbered(0..10), None));
        assert_eq!((rig.names(""), rig.disk.list(&path("")).unwrap().len()), (vec!["a.COMPLETED".into()], 2));
    });
}

#[test]
fn what_cannot_work_is_refused_with_its_key() {
    for (keys, words) in [
        ("deserializer = com.example.Xml$Builder", "cannot run the Java class com.example.Xml$Builder"),
        ("deletePolicy = delay", "never or immediate"),
        ("inputCharset = UTF-32", "a character set"),
        ("fileSuffix = /done", "end a file's name"),
        ("deserializer.maxLineLength = 0", "1 or more"),
    ] {
        let mut section = section(keys);
        assert!(Spooldir::read_checked(&mut section).is_none());
        let problem = &section.problems[0];
        assert!(keys.starts_with(&problem.key) && problem.message.contains(words), "{problem:?}");
    }
}
