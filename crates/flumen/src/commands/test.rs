//! `flumen test`

use super::event;
use crate::configuration::FileArgs;
use crate::launch;
use crate::output::{self, Format};
use flumen_agent::{Chain, Rejected, Router, Step};
use flumen_config::{Printable, without_secrets};
use flumen_core::batch::Headers;
use flumen_core::component::OnError;
use flumen_core::limits::{BATCH_TARGET_BYTES, MAX_EVENT_BYTES, MIB};
use flumen_core::plan::Route;
use flumen_core::stats::Role;
use flumen_core::{Batch, Doing, Error, Result};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flumen test -f flume.conf --source r1 < app.log
  flumen test -f flume.conf --source r1 -H type=click --whole --json < events.gz")]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// The source whose interceptors and selector are tried
    #[arg(long, value_name = "NAME")]
    source: String,
    /// Take all the input as one event, such as a gzip file [default: each line is an event]
    #[arg(long)]
    whole: bool,
    /// A header for every event
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// Write only the bodies that reach a channel, unescaped, one to a line. Rejected events go to standard error
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    format: Format,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it must be NAME=VALUE")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.file.options()?;
    let plan = options.plan(&options.read()?)?;
    let source = plan.sources.iter().find(|source| source.name == args.source);
    let source = source.ok_or_else(|| super::lacking(&plan, "source", Some(&args.source)))?;
    let chain = Chain::start(&source.interceptors, &launch::context(Role::Source, &source.name))?;
    chain.initialize()?;
    let (router, headers) = (Router::new(source), Headers::from_iter(args.headers));

    let mut input = BufReader::with_capacity(BATCH_TARGET_BYTES, io::stdin().lock());
    let (mut out, mut turn) = (output::stdout(), 0);
    loop {
        let bodies = if args.whole { read_whole(&mut input).map(|body| vec![body]) } else { read_lines(&mut input) };
        let batch = Batch::from_bodies(bodies.doing(|| "cannot read standard input")?);
        let is_last = args.whole || batch.is_empty();
        for step in chain.walk(batch.with_shared_headers(headers.clone())) {
            let (part, rejected) = match step {
                Step::Part(part, rejected) => (part, rejected),
                Step::Pause(_) => continue,
                Step::Failed(error) => return Err(error),
            };
            for (events, route) in router.route(&part, turn).0 {
                match args.raw {
                    true if *route == Route::default() => {}
                    true => write_raw(&mut out, &part.lines(events))?,
                    false => show(&mut out, args.format, &flumen_config::route_text(&plan, route), &part.part(events))?,
                }
            }
            turn += part.len() as u64;
            for rejected in &rejected {
                let out: &mut dyn Write = if args.raw { &mut io::stderr().lock() } else { &mut out };
                show(out, args.format, &fate(rejected), &rejected.events)?;
            }
        }
        out.flush()?;
        if is_last {
            chain.close();
            return Ok(ExitCode::SUCCESS);
        }
    }
}

fn read_whole(input: &mut impl Read) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    input.take(MAX_EVENT_BYTES as u64 + 1).read_to_end(&mut body)?;
    within_limit(body)
}

/// The lines that are there now, without their ends. None at the end of the input.
fn read_lines(input: &mut BufReader<impl Read>) -> Result<Vec<Vec<u8>>> {
    let mut lines = Vec::new();
    while lines.is_empty() || input.buffer().contains(&b'\n') {
        let mut line = Vec::new();
        if input.take((MAX_EVENT_BYTES + "\r\n".len()) as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.pop_if(|last| *last == b'\n').is_some() {
            line.pop_if(|last| *last == b'\r');
        }
        lines.push(within_limit(line)?);
    }
    Ok(lines)
}

fn within_limit(body: Vec<u8>) -> Result<Vec<u8>> {
    if body.len() > MAX_EVENT_BYTES {
        return Err(Error::retry(format_args!("an event may have at most {} MiB", MAX_EVENT_BYTES / MIB)));
    }
    Ok(body)
}

fn fate(Rejected { interceptor, on_error, reason, .. }: &Rejected) -> String {
    let fate = match on_error {
        OnError::DeadLetter => "dead letter",
        OnError::Drop => "dropped",
        OnError::Pass => "passed on",
    };
    format!("rejected by {interceptor} ({fate}): {reason}")
}

fn write_raw(out: &mut impl Write, lines: &[u8]) -> io::Result<()> {
    lines.utf8_chunks().try_for_each(|chunk| {
        out.write_all(without_secrets(chunk.valid()).as_bytes())?;
        out.write_all(chunk.invalid())
    })
}

fn show(out: &mut dyn Write, format: Format, fate: &str, batch: &Batch) -> io::Result<()> {
    event::all_of(batch).try_for_each(|event| {
        let both = serde_json::json!({ "fate": fate, "event": event });
        format.write(out, &both, |out| writeln!(out, "{}  {event}", Printable(fate)))
    })
}
