//! Each sink against the rate that its server reaches with its own client.

mod runs;

use std::path::Path;

use clap::ValueEnum;
use flumen_testkit::{
    Benchmarked, HBaseDestination, HdfsDestination, PulsarDestination, S3Destination, SearchDestination,
};

use crate::input::{ACCESS, Piece};
use crate::median;
use runs::Figures;

/// Flume holds a partial batch back for seconds.
const WHOLE_BATCHES: u64 = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// Those to run [default: all]
    #[arg(value_enum, value_name = "NAME")]
    sinks: Vec<Sink>,
    /// The writers to run, parted by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "WRITERS")]
    only: Vec<Writer>,
    /// The input [default: a few seconds' worth]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    megabytes: Option<u64>,
    /// How often flumen and the server's client run; the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Writer {
    Flumen,
    Flume,
    /// The server's own
    Client,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Sink {
    Hbase,
    Pulsar,
    Opensearch,
    /// HDFS with five DataNodes and RS-3-2-1024k
    ErasureCoded,
    /// MinIO
    S3,
}

impl Sink {
    /// Its name, its server, and the megabytes that take a few seconds on two cores.
    fn start(self) -> (&'static str, Box<dyn Benchmarked>, u64) {
        match self {
            Sink::Hbase => ("HBase", Box::new(HBaseDestination::full_jvm()), 100),
            Sink::Pulsar => ("Pulsar", Box::new(PulsarDestination::full_jvm()), 200),
            Sink::Opensearch => ("OpenSearch", Box::new(SearchDestination::full_jvm()), 24),
            Sink::S3 => ("S3 (MinIO)", Box::new(S3Destination::start()), 800),
            Sink::ErasureCoded => ("Erasure-coded HDFS", Box::new(HdfsDestination::full_jvm()), 400),
        }
    }
}

/// The medians of one sink.
struct Row {
    name: &'static str,
    client: &'static str,
    own: Option<Figures>,
    flumen: Option<Figures>,
    flume: Option<Figures>,
}

pub fn compare(args: &Args, flumen: &Path) -> Result<(), String> {
    let wanted = Sink::value_variants().iter().filter(|sink| args.sinks.is_empty() || args.sinks.contains(sink));
    let mut exact = true;
    let rows: Vec<_> = wanted.map(|&sink| measure(args, flumen, sink, &mut exact)).collect();
    print_table(&rows);
    rows.iter().for_each(print_ratios);
    if exact { Ok(()) } else { Err("flumen did not deliver every line once".into()) }
}

/// The two clients take turns, so that a server that is still getting faster favours neither.
fn measure(args: &Args, binary: &Path, sink: Sink, exact: &mut bool) -> Row {
    let (name, mut server, usual) = sink.start();
    let (server, lines) = (&mut *server, args.megabytes.unwrap_or(usual) * 1_000_000 / ACCESS.line_bytes());
    let input = Piece::generate(ACCESS, 0, lines.next_multiple_of(WHOLE_BATCHES), &[]);
    let wants = |writer| args.only.is_empty() || args.only.contains(&writer);
    let shown = |system: &str, figures: Figures| {
        eprintln!("{name}, {system}: {figures}");
        figures
    };
    // flumen needs no warm-up, and the server gets one from its own client.
    runs::own_client(server, "warm_up", &input);
    let (mut own, mut flumen) = (Vec::new(), Vec::new());
    for run in 0..args.runs as usize {
        // The names of places have no digits.
        let place = |system| format!("{system}_{}", "i".repeat(run + 1));
        if wants(Writer::Client) {
            own.push(shown(server.client(), runs::own_client(server, &place("own"), &input)));
        }
        if wants(Writer::Flumen) {
            flumen.push(shown("flumen", runs::flumen(server, &place("flumen"), &input, binary)));
        }
    }
    *exact &= flumen.iter().all(|run| run.check.is_some_and(|report| report.is_exactly_once()));

    let flume = (wants(Writer::Flume) && server.flume("").is_some()).then(|| {
        let warm_up = Piece::generate(ACCESS, 1, (lines / 3).next_multiple_of(WHOLE_BATCHES), &[]);
        shown("Flume", runs::flume(server, "flume", &warm_up, &input))
    });
    let middle = |runs: Vec<Figures>| (!runs.is_empty()).then(|| median(runs, Figures::events_per_second));
    Row { name, client: server.client(), own: middle(own), flumen: middle(flumen), flume }
}

fn print_table(rows: &[Row]) {
    println!("\n| Server | Writer | MB | k events/s | MB/s | Agent µs/event | Server µs/event | Output |");
    println!("|---|---|--:|--:|--:|--:|--:|---|");
    for row in rows {
        for (writer, run) in [(row.client, &row.own), ("flumen", &row.flumen), ("Flume", &row.flume)] {
            let Some(run) = run else { continue };
            println!(
                "| {} | {writer} | {:.0} | {:.1} | {:.1} | {} | {:.2} | {} |",
                row.name,
                run.megabytes(),
                run.events_per_second() / 1e3,
                run.megabytes() / run.seconds,
                run.agent_micros().map_or(String::new(), |micros| format!("{micros:.2}")),
                run.server_micros(),
                run.verdict(),
            );
        }
    }
}

fn print_ratios(Row { name, own, flumen, flume, .. }: &Row) {
    let Some((flumen, agent)) = flumen.as_ref().and_then(|run| Some((run, run.agent_micros()?))) else { return };
    let print = |what: &str, value: f64, target: &str| println!("  {what:<46}{value:>6.2}   target: {target}");
    let under_a_third =
        |what, value| print(what, value, if value < 1.0 / 3.0 { "under 0.33, met" } else { "under 0.33, MISSED" });
    println!("\n{name}");
    if let Some(own) = own {
        let rate = flumen.events_per_second() / own.events_per_second();
        print("Rate, times that of the server's own client", rate, &format!("1, {}", crate::met(rate >= 1.0)));
    }
    under_a_third("The agent's share of its and the server's CPU", agent / (agent + flumen.server_micros()));
    if let Some(flume) = flume.as_ref().and_then(Figures::agent_micros) {
        under_a_third("The agent's CPU, times Flume's", agent / flume);
    }
}
