//! The audit as people read it.

use super::Report;
use super::compare::{Gap, Kind, Origin};
use super::day::Day;
use crate::output::table;
use flumen_config::Printable;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Of sources, and of gaps of each kind.
const MOST_SHOWN: usize = 50;
const AFTER_TIERS: [&str; 6] = ["FILTERED", "DEAD", "REPEATS", "ON ITS WAY", "DELIVERED", "VANISHED BYTES"];
const KINDS: [(Kind, &str); 7] = [
    (Kind::Lost, "Lost"),
    (Kind::Vanished, "Vanished"),
    (Kind::NotAsked, "Not asked"),
    (Kind::Unknown, "Not known"),
    (Kind::Surplus, "Surplus"),
    (Kind::DeadLetters, "Dead letters"),
    (Kind::OnItsWay, "Still on its way"),
];

pub fn write(out: &mut dyn Write, report: &Report, day: &Day) -> io::Result<()> {
    let Report { zone, asked, told, gaps, .. } = report;
    writeln!(out, "{} in {zone}. An event counts in the hour in which it was first read.", report.day)?;
    let only_told = told.difference(asked).count();
    writeln!(out, "Agents asked: {}. Known from what they told those: {only_told}.", asked.len())?;
    table(out, report, "HOUR", |of| (of.hour.0, day.label(of.hour)))?;
    table(out, report, "SOURCE", |of| (0, format!("{} {}", of.sender, of.source)))?;
    for (kind, title) in KINDS {
        let gaps: Vec<_> = gaps.iter().filter(|gap| gap.kind == kind).collect();
        if !gaps.is_empty() {
            writeln!(out, "\n{title}")?;
        }
        for Gap { of, place, text, .. } in gaps.iter().take(MOST_SHOWN) {
            let hour = of.as_ref().map(|of| day.label(of.hour) + "  ").unwrap_or_default();
            writeln!(out, "  {hour}{}: {}", Printable(place), Printable(text))?;
        }
        write_rest(out, gaps.len())?;
    }
    let so_far = if report.has_ended { "" } else { " so far; the last hour has not ended" };
    match gaps.len() {
        0 if report.counts.is_empty() => writeln!(out, "\nThese agents have counted no event in that time."),
        0 => writeln!(out, "\nNo gap{so_far}."),
        1 => writeln!(out, "\n1 gap{so_far}."),
        count => writeln!(out, "\n{count} gaps{so_far}."),
    }
}

fn write_rest(out: &mut dyn Write, all: usize) -> io::Result<()> {
    if all > MOST_SHOWN { writeln!(out, "  and {} more, which --json lists", all - MOST_SHOWN) } else { Ok(()) }
}

/// Adds the counts up by `key`, which gives a row's place and name.
fn table(out: &mut dyn Write, report: &Report, title: &str, key: impl Fn(&Origin) -> (u32, String)) -> io::Result<()> {
    let tiers = report.counts.iter().map(|line| line.tier).max().unwrap_or(1);
    let mut sums = BTreeMap::<_, Vec<i128>>::new();
    let mut add = |of: &Origin, column: usize, count: i128| {
        for key in [key(of), (u32::MAX, "all".into())] {
            sums.entry(key).or_insert_with(|| vec![0; tiers + AFTER_TIERS.len()])[column] += count;
        }
    };
    for line in &report.counts {
        add(&line.of, line.tier - 1, line.read.max(line.received).into());
        add(&line.of, tiers, line.filtered.into());
        for (column, count) in
            (tiers + 1..).zip([line.dead_letters, line.repeats_dropped, line.on_its_way, line.delivered])
        {
            add(&line.of, column, count.into());
        }
    }
    for (of, bytes) in report.gaps.iter().filter_map(|gap| gap.of.as_ref().zip(gap.bytes)) {
        add(of, tiers + AFTER_TIERS.len() - 1, bytes.into());
    }
    let Some(all) = sums.pop_last() else { return Ok(()) };
    let (count, mut rows) = (sums.len(), Vec::<Vec<String>>::new());
    let names = [title.into(), "READ".into()].into_iter().chain((2..=tiers).map(|tier| format!("TIER {tier} GOT")));
    rows.push(names.chain(AFTER_TIERS.map(String::from)).collect());
    for ((_, name), figures) in sums.into_iter().take(MOST_SHOWN).chain((count > 1).then_some(all)) {
        rows.push([name].into_iter().chain(figures.iter().map(i128::to_string)).collect());
    }
    writeln!(out, "\n{}", table::lines(rows, 1..usize::MAX).join("\n"))?;
    write_rest(out, count)
}
