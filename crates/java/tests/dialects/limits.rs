//! What a search may cost.

use crate::patterns::{Maker, text};
use crate::rng;
use flumen_java::{JodaFormat, Pattern, Replacement, TooHard, Zone};

fn find(source: &str, text: &str) -> Result<Option<String>, TooHard> {
    let pattern = Pattern::new(source).unwrap();
    let mut matcher = pattern.matcher();
    Ok(matcher.find(text.as_bytes())?.then(|| text[matcher.group(pattern.groups()).unwrap()].into()))
}

#[test]
fn a_plain_pattern_that_would_hang_java_gets_its_answer() {
    let many = "a".repeat(20_000);
    assert_eq!(find("(a+)+b", &many), Ok(None));
    assert_eq!(find(".*.*.*.*=(é)", &format!("{many}=é{many}")), Ok(Some("é".into())));
    assert_eq!(find("(?:a|aa)+b|(c)", &format!("{many}c")), Ok(Some("c".into())));
}

#[test]
fn a_search_that_only_backtracking_can_do_is_given_up_and_the_next_is_not() {
    let pattern = Pattern::new("(a+)+(?=b)").unwrap();
    let mut matcher = pattern.matcher();
    assert_eq!(matcher.find(&[b'a'; 60]), Err(TooHard));
    assert_eq!(matcher.find(b"aab"), Ok(true));
}

#[test]
fn a_long_record_is_within_the_limit() {
    let record = format!("{}key=1;", "word é ".repeat(300_000));
    assert_eq!(find(r"(?<=key=)(\d)", &record), Ok(Some("1".into())));
    assert_eq!(find(r".*(?<!x)key=(\d)", &record), Ok(Some("1".into())));
    assert_eq!(find(r".*(?=absent)", &record), Ok(None));
}

/// A costly choice that never matches comes first, so the automaton takes over wherever it can.
#[test]
fn both_engines_find_the_same_groups() {
    let (mut rng, mut compared) = (rng(), 0);
    for _ in 0..600 {
        let source = Maker { rng: &mut rng, groups: 0 }.pattern();
        let patterns = ["", "(?:|){11}!|"].map(|costly| Pattern::new(&format!("{costly}{source}")));
        let [Ok(plain), Ok(costly)] = patterns else { continue };
        let text = text(&mut rng);
        let groups = |pattern: &Pattern| {
            let mut matcher = pattern.matcher();
            matcher.find(&text).unwrap().then(|| (0..=plain.groups()).map(|it| matcher.group(it)).collect::<Vec<_>>())
        };
        assert_eq!(groups(&costly), groups(&plain), "{source} in {}", text.escape_ascii());
        compared += 1;
    }
    assert!(compared > 500);
}

#[test]
fn a_replacement_stops_at_its_limit() {
    let (pattern, text, mut out) = (Pattern::new("a").unwrap(), [b'a'; 1000], Vec::new());
    let mut matcher = pattern.matcher();
    assert_eq!(matcher.find(&text), Ok(true));
    assert_eq!(Replacement::new("$0$0$0", &pattern).unwrap().apply(&mut matcher, &text, &mut out, 100), Ok(false));
    assert_eq!(out.len(), 101);
}

#[test]
fn groups_and_dates_cost_no_allocation() {
    let line = "10.0.0.1 - [02/Jan/2024:03:04:05] GET /é".as_bytes();
    let pattern = Pattern::new(r"(\S+) .*\[([^\]]+)\] (?!POST)(\w+)").unwrap();
    let (format, zone) = (JodaFormat::new("dd/MMM/yyyy:HH:mm:ss").unwrap(), Zone::named("Europe/Paris").unwrap());
    let (mut matcher, mut parser) = (pattern.matcher(), format.parser(&zone, 0));
    let mut read = || {
        assert_eq!(matcher.find(line), Ok(true));
        assert_eq!(parser.parse(&line[matcher.group(2).unwrap()]), Some(1_704_161_045_000));
    };
    read();
    assert_eq!(allocation_counter::measure(read).count_total, 0);
}
