//! JSON that is as safe to show as the text is.

use flumen_config::without_secrets;
use serde_json::Value;
use std::io::{self, Write};

/// One line, without secrets. JSON allows some characters that could steer a terminal, and those are escaped too.
pub fn write(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    // By way of text, which gives an f32 only the digits that it has.
    let value = hide_secrets(serde_json::to_string(value)?.parse()?);
    for character in value.to_string().chars() {
        if character == '\x7f' || (!character.is_ascii() && character.escape_debug().len() > 1) {
            character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        } else {
            out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes())?;
        }
    }
    writeln!(out)
}

fn hide_secrets(value: Value) -> Value {
    match value {
        Value::String(text) => without_secrets(&text).into(),
        Value::Array(values) => values.into_iter().map(hide_secrets).collect(),
        Value::Object(pairs) => pairs.into_iter().map(|(key, value)| (key, hide_secrets(value))).collect(),
        other => other,
    }
}
