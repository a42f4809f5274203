//! `flumen audit`

mod agents;
mod compare;
mod day;
mod text;

use crate::output::{self, Format, Progress};
use crate::runtime;
use agents::{AgentArgs, Agents};
use compare::{Gap, Kind, Line};
use day::Day;
use flumen_agent::counts::Sheet;
use flumen_core::Result;
use flumen_core::counts::Hour;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use std::collections::BTreeSet;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "An event counts in the hour in which the first agent read it, whatever its timestamp says.

Examples:
  flumen audit --day yesterday --url aggregator-1:41414 --url aggregator-2:41414
  flumen audit --day 2027-01-02 --zone UTC --agents agents.txt --json
  flumen audit --day today --hour 13 --state-dir /var/lib/flumen/a1")]
pub struct Args {
    /// 2027-01-02, today or yesterday
    #[arg(long, value_name = "DATE")]
    day: String,
    /// Only this hour of the day
    #[arg(long, value_name = "0-23", value_parser = clap::value_parser!(i8).range(0..24))]
    hour: Option<i8>,
    /// The time zone of the day and its hours, such as UTC or Asia/Shanghai. The default is this machine's
    #[arg(long, value_parser = |name: &str| TimeZone::get(name.trim()))]
    zone: Option<TimeZone>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agents: AgentArgs,
}

#[derive(Default, Serialize)]
struct Report {
    day: String,
    zone: String,
    /// Whether the last of its hours is over.
    has_ended: bool,
    /// Those that were asked, and those known only from what they have told others.
    asked: BTreeSet<Named>,
    told: BTreeSet<Named>,
    gaps: Vec<Gap>,
    counts: Vec<Line>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Named {
    agent: String,
    #[serde(skip)]
    id: u64,
}

impl Named {
    fn of(sheet: &Sheet) -> Self {
        Self { agent: sheet.agent.clone(), id: sheet.id }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let now = Timestamp::now();
    let day = Day::new(&args.day, args.hour, args.zone.unwrap_or_else(TimeZone::system), now)?;
    let report = runtime::block_on(async { Ok(audit(Agents::find(&args.agents).await?, &day, now).await) })?;
    args.format.print(&report, |out| text::write(out, &report, &day))?;
    Ok(output::exit_code(report.gaps.is_empty()))
}

async fn audit(mut agents: Agents, day: &Day, now: Timestamp) -> Report {
    let (now_ms, has_ended) = (now.as_millisecond(), day.has_ended);
    let mut report = Report { day: day.date.to_string(), zone: day.zone_name(), has_ended, ..Report::default() };
    let (mut vanished, mut progress) = (BTreeSet::new(), Progress::start());
    for &hour in &day.hours {
        progress.show(|| format!("asking about {}", day.label(hour)));
        let compare = |answers: &_, agents: &Agents| compare::hour(answers, day, now_ms, agents.failures.is_empty());
        let mut answers = agents.ask(hour).await;
        let mut found = compare(&answers, &agents);
        // While events flow, a receiver that answered first lacks some that its sender has counted.
        if found.has_shortfall {
            answers = agents.ask_senders_first(hour, answers).await;
            found = compare(&answers, &agents);
        }
        if hour == day.hours[0] {
            report.gaps.extend(compare::gone_before(&answers, day, now_ms));
        }
        found.gaps.retain(|gap| gap.loss_id.is_none_or(|id| vanished.insert((gap.place.clone(), id))));
        report.asked.extend(answers.own().map(Named::of));
        report.told.extend(answers.only_told().map(Named::of));
        report.gaps.extend(found.gaps);
        report.counts.extend(found.lines);
    }
    let unasked = agents
        .failures
        .into_iter()
        .map(|(place, error)| Gap::new(Kind::NotAsked, place, format!("could not be asked: {error}")));
    report.gaps.splice(..0, unasked);
    report
}

fn start_of(hour: Hour) -> Timestamp {
    Timestamp::from_millisecond(hour.start_ms()).unwrap_or(Timestamp::MAX)
}
