//! Other implementations read the values from what docs/encryption.md says.

use super::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use std::process::Command;

fn run(keys: &KeyFile, line: &str, input: &[u8]) -> Vec<u8> {
    let (path, mut words) = (keys.folder.path().join("input"), line.split_whitespace());
    fs::write(&path, input).unwrap();
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).current_dir(&keys.folder).stdin(fs::File::open(path).unwrap()).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn the_java_of_the_manual_decrypts_values_and_makes_the_same_tokens() {
    let (keys, manual) = (KeyFile::new(), include_str!("../../../../docs/encryption.md"));
    let source = manual.split_once("```java\n").unwrap().1.split_once("```").unwrap().0;
    fs::write(keys.folder.path().join("Values.java"), source).unwrap();
    run(&keys, "javac -J-XX:TieredStopAtLevel=1 -Xlint:all -Werror Values.java", b"");

    let plain = Vec::from_iter((1..50).map(|len| "é13".chars().cycle().take(len).collect::<String>()));
    let mut values = keys.rig("").run(&plain).events();
    add_key(&keys.path).unwrap();
    values.push(parts(&one(&keys.rig("fields = a"), r#"{"a":[1]}"#)).join("."));
    let tokens = keys.rig("mode = token").run(plain.iter().map(String::as_str).chain(["[1]"])).events();

    let output =
        run(&keys, "java -Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8 Values keys", values.join("\n").as_bytes());
    let expected = plain.iter().map(String::as_str).chain(["[1]"]).zip(tokens);
    let expected: String = expected.map(|(plain, token)| format!("{plain} {token}\n")).collect();
    assert_eq!(String::from_utf8(output).unwrap(), expected);
}

/// The product in GCM's field, as NIST SP 800-38D defines it.
fn multiply(x: u128, y: u128) -> u128 {
    let step =
        |(sum, y): (u128, u128), bit: u32| (sum ^ (y * (x >> (127 - bit) & 1)), (y >> 1) ^ ((0xe1 << 120) * (y & 1)));
    (0..128).fold((0, y), step).0
}

/// The `openssl` command has SM4 but no GCM, so the tag is worked out here.
#[test]
fn sm4_values_agree_with_openssl() {
    let keys = KeyFile::new();
    let value = one(&keys.rig("algorithm = SM4-GCM"), RECORD);
    let [marker, name, digits] = parts(&value);
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(digits).unwrap();
    let (salt, counter, (encrypted, tag)) = (&bytes[..12], &bytes[12..16], bytes[16..].split_last_chunk().unwrap());

    let text = keys.text();
    let secret = text.lines().find_map(|line| line.strip_prefix(&format!("key.{name} = "))).unwrap();
    let hmac = format!("openssl dgst -sha256 -binary -mac hmac -macopt hexkey:{secret}");
    let key = hex::encode(&run(&keys, &hmac, &[marker.as_bytes(), salt].concat())[..16]);
    let nonce = format!("0000000000000000{}", hex::encode(counter));
    assert_eq!(
        run(&keys, &format!("openssl enc -d -sm4-ctr -K {key} -iv {nonce}00000002"), encrypted),
        RECORD.as_bytes()
    );

    let block = |bytes: &[u8]| u128::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
    let encrypt = |input: &[u8]| block(&run(&keys, &format!("openssl enc -sm4-ecb -nopad -K {key}"), input));
    let (hash_key, mask) = (encrypt(&[0; 16]), encrypt(&hex::decode(format!("{nonce}00000001")).unwrap()));
    let blocks = encrypted.chunks(16).map(block).chain([encrypted.len() as u128 * 8]);
    assert_eq!(blocks.fold(0, |sum, block| multiply(sum ^ block, hash_key)) ^ mask, u128::from_be_bytes(*tag));
}
