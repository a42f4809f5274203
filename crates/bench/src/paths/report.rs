//! The results as text, and as a Markdown table.

use std::fs;
use std::path::PathBuf;

use super::figures::{Entry, Figures, RowResult, short};
use super::row::{PEERS, System};

#[derive(clap::Args)]
pub struct Args {
    /// Files of `paths --json`. A row in a later one replaces that in an earlier
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Draw the chart into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

const TITLES: [&str; 6] = ["k events/s", "MB/s", "CPU s/GB", "Peak MB", "Output", "Syncs"];

pub fn run(args: &Args) -> Result<(), String> {
    let mut rows: Vec<RowResult> = Vec::new();
    for path in &args.files {
        let read = fs::read(path).and_then(|json| Ok(serde_json::from_slice::<Vec<RowResult>>(&json)?));
        for row in read.map_err(|error| format!("{}: {error}", path.display()))? {
            match rows.iter_mut().find(|old| old.name == row.name) {
                Some(old) => *old = row,
                None => rows.push(row),
            }
        }
    }
    print!("{}", markdown(&rows));
    let Some(path) = &args.chart else { return Ok(()) };
    fs::write(path, super::chart::svg(&rows)).map_err(|error| format!("{}: {error}", path.display()))
}

pub fn print_titles() {
    print_line("", TITLES.map(String::from), "In");
}

pub fn print_entry(entry: &Entry) {
    let input = |it: &Figures| format!("{} MB, {:.2} s", short(it.bytes as f64 / 1e6), it.cost.seconds);
    let input = entry.figures.iter().filter(|it| it.bytes > 0).map(input).next().unwrap_or_default();
    print_line(&entry.name, cells(entry), &input);
}

fn print_line(name: &str, [events, speed, cpu, memory, output, syncs]: [String; 6], input: &str) {
    println!("  {name:<17}{events:>11}{speed:>8}{cpu:>10}{memory:>9}  {input:<17} {output:<20} {syncs}");
}

pub fn verdict(row: &RowResult) -> String {
    let findings = row.findings.iter().map(|finding| format!("{}: {}", crate::met(finding.is_met), finding.text));
    let has_failed = row.entries.iter().any(|entry| entry.system == System::Flumen && entry.figures.is_err());
    let otherwise = if has_failed { "FAILED" } else { "not judged" };
    findings.reduce(|a, b| format!("{a}; {b}")).unwrap_or(otherwise.into())
}

pub fn summary(rows: &[RowResult]) -> String {
    let names = |is_met| Vec::from_iter(rows.iter().filter(|row| row.is_met() == is_met).map(|row| row.name.as_str()));
    let (met, missed) = (names(Some(true)).len(), names(Some(false)));
    let listed = if missed.is_empty() { String::new() } else { format!(": {}", missed.join(", ")) };
    format!("Of {} rows, {met} meet their targets, and {} miss{listed}.", rows.len(), missed.len())
}

fn cells(entry: &Entry) -> [String; 6] {
    let syncs = entry.syncs.clone();
    let it = match &entry.figures {
        Ok(figures) => figures,
        Err(why) => return ["", "", "", "", &why.replace(['|', '\n'], " "), ""].map(String::from),
    };
    let memory = if it.cost.memory > 0 { short(it.megabytes_of_memory()) } else { String::new() };
    if it.events == 0 {
        return [String::new(), String::new(), String::new(), memory, without_input(it), syncs];
    }
    let is_compressed = it.stored_per_event > 0.0 && it.stored_per_event < (it.bytes / it.events / 3) as f64;
    let stored = if is_compressed { format!("; {} B each", short(it.stored_per_event)) } else { String::new() };
    let delay = it.delay_ms.map(|delay| format!("; 99% in {} ms", short(delay))).unwrap_or_default();
    let [events, speed, cpu] =
        [it.events as f64 / 1e3 / it.cost.seconds, it.megabytes_per_second(), it.cpu_per_gigabyte()].map(short);
    [events, speed, cpu, memory, format!("{}{stored}{delay}", it.check), syncs]
}

/// For a command, or an idle agent.
fn without_input(it: &Figures) -> String {
    match it.own_memory {
        None => format!("{} ms", short(it.cost.seconds * 1e3)),
        Some(own) => format!("{}% of a core; {} MB its own", short(it.percent_of_core()), short(own as f64 / 1e6)),
    }
}

/// Rows with peers get a line for each system, and the others one line.
fn markdown(rows: &[RowResult]) -> String {
    let (detailed, brief): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.entries.iter().any(|it| PEERS.contains(&it.system)) || row.group == "headline");
    let line = |cells: &[&str]| format!("| {} |\n", cells.join(" | "));
    let mut text = format!("{}\n\n{}", summary(rows), line(&[&["Row", "System"], &TITLES[..]].concat()));
    text += "|---|---|--:|--:|--:|--:|---|---|\n";
    for row in &detailed {
        for (entry, n) in row.entries.iter().zip(0..) {
            let name = if n == 0 { format!("`{}`", row.name) } else { String::new() };
            text += &line(&[&name, &entry.name, &cells(entry).join(" | ")]);
        }
    }
    text += "\n| Row | Target |\n|---|---|\n";
    text.extend(detailed.iter().map(|row| line(&[&format!("`{}`", row.name), &verdict(row)])));
    for group in brief.chunk_by(|a, b| a.group == b.group) {
        let titles = "MB/s | CPU s/GB | Peak MB | Flume's MB/s | CPU s/GB | Limit's MB/s | Target";
        text += &format!("\n| `{}` | {titles} |\n|---|--:|--:|--:|--:|--:|--:|---|\n", group[0].group);
        for row in group {
            let of =
                |is: fn(System) -> bool| row.entries.iter().find(|it| is(it.system)).map(cells).unwrap_or_default();
            let [ours, flume, limit] = [|it| it == System::Flumen, System::is_flume, |it| it == System::Limit].map(of);
            // Where there is no speed, the output says why.
            let speed = |cells: &[String; 6]| cells[if cells[1].is_empty() { 4 } else { 1 }].clone();
            let name = format!("`{}`", row.name);
            let is_right = flume[4].starts_with("each once") || flume[4] == "counted";
            let is_plain = flume[1].is_empty() || is_right && !flume[4].ends_with(" ms");
            let verdict = verdict(row) + &if is_plain { String::new() } else { format!(". Flume: {}", flume[4]) };
            text += &line(&[&name, &speed(&ours), &ours[2], &ours[3], &speed(&flume), &flume[2], &limit[1], &verdict]);
        }
    }
    text
}
