use flumen_formats::avro::Schema;

fn schema(text: &str) -> Schema {
    Schema::parse(text.as_bytes()).unwrap()
}

const LIST: &str = r#"{"type": "record", "name": "a.List", "fields": [{"name": "next", "type": ["null", "List"]}]}"#;
const NULLS: &str = r#"{"type": "array", "items": "null"}"#;
const MAP: &str = r#"{"type": "map", "values": {"type": "int", "logicalType": "date"}}"#;
const ENUM: &str = r#"{"type": "enum", "name": "E", "symbols": ["A", "B"]}"#;

#[test]
fn a_body_must_be_exactly_one_datum() {
    let endless = [vec![2; 100_000], vec![0]].concat();
    for (text, body, fits) in [
        (r#""string""#, &b"\x04ab"[..], true),
        (r#""string""#, b"\x04a", false),
        (r#""string""#, b"\x04abc", false),
        (r#""string""#, b"\x01", false),
        (r#""null""#, b"", true),
        (r#""double""#, &[0; 8], true),
        (r#""long""#, b"\xff\xff\xff\xff\xff\x01", true),
        (r#""int""#, b"\xff\xff\xff\xff\xff\x01", false),
        (ENUM, b"\x02", true),
        (ENUM, b"\x04", false),
        (MAP, b"\x02\x02k\x06\x00", true),
        (MAP, b"\x01\x06\x02k\x06\x00", true),
        (MAP, b"\x01\x04\x02k\x06\x00", false),
        (MAP, b"\x02\x02k\x06", false),
        (LIST, b"\x02\x02\x00", true),
        (LIST, b"\x02\x04", false),
        (LIST, &endless, false),
        (NULLS, b"\x06\x00", true),
        (NULLS, b"\xfe\xff\xff\xff\xff\xff\xff\x7f\x00", false),
    ] {
        assert_eq!(schema(text).fits(body), fits, "{text} {:?}", &body[..body.len().min(10)]);
    }
}

#[test]
fn a_schema_as_people_save_it_is_the_same_schema() {
    let saved = "\u{feff}/* A \"licence\". */\r\n{\"doc\": \"a \\\" // b\", // Why.\r\n \"type\": \"int\"}  \r\n";
    assert_eq!(schema(saved), schema(r#"{"type":"int","doc":"a \" // b"}"#));
    assert_ne!(schema(saved), schema(r#"{"type":"int","doc":"a \" "}"#));
}

#[test]
fn what_javas_reader_would_refuse_is_refused() {
    for (text, reason) in [
        ("", "not JSON"),
        (&"[".repeat(100_000), "not JSON"),
        (&" ".repeat(2 << 20), "longer than 1 MiB"),
        ("{}", "type is missing"),
        (r#""record""#, "not defined"),
        (&LIST.replace("\"List\"", "\"b.List\""), "not defined"),
        (r#"["int", ["long"]]"#, "holds a union"),
        (&format!("[{MAP}, {MAP}]"), "twice"),
        (&format!("[{ENUM}, {ENUM}]"), "one name"),
        (&ENUM.replace('B', "A"), "not distinct"),
        (r#"{"type": "fixed", "name": "F", "size": -1}"#, "no size"),
        (r#"{"type": "record", "name": "R", "fields": [{"type": "int"}]}"#, "its own name"),
    ] {
        assert!(Schema::parse(text.as_bytes()).is_err_and(|error| error.contains(reason)), "{reason}");
    }
}
