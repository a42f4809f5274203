//! `flumen decrypt`

use crate::output::{self, Progress, progress};
use flumen_core::limits::{KIB, MAX_EVENT_BYTES, MIB};
use flumen_core::{Env, Result};
use flumen_crypto::{Decrypter, Keys};
use flumen_status::words;
use rustix::fs::FileType;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// The longest event, with room for its headers.
const MAX_LINE_BYTES: usize = 2 * MAX_EVENT_BYTES;
const BUFFER_BYTES: usize = 256 * KIB;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hdfs dfs -text '/logs/*' | flumen decrypt --key /etc/flume/keys > plain.txt")]
pub struct Args {
    /// The key file
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Leave out each line that does not decrypt and go on, instead of stopping at the first. It still exits 1
    #[arg(long)]
    keep_going: bool,
}

pub fn run(Args { key, keep_going }: Args) -> Result<ExitCode> {
    let keys = Keys::from_file(Env::real().disk, &key, "")?;
    Ok(output::exit_code(decrypt(&keys, keep_going)?))
}

/// Returns whether every line decrypted.
fn decrypt(keys: &Keys, keep_going: bool) -> io::Result<bool> {
    let (mut input, mut out) = (BufReader::with_capacity(BUFFER_BYTES, io::stdin().lock()), output::stdout());
    // A pipe may well end on the terminal.
    let fills_file = rustix::fs::fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file());
    let mut progress = Progress::on_terminal_if(fills_file && !io::stdin().is_terminal());
    let (mut decrypter, mut gathered, mut plain, mut is_sound) = (Decrypter::new(keys), Vec::new(), Vec::new(), true);
    let mut taken = 0;
    for number in 1u64.. {
        input.consume(taken);
        taken = memchr::memchr(b'\n', input.buffer()).map_or(0, |feed| feed + 1);
        let line = if taken > 0 {
            &input.buffer()[..taken]
        } else {
            // Before each wait for input, so that it can follow `tail -f`.
            out.write_all(&plain).and_then(|()| out.flush())?;
            plain.clear();
            progress.show(|| format!("decrypted {} lines", words::count((number - 1) as f64)));
            gathered.clear();
            match input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut gathered)? {
                0 => break,
                1..=MAX_LINE_BYTES => &gathered,
                _ => {
                    return Err(io::Error::other(format!("line {number} is longer than {} MiB", MAX_LINE_BYTES / MIB)));
                }
            }
        };
        let start = plain.len();
        if let Err(error) = decrypter.decrypt(line, &mut plain) {
            plain.truncate(start);
            is_sound = false;
            // Not through the log, which would hold back lines that look alike.
            progress::aside(|| writeln!(io::stderr(), "line {number}: {error}"))?;
            if !keep_going {
                break;
            }
        }
    }
    out.write_all(&plain)?;
    out.flush().map(|()| is_sound)
}
