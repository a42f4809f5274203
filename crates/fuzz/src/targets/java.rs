//! Java's patterns, dates and character sets.

use crate::Seeds;
use crate::rig::{join, text_and_parts, value};
use flumen_java::{Charset, JodaFormat, Pattern, Replacement, SimpleDateFormat, Zone};

pub fn pattern_seeds() -> Seeds {
    let seeds = [
        [r"^(?<ip>[\d.&&[^a]]+) (\w+?)\b.*$", "${ip}-$2", "10.0.0.1 GET /é\r\n"],
        [r"(?i)(?<=a{1,3})(b|É)++(?!c)\1?", r"\$$0", "aabÉ b"],
        [r"(?xmU) \Q.\E \p{IsHan}* \x{41} \R (?>\S{2,}|$) # note", "", ".你A\r\nbc"],
    ];
    seeds.map(join).into()
}

/// The two engines agree, and groups lie within the text.
pub fn pattern(input: &[u8]) -> bool {
    let (source, rest) = text_and_parts(input);
    let (Ok(pattern), [replacement, text]) = (Pattern::new(&source), &rest[..]) else { return false };
    let mut matcher = pattern.matcher();
    let (Ok(is_match), Ok(is_found)) = (matcher.is_match(text), matcher.find(text)) else { return false };
    assert_eq!(is_match, is_found, "the automaton and the backtracker disagree");
    if is_found {
        assert!((0..=pattern.groups()).filter_map(|group| matcher.group(group)).all(|it| text.get(it).is_some()));
        if let Ok(replacement) = Replacement::new(&String::from_utf8_lossy(replacement), &pattern) {
            let _ = replacement.apply(&mut matcher, text, &mut Vec::new(), 1 << 16);
        }
    }
    is_found
}

pub fn date_seeds() -> Seeds {
    let seeds = [
        ["yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-03-10T02:30:00.123+05:30"],
        ["EEE MMM d hh:mm a z yy", "Sun Mar 10 01:30 AM EST 24"],
        ["yyyyDDDkkmm Z", "20240702430 GMT+8:00"],
        ["dd/MMMM/YYYY:KK.SSSSSS ZZZ", "10/March/2024:11.123456 Asia/Shanghai"],
    ];
    seeds.map(join).into()
}

/// A parser remembers zones, which must not change what it makes of a text.
pub fn date(input: &[u8]) -> bool {
    let (pattern, texts) = text_and_parts(input);
    let (zone, now_ms) = (Zone::named("America/New_York").expect("a zone"), 1_710_054_000_000);
    let (java, joda) = (SimpleDateFormat::new(&pattern), JodaFormat::new(&pattern));
    let parsers = java.iter().map(|it| it.parser(&zone, now_ms)).chain(joda.iter().map(|it| it.parser(&zone, now_ms)));
    let mut is_read = false;
    for mut parser in parsers {
        let [first, second] = [(); 2].map(|()| Vec::from_iter(texts.iter().map(|text| parser.parse(text))));
        assert_eq!(first, second);
        is_read |= first.iter().any(Option::is_some);
    }
    is_read
}

pub fn charset_seeds() -> Seeds {
    let seed = |name: &str| {
        let mut text = Vec::new();
        value::<Charset>(name).expect("a known name").encode_into("one 你好 😀\r\ntwo é\nthree", &mut text);
        join([name.as_bytes(), &text])
    };
    ["UTF-8", "UTF-16", "UTF-16LE", "GB18030", "Shift_JIS", "ISO-8859-1", "US-ASCII"].map(seed).into()
}

/// A good text may be cut at a line's end or a split point, and reads the same in two pieces.
pub fn charset(input: &[u8]) -> bool {
    let (name, texts) = text_and_parts(input);
    let (Some(charset), Some(text)) = (value::<Charset>(&name), texts.first()) else { return false };
    let (charset, mark) = charset.of_file(text);
    let text = &text[mark..];
    let decode = |pieces: &[&[u8]]| {
        let mut out = Vec::new();
        pieces.iter().try_for_each(|piece| charset.decode_into(piece, None, &mut out)).map(|()| out)
    };
    charset.decode(text, &mut Vec::new());
    let split = (text.len() > 16).then(|| charset.split_point(text, 16));
    let cuts = [Some(charset.whole_lines(text)), charset.line_end(text).map(|ending| ending.end), split];
    let Ok(whole) = decode(&[text]).inspect_err(|&offset| assert!(offset < text.len())) else { return false };
    assert!(str::from_utf8(&whole).is_ok());
    for cut in cuts.into_iter().flatten() {
        assert_eq!(decode(&[&text[..cut], &text[cut..]]).as_ref(), Ok(&whole), "cut at {cut}");
    }
    true
}
