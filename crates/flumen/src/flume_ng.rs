//! Lets a command line that was written for `flume-ng` run unchanged.

use std::ffi::OsString;

const JVM_FLAGS: [&str; 4] = ["-X", "-agentlib", "-agentpath", "-javaagent"];
/// Flume takes these with one dash too.
const LONG_OPTIONS: [&str; 4] = ["-name", "-conf", "-conf-file", "-no-reload-conf"];

/// The arguments, program name first, as our own parser takes them.
pub fn translate(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let begins = |argument: &OsString, prefix: &str| argument.as_encoded_bytes().starts_with(prefix.as_bytes());
    let mut arguments: Vec<_> = arguments
        .filter(|argument| !JVM_FLAGS.iter().any(|flag| begins(argument, flag)))
        .map(|argument| match LONG_OPTIONS.iter().find(|option| argument == **option) {
            Some(option) => format!("-{option}").into(),
            None => argument,
        })
        .collect();
    // Properties belong to the command, even where they come before it.
    if let Some(before) = arguments.iter().skip(1).position(|argument| !begins(argument, "-D")) {
        arguments[1..=before + 1].rotate_right(1);
    }
    arguments
}
