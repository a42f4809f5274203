//! Asks Java what its own classes make of many cases, in one JVM. `Oracle.java` lists the questions.

use crate::server;
use std::io::{BufWriter, Seek, Write};
use std::process::Stdio;

/// One answer for each question. A question is a list of fields, of which the first says what kind it is.
pub fn ask_java(questions: &[Vec<Vec<u8>>]) -> Vec<String> {
    let mut input = BufWriter::new(tempfile::tempfile().expect("a temporary file"));
    for fields in questions {
        writeln!(input, "{}", fields.iter().map(hex::encode).collect::<Vec<_>>().join(" ")).expect("write a question");
    }
    let mut input = input.into_inner().expect("write the questions");
    input.rewind().expect("rewind the questions");

    let output = server()
        .args(["java", "flume", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"])
        .args(["-Duser.language=en", "-Duser.country=US", concat!(env!("CARGO_MANIFEST_DIR"), "/src/Oracle.java")])
        .stdin(input)
        .stderr(Stdio::inherit())
        .output()
        .expect("run Java");
    let answers: Vec<_> = String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect();
    assert!(output.status.success() && answers.len() == questions.len(), "Java did not answer every question");
    answers
}
