//! `flumen decrypt`

use flumen_core::limits::{KIB, MAX_EVENT_BYTES, MIB};
use flumen_core::{Env, Result};
use flumen_crypto::{Decrypter, Keys};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// The longest event, with room for its headers.
const MAX_LINE_BYTES: usize = 2 * MAX_EVENT_BYTES;
const BUFFER_BYTES: usize = 256 * KIB;

#[derive(clap::Args)]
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
    match decrypt(&keys, keep_going) {
        Ok(is_sound) => Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        // As with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        Err(error) => Err(error.into()),
    }
}

/// Returns whether every line decrypted.
fn decrypt(keys: &Keys, keep_going: bool) -> io::Result<bool> {
    let (mut input, mut output) = (BufReader::with_capacity(BUFFER_BYTES, io::stdin().lock()), io::stdout().lock());
    let (mut decrypter, mut line, mut plain, mut is_sound) = (Decrypter::new(keys), Vec::new(), Vec::new(), true);
    for number in 1u64.. {
        // Before each wait for input, so that it can follow `tail -f`.
        if !input.buffer().contains(&b'\n') {
            output.write_all(&plain)?;
            plain.clear();
        }
        line.clear();
        match input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? {
            0 => break,
            1..=MAX_LINE_BYTES => {}
            _ => return Err(io::Error::other(format!("line {number} is longer than {} MiB", MAX_LINE_BYTES / MIB))),
        }
        let start = plain.len();
        if let Err(error) = decrypter.decrypt(&line, &mut plain) {
            plain.truncate(start);
            is_sound = false;
            // Not through the log, which would hold back lines that look alike.
            writeln!(io::stderr(), "line {number}: {error}")?;
            if !keep_going {
                break;
            }
        }
    }
    output.write_all(&plain)?;
    output.flush().map(|()| is_sound)
}
