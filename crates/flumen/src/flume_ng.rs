//! Lets a command line that was written for `flume-ng` run unchanged.

use std::ffi::{OsStr, OsString};

const JVM_FLAGS: [&str; 4] = ["-X", "-agentlib", "-agentpath", "-javaagent"];
const JVM_OPTION: &str = "--jvm-option=";
/// Flume takes its long options with one dash too.
const LONG_OPTIONS: &str = "name conf conf-file conf-uri conf-user user conf-password pwd conf-provider prov \
    auth-provider poll-interval backup-directory no-reload-conf zkConnString zkBasePath help \
    host port rpcProps filename dirname headerFile";

/// The arguments, program name first, as our own parser takes them.
pub fn translate(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.map(translate_one).collect();
    // These belong to the command, even where they come before it.
    let is_early =
        |argument: &OsString| ["-D", JVM_OPTION, crate::launch::SOURCED].iter().any(|it| begins(argument, it));
    if let Some(before) = arguments.iter().skip(1).position(|argument| !is_early(argument)) {
        arguments[1..=before + 1].rotate_right(1);
    }
    arguments
}

fn translate_one(argument: OsString) -> OsString {
    let name = argument.as_encoded_bytes().split(|&byte| byte == b'=').next().and_then(|it| it.strip_prefix(b"-"));
    let prefix = match name {
        _ if JVM_FLAGS.iter().any(|flag| begins(&argument, flag)) => JVM_OPTION,
        Some(name) if LONG_OPTIONS.split(' ').any(|option| option.as_bytes() == name) => "-",
        _ => "",
    };
    OsString::from_iter([prefix.into(), argument])
}

fn begins(argument: &OsStr, prefix: &str) -> bool {
    argument.as_encoded_bytes().starts_with(prefix.as_bytes())
}
