//! Makes up patterns, and texts that they often match.

use crate::pick;
use fastrand::Rng;

const ATOMS: &str = r"a a a b b c A B 1 - _ , é É 中 . . . \. \- \  \n \r \t \x61 \x{4e2d} \u00e9 \0142 \cJ \Qa.\E ] }
    \d \D \w \w \W \s \S \S \h \H \v \V \pL \p{Lu} \P{Ll} \p{Alpha} \p{Lower} \P{Punct} \p{IsHan} \p{IsAlphabetic}
    \p{javaLowerCase} \p{sc=Latin} \p{gc=Nd} \p{Graph} \p{Print} \p{XDigit} \p{Blank} \p{Alnum} \p{javaWhitespace}";
const MEMBERS: &str = r"a b c A 1 é 中 a-c A-Z 0-9 à-ü \d \w \W \s \S \n \- \] \\ . * $ , : [ab] [^b] \p{Lu} \P{Alpha}";
const ANCHORS: &[&str] = &["^", "$", "$", r"\b", r"\B", r"\A", r"\z", r"\Z"];
const FLAGS: &[&str] = &["i", "i", "iu", "s", "m", "m", "d", "md", "x", "U", "-i", "i-s"];
const TEXT: &[&[u8]] = &[
    b"a", b"a", b"a", b"b", b"b", b"ab", b"c", b"A", b"B", b"1", b"-", b"_", b",", b".", b" ", b"\t", b"\n", b"\r\n",
    b"\r",
];
const WIDE_TEXT: &[&str] = &["é", "É", "中", "\u{85}", "\u{2028}", "e\u{301}", "٣", "\u{a0}"];
const BROKEN_TEXT: &[&[u8]] = &[b"\xff", b"\xe4\xb8", b"\x80", b"\xc3"];

fn word(rng: &mut Rng, words: &'static str) -> String {
    let word = pick(rng, &words.split_ascii_whitespace().collect::<Vec<_>>());
    if word == r"\" { r"\ ".into() } else { word.into() }
}

pub fn text(rng: &mut Rng) -> Vec<u8> {
    let (kinds, most) = (pick(rng, &[8, 8, 10, 11]), pick(rng, &[2, 6, 14]));
    let piece = |rng: &mut Rng| match rng.u8(..kinds) {
        ..8 => pick(rng, TEXT),
        8..10 => pick(rng, WIDE_TEXT).as_bytes(),
        _ => pick(rng, BROKEN_TEXT),
    };
    (0..rng.usize(..=most)).flat_map(|_| piece(rng)).copied().collect()
}

/// Pieces of syntax in any order, most of which Java refuses.
pub fn jumble(rng: &mut Rng) -> String {
    let pieces =
        r"a b 1 , - ^ $ . | * + ? ( ( ) ) [ [ ] ] { } {2} {1, \\ \Q \E \0 \x \k \p \y (?i (?: (?<n> \k<n> & : #";
    (0..rng.usize(1..7)).map(|_| word(rng, pieces)).collect()
}

pub struct Maker<'a> {
    pub rng: &'a mut Rng,
    pub groups: usize,
}

/// Where in a pattern a piece stands.
#[derive(Clone, Copy)]
struct Place {
    depth: u8,
    /// Not where Java keeps what a group matched in a way that it then gave up.
    may_capture: bool,
    is_behind: bool,
}

impl Maker<'_> {
    pub fn pattern(&mut self) -> String {
        let flags = if self.rng.u8(..3) == 0 { format!("(?{})", pick(self.rng, FLAGS)) } else { String::new() };
        flags + &self.choice(Place { depth: 0, may_capture: true, is_behind: false })
    }

    pub fn replacement(&mut self) -> String {
        let piece = |_| match self.rng.u8(..4) {
            0 => format!("${}", self.rng.usize(..=self.groups)),
            _ => pick(self.rng, &["<", "0", "é", r"\$", r"\\", r"\n"]).into(),
        };
        (0..3).map(piece).collect()
    }

    fn choice(&mut self, place: Place) -> String {
        let sequence = |maker: &mut Self| (0..maker.rng.usize(1..4)).map(|_| maker.piece(place)).collect::<String>();
        (0..pick(self.rng, &[1, 1, 1, 2, 3])).map(|_| sequence(self)).collect::<Vec<_>>().join("|")
    }

    fn piece(&mut self, place: Place) -> String {
        let inner = Place { depth: place.depth + 1, ..place };
        let plain = Place { may_capture: false, ..inner };
        match self.rng.u8(..if place.depth < 2 { 20 } else { 12 }) {
            ..7 => word(self.rng, ATOMS) + &self.quantifier(place),
            7..10 => self.class() + &self.quantifier(place),
            10 => pick(self.rng, ANCHORS).into(),
            11 if self.groups > 0 && !place.is_behind => format!(r"(?:\{})", self.rng.usize(1..=self.groups)),
            11 => r"\R".into(),
            12..15 if place.may_capture => {
                self.groups += 1;
                let (opening, quantifier) = (pick(self.rng, &["(", "(", "(?<gN>"]), self.quantifier(place));
                let opening = opening.replace('N', &self.groups.to_string());
                match quantifier.as_str() {
                    "" | "?" | "??" => format!("{opening}{}){quantifier}", self.choice(inner)),
                    _ if quantifier.len() > 1 && quantifier.ends_with('+') => {
                        format!("{opening}{})", self.choice(plain))
                    }
                    _ => format!("{opening}[ab.]{}){quantifier}", self.choice(plain)),
                }
            }
            12..17 if !place.is_behind => format!("(?:{}){}", self.choice(plain), self.quantifier(place)),
            12..18 => format!("(?{}:{})", pick(self.rng, FLAGS), self.choice(inner)),
            18 => format!("{}{})", pick(self.rng, &["(?=", "(?!", "(?>"]), self.choice(plain)),
            _ => format!("{}{})", pick(self.rng, &["(?<=", "(?<!"]), self.choice(Place { is_behind: true, ..plain })),
        }
    }

    fn class(&mut self) -> String {
        let members = |rng: &mut Rng| (0..rng.usize(1..4)).map(|_| word(rng, MEMBERS)).collect::<String>();
        let (not, first) = (pick(self.rng, &["", "", "^"]), members(self.rng));
        match self.rng.u8(..8) {
            0 => format!("[{not}{first}&&[{}{}]]", pick(self.rng, &["", "^"]), members(self.rng)),
            1 => format!("[{not}]{first}-]"),
            _ => format!("[{not}{first}]"),
        }
    }

    fn quantifier(&mut self, place: Place) -> String {
        let counts = ["?", "{2}", "{0,2}", "{1,3}", "*", "*", "+", "+", "{2,}"];
        match self.rng.bool() {
            true => String::new(),
            false => {
                let count = pick(self.rng, &counts[..if place.is_behind { 4 } else { counts.len() }]);
                count.to_string() + pick(self.rng, &["", "", "", "?", "+"])
            }
        }
    }
}
