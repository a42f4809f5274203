//! Asks a command for a secret.

use super::Filter;
use flumen_core::component::Launch;
use flumen_core::limits::MAX_FILTER_OUTPUT_BYTES;
use flumen_core::settings::{Check, Secret};
use flumen_core::{Doing, Error, Result, settings};
use flumen_java::Charset;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(60);

settings! {
    /// Runs a command with the key as its last argument, and gives the first line of its output.
    pub struct External as "external" | "org.apache.flume.configfilter.ExternalProcessConfigFilter" {
        /// A program and its arguments, parted by blanks. No shell reads it. It must exit with 0 within a minute.
        command: Secret = "command",
        /// The character set of its output.
        charset: Charset = "charset" or "UTF-8",
    }
}

impl Check for External {}

impl Filter for External {
    fn runs_command(&self) -> bool {
        true
    }

    fn value(&self, key: &str, _: &Launch) -> Result<Option<String>> {
        let mut words = self.command.text().split_ascii_whitespace();
        let program = words.next().unwrap_or_default();
        let output = output_of(Command::new(program).args(words).arg(key)).doing(|| program)?;
        let (charset, mark) = self.charset.of_file(&output);
        let text = String::from_utf8_lossy(charset.decode(&output[mark..], &mut Vec::new())).into_owned();
        Ok(text.split_terminator(['\n', '\r']).next().map(String::from))
    }
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    // What it says on standard error may hold the secret too.
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (stdout, (sender, receiver)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    std::thread::spawn(move || {
        let mut output = Vec::new();
        sender.send(stdout.take(MAX_FILTER_OUTPUT_BYTES as u64 + 1).read_to_end(&mut output).map(|_| output))
    });
    let (deadline, mut output) = (Instant::now() + TIME_LIMIT, None);
    let fault = loop {
        output = output.or(receiver.try_recv().ok().transpose()?);
        match (child.try_wait()?, &mut output) {
            (_, Some(output)) if output.len() > MAX_FILTER_OUTPUT_BYTES => break "it wrote more than 1 MiB".into(),
            (Some(status), _) if !status.success() => break format!("{status}; run it by hand to see why"),
            (Some(_), Some(output)) => return Ok(std::mem::take(output)),
            _ if Instant::now() >= deadline => break "it has not finished after a minute".into(),
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    child.kill().and_then(|()| child.wait())?;
    Err(Error::retry(fault))
}
