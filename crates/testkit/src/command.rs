//! Runs a command to its end.

use std::io::{Seek, Write};
use std::process::Command;

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The exit code, and standard output followed by standard error.
#[track_caller]
pub fn outcome(command: &mut Command) -> (i32, String) {
    let (code, output, errors) = outcome_given(command, b"");
    (code, output + &errors)
}

/// The exit code, standard output and standard error, for this standard input.
#[track_caller]
pub fn outcome_given(command: &mut Command, input: &[u8]) -> (i32, String, String) {
    let mut file = tempfile::tempfile().expect("create the input");
    file.write_all(input).and_then(|()| file.rewind()).expect("write the input");
    let ended = command.stdin(file).output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [output, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let code = ended.status.code().unwrap_or_else(|| panic!("{command:?}: {}\n{errors}", ended.status));
    (code, output, errors)
}
