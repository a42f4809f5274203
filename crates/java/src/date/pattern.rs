//! From pattern letters to steps.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Java,
    Joda,
}

#[derive(Clone, Debug)]
pub struct Format {
    pub dialect: Dialect,
    pub steps: Vec<Step>,
    /// For a pattern that has none.
    pub year: i32,
}

#[derive(Clone, Debug)]
pub enum Step {
    Literal(Vec<u8>),
    Number(Number),
    /// Of a second, in at most this many digits.
    Fraction(usize),
    /// Counted from 1.
    Name(Field, &'static [&'static str]),
    Zone(ZoneStyle),
}

#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub field: Field,
    /// The most digits.
    pub width: usize,
    /// It must fill its width, since another number follows at once.
    pub abuts: bool,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Between these, inclusive.
    Plain(i32, i32),
    /// From 1 to this, which stands for 0.
    Clock(i32),
    /// Two digits get a century.
    ShortYear,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Year,
    Month,
    Day,
    DayOfYear,
    Weekday,
    Half,
    HourOfHalf,
    Hour,
    Minute,
    Second,
    Milli,
    Zone,
}

#[derive(Clone, Copy, Debug)]
pub enum ZoneStyle {
    /// SimpleDateFormat's `z` and `Z`.
    General,
    /// Its `X`, with the number of letters.
    Iso(usize),
    JodaOffset,
    JodaName,
    JodaId,
}

const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: &[&str] = &["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

enum Token {
    Letters(char, usize),
    Text(String),
}

impl Format {
    pub fn new(pattern: &str, dialect: Dialect) -> Result<Self, String> {
        let (mut steps, mut fields) = (Vec::new(), Vec::new());
        // From the end, since a number's width depends on what follows it.
        for token in tokens(pattern)?.into_iter().rev() {
            let abuts = matches!(steps.last(), Some(Step::Number(_) | Step::Fraction(_)));
            steps.push(match token {
                Token::Text(text) => Step::Literal(text.into()),
                Token::Letters(letter, count) => {
                    let step = step(letter, count, abuts, dialect)?;
                    if fields.contains(&step.field()) {
                        return Err(format!(
                            "{letter} reads a field that the pattern reads twice (M is month, m minute)"
                        ));
                    }
                    fields.push(step.field());
                    step
                }
            });
        }
        steps.reverse();

        let has = |field| fields.contains(&Some(field));
        let has_month_or_day = has(Field::Month) || has(Field::Day);
        if has(Field::DayOfYear) && has_month_or_day {
            return Err("D is the day of the year; the day of the month is d".into());
        }
        if has(Field::Hour) && has(Field::HourOfHalf) {
            return Err("it reads the hour twice".into());
        }
        if has(Field::Weekday) && !has(Field::Day) && !has(Field::DayOfYear) {
            return Err("E (the day of the week) without d is not supported".into());
        }
        let year = if dialect == Dialect::Joda && (has_month_or_day || has(Field::DayOfYear)) { 2000 } else { 1970 };
        Ok(Self { dialect, steps, year })
    }
}

impl Step {
    fn field(&self) -> Option<Field> {
        match self {
            Self::Literal(_) => None,
            Self::Number(Number { field, .. }) | Self::Name(field, _) => Some(*field),
            Self::Fraction(_) => Some(Field::Milli),
            Self::Zone(_) => Some(Field::Zone),
        }
    }
}

fn tokens(pattern: &str) -> Result<Vec<Token>, String> {
    let (mut tokens, mut is_quoted) = (Vec::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(char) = chars.next() {
        if char == '\'' && chars.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if char.is_ascii_alphabetic() && !is_quoted {
            tokens.push(Token::Letters(char, 1 + std::iter::from_fn(|| chars.next_if_eq(&char)).count()));
        } else if let Some(Token::Text(text)) = tokens.last_mut() {
            text.push(char);
        } else {
            tokens.push(Token::Text(char.into()));
        }
    }
    if is_quoted { Err("a ' is not closed".into()) } else { Ok(tokens) }
}

fn step(letter: char, count: usize, abuts: bool, dialect: Dialect) -> Result<Step, String> {
    use Dialect::{Java, Joda};
    let number = |field, form, joda_width: usize| {
        let width = match dialect {
            Java if abuts => count,
            Java => usize::MAX,
            Joda if field == Field::Year && abuts => count,
            Joda => joda_width.max(count),
        };
        Step::Number(Number { field, width, abuts, form })
    };
    let unsupported = |what| Err(format!("{letter} ({what}) is not supported"));
    Ok(match (letter, dialect) {
        ('y', Java) if count <= 2 => number(Field::Year, Form::ShortYear, 0),
        ('y' | 'Y', Joda) if count == 2 => number(Field::Year, Form::ShortYear, 9),
        ('y', _) | ('Y', Joda) => number(Field::Year, Form::Plain(0, 9999), 9),
        ('M', _) | ('L', Java) if count >= 3 => Step::Name(Field::Month, MONTHS),
        ('M', _) | ('L', Java) => number(Field::Month, Form::Plain(1, 12), 2),
        ('d', _) => number(Field::Day, Form::Plain(1, 31), 2),
        ('D', _) => number(Field::DayOfYear, Form::Plain(1, 366), 3),
        ('E', _) => Step::Name(Field::Weekday, WEEKDAYS),
        ('a', _) => Step::Name(Field::Half, &["AM", "PM"]),
        ('H', _) => number(Field::Hour, Form::Plain(0, 23), 2),
        ('k', _) => number(Field::Hour, Form::Clock(24), 2),
        ('K', _) => number(Field::HourOfHalf, Form::Plain(0, 11), 2),
        ('h', _) => number(Field::HourOfHalf, Form::Clock(12), 2),
        ('m', _) => number(Field::Minute, Form::Plain(0, 59), 2),
        ('s', _) => number(Field::Second, Form::Plain(0, 59), 2),
        // Java would take microseconds for as many milliseconds, which nobody means.
        ('S', Java) if count <= 3 => number(Field::Milli, Form::Plain(0, 999), 0),
        ('S', _) => Step::Fraction(count),
        ('z' | 'Z', Java) => Step::Zone(ZoneStyle::General),
        ('X', Java) if count <= 3 => Step::Zone(ZoneStyle::Iso(count)),
        ('X', Java) => return Err("X may stand three times at most".into()),
        ('Z', Joda) => Step::Zone(if count <= 2 { ZoneStyle::JodaOffset } else { ZoneStyle::JodaId }),
        ('z', Joda) if count <= 3 => Step::Zone(ZoneStyle::JodaName),
        ('z', Joda) => return Err("Joda-Time cannot parse zzzz (a zone's full name)".into()),
        ('X', Joda) => return Err("Joda-Time has no X; an offset is Z".into()),
        ('Y', Java) | ('x', Joda) => return unsupported("the year of the week; the calendar year is y"),
        ('w', _) | ('W' | 'F', Java) => return unsupported("a week's number"),
        ('u', Java) | ('e', Joda) => return unsupported("the day of the week as a number"),
        ('G', _) | ('C', Joda) => return unsupported("the era or century"),
        _ => return Err(format!("{letter} is no pattern letter; write '{letter}' for the letter itself")),
    })
}
