//! Reads `[{"headers": {..}, "body": ".."}, ..]`. Each body stays a piece of the request.

mod parser;

use super::handler::{Refusal, at_most, push_body};
use super::text::mark_bytes;
use flumen_core::Batch;
use flumen_core::batch::EventHeaders;
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_HEADERS};
use parser::Parser;
use std::borrow::Cow;
use std::ops::Range;

/// Keeps a browser from running the text as a script.
const GUARD: &[u8] = b")]}'\n";

type Result<T> = std::result::Result<T, Refusal>;
type Place = Range<usize>;

pub fn events(text: Vec<u8>) -> Result<Batch> {
    let mut parser = Parser { at: mark_bytes(&text), text, has_rewritten: false };
    let (mut bodies, mut headers) = (Vec::new(), Gathered::default());
    parser.peek().map_err(|_| Refusal::unusable("the request is empty"))?;
    parser.eat(GUARD);
    if !parser.eat_token(b'[')? {
        return Err(parser.null_in_place_of("an array of events"));
    }
    parser.items(|parser| {
        if !parser.eat_token(b'{')? {
            return Err(parser.null_in_place_of("an event"));
        }
        let mut body = None;
        headers.pairs.clear();
        let mut repeats = false;
        parser.members(|parser, name| {
            match &parser.text[name] {
                b"body" => body = parser.scalar()?,
                b"headers" => repeats = headers.read(parser)?,
                _ => parser.skip(0)?,
            }
            Ok(())
        })?;
        headers.end_event(&parser.text, repeats)?;
        push_body(&mut bodies, body.unwrap_or_default())
    })?;
    if !parser.text[parser.at..].trim_ascii().is_empty() {
        return Err(parser.wrong("the end"));
    }
    Ok(Batch::from_spans(parser.text, bodies).with_event_headers(headers.all))
}

#[derive(Default)]
struct Gathered {
    all: EventHeaders,
    /// The memory that `all` takes.
    bytes: usize,
    /// Of the present event.
    pairs: Vec<[Place; 2]>,
    /// Where the headers of the event before stand, and those of this one, unless they were rewritten.
    previous: Option<Place>,
    present: Option<Place>,
}

impl Gathered {
    /// Returns whether they are those of the event before, to the letter.
    fn read(&mut self, parser: &mut Parser) -> Result<bool> {
        self.pairs.clear();
        let (first, start) = (parser.peek()?, parser.at);
        self.present =
            self.previous.clone().filter(|previous| parser.text[start..].starts_with(&parser.text[previous.clone()]));
        if let Some(same) = &self.present {
            parser.at += same.len();
            return Ok(true);
        }
        let mut add = |parser: &mut Parser, name| {
            // A header that is null is left out.
            self.pairs.extend(parser.scalar()?.map(|value| [name, value]));
            at_most(MAX_HEADERS, self.pairs.len(), "headers on an event")
        };
        parser.has_rewritten = false;
        if parser.eat(b"{") {
            parser.members(add)?;
        } else if parser.eat(b"[") {
            parser.items(|parser| {
                parser.expect(b"[", "a name and a value in brackets")?;
                let name = parser.scalar()?.ok_or_else(|| parser.wrong("a name"))?;
                parser.expect(b",;", "a comma")?;
                add(parser, name)?;
                parser.expect(b"]", "]")
            })?;
        } else if parser.scalar()?.is_some() {
            return Err(parser.wrong("an object of headers"));
        }
        self.present = (b"{[".contains(&first) && !parser.has_rewritten).then_some(start..parser.at);
        Ok(false)
    }

    fn end_event(&mut self, text: &[u8], repeats: bool) -> Result<()> {
        self.previous = self.present.take();
        if repeats {
            self.all.repeat();
            return Ok(());
        }
        let name = |[name, _]: &[Place; 2]| &text[name.clone()];
        self.pairs.sort_unstable_by_key(name);
        if self.pairs.windows(2).any(|pairs| name(&pairs[0]) == name(&pairs[1])) {
            return Err(Refusal::bad("an event has a header twice"));
        }
        let valid = |place: &Place| str::from_utf8(&text[place.clone()]).ok();
        if self.pairs.as_flattened().iter().all(|place| valid(place).is_some()) {
            self.all.push(self.pairs.iter().filter_map(|[name, value]| valid(name).zip(valid(value))));
        } else {
            let mend = |pair: &[Place; 2]| pair.clone().map(|place| String::from_utf8_lossy(&text[place]));
            let mended: Vec<[Cow<str>; 2]> = self.pairs.iter().map(mend).collect();
            self.all.push(mended.iter().map(|[name, value]| (&**name, &**value)));
        }
        self.bytes += self.pairs.as_flattened().iter().map(|place| place.len() + size_of::<u64>()).sum::<usize>();
        at_most(MAX_BATCH_BYTES, self.bytes, "bytes of headers")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::collections::BTreeMap;

    type Event = (BTreeMap<String, String>, String);

    fn random_text(random: &mut fastrand::Rng) -> String {
        let characters = ['a', 'b', '"', '\\', '\n', '\u{1}', '/', '}', 'é', '€', '😀'];
        (0..random.usize(..4)).filter_map(|_| random.choice(characters)).collect()
    }

    fn random_request(random: &mut fastrand::Rng) -> (Vec<Event>, String) {
        let (mut events, mut headers) = (Vec::new(), BTreeMap::new());
        for _ in 0..random.usize(..6) {
            if random.bool() {
                headers = (0..random.usize(..3)).map(|_| (random_text(random), random_text(random))).collect();
            }
            events.push((headers.clone(), random_text(random)));
        }
        let event = |(headers, body): &(_, _)| json!({ "headers": headers, "x": [{ "body": 1 }], "body": body });
        let text = serde_json::Value::from_iter(events.iter().map(event)).to_string();
        (events, if random.bool() { text } else { text.replace('😀', r"\ud83d\uDE00").replace('€', r"\u20ac") })
    }

    #[test]
    fn reads_back_what_another_library_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (expected, text) = random_request(&mut random);
            let batch = events(text.clone().into()).unwrap();
            let headers = |event| batch.headers(event).map(|(name, value)| (name.into(), value.into())).collect();
            let event = |event| (headers(event), String::from_utf8(batch.body(event).into()).unwrap());
            assert_eq!(Vec::from_iter((0..batch.len()).map(event)), expected, "{text}");
        }
    }

    #[test]
    fn a_cut_request_is_refused_and_a_damaged_one_never_panics() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let mut text = random_request(&mut random).1.into_bytes();
            let place = random.usize(..text.len());
            assert!(events(text[..place].into()).is_err());
            text[place] = random.choice(*b"\"'\\u{}[]:,/*#=\xff").unwrap();
            let _ = events(text);
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        let text = format!("[{{x:{}{}}}]", "[".repeat(100_000), "]".repeat(100_000));
        assert!(events(text.into()).unwrap_err().why.contains("255 levels"));
    }
}
