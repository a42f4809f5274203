use crate::{assert_none_differ, pick, rng};
use fastrand::Rng;
use flumen_java::{JodaFormat, SimpleDateFormat, Zone};
use flumen_testkit::ask_java;
use jiff::Timestamp;

/// In June 2025.
const NOW_MS: i64 = 1_750_000_000_000;
const ZONES: &[&str] =
    &["UTC", "GMT+8", "Asia/Shanghai", "America/New_York", "Europe/Berlin", "Australia/Sydney", "Asia/Kolkata"];
/// Hours at which the clocks of those zones change, and a leap day.
const MOMENTS: &[&str] = &["2021-03-14T02", "2021-11-07T01", "2021-03-28T02", "2021-10-31T02", "2020-02-29T12"];

/// For each field, its letters and how to print it.
const DATE: &[&[(&str, &str)]] = &[
    &[("yyyy", "%Y"), ("yyyy", "%Y"), ("yy", "%y"), ("yy", "%Y"), ("y", "%Y")],
    &[("MM", "%m"), ("MM", "%m"), ("M", "%-m"), ("MMM", "%b"), ("MMM", "%^b"), ("MMMM", "%B"), ("MMM", "%B")],
    &[("dd", "%d"), ("dd", "%d"), ("d", "%-d"), ("dd", "%e")],
];
const TIME: &[&[(&str, &str)]] = &[
    &[("HH", "%H"), ("HH", "%H"), ("H", "%-H"), ("kk", "%H"), ("hh", "%I"), ("h", "%-I"), ("KK", "%I")],
    &[("mm", "%M"), ("m", "%-M")],
    &[("ss", "%S"), ("s", "%-S")],
    &[("SSS", "%3f"), ("SSS", "%2f"), ("S", "%1f"), ("SS", "%3f")],
    &[("a", "%p"), ("a", "%P")],
];
const SEPARATORS: &[(&str, &str)] =
    &[("-", "-"), ("/", "/"), (" ", " "), (":", ":"), ("", ""), ("'T'", "T"), ("'T'", "t"), ("日", "日"), ("''", "'")];
const OFFSETS: &[&str] =
    &["+0800", "-0330", "+05:45", "-08", "Z", "GMT", "GMT+8:00", "GMT-03:30", "+2400", "+8", "+01:02:03"];
const NAMES: &str = "UTC EST EDT CST CDT MST MDT PST PDT CET CEST EET EEST HKT JST KST";

struct Case {
    is_joda: bool,
    pattern: String,
    zone: &'static str,
    text: String,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let is_joda = rng.bool();
        let mut fields: Vec<_> = DATE[rng.usize(..5) / 4..].iter().map(|forms| pick(rng, forms)).collect();
        let (has_year, is_damaged) = (fields.len() == DATE.len(), rng.u8(..4) == 0);
        match rng.u8(..10) {
            0 => fields.clear(),
            1 => fields = vec![("yyyy", "%Y"), ("DDD", "%j")],
            2 if has_year && !is_joda => fields.push(pick(rng, &[("EEE", "%a"), ("EEEE", "%A")])),
            _ => rng.shuffle(&mut fields),
        }
        fields.extend(TIME[..rng.usize(1..=TIME.len())].iter().map(|forms| pick(rng, forms)));

        let (mut pattern, mut layout) = (String::new(), String::new());
        for (letters, printed) in fields {
            let separator = if pattern.is_empty() { ("", "") } else { pick(rng, SEPARATORS) };
            pattern.extend([separator.0, letters]);
            layout.extend([separator.1, printed]);
        }
        let moment = match rng.bool() {
            true => format!("{}:30:00Z", pick(rng, MOMENTS)).parse().unwrap(),
            false => Timestamp::from_millisecond(rng.i64(700_000_000_000..1_700_000_000_000)).unwrap(),
        };
        let mut text: Vec<char> = moment.strftime(&layout).to_string().chars().collect();
        if is_damaged {
            let at = rng.usize(..text.len());
            text.splice(at..at + rng.usize(..2), pick(rng, &["", "0", "3", "9", " ", "x"]).chars());
        }
        let mut text: String = text.into_iter().collect();
        if rng.u8(..3) == 0 {
            let letters = pick(rng, if is_joda { &["Z", "ZZ", "z", "ZZZ"] } else { &["Z", "z", "X", "XX", "XXX"][..] });
            let named = match letters {
                "ZZZ" => pick(rng, &["Asia/Tokyo", "America/New_York", "UTC", "Etc/GMT+5", "Mars/Olympus"]),
                "z" if has_year && !is_damaged => pick(rng, &NAMES.split(' ').collect::<Vec<_>>()),
                _ => pick(rng, OFFSETS),
            };
            pattern.extend([" ", letters]);
            text.extend([" ", named]);
        }
        Self { is_joda, pattern, zone: pick(rng, ZONES), text }
    }

    fn parse(&self) -> Option<i64> {
        let (zone, text) = (Zone::named(self.zone).unwrap(), self.text.as_bytes());
        match self.is_joda {
            true => JodaFormat::new(&self.pattern).unwrap().parser(&zone, NOW_MS).parse(text),
            false => SimpleDateFormat::new(&self.pattern).unwrap().parser(&zone, NOW_MS).parse(text),
        }
    }

    fn fields(&self) -> [String; 5] {
        let dialect = if self.is_joda { "joda" } else { "simple" };
        [dialect, &self.pattern, self.zone, &NOW_MS.to_string(), &self.text].map(String::from)
    }
}

#[test]
fn dates_parse_as_in_java_and_joda() {
    let mut rng = rng();
    let mut cases: Vec<_> = (0..8000).map(|_| Case::random(&mut rng)).collect();
    // Java takes the one for China's summer time of the 1980s, and drops the offset from the other.
    cases.retain(|case| !(case.zone == "Asia/Shanghai" && case.text.ends_with("CDT") || case.text.contains("  GMT")));
    for (pattern, text) in [
        ("EEE MMM dd HH:mm:ss z yyyy", "Tue Jan 02 03:04:05 CST 2024"),
        ("EEEE, d MMMM yyyy", "Tuesday, 2 January 2024"),
        ("dd/MMM/yyyy:HH:mm:ss Z", "10/Oct/2000:13:55:36 -0700"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2024-01-02T03:04:05.678+0100"),
        ("yyyyMMddHHmmssSSS", "20240102030405678"),
        ("yyyy-MM-dd", "2023-02-29"),
        ("yyyy-MM-dd", "2024-01-02 and more"),
        ("yyyy-MM-dd", ""),
        ("yy-MM-dd Z", "45-01-01 +0000"),
        ("yy-MM-dd Z", "45-12-01 +0000"),
        ("h 'o''clock' a", "12 o'clock AM"),
    ] {
        let case = |is_joda| Case { is_joda, pattern: pattern.into(), zone: "Asia/Shanghai", text: text.into() };
        cases.extend([case(true), case(false)]);
    }
    let answers = ask_java(&cases.iter().map(|case| case.fields().map(Vec::from).into()).collect::<Vec<_>>());

    // Zone databases differ before 1970, and Java's ends in 2037.
    let is_modern = |ms: &i64| (-86_400_000..2_100_000_000_000).contains(ms);
    let (mut differences, mut parsed) = (Vec::new(), 0);
    for (case, java) in cases.iter().zip(answers) {
        let (ours, java) = (case.parse(), java.parse().ok());
        parsed += usize::from(ours.is_some());
        if ours != java && (java.is_none_or(|ms| is_modern(&ms)) || case.pattern.ends_with("dd Z")) {
            differences.push(format!("{:?}: {ours:?}, not {java:?}", case.fields()));
        }
    }
    assert!(parsed > cases.len() / 3, "only {parsed} cases parse");
    assert_none_differ(differences);
}

#[test]
fn more_than_three_letters_s_are_a_fraction() {
    let (format, zone) = (SimpleDateFormat::new("ss.SSSSSS").unwrap(), Zone::named("UTC").unwrap());
    assert_eq!(format.parser(&zone, NOW_MS).parse(b"01.234567"), Some(1234));
}

#[test]
fn a_refusal_names_the_letter() {
    for (pattern, cause) in [
        ("YYYY-MM-dd", "the calendar year is y"),
        ("yyyy-MM-DD", "the day of the month is d"),
        ("yyyy-mm-dd HH:mm", "twice"),
        ("yyyy-MM-ddTHH", "write 'T'"),
        ("yyyy-ww", "w (a week's number)"),
        ("EEE HH", "E (the day of the week)"),
        ("yyyy'T", "not closed"),
    ] {
        let error = SimpleDateFormat::new(pattern).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(JodaFormat::new("HH:mmXXX").unwrap_err().contains("an offset is Z"));
    assert!(JodaFormat::new("YYYY-MM-dd").is_ok());
}
