use crate::patterns::{Maker, jumble, text};
use crate::{assert_none_differ, rng};
use flumen_java::{Pattern, Replacement};
use flumen_testkit::ask_java;

/// What is too rare for chance to come upon: pattern, text, replacement.
const CHOSEN: &[(&str, &str, &str)] = &[
    (r#"^(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) [^"]*" (\d{3})"#, r#"::1 - - [1/Jan/2024] "GET / HTTP/1.1" 200 5"#, "$4"),
    (r"^.+,.+,(\d+).(\d+).(\d+).+,.+,.+$", "a,b,2024-01-02 x,y,z", "$1$2$3"),
    (r"(?<n>a)(b)?", "ab a", "${n}$2$10"),
    (r"(a)(b)(c)(d)(e)(f)(g)(h)(i)(j)\10\11", "abcdefghijja1", "$10$11"),
    (r"(?=(\w+))\1:", "ab:", "$1"),
    (r"(?<=(\d{3}))\d{4}(?=\d{4})", "13812345678", "****"),
    (r"(?<=id=\w+)-", "id=ab-", ""),
    (r"(?:(a)|(b))+", "ab", "$1$2"),
    (r"(a*)*b", "aab", "[$1]"),
    (r"(a|b*)+c", "abbac", "[$1]"),
    (r"(a)\7|a", "a", "x"),
    (r"(?i)(é)\1|(?iu)(ü)\2", "éÉ üÜ", "x"),
    (r"\R{2}", "a\r\nb\n\nc", "x"),
    (r"^.\ud83d\ude00+\x{1F600}[😀-😎]$", "😀😀😀😎", "x"),
    ("(?x) a [ b ] + # no more\n c \\# \\ ", "abbc# ", "x"),
    (r"a(?i)b|c", "C", "x"),
    (r"[[:alpha:]]+", "b:ha", "x"),
    (r"[a-z&&[^aeiou]&&[^x]]+", "axbce", "-"),
    (r"\<a\>\e\a\f", "<a>\x1b\x07\x0c", "x"),
    ("a", "a", "$"),
    ("a", "a", "$1"),
    ("a", "a", "${n}"),
    ("a", "a", "\\"),
];

fn answer(source: &str, text: &[u8], replacement: &str) -> Result<String, String> {
    let hex = |bytes: &[u8]| hex::encode(String::from_utf8_lossy(bytes).as_bytes());
    let pattern = Pattern::new(source)?;
    let mut words = vec![pattern.whole().matcher().is_match(text).unwrap().to_string()];
    let mut matcher = pattern.matcher();
    let is_match = matcher.is_match(text);
    assert_eq!(is_match, matcher.find(text), "{source} in {}", text.escape_ascii());
    if is_match.unwrap() {
        let show = |group| matcher.group(group).map_or("-".into(), |range| format!("({})", hex(&text[range])));
        words.extend((0..=pattern.groups()).map(show));
        let mut out = Vec::new();
        assert_eq!(Replacement::new(replacement, &pattern)?.apply(&mut matcher, text, &mut out, usize::MAX), Ok(true));
        words.push(hex(&out));
    }
    Ok(words.join(" "))
}

#[test]
fn patterns_match_and_replace_as_in_java() {
    let mut rng = rng();
    let mut cases: Vec<_> = CHOSEN.iter().map(|it| (it.0.to_string(), it.1.as_bytes().to_vec(), it.2.into())).collect();
    for _ in 0..1500 {
        let mut maker = Maker { rng: &mut rng, groups: 0 };
        let (pattern, replacement) = (maker.pattern(), maker.replacement());
        for text in [(); 3].map(|()| text(&mut rng)) {
            // Broken sequences that a replacement brings together may form a character.
            let replacement = if str::from_utf8(&text).is_err() { "<$0>".into() } else { replacement.clone() };
            cases.push((pattern.clone(), text, replacement));
        }
        cases.push((jumble(&mut rng), text(&mut rng), "x".into()));
    }
    let question = |(pattern, text, replacement): &(String, Vec<u8>, String)| {
        vec!["regex".into(), pattern.clone().into(), text.clone(), replacement.clone().into()]
    };
    let answers = ask_java(&cases.iter().map(question).collect::<Vec<_>>());
    let matches = answers.iter().filter(|answer| answer.contains('(')).count();
    assert!((cases.len() / 5..cases.len() * 4 / 5).contains(&matches), "{matches} cases match");

    let differences = cases.iter().zip(answers).filter_map(|((pattern, text, replacement), java)| {
        let ours = answer(pattern, text, replacement);
        let text = text.escape_ascii();
        (ours.as_deref().unwrap_or("error") != java)
            .then(|| format!("{pattern} in \"{text}\" to {replacement}: {ours:?}, not {java}"))
    });
    assert_none_differ(differences.collect());
}

#[test]
fn a_refusal_names_the_construct() {
    for (source, cause) in [
        (r"\Ga", r"\G"),
        (r"\X", r"\X"),
        (r"\b{g}", r"\b{g}"),
        (r"\N{DIGIT ONE}", r"\N"),
        (r"\p{InGreek}", "blocks"),
        (r"\p{javaMirrored}", "javaMirrored"),
        (r"\p{all}", "all"),
        (r"\p{L1}", "L1"),
        (r"\p{Cs}", "Cs"),
        (r"[a&&]", "&&"),
        (r"(?c)a", "canonical"),
        (r"[\ud800-\udbff]", "U+D800"),
        (r"(?P<n>a)", "(?P"),
        (r#"{"a":1}"#, r"\{"),
        ("*.log", "nothing before it"),
        (&"(".repeat(100_000), "nested"),
        (&"[".repeat(100_000), "nested"),
    ] {
        let error = Pattern::new(source).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
