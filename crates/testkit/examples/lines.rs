//! Prints numbered lines: `lines access|json STREAM COUNT`.

use std::io::Write;

use flumen_testkit::{Format, Lines};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (format, stream, count) = match &args[..] {
        [format, stream, count] if format == "access" => (Format::Access, stream, count),
        [format, stream, count] if format == "json" => (Format::Json, stream, count),
        _ => return Err("usage: lines access|json STREAM COUNT".into()),
    };
    Ok(std::io::stdout().write_all(&Lines::new(format, stream.parse()?).take(count.parse()?))?)
}
