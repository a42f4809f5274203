//! A row's key: a template, or one of the forms that Flume's serializers make.

use crate::encoder::{Reason, Source};
use flumen_core::limits::MAX_ROW_KEY_BYTES;
use flumen_core::settings::{Section, Value};
use flumen_core::{Env, Result};
use flumen_files::{Calendar, Template, Unit};
use std::ops::Range;
use twox_hash::XxHash3_128;

const TIMESTAMP: &str = "timestamp";
const NO_TIMESTAMP: &str = "the row key shows the time, and the event has no timestamp header";
const BAD_TIMESTAMP: &str = "the timestamp header is not a time in milliseconds";
const LETTERS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Debug)]
pub struct RowKey {
    pieces: Vec<Piece>,
    /// What each `%(name)` stands for is up to the serializer.
    pub fields: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    /// Of the time and the machine, with the finest unit that they show.
    Escapes(Template, Option<Unit>),
    Header(String),
    /// By its place in `fields`.
    Field(usize),
    Milliseconds,
    /// So that the latest rows come first.
    ReverseTime,
    // The rest come from the batch's id and the event's place in it.
    Uuid,
    Number,
    /// The time of the batch's first write, ten letters and a count.
    Serial,
}

impl Value for RowKey {
    const EXPECTS: &'static str = "text with escapes, such as %{host}-%(user)-%[id]";

    fn parse(mut text: &str, _: &Section) -> Result<Self, String> {
        let (mut key, mut plain) = (Self::of([]), String::new());
        while let Some((before, escape)) = text.split_once('%') {
            plain += before;
            let enclosed = |open, close| match escape.strip_prefix(open).map(|rest| rest.split_once(close)) {
                Some(None | Some(("", _))) => Err(format!("%{open} needs a name and a {close}")),
                found => Ok(found.flatten()),
            };
            let (piece, rest) = if let Some((name, rest)) = enclosed('{', '}')? {
                (Piece::Header(name.into()), rest)
            } else if let Some((name, rest)) = enclosed('(', ')')? {
                key.fields.push(name.into());
                (Piece::Field(key.fields.len() - 1), rest)
            } else if let Some(rest) = escape.strip_prefix("[id]") {
                (Piece::Uuid, rest)
            } else if let Some(rest) = escape.strip_prefix("[reverseTime]") {
                (Piece::ReverseTime, rest)
            } else if let Some(rest) = escape.strip_prefix('t') {
                (Piece::Milliseconds, rest)
            } else {
                text = escape.strip_prefix('%').unwrap_or(escape);
                plain += if text.len() < escape.len() { "%%" } else { "%" };
                continue;
            };
            key.pieces.extend([escapes(&std::mem::take(&mut plain))?, piece]);
            text = rest;
        }
        key.pieces.push(escapes(&(plain + text))?);
        Ok(key)
    }
}

fn escapes(text: &str) -> Result<Piece, String> {
    if !text.contains('%') {
        return Ok(Piece::Text(text.into()));
    }
    let template = Template::default().then(text).map_err(|wrong| wrong + ", nor %[id] or %[reverseTime]")?;
    match (template.unknown.first(), template.finest_unit(None)) {
        (Some(letter), _) => Err(format!("%{letter} is no escape")),
        (None, finest) => Ok(Piece::Escapes(template, finest)),
    }
}

impl RowKey {
    pub fn of(pieces: impl IntoIterator<Item = Piece>) -> Self {
        Self { pieces: pieces.into_iter().collect(), fields: Vec::new() }
    }

    pub fn of_field(name: &str) -> Self {
        Self { pieces: vec![Piece::Field(0)], fields: vec![name.into()] }
    }

    /// Whether no two events get the same key.
    pub fn is_unique(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Uuid | Piece::Number | Piece::Serial))
    }

    /// Whether all events get the same key.
    pub fn is_constant(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece, Piece::Text(_) | Piece::Escapes(_, None)))
    }

    /// An interceptor may give a replay other headers.
    pub fn reads_headers(&self) -> bool {
        let reads = |piece: &Piece| {
            matches!(piece, Piece::Header(_) | Piece::Escapes(_, Some(_)) | Piece::Milliseconds | Piece::ReverseTime)
        };
        self.pieces.iter().any(reads)
    }

    pub fn shows_time_of_writing(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Serial))
    }

    pub async fn look_up_host(&mut self, env: &Env) -> Result<()> {
        for piece in &mut self.pieces {
            if let Piece::Escapes(template, _) = piece {
                template.look_up_host(env).await?;
            }
        }
        Ok(())
    }

    pub fn maker<'a>(&'a self, calendar: &'a Calendar) -> KeyMaker<'a> {
        KeyMaker { form: self, calendar, expanded: vec![(0..0, String::new()); self.pieces.len()], key: Vec::new() }
    }
}

/// Makes one key after another without allocating.
pub struct KeyMaker<'a> {
    form: &'a RowKey,
    calendar: &'a Calendar,
    /// For each piece with escapes, its latest text and the stretch of time that has it.
    expanded: Vec<(Range<i64>, String)>,
    key: Vec<u8>,
}

impl KeyMaker<'_> {
    /// `add_field` appends the value of one of the key's fields, and says whether the event has one.
    pub fn make(
        &mut self,
        source: &Source,
        event: usize,
        mut add_field: impl FnMut(usize, &mut Vec<u8>) -> bool,
    ) -> Result<&[u8], Reason> {
        let (key, number) = (&mut self.key, &mut itoa::Buffer::new());
        key.clear();
        for (piece, (period, text)) in self.form.pieces.iter().zip(&mut self.expanded) {
            match piece {
                Piece::Text(text) => key.extend(text.as_bytes()),
                Piece::Escapes(template, finest) => {
                    let ms = if finest.is_some() { time_of(source, event)? } else { 0 };
                    if !period.contains(&ms) {
                        *period = self.calendar.period(ms, finest.unwrap_or(Unit::Year)).ok_or(BAD_TIMESTAMP)?;
                        *text = template.expand(ms, &self.calendar.shown(ms).ok_or(BAD_TIMESTAMP)?, |_| None);
                    }
                    key.extend(text.as_bytes());
                }
                Piece::Header(name) => {
                    let lacking = || format!("the event lacks the header {name}, which the row key needs");
                    key.extend(source.batch.header(event, name).ok_or_else(lacking)?.as_bytes());
                }
                &Piece::Field(field) if add_field(field, key) => {}
                &Piece::Field(field) => {
                    return Err(format!("the event lacks {}, which the row key needs", self.form.fields[field]).into());
                }
                Piece::Milliseconds => key.extend(number.format(time_of(source, event)?).as_bytes()),
                Piece::ReverseTime => key.extend(number.format(i64::MAX.abs_diff(time_of(source, event)?)).as_bytes()),
                Piece::Uuid => {
                    let uuid = uuid::Builder::from_random_bytes(digest(source, event as u64).to_be_bytes()).into_uuid();
                    key.extend(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).as_bytes());
                }
                Piece::Number => key.extend(number.format(digest(source, event as u64) as i64).as_bytes()),
                Piece::Serial => {
                    key.extend(number.format(source.written_ms).as_bytes());
                    let digits = std::iter::successors(Some(digest(source, u64::MAX) as u64), |rest| Some(rest / 62));
                    key.push(b'-');
                    key.extend(digits.take(10).map(|rest| LETTERS[(rest % 62) as usize]));
                    key.push(b'-');
                    key.extend(number.format(event).as_bytes());
                }
            }
        }
        if (1..=MAX_ROW_KEY_BYTES).contains(&key.len()) {
            Ok(key)
        } else {
            Err("a row key must have 1 to 32,767 bytes".into())
        }
    }
}

/// A change to this makes second rows of the batches that are under way during an upgrade.
fn digest(source: &Source, place: u64) -> u128 {
    let mut bytes = [0; 32];
    bytes[..16].copy_from_slice(&source.id.run.0);
    bytes[16..24].copy_from_slice(&source.id.number.to_le_bytes());
    bytes[24..].copy_from_slice(&place.to_le_bytes());
    XxHash3_128::oneshot(&bytes)
}

fn time_of(source: &Source, event: usize) -> Result<i64, &'static str> {
    match source.batch.numbers(TIMESTAMP) {
        Some(times) => Ok(times[event]),
        None => source.batch.header(event, TIMESTAMP).ok_or(NO_TIMESTAMP)?.parse().map_err(|_| BAD_TIMESTAMP),
    }
}
