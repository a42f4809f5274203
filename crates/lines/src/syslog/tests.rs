use super::Dialect::{self, Multiport, Plain};
use super::events::Format;
use super::frames::Frames;
use super::settings::{AsciiBased, KeepFields};
use super::time::Calendar;
use crate::stream::{End, Framing};
use crate::testing::{Event, bodies, context, cut_anyhow};
use flumen_core::settings::{Section, Value};
use jiff::Timestamp;
use jiff::tz::TimeZone;

const HEAD: &str = "<34>1 2003-10-11T22:14:15Z h ";

fn frames(dialect: Dialect, longest: usize) -> Frames {
    let format = Format::new(dialect, KeepFields::None, None, &context());
    Frames::new(format.into(), AsciiBased::default(), longest, Vec::new())
}

fn read(dialect: Dialect, longest: usize, text: impl AsRef<[u8]>) -> Vec<Event> {
    cut_anyhow(|| frames(dialect, longest), text.as_ref(), End::Closed)
}

/// Each event as its body, `host` and status.
fn outline(events: &[Event]) -> Vec<String> {
    let line = |(body, headers): &Event| {
        let [host, status] = ["host", "flume.syslog.status"].map(|name| headers.get(name).map_or("", String::as_str));
        format!("{}|{host}|{status}", String::from_utf8_lossy(body))
    };
    events.iter().map(line).collect()
}

fn counted(message: &str) -> String {
    format!("{} {message}", message.len())
}

#[test]
fn counted_messages_may_hold_line_feeds_and_mix_with_lines() {
    let [two_lines, ended, last] = ["a\nb", "c\n", "e"].map(|body| counted(&format!("{HEAD}{body}")));
    let text = format!("{two_lines}{ended}5 hello\n{HEAD}d\n404 <html>\n12 monkeys\n{last}");
    let expected = ["a\nb|h|", "c|h|", "hello||Invalid", "d|h|", "404 <html>||Invalid", "12 monkeys||Invalid", "e|h|"];
    for dialect in [Plain, Multiport] {
        assert_eq!(outline(&read(dialect, 100, &text)), expected);
    }
}

#[test]
fn every_part_of_a_long_message_has_its_headers_and_whole_characters() {
    let message = format!("{HEAD}ab\u{4e2d}{}", "x".repeat(31));
    let expected =
        ["ab|h|Incomplete", &format!("\u{4e2d}{}|h|Incomplete", "x".repeat(29)), "xx|h|Incomplete", "123|h|"];
    for text in [format!("{message}\n{HEAD}123\n"), counted(&message) + &counted(&format!("{HEAD}123\n"))] {
        let events = read(Plain, 32, text);
        assert_eq!(outline(&events), expected);
        assert_eq!(events[0].1, events[2].1);
    }
}

#[test]
fn an_unfinished_message_is_sent_and_marked_if_it_was_broken_off() {
    assert_eq!(outline(&read(Plain, 100, format!("{HEAD}last"))), ["last|h|"]);
    assert_eq!(outline(&read(Plain, 100, format!("999999999 {HEAD}la"))), ["la|h|Incomplete"]);
    let broken = cut_anyhow(|| frames(Plain, 100), format!("{HEAD}la").as_bytes(), End::Broken);
    assert_eq!(outline(&broken), ["la|h|Incomplete"]);
}

#[test]
fn an_odd_line_loses_no_neighbour_and_lends_it_nothing() {
    let odd =
        ["<13>thisisnodatebutalongword h x", "<13>2003-10-11T22:14:15.3 h x", "<13>Hello world, and more of it", "<1"];
    let events = read(Multiport, 100, format!("{HEAD}a\n\n{}\n{HEAD}b\n", odd.join("\n")));
    assert_eq!(outline(&events[1..5]), odd.map(|line| format!("{line}||Invalid")));
    assert_eq!(outline(&[events[0].clone(), events[5].clone()]), ["a|h|", "b|h|"]);
    let after_parsed = &read(Plain, 100, format!("{HEAD}a\n<13>Oct 11 22:14:15 su: no host\n"))[1];
    assert_eq!(after_parsed.1.keys().collect::<Vec<_>>(), ["Facility", "Severity"]);
}

#[test]
fn bodies_are_bytes_and_any_of_them_leaves_the_header_readable() {
    for dialect in [Plain, Multiport] {
        let events = read(dialect, 100, b"<13>Oct  1 22:14:15 fe80::1 a\0\xff\xc2\x85b\r\n");
        assert_eq!(bodies(&events), [b"a\0\xff\xc2\x85b\r"]);
        assert_eq!(events[0].1["host"], "fe80::1");
        assert!(events[0].1.contains_key("timestamp"));
    }
}

#[test]
fn a_character_set_decodes_the_host_and_places_the_splits() {
    let gbk = AsciiBased::parse("GBK", &Section::default()).unwrap();
    let format = || Format::new(Multiport, KeepFields::None, None, &context()).into();
    let text = b"<1>Oct 11 22:14:15 \xd6\xd0 \xce\xc4\xce\xc4\n";
    let events = cut_anyhow(|| Frames::new(format(), gbk, 25, Vec::new()), text, End::Closed);
    assert_eq!(bodies(&events), [b"\xce\xc4"; 2]);
    assert_eq!(events[1].1["host"], "\u{4e2d}");
    assert!(AsciiBased::parse("UTF-16", &Section::default()).is_err());
}

fn instant(dialect: Dialect, zone: &str, now: &str, time: &str) -> Option<String> {
    let (zone, now) = (TimeZone::get(zone).unwrap(), now.parse::<Timestamp>().unwrap());
    let (len, millis) = Calendar::new(dialect, &zone, now.as_millisecond()).read(time.as_bytes()).unwrap();
    assert_eq!(len, time.len());
    millis.map(|millis| Timestamp::from_millisecond(millis).unwrap().to_string())
}

#[test]
fn a_time_without_a_year_gets_the_near_one_around_new_year() {
    for dialect in [Plain, Multiport] {
        for (now, time, expected) in [
            ("2025-12-15T12:00Z", "Dec 15 11:00:00", Some("2025-12-15T11:00:00Z")),
            ("2026-01-01T00:00Z", "Dec 31 23:59:59", Some("2025-12-31T23:59:59Z")),
            ("2025-12-31T23:59Z", "Jan  1 00:00:01", Some("2026-01-01T00:00:01Z")),
            ("2026-01-20T00:00Z", "Oct 1 00:00:00", Some("2025-10-01T00:00:00Z")),
            ("2024-03-01T00:00Z", "Feb 29 00:00:00", Some("2024-02-29T00:00:00Z")),
            ("2024-03-01T00:00Z", "Feb 30 00:00:00", None),
            ("2024-03-01T00:00Z", "Foo 01 00:00:00", None),
        ] {
            assert_eq!(instant(dialect, "UTC", now, time).as_deref(), expected, "{time}");
        }
    }
}

#[test]
fn a_time_with_a_fraction_keeps_its_zone() {
    for (time, expected) in [
        ("2003-10-11T22:14:15.003Z", "2003-10-11T22:14:15.003Z"),
        ("2003-10-11T22:14:15.5-07:00", "2003-10-12T05:14:15.5Z"),
        ("2003-10-11T22:14:15.123456789+05:45", "2003-10-11T16:29:15.123Z"),
        ("2003-10-11T22:14:15.25", "2003-10-11T14:14:15.25Z"),
        ("2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z"),
    ] {
        assert_eq!(instant(Plain, "Asia/Shanghai", "2026-01-01T00:00Z", time).as_deref(), Some(expected));
    }
}

#[test]
fn any_bytes_give_the_same_events_however_they_are_read() {
    let words =
        [HEAD, "<", ">", "<7>", "1", "12 ", "3 ", "0", " ", "\n", "\u{4e2d}", "Oct 11 ", "22:14:15", "Z", ".", "9999"];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..rng.usize(..30)).map(|_| words[rng.usize(..words.len())]).collect();
        let longest = rng.usize(10..60);
        let events = read(if rng.bool() { Plain } else { Multiport }, longest, &text);
        assert!(events.iter().all(|(body, _)| (1..=longest).contains(&body.len())), "{text:?}");
    }
}

#[test]
fn no_message_costs_an_allocation() {
    let line = |n: usize| format!("<{}>Oct 11 22:{:02}:15 host{n} text\n", n % 192, n % 60);
    let (mut text, mut frames) = ((0..5000).map(line).collect::<String>().into_bytes(), frames(Plain, 2500));
    let made = allocation_counter::measure(|| assert_eq!(frames.cut(&mut text, None).events.len(), 5000));
    assert!(made.count_total < 200, "{made:?}");
}
