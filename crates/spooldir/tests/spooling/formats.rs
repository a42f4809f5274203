//! How bytes become events, and what happens to files that are wrong.

use crate::rig::{gzip, numbered, with_rig};
use flumen_core::component::Receipts;
use flumen_core::limits::{BATCH_TARGET_BYTES, MIB};
use flumen_core::stats::EVENT_READ_FAIL;
use flumen_formats::avro::file_of_long;
use flumen_simulator::Crash;
use flumen_spooldir::{BATCHES_CHANGED, FILES_SET_ASIDE};

const BLOB: &str = "deserializer = org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder";

/// The events of a file. They are also replayed, which must give the same.
fn events(keys: &str, contents: impl AsRef<[u8]>) -> Vec<String> {
    let mut shown = Vec::new();
    with_rig(keys, async |rig| {
        rig.put("a", contents);
        rig.ledger().withheld = Some(Receipts::default());
        rig.run().await;
        rig.crash(Crash::PowerCut);
        rig.run().await;
        let repeats = rig.ledger().repeats;
        assert_eq!((repeats, rig.metric(BATCHES_CHANGED)), (rig.ledger().batches.len(), 0));
        assert_eq!(rig.names(""), ["a.COMPLETED"]);
        shown = rig.shown();
    });
    shown
}

#[test]
fn no_event_is_invented_and_no_line_is_split_unasked() {
    for empty in [&b""[..], b"\xef\xbb\xbf", &gzip("")] {
        assert!(events("", empty).is_empty());
    }
    let long = "é".repeat(MIB);
    assert!(events("", format!("\u{feff}a\r\n\n{long}\nlast")) == ["a\r", "", &long, "last"]);
    assert_eq!(events("deserializer.stripCarriageReturn = true", "a\r\n\r\nb\rc\r\n"), ["a", "", "b\rc"]);
}

#[test]
fn a_limit_splits_between_characters_and_marks_the_pieces() {
    let expected = ["line.continues=true abcde", "fghij", "line.continues=true 中文ab", "😀c"];
    for keys in ["deserializer.maxLineLength = 5", "deserializer.maxLineLength = 9; bufferMaxLineLength = 5"] {
        assert_eq!(events(keys, "abcdefghij\n中文ab😀c\n"), expected);
    }
    assert_eq!(events("deserializer.maxLineLength = 1", "😀😀"), ["line.continues=true 😀", "😀"]);
}

#[test]
fn a_line_past_the_longest_is_split_and_loses_nothing() {
    let line = "中".repeat(6 * MIB);
    let events = events("", format!("{line}\nnext\n"));
    assert!(events[0].strip_prefix("line.continues=true ").unwrap().to_owned() + &events[1] == line);
    assert_eq!(events[2..], ["next"]);
}

#[test]
fn a_byte_order_mark_decides_the_character_set() {
    let text = "\u{feff}a\u{10a}\u{a00}\n".to_owned() + &numbered(0..2000);
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = text.encode_utf16().flat_map(to_bytes).collect();
        assert!(events("", bytes) == Vec::from_iter(text[3..].lines()));
    }
}

#[test]
fn an_emoji_at_a_buffers_edge_survives_and_the_policy_governs_a_bad_byte() {
    let good = "x".repeat(BATCH_TARGET_BYTES - 5) + "\nab😀\n" + &numbered(0..200);
    let file = [good.as_bytes(), b"bad \xff byte\nafter\n"].concat();
    for (policy, bad) in [("replace", "bad \u{fffd} byte"), ("IGNORE", "bad  byte")] {
        let expected = Vec::from_iter(good.lines().chain([bad, "after"]));
        assert!(events(&format!("decodeErrorPolicy = {policy}"), &file) == expected);
    }
    for is_mended in [false, true] {
        with_rig("", async |rig| {
            rig.put("a", &file);
            rig.put("b", "neighbour\n");
            rig.run().await;
            assert!(rig.text() == format!("{good}neighbour\n"));
            assert_eq!(rig.names(""), ["a", "b.COMPLETED"]);
            assert_eq!((rig.metric(FILES_SET_ASIDE), rig.metric(EVENT_READ_FAIL)), (1, 1));
            if is_mended {
                rig.put("a", format!("{good}bad  byte\nafter\n"));
            } else {
                rig.stop().await.unwrap().unwrap();
                rig.keys = "decodeErrorPolicy = IGNORE".into();
            }
            rig.run().await;
            assert!(rig.text() == format!("{good}neighbour\nbad  byte\nafter\n"));
            assert_eq!((rig.names("")[0].as_str(), rig.metric(FILES_SET_ASIDE)), ("a.COMPLETED", 0));
        });
    }
}

#[test]
fn gzip_is_unpacked_under_any_name_unless_it_is_a_blob() {
    let members = [gzip(numbered(0..3000)), gzip(numbered(3000..6000))].concat();
    assert!(events("", &members) == Vec::from_iter(numbered(0..6000).lines()));
    assert_eq!(events(BLOB, &members), [String::from_utf8_lossy(&members)]);
}

#[test]
fn a_blob_is_a_whole_file_up_to_its_limit() {
    let text = numbered(0..9000);
    assert!(events(BLOB, &text) == [&*text]);
    let pieces = events(&format!("{BLOB}; deserializer.maxBlobLength = 600000"), &text);
    assert!(pieces == [&text[..600_000], &text[600_000..1_200_000], &text[1_200_000..]]);
    with_rig(BLOB, async |rig| {
        rig.put("a", vec![0; 64 * MIB + 1]);
        rig.run().await;
        assert_eq!((rig.shown().len(), rig.metric(FILES_SET_ASIDE)), (0, 1));
    });
}

#[test]
fn a_gzip_file_that_is_cut_short_goes_on_when_the_rest_arrives() {
    with_rig("", async |rig| {
        let packed = gzip(numbered(0..9000));
        let (first, rest) = packed.split_at(packed.len() / 2);
        rig.put("a.gz", first);
        rig.run().await;
        assert!(rig.shown().len() > 1000 && numbered(0..9000).starts_with(&rig.text()));
        assert_eq!((rig.names(""), rig.metric(FILES_SET_ASIDE)), (vec!["a.gz".into()], 1));
        rig.append("a.gz", rest);
        rig.run().await;
        assert!(rig.text() == numbered(0..9000) && rig.names("") == ["a.gz.COMPLETED"]);
    });
}

#[test]
fn every_damaged_avro_file_is_sent_or_set_aside_and_its_neighbours_pass() {
    let whole = file_of_long([("avro.schema", r#""long""#), ("avro.codec", "null")], 33, &[7; 16]);
    let event = "flume.avro.schema.hash=b71df49344e154d0 B";
    assert_eq!([events("deserializer = avro", &whole), events("deserializer = AVRO", gzip(&whole))], [[event]; 2]);
    with_rig("deserializer = AVRO", async |rig| {
        let mut rng = fastrand::Rng::with_seed(1);
        for at in 1..whole.len() {
            rig.put(&format!("cut{at}"), &whole[..at]);
            let (mut changed, mut packed) = (whole.clone(), gzip(&whole));
            changed[at] = rng.u8(..);
            *rng.choice(&mut packed).unwrap() ^= 0x10;
            rig.put(&format!("changed{at}"), changed);
            rig.put(&format!("packed{at}"), packed);
        }
        rig.put("z", &whole);
        rig.run().await;
        let (completed, left): (Vec<_>, Vec<_>) = rig.names("").into_iter().partition(|it| it.ends_with(".COMPLETED"));
        assert_eq!(left.len() as u64, rig.metric(FILES_SET_ASIDE));
        assert_eq!(completed.iter().filter(|name| name.starts_with("cut")).count(), 1, "the header alone is whole");
        assert_eq!(rig.shown().last().unwrap(), event);
    });
}
