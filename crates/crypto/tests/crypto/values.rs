//! What `encrypt` makes of events.

use super::*;
use flumen_core::Events;
use flumen_core::batch::Codec;
use flumen_core::limits::{MAX_EVENT_BYTES, MIB};
use std::collections::BTreeSet;

#[test]
fn columns_stay_columns_and_decrypt_to_the_same_bytes() {
    let keys = KeyFile::new();
    for algorithm in ["AES-GCM", "sm4-gcm"] {
        let sealed = one(&keys.rig(&format!("{SUBSCRIBER}\n algorithm = {algorithm}")), RECORD);
        let same: Vec<_> = sealed.split('|').zip(RECORD.split('|')).map(|(after, before)| after == before).collect();
        assert_eq!(same, [true, false, false, true, true, true, true, true]);
        assert!(keys.text().ends_with(&format!("active = {}\n", parts(&sealed)[1])));
        assert_eq!(keys.decrypt(&sealed).unwrap(), RECORD);
    }
}

#[test]
fn any_csv_line_is_rejected_or_comes_back_exactly() {
    let (keys, mut rng) = (KeyFile::new(), fastrand::Rng::with_seed(1));
    let pieces = [",", ",", "\"", "\"\"", " ", "é", "aes1", ".", "j", "\"a,b\""];
    let line = |_| (0..rng.usize(..9)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
    let lines: Vec<String> = (0..5000).map(line).collect();
    let output = keys.rig("delimiter = ,\n quote = \"\n columns = 2 1 2\n count = 2").passing().run(&lines);
    assert!((500..4800).contains(&output.rejects().len()));
    assert_eq!(keys.decrypt(output.events().join("\n")).unwrap(), lines.join("\n"));
}

#[test]
fn json_stays_json_and_comes_back_exactly() {
    let keys = KeyFile::new();
    let rig = keys.rig("fields = phone items[*].id [\"a b\"]\n optionalFields = home, home.city nick absent");
    let event = r#"{"phone": 13800000000, "ph\u006fne":"se\"cret", "a b":"", "nick":null,
        "items":[{"id":"secret"},{"id":true}], "home":{"city":"secret"}}"#;
    let sealed = one(&rig, event);
    assert!(!["13800000000", "cret", "true"].iter().any(|clear| sealed.contains(clear)), "{sealed}");
    let json: serde_json::Value = serde_json::from_str(&sealed).unwrap();
    assert!(json["home"].is_string() && json["nick"].is_null() && json["a b"] == "");
    assert_eq!(keys.decrypt(&sealed).unwrap(), event);
}

#[test]
fn what_cannot_be_protected_does_not_flow_on() {
    let keys = KeyFile::new();
    let output = keys.rig(SUBSCRIBER).run(["1|13800000000", RECORD, "1;13800000000;460"]);
    assert_eq!(output.rejects(), [0, 2].map(|event| format!("{event} has another number of columns than count")));
    assert_eq!(keys.decrypt(output.events().concat()).unwrap(), RECORD);

    let output = keys.rig("fields = phone").run([r#"{"Phone":"138"}"#, r#"{"phone":"138""#]);
    assert_eq!(output.rejects(), ["0 lacks a field that must be protected", "1 is not JSON"]);
    assert_eq!(output.events(), [""; 0]);

    let output = keys
        .rig("mode = mask\n fields = a")
        .run([format!("{{\"a\":1,\"b\":\"{}\"}}", " ".repeat(MAX_EVENT_BYTES - 15))]);
    assert_eq!(output.rejects(), ["0 would be longer than 64 MiB once it is protected"]);
}

#[test]
fn the_whole_body_is_the_default_and_becomes_one_line() {
    let keys = KeyFile::new();
    let sealed = one(&keys.rig(""), "two\nlines");
    assert!(sealed.starts_with("aes1.") && !sealed.contains('\n'));
    assert_eq!(keys.decrypt(sealed).unwrap(), "two\nlines");
}

#[test]
fn a_batch_that_grows_large_is_cut_into_parts() {
    let (keys, lines) = (KeyFile::new(), Vec::from_iter((0..40).map(|number| format!("{number}|{}", "x".repeat(MIB)))));
    let output = keys.rig("delimiter = |\n columns = 1\n count = 2").run(&lines);
    assert_eq!(output.parts.iter().map(|part| part.len()).collect::<Vec<_>>(), [16, 16, 8]);
    let numbers = output.bodies().into_iter().map(|body| keys.decrypt(&body[..body.len() - MIB]).unwrap());
    assert!(numbers.eq((0..40).map(|number| format!("{number}|"))));
}

#[test]
fn no_nonce_repeats_within_a_batch_or_among_batches_and_agents() {
    let keys = KeyFile::new();
    let agents = [keys.rig(""), keys.rig("")];
    let values = (0..100).flat_map(|batch| agents[batch % 2].run(["same"; 100]).events());
    // Salt and counter are the first 16 bytes, and the bytes after them differ if the nonces do.
    let starts: BTreeSet<String> = values.map(|value| parts(&value)[2][..27].into()).collect();
    assert_eq!(starts.len(), 100 * 100);
    assert_eq!(starts.iter().map(|digits| &digits[..16]).collect::<BTreeSet<_>>().len(), 100);
}

#[test]
fn any_change_to_a_value_is_an_error_but_lookalikes_are_text() {
    let keys = KeyFile::new();
    for algorithm in ["AES-GCM", "SM4-GCM"] {
        let sealed = one(&keys.rig(&format!("algorithm = {algorithm}")), "13800000000");
        let digits = sealed.rfind('.').unwrap() + 1;
        for at in (sealed.find('.').unwrap() + 1..sealed.len()).filter(|&at| at != digits - 1) {
            let mut changed = sealed.clone().into_bytes();
            changed[at] = if changed[at] == b'A' { b'B' } else { b'A' };
            assert!(keys.decrypt(changed).is_err(), "{at}");
            assert!(at < digits || keys.decrypt(&sealed[..at]).is_err());
        }
        assert!(keys.decrypt(sealed.replacen('.', "j.", 1)).is_err());
        assert!(KeyFile::new().decrypt(&sealed).unwrap_err().to_string().ends_with("which is not in the key file"));
    }
    assert_eq!(keys.decrypt("www.aes1.example.com aes1. aes1..").unwrap(), "www.aes1.example.com aes1. aes1..");
}

#[test]
fn a_value_has_one_token_in_any_format_and_another_under_another_key() {
    let keys = KeyFile::new();
    let token = |properties: &str, body| one(&keys.rig(&format!("mode = token\n {properties}")), body);
    let expected = token("", "138");
    assert_eq!(token("delimiter = ,\n quote = \"\n columns = 1 2\n count = 2", "\"138\","), format!("{expected},"));
    for json in [r#"{"a":138}"#, r#"{"a":"1\u00338"}"#] {
        assert_eq!(token("fields = a", json), format!("{{\"a\":\"{expected}\"}}"));
    }
    assert_ne!(token("", "139"), expected);
    assert_ne!(parts(&one(&KeyFile::new().rig("mode = token"), "138"))[2], parts(&expected)[2]);
}

#[test]
fn masks_count_characters_and_never_show_a_whole_value() {
    let keys = KeyFile::new();
    let rig = |properties: &str| keys.rig(&format!("mode = mask\n keepFirst = 1\n keepLast = 2\n {properties}"));
    let bodies: [&[u8]; 4] = [b"13800", "欧阳小明".as_bytes(), b"138", b"\xd5\xc5\xc8\xfd"];
    assert_eq!(rig("").run(bodies).events(), ["1**00", "欧*小明", "***", "****"]);
    assert_eq!(one(&rig("fields = a"), r#"{"a":"\"abc\\"}"#), r#"{"a":"\"**c\\"}"#);
    assert_eq!(one(&rig("delimiter = ,\n quote = \"\n columns = 1\n count = 2"), r#""ab,""",x"#), r#""a*,""",x"#);
}

#[test]
fn headers_copied_from_protected_columns_are_protected_too() {
    let keys = KeyFile::new();
    let headers: &[_] = &[
        ("phone", "13800000000"),
        ("key", "some/long/way/to/460000000000000_1"),
        ("timestamp", "1380000000012"),
        ("route", "13800000000"),
        ("pin", "12"),
    ];
    let rig = keys.rig(&format!("{SUBSCRIBER}\n headers = pin\n clearHeaders = route"));
    let input = batch(&[(headers, RECORD), (headers, "1|13900000000|1|||||")]).with_header("shared", "13800000000");
    let output = rig.run_batch(input).parts.remove(0);
    let sealed_in = |event| {
        let sealed = output.headers(event).filter(|(_, value)| value.starts_with("aes1."));
        sealed.map(|(name, _)| name).collect::<BTreeSet<_>>()
    };
    assert_eq!(sealed_in(0), ["key", "phone", "pin", "shared"].into());
    assert_eq!(sealed_in(1), ["pin"].into());
    assert_eq!(keys.decrypt(output.header(0, "key").unwrap()).unwrap(), headers[1].1);

    let only_headers =
        keys.rig("mode = mask\n headers = a").run_batch(batch(&[(&[("a", "secret"), ("b", "secret")], "body")]));
    assert_eq!(only_headers.events(), ["{a=******, b=******} body"]);
}

#[test]
fn a_named_header_is_protected_though_it_is_held_as_a_number() {
    let keys = KeyFile::new();
    let input = batch(&[(&[], RECORD)]).with_number_header("offset", vec![7]).with_number_header("timestamp", vec![8]);
    let output = keys.rig("headers = offset").run_batch(input).parts.remove(0);
    let offset = output.header(0, "offset").unwrap();
    assert!(offset.starts_with("aes1.") && output.numbers("offset").is_none());
    assert_eq!((&*keys.decrypt(offset).unwrap(), output.numbers("timestamp")), ("7", Some(&[8][..])));
}

#[test]
fn nothing_of_a_replaced_header_is_left_in_the_stored_batch() {
    let keys = KeyFile::new();
    let events: &[(&[_], _)] = &[(&[("own", "13800000000")], RECORD), (&[("own", "460000000000000")], RECORD)];
    let output = keys.rig(SUBSCRIBER).run_batch(batch(events).with_header("shared", "13800000000")).parts.remove(0);
    let stored = Events::from(output).pack(Codec::None).parts().concat();
    assert!(!String::from_utf8_lossy(&stored).contains("0000000"));
}

#[test]
fn copies_under_ever_new_names_take_bounded_memory() {
    let headers = Vec::from_iter((0..40).map(|number| format!("h{number}")));
    let headers = Vec::from_iter(headers.iter().map(|name| (name.as_str(), "13800000000")));
    let events = Vec::from_iter(headers.chunks(1).chain([&headers[..17]]).map(|headers| (headers, RECORD)));
    let output = KeyFile::new().rig(SUBSCRIBER).run_batch(batch(&events));
    assert_eq!(output.parts.iter().map(|part| part.len()).collect::<Vec<_>>(), [17, 17, 6]);
    assert_eq!(output.rejects(), ["40 has protected values in more than 16 headers"]);
}

#[test]
fn settings_that_would_leak_or_break_columns_are_reported() {
    let keys = KeyFile::new();
    for (properties, expected) in [
        ("columns = 2\n count = 2", "delimiter is required"),
        ("delimiter = |\n columns = 2", "count is required"),
        ("delimiter = |\n columns = 2\n count = 1", "columns names a column beyond count"),
        ("delimiter = |", "columns is required"),
        ("delimiter = _\n columns = 1\n count = 1", "delimiter begins with a character"),
        ("delimiter = *\n columns = 1\n count = 1\n mode = mask", "delimiter begins with a character"),
        ("delimiter = |\n columns = 1\n count = 1\n fields = a", "columns cannot be set together"),
        ("keepLast = 4", "keepLast has no effect"),
        ("algorithm = DES", "algorithm must be AES-GCM or SM4-GCM"),
        ("onError = pass", "onError lets events"),
    ] {
        let found = problems::<Encrypt>(&keys.properties(properties));
        assert!(found.len() == 1 && found[0].starts_with(expected), "{properties}: {found:?}");
    }
}
