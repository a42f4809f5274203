//! The scanners for JSON and for columns.

use crate::Seeds;
use crate::rig::{join, text_and_parts, value};
use flumen_fields::{
    BYTE_ORDER_MARK, Delimited, Delimiter, JsonFinder, JsonPath, Quote, json_text, write_json_escaped,
};
use serde_json::Value;
use std::collections::BTreeMap;

pub fn json_seeds() -> Seeds {
    let text = r#" {"a": [1, -2.5e+3, {"b.c": "\u00e9\n\ud83d\ude00 and some more text"}], "d": null, "\"": true}"#;
    ["a[*]['b.c']", "$.a[1]", "d"].map(|path| join([path, text])).into()
}

/// The scanner and serde_json agree on what is JSON, and on what it says.
pub fn json(input: &[u8]) -> bool {
    let (path, texts) = text_and_parts(input);
    let (paths, Some(&text)) = (Vec::from_iter(value::<JsonPath>(&path)), texts.first()) else { return false };
    let (mut finder, bare) = (JsonFinder::new(&paths), text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
    let found = finder.find(text).map(<[_]>::to_vec);

    let mut quoted = vec![b'"'];
    write_json_escaped(text, &mut quoted);
    quoted.push(b'"');
    assert_eq!(serde_json::from_slice::<String>(&quoted).expect("we escaped it"), String::from_utf8_lossy(text));

    // Unlike a `Value`, what is ignored may hold huge numbers, half a surrogate pair and any depth.
    let is_json = str::from_utf8(bare).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
    assert!(found.is_ok() == is_json || found.as_ref().is_err_and(|why| why.contains("nested")), "{found:?}");
    let (Ok(found), Ok(whole)) = (found, serde_json::from_slice::<Value>(bare)) else { return false };
    for field in found.iter().map(|field| &text[field.range.clone()]) {
        if let Value::String(expected) = serde_json::from_slice(field).expect("a field is JSON") {
            assert_eq!(json_text(field, &mut String::new()), Some(&*expected));
        }
    }
    let mut members = BTreeMap::new();
    let add = |name: &str, value: &[u8]| {
        drop(members.insert(name.to_owned(), serde_json::from_slice::<Value>(value).expect("a member is JSON")))
    };
    let is_object = finder.each_member(text, add).is_ok();
    assert_eq!(is_object.then(|| members.into_iter().collect()).as_ref(), whole.as_object());
    !found.is_empty()
}

pub fn column_seeds() -> Seeds {
    let line = "\u{feff}a, \"b,\"\"c\" ,,a column that is longer than the sixty-four bytes of one block,||z\r";
    [",", "||", "tab", "0x01"].map(|delimiter| join([delimiter, line])).into()
}

/// Without quotes, it splits as the standard library does. With them, the values that it writes read the same.
pub fn columns(input: &[u8]) -> bool {
    let (delimiter, lines) = text_and_parts(input);
    let (Some(delimiter), Some(line)) = (value::<Delimiter>(&delimiter), lines.first()) else { return false };
    let read = |format: &Delimited, line: &[u8]| {
        let mut columns = Vec::new();
        format.split(line, &mut columns).ok()?;
        Some(Vec::from_iter(columns.into_iter().map(|column| format.value(&line[column], &mut Vec::new()).to_vec())))
    };

    let text = String::from_utf8_lossy(line);
    let bare = text.strip_suffix('\r').filter(|_| !delimiter.0.ends_with('\r')).unwrap_or(&text);
    let expected = bare.strip_prefix('\u{feff}').unwrap_or(bare).split(&delimiter.0).map(Vec::from).collect();
    assert_eq!(read(&Delimited::new(&delimiter, None), text.as_bytes()), Some(expected));

    let quoted = Delimited::new(&delimiter, Some(Quote(b'"')));
    if let Some(values) = read(&quoted, line).filter(|_| !delimiter.0.contains('"')) {
        let write = |value: &Vec<u8>| {
            let mut column = Vec::new();
            quoted.write(value, &mut column);
            column
        };
        let written = Vec::from_iter(values.iter().map(write)).join(quoted.delimiter());
        assert_eq!(read(&quoted, &[BYTE_ORDER_MARK, &written].concat()), Some(values));
    }
    true
}
