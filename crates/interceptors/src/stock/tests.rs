use super::*;
use crate::testing::{Rig, batch, problems};
use fastrand::Rng;
use flumen_core::Env;
use flumen_core::batch::EventHeaders;
use flumen_core::component::{Context, InterceptorSettings, Launch};
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::{Role, Stats};
use flumen_java::TooHard;
use flumen_testkit::ask_java;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const MILLIS: &str = "org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer";

type Event = (BTreeMap<&'static str, &'static str>, Vec<u8>);

fn random_event(rng: &mut Rng, words: &[&[u8]]) -> Event {
    let names = ["key", "host", "a", "ab", "b c", "x.1", "level"];
    let headers = names.into_iter().filter(|_| rng.u8(..3) == 0).map(|name| (name, "old")).collect();
    (headers, (0..rng.usize(..6)).flat_map(|_| words[rng.usize(..words.len())]).copied().collect())
}

/// Questions for Flume's own interceptors, and what ours answer.
struct Comparison {
    rng: Rng,
    questions: Vec<Vec<Vec<u8>>>,
    /// For each configuration.
    ours: Vec<(String, Vec<String>)>,
}

impl Comparison {
    const EVENTS: usize = 100;

    fn add<S: Settings + InterceptorSettings>(&mut self, properties: &str, words: &[&[u8]]) {
        let events: Vec<_> = (0..Self::EVENTS).map(|_| random_event(&mut self.rng, words)).collect();
        let mut headers = EventHeaders::default();
        for (event, (own, body)) in events.iter().enumerate() {
            headers.push(own.clone());
            let own: String = own.iter().map(|(name, value)| format!("{name} = {value}\n")).collect();
            let type_name = [S::SPEC.alias, S::SPEC.classes[0]][event % 2];
            self.questions.push(vec![
                "intercept".into(),
                type_name.into(),
                properties.into(),
                own.into(),
                body.clone(),
            ]);
        }
        let input = Batch::from_bodies(events.iter().map(|event| &event.1)).with_event_headers(headers);
        let output = Rig::of::<S>(properties).run_batch(input).parts.remove(0);
        let show = |event| {
            let sorted: BTreeMap<_, _> = output.headers(event).collect();
            let headers: Vec<_> = sorted.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("{{{}}} {}", headers.join(", "), hex::encode(output.body(event)))
        };
        self.ours.push((properties.into(), (0..output.len()).map(show).collect()));
    }
}

#[test]
fn events_come_out_as_from_flumes_own_interceptors() {
    let words =
        ["INFO", "ERROR", " ", " ", ",", "12", "7", "é", "中文", "$", "2024-01-02T03:04:05+0800"].map(str::as_bytes);
    let broken = [&words[..], &[b"\xff", b"\xe4\xb8"]].concat();
    let mut all = Comparison { rng: Rng::with_seed(1), questions: Vec::new(), ours: Vec::new() };
    for keys in ["", "key = a\n value = 值 1", "preserveExisting = false"] {
        all.add::<Static>(keys, &words);
    }
    for keys in ["", "useIP = false\n hostHeader = a", "preserveExisting = true"] {
        all.add::<Host>(keys, &words);
    }
    for keys in [
        "withName = a",
        "fromList = a ,b c,, host,",
        "fromList = a|key\n fromListSeparator = \\|",
        "fromList = ab\n fromListSeparator = |",
        "matching = a|x\\.\\d\n withName = level",
    ] {
        all.add::<RemoveHeader>(keys, &words);
    }
    for keys in ["", "regex = ^\\w.*\\d$", "regex = 中|\\bINFO\n excludeEvents = true", "regex = ^(?!.*INFO).{3,9}$"] {
        all.add::<RegexFilter>(keys, &broken);
    }
    let labels = "serializers = s t\n serializers.s.name = level\n serializers.t.name = b";
    for regex in [r"(INFO|ERROR)(\d+)?", r"^([^,]*),(.)(.*)", r"(\W+)"] {
        all.add::<RegexExtractor>(&format!("regex = {regex}\n {labels}"), &broken);
    }
    let time = format!("serializers.t.type = {MILLIS}\n serializers.t.pattern = yyyy-MM-dd'T'HH:mm:ssZ");
    all.add::<RegexExtractor>(&format!("regex = (.?)(2024\\S+?0800)\n {labels}\n {time}"), &words);
    for keys in [
        "searchPattern = ^[A-Z]+",
        "searchPattern = (?<n>\\d)(\\d)?\n replaceString = \\$$2${n}é",
        "searchPattern = ,*\n replaceString = -",
    ] {
        all.add::<SearchReplace>(keys, &words);
    }
    for charset in ["GBK", "GB18030", "ISO-8859-1", "windows-1251"] {
        let keys = format!("searchPattern = ([^a])\\\\|中\n replaceString = 文$1é\u{3b1}\u{5d0}\n charset = {charset}");
        all.add::<SearchReplace>(&keys, &[b"a", b"\\", b"\xd6\xd0", b"\x81\x5c"]);
    }

    for ((properties, ours), flumes) in all.ours.iter().zip(ask_java(&all.questions).chunks(Comparison::EVENTS)) {
        let flumes: Vec<_> = flumes.iter().filter(|event| *event != "dropped").cloned().collect();
        assert!(!flumes.is_empty());
        assert_eq!(*ours, flumes, "{properties}");
    }
}

#[test]
fn timestamp_overwrites_unless_told_to_preserve() {
    let input = batch(&[(&[("timestamp", "1"), ("t", "2")], "a"), (&[], "b")]);
    let before = Env::real().now_ms();
    let stamps = |properties, name| {
        let output = Rig::of::<Timestamp>(properties).run_batch(input.clone()).parts.remove(0);
        [0, 1].map(|event| output.header(event, name).unwrap().parse::<i64>().unwrap())
    };
    let (fresh, preserved) = (stamps("", "timestamp"), stamps("headerName = t\n preserveExisting = true", "t"));
    let is_now = |stamp| (before..=Env::real().now_ms()).contains(&stamp);
    assert!(is_now(fresh[0]) && is_now(fresh[1]) && is_now(preserved[1]));
    assert_eq!(preserved[0], 2);
}

#[test]
fn each_event_gets_a_uuid_of_its_own() {
    let rig = Rig::of::<Uuid>("prefix = web-");
    let shape = "regex = ^\\{id=web-\\p{XDigit}{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}} same$";
    let events: BTreeSet<_> = (0..3).flat_map(|_| rig.run(["same"; 500]).events()).collect();
    assert_eq!(Rig::of::<RegexFilter>(shape).run(&events).bodies().len(), 1500);

    let input = batch(&[(&[("id", "1")], "a")]);
    assert_eq!(rig.run_batch(input.clone()).events(), ["{id=1} a"]);
    assert_ne!(Rig::of::<Uuid>("preserveExisting = false").run_batch(input).events(), ["{id=1} a"]);
}

#[test]
fn a_time_that_does_not_parse_leaves_its_header_out_and_is_counted() {
    let mut section = Section::of([
        ("regex", r"^(\S+) (\w+)"),
        ("serializers", "t l"),
        ("serializers.t.name", "timestamp"),
        ("serializers.t.type", MILLIS),
        ("serializers.t.pattern", "yyyy-MM-dd"),
        ("serializers.l.name", "level"),
        ("serializers.l.type", "default"),
    ]);
    let launch = Launch { properties: [("user.timezone".into(), "GMT-1".into())].into(), ..Launch::default() };
    let stats = Stats::new(Role::Source, "r1");
    let context = Context { env: Env::real(), stats, state_dir: "unused".into(), launch: Arc::new(launch) };
    let interceptor = RegexExtractor::read_checked(&mut section).unwrap().start(&context).unwrap();
    let output = Rig { interceptor, on_error: Default::default() }.run(["1970-02-30 A", "1970-01-01 B"]);
    assert_eq!(output.events(), ["{level=A} 1970-02-30 A", "{level=B, timestamp=3600000} 1970-01-01 B"]);
    assert!(output.rejects().is_empty());
    assert_eq!(context.stats.get(regex_extractor::TIMES_UNPARSED), 1);
}

#[test]
fn an_event_that_is_too_hard_to_search_is_rejected_alone() {
    let (pattern, hard) = ("(a+)+(?=b)", "a".repeat(60));
    for (rig, easy) in [
        (Rig::of::<RegexFilter>(&format!("regex = {pattern}")), "ab"),
        (
            Rig::of::<RegexExtractor>(&format!("regex = {pattern}\n serializers = s\n serializers.s.name = h")),
            "{h=a} ab",
        ),
        (Rig::of::<SearchReplace>(&format!("searchPattern = {pattern}")), "b"),
    ] {
        let output = rig.run([&hard, "ab"]);
        assert_eq!(output.events(), [easy]);
        assert_eq!(output.rejects(), [format!("0 {}", TooHard::REASON)]);
    }
}

#[test]
fn search_replace_damages_no_bytes() {
    let output = Rig::of::<SearchReplace>("searchPattern = a\n replaceString = b").run([b"\xffa\xd6\xd0"]);
    assert_eq!(output.bodies(), [b"\xffb\xd6\xd0"]);

    let rig = Rig::of::<SearchReplace>("searchPattern = a\n charset = GBK");
    let output = rig.run([b"b\xff", b"a\xff"]);
    assert_eq!(output.bodies(), [b"b\xff"]);
    assert_eq!(output.rejects(), ["1 is not text in the character set of search_replace"]);
    assert_eq!(rig.passing().run([b"a\xff"]).bodies(), [b"a\xff"]);
}

#[test]
fn a_body_that_would_outgrow_the_limit_is_rejected() {
    let rig = Rig::of::<SearchReplace>(&format!("searchPattern = a\n replaceString = {}", "b".repeat(1 << 16)));
    let output = rig.run(["a".repeat(1 << 20), "c".into()]);
    assert_eq!(output.events(), ["c"]);
    assert!(output.rejects()[0].starts_with("0 would grow past"));
}

#[test]
fn mistakes_that_stop_flume_at_its_first_event_are_found_at_once() {
    let extractor = |more: &str| problems::<RegexExtractor>(&format!("regex = (a)\n serializers = s\n {more}"));
    for (found, expected) in [
        (problems::<SearchReplace>("searchPattern = a\n replaceString = $1"), "has no group 1"),
        (problems::<SearchReplace>("searchPattern = a\n charset = UTF-16"), "UTF-16 is not supported"),
        (problems::<RegexFilter>("regex = *.log"), "nothing before it"),
        (problems::<RemoveHeader>(""), "no header is removed"),
        (extractor(""), "serializers.s.name is required"),
        (extractor("serializers.s.name = h\n serializers.s.type = com.example.Mine"), "serializers.s.type must be"),
        (extractor(&format!("serializers.s.name = h\n serializers.s.type = {MILLIS}")), "s.pattern is required"),
        (extractor("serializers.s.name = h\n regex = a"), "h is never set"),
    ] {
        assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
    }
}
