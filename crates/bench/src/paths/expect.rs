//! What the rows that change or route lines should make of each. An access line's fields have fixed places.

use super::forms::flume_events;
use super::wire::ten_headers_of;
use crate::input::PHONE;
use crate::tally::Owed;

/// The client, the method and the status, as a configuration spells it.
pub const REGEX: &str = r#"^(\\S+) \\S+ \\S+ \\[[^\\]]+\\] "(\\w+) [^"]*" (\\d{3})"#;

fn is_get(line: &[u8]) -> bool {
    line[48..].starts_with(b"GET")
}

pub fn routed(line: &[u8], owed: &mut Owed) {
    owed.add((!is_get(line)).into(), line);
}

pub fn gets(line: &[u8], owed: &mut Owed) {
    if is_get(line) {
        owed.add(0, line);
    }
}

pub fn twice(line: &[u8], owed: &mut Owed) {
    (0..2).for_each(|place| owed.add(place, line));
}

pub fn masked_address(line: &[u8], owed: &mut Owed) {
    owed.add(0, &[&line[..6], b"xxx.xxx", &line[13..]].concat());
}

pub fn masked_phone(line: &[u8], owed: &mut Owed) {
    owed.add(0, &[&line[..PHONE + 3], b"****", &line[PHONE + 7..]].concat());
}

pub fn columns(line: &[u8], owed: &mut Owed) {
    let columns = Vec::from_iter(line.split(|&byte| byte == b'"'));
    owed.add(0, &[columns[1], columns[0], columns[6]].join(&b'\t'));
}

pub fn as_json(line: &[u8], owed: &mut Owed) {
    let mut json = br#"{"line":"#.to_vec();
    serde_json::to_writer(&mut json, &String::from_utf8_lossy(&line[..line.len() - 1])).expect("write to memory");
    json.extend(b"}\n");
    owed.add(0, &json);
}

pub fn flume_event(line: &[u8], owed: &mut Owed) {
    owed.add(0, &flume_events(line));
}

pub fn no_headers(line: &[u8], owed: &mut Owed) {
    owed.add(0, &[b"{} ", line].concat());
}

pub fn ten_headers(line: &[u8], owed: &mut Owed) {
    let mut text = b"{".to_vec();
    for (name, value) in ten_headers_of(line) {
        [name, b"=", value, b", "].iter().for_each(|part| text.extend_from_slice(part));
    }
    owed.add(0, &[&text[..text.len() - 2], b"} ", line].concat());
}
