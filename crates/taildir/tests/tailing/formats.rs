use crate::rig::{Rig, numbered, seconds};
use flumen_taildir::{LINES_SPLIT, ZEROS_SKIPPED};
use std::os::unix::fs::FileExt;
use std::time::Duration;

async fn tailing(keys: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::new(r"**/.*\.log");
    keys.iter().for_each(|(key, value)| rig.set(key, value));
    rig.start().await;
    rig
}

/// Writes the bytes in random pieces, with crashes between them. The channel checks each replay against its original.
async fn dribble(keys: &[(&str, &str)], mut bytes: &[u8], seed: u64) -> Rig {
    let (mut rig, mut random) = (tailing(keys).await, fastrand::Rng::with_seed(seed));
    while !bytes.is_empty() {
        rig.channel().withheld.get_or_insert_default();
        let piece;
        (piece, bytes) = bytes.split_at(random.usize(1..=bytes.len().min(90)));
        rig.logs.append("a.log", piece);
        tokio::time::sleep(Duration::from_millis(60)).await;
        if random.u8(0..4) == 0 {
            rig.crash().await;
            rig.start().await;
        }
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn bytes_pass_unchanged_but_for_one_carriage_return() {
    for offsets in ["false", "true"] {
        let rig = tailing(&[("byteOffsetHeader", offsets)]).await;
        rig.logs.append("a.log", b"\xef\xbb\xbfa\r\n\nb\rc\r\r\n\xd6\xd0\0\xff\n");
        rig.until_count(4).await;
        assert_eq!(rig.bodies(), [&b"\xef\xbb\xbfa"[..], b"", b"b\rc\r", b"\xd6\xd0\0\xff"]);
        assert_eq!(rig.headers("byteoffset"), if offsets == "true" { ["0", "6", "7", "13"] } else { [""; 4] });
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_written_line_waits_however_long() {
    let rig = tailing(&[("idleTimeout", "100")]).await;
    rig.logs.append("a.log", "be");
    seconds(300).await;
    rig.logs.append("a.log", "gun\n");
    rig.expect(["begun"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_long_line_is_whole_up_to_the_limit_and_split_past_it() {
    let rig = tailing(&[("maxLineLength", "1500000")]).await;
    let (full, rest) = ("x".repeat(1_500_000), "x".repeat(7));
    rig.logs.append("a.log", format!("a\n{full}\r\n{full}{full}{rest}\nb\n"));
    rig.expect(["a", &full, &full, &full, &rest, "b"]).await;
    assert_eq!(rig.metric(LINES_SPLIT), 2);
}

#[tokio::test(start_paused = true)]
async fn lines_around_the_size_of_a_batch_arrive_whole_among_short_ones() {
    let rig = tailing(&[]).await;
    let long = [-2, -1, 0, 1, 65_535, 65_536, 3_000_000].map(|more| "x".repeat(((512 << 10) + more) as usize));
    let lines = Vec::from_iter(long.iter().flat_map(|line| [line.as_str(), line, "short"]));
    rig.logs.append("a.log", lines.join("\n") + "\r\n" + &long[6]);
    rig.until_count(lines.len()).await;
    rig.logs.append("a.log", "\r\n");
    rig.expect(lines.iter().chain([&&*long[6]])).await;
}

#[tokio::test(start_paused = true)]
async fn splitting_keeps_characters_whole() {
    let text = format!("a{}\n", "中".repeat(12));
    let rig = dribble(&[("maxLineLength", "18")], text.repeat(5).as_bytes(), 1).await;
    rig.expect(["a中中中中中", "中中中中中中", "中"].repeat(5)).await;
}

#[tokio::test(start_paused = true)]
async fn a_hole_left_by_truncation_is_skipped() {
    for hole in [20, 500 << 20] {
        let rig = tailing(&[]).await;
        rig.logs.write("a.log", 1..=3);
        rig.until_count(3).await;
        let file = rig.logs.open("a.log");
        file.set_len(0).unwrap();
        file.write_all_at(numbered(4..=6).as_bytes(), hole).unwrap();
        rig.expect_numbers(1..=6).await;
        assert_eq!(rig.metric(ZEROS_SKIPPED), hole);
    }
}

#[tokio::test(start_paused = true)]
async fn zeros_that_turn_into_text_are_waited_for() {
    for (after, pause) in [(String::new(), 60_000), (numbered(101..=110), 300)] {
        let rig = tailing(&[]).await;
        let (before, late) = (numbered(1..=2), numbered(3..=100));
        rig.logs.append("a.log", [before.as_bytes(), &vec![0; late.len()], after.as_bytes()].concat());
        tokio::time::sleep(Duration::from_millis(pause)).await;
        rig.logs.open("a.log").write_all_at(late.as_bytes(), before.len() as u64).unwrap();
        rig.expect([before, late, after].concat().lines()).await;
        assert_eq!(rig.metric(ZEROS_SKIPPED), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn text_on_both_sides_of_a_hole_arrives_once() {
    let mut rig = tailing(&[]).await;
    rig.logs.append("a.log", [&b"one\ntw"[..], &[0; 5000], b"three\n"].concat());
    rig.expect(["one", "tw", "three"]).await;
    rig.stop().await;
    rig.start().await;
    rig.expect(["one", "tw", "three"]).await;
}

#[tokio::test(start_paused = true)]
async fn character_sets_become_utf8_wherever_writes_end() {
    // In UTF-16, U+0A0A and U+4E0A have a line feed's byte in them.
    let text = "中文上\r\nplain\n\n".repeat(30);
    let wide = format!("{text}\u{a0a}\u{100}😀\n");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for (charset, bytes, text) in [
        ("GBK", encoding_rs::GBK.encode(&text).0.into_owned(), &text),
        ("UTF-16", utf16(&format!("\u{feff}{wide}"), u16::to_le_bytes), &wide),
        ("UTF-16", utf16(&wide, u16::to_be_bytes), &wide),
        ("UTF-16LE", utf16(&wide, u16::to_le_bytes), &wide),
    ] {
        dribble(&[("inputCharset", charset)], &bytes, 2).await.expect(text.lines()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn lines_join_into_events() {
    let events = ["2027 boom\n\tat a\n\tat b", "2027 fine", "2027 again\n\tat c"].repeat(20);
    for key in [("multiline.startPattern", r"^\d{4} "), ("multiline.continuePattern", r"^\s")] {
        dribble(&[key], (events.join("\n") + "\n").as_bytes(), 3).await.expect(&events).await;
    }
}

#[tokio::test(start_paused = true)]
async fn multi_line_events_are_bounded_and_never_cut_by_a_batch() {
    let rig = tailing(&[("multiline.startPattern", "0 of"), ("multiline.maxLines", "6")]).await;
    rig.logs.write("a.log", 0..=49_999);
    let events = (0..50_000).step_by(10).flat_map(|first| [first..=first + 5, first + 6..=first + 9]);
    rig.expect(events.map(|lines| numbered(lines).trim_end().to_string())).await;
}

#[tokio::test(start_paused = true)]
async fn a_rotated_files_last_event_precedes_the_next_files_first() {
    let rig = tailing(&[("multiline.startPattern", "^E"), ("multiline.timeout", "5000")]).await;
    rig.logs.append("a.log", "E1\nmore\n");
    seconds(1).await;
    rig.logs.rename("a.log", "a.log.1");
    rig.logs.append("a.log", "E2\nE3\n");
    rig.expect(["E1\nmore", "E2", "E3"]).await;
}

#[tokio::test(start_paused = true)]
async fn partial_container_lines_join_per_stream() {
    let cri = "1970-01-01T00:00:01.5Z stdout P he\n1970-01-01T00:00:02Z stderr F oops\n\
               1970-01-01T00:00:03Z stdout P l\n1970-01-01T00:00:04Z stdout F lo\n1970-01-01T01:00:05+01:00 stdout F \nraw\n";
    let docker = r#"{"log":"he","stream":"stdout","time":"1970-01-01T00:00:01.5Z"}
{"log":"oops\n","stream":"stderr","attrs":{"a":"b"},"time":"1970-01-01T00:00:02Z"}
{"log":"\u006clo\r\n","stream":"stdout","time":"1970-01-01T00:00:04Z"}
{"log":"\n","stream":"stdout","time":"1970-01-01T00:00:05Z"}
raw
"#;
    for text in [cri, docker] {
        let rig = dribble(&[("format", "container")], text.repeat(10).as_bytes(), 4).await;
        rig.expect(["oops", "hello", "", "raw"].repeat(10)).await;
        assert_eq!(rig.headers("stream")[..4], ["stderr", "stdout", "stdout", ""]);
        assert_eq!(rig.headers("timestamp")[..4], ["2000", "1500", "5000", ""]);
    }
}

#[tokio::test(start_paused = true)]
async fn dockers_fields_may_stand_in_any_order_and_other_json_passes_as_it_is() {
    let rig = tailing(&[("format", "container")]).await;
    let origin = r#""stream":"stdout","time":"1970-01-01T00:00:01Z""#;
    let others = [r#""log":7"#, r#""log":null"#, r#""log":"a","log":"b""#, r#""a":{"log":"b"}"#, r#""log":"a"#];
    let others = others.map(|log| format!("{{{log},{origin}}}"));
    rig.logs.append("a.log", format!(r#"{{{origin}, "log": "\"\\n\" \u003c\ud83d\ude00\n"}}"#) + "\n");
    rig.logs.append("a.log", others.join("\n") + "\n");
    rig.expect([r#""\n" <😀"#].into_iter().chain(others.iter().map(String::as_str))).await;
}

#[tokio::test(start_paused = true)]
async fn container_lines_join_into_events() {
    let records = ["stdout F E1", "stdout P  a", "stdout F t", "stdout P E", "stdout F 2", "stderr F  other"];
    let text = records.map(|record| format!("2027-01-01T00:00:00Z {record}\n")).concat().repeat(10);
    let rig = dribble(&[("format", "container"), ("multiline.startPattern", "^E")], text.as_bytes(), 5).await;
    rig.expect(["E1\n at", "E2", " other"].repeat(10)).await;
}

#[tokio::test(start_paused = true)]
async fn pod_headers_come_from_the_path() {
    for path in ["containers/web-1_shop_side-car-0123abcd.log", "pods/shop_web-1_6f1c-77/side-car/0.log"] {
        let rig = tailing(&[("format", "container")]).await;
        rig.logs.append(path, "2027-01-01T00:00:00Z stdout F hello\n");
        rig.expect(["hello"]).await;
        assert_eq!(
            ["namespace", "pod", "container"].map(|name| rig.headers(name)),
            [["shop"], ["web-1"], ["side-car"]]
        );
    }
}
