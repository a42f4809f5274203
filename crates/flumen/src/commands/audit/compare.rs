//! Finds the gaps in one hour: within each channel, and between the tiers.

use super::agents::Answers;
use super::day::Day;
use flumen_agent::counts::Sheet;
use flumen_core::counts::{Figures, Hour, Row, Tag, Vanished};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const TIME: &str = "%Y-%m-%dT%H:%M:%S%:z";
/// How long a sender is given to tell of an hour that has begun.
const PATIENCE_MS: i64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Lost,
    Vanished,
    DeadLetters,
    Surplus,
    OnItsWay,
    Unknown,
    NotAsked,
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub kind: Kind,
    pub place: String,
    pub text: String,
    #[serde(flatten)]
    pub of: Option<Origin>,
    pub events: Option<u64>,
    pub file: Option<String>,
    pub bytes: Option<u64>,
    #[serde(skip)]
    pub loss_id: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    #[serde(skip)]
    pub hour: Hour,
    #[serde(rename = "hour")]
    start: String,
    pub sender: String,
    /// Empty for a gap that concerns all of a sender's.
    pub source: String,
}

/// What one channel has counted of one source's hour.
#[derive(Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub of: Origin,
    /// 1 for the agent that read the events.
    pub tier: usize,
    agent: String,
    channel: String,
    pub read: u64,
    pub received: u64,
    pub filtered: i64,
    pub dead_letters: u64,
    pub repeats_dropped: u64,
    queued: u64,
    pub on_its_way: u64,
    lost: u64,
    sent_on: u64,
    pub delivered: u64,
}

#[derive(Default)]
pub struct Found {
    pub gaps: Vec<Gap>,
    pub lines: Vec<Line>,
    /// Some tier has less than was sent to it.
    pub has_shortfall: bool,
}

/// All agents of one tier together.
#[derive(Default)]
struct Tier<'a> {
    figures: Figures,
    agents: BTreeSet<&'a str>,
    /// The next tier may have events that this one has yet to count as sent.
    is_sending: bool,
}

impl Gap {
    pub fn new(kind: Kind, place: String, text: String) -> Self {
        Self { kind, place, text, of: None, events: None, file: None, bytes: None, loss_id: None }
    }

    fn of_events(kind: Kind, of: &Origin, place: String, events: u64, fate: &str) -> Self {
        let text = format!("{events} events of {} source {} {fate}", of.sender, of.source);
        Self { of: Some(of.clone()), events: Some(events), ..Self::new(kind, place, text) }
    }
}

impl Origin {
    fn new(Tag { hour, sender, source, .. }: &Tag, day: &Day) -> Self {
        Self { hour: *hour, start: day.show(hour.start_ms(), TIME), sender: sender.clone(), source: source.clone() }
    }
}

pub fn hour(answers: &Answers, day: &Day, now_ms: i64, all_answered: bool) -> Found {
    let (mut found, mut tiers) = (Found::default(), BTreeMap::<Tag, Tier>::new());
    let sheets = answers.own().map(|sheet| (sheet, false)).chain(answers.only_told().map(|sheet| (sheet, true)));
    let mut known = BTreeMap::new();
    for (sheet, is_told) in sheets {
        known.insert(&*sheet.agent, sheet.is_early());
        let as_of = sheet.at_ms.filter(|_| is_told).map(|at_ms| day.show(at_ms, TIME));
        if let Some(time) = as_of.as_ref().filter(|_| sheet.is_early() && sheet.hour.end_ms() <= now_ms) {
            let text = format!("told its counts last at {time}; what it read after that is not known");
            let of = Some(Origin::new(&Tag::new(sheet.hour, &sheet.agent, ""), day));
            found.gaps.push(Gap { of, ..Gap::new(Kind::Unknown, sheet.agent.clone(), text) });
        }
        for (channel, page) in &sheet.channels {
            found.gaps.extend(page.vanished.iter().map(|(tag, loss)| vanished(Origin::new(tag, day), loss)));
            for row in &page.rows {
                found.add_row(Origin::new(&row.tag, day), (sheet, channel), row, as_of.as_deref());
                let tier = tiers.entry(row.tag.clone()).or_default();
                tier.figures += row.figures;
                tier.agents.insert(&sheet.agent);
                tier.is_sending |= row.waiting > 0 || sheet.is_early();
            }
        }
    }
    let last_tier = tiers.keys().map(|tag| tag.tier).max();
    for (tag, tier) in &tiers {
        let of = Origin::new(tag, day);
        let received = tiers.get(&tag.in_next_tier()).map_or(0, |next| next.figures.entered);
        found.add_hop(&of, tier, received, all_answered && Some(tag.tier) < last_tier);
        let Some(before) = tag.tier.checked_sub(1).map(|tier| Tag { tier, ..tag.clone() }) else { continue };
        // A sender that is running may only just have begun to read.
        if !tiers.contains_key(&before) && (before.tier > 0 || known.get(&*tag.sender) != Some(&true)) {
            let place = if before.tier == 0 { tag.sender.clone() } else { format!("tier {}", tag.tier) };
            let fate = "have arrived, and how many it sent is not known; add it to the audit, or start it again";
            found.gaps.push(Gap::of_events(Kind::Unknown, &of, place, tier.figures.entered, fate));
        }
    }
    found
}

/// The senders that fell silent before the day's first hour. One that did so later has left an unfinished sheet.
pub fn gone_before(answers: &Answers, day: &Day, now_ms: i64) -> Vec<Gap> {
    let gone = answers.only_heard().filter(|(_, last)| *last < day.hours[0] && last.end_ms() + PATIENCE_MS <= now_ms);
    let gap = |(agent, last): (&str, Hour)| {
        let time = day.show(last.end_ms(), TIME);
        let text = format!("has told no counts since before {time}; what it read after that is not known");
        let of = Some(Origin::new(&Tag::new(day.hours[0], agent, ""), day));
        Gap { of, ..Gap::new(Kind::Unknown, agent.into(), text) }
    };
    gone.map(gap).collect()
}

fn vanished(of: Origin, loss: &Vanished) -> Gap {
    let Vanished { path, bytes, .. } = loss;
    let (kind, text) = match (bytes, loss.may_be_more) {
        (0, _) => (Kind::Unknown, format!("{path} went while the agent was down; it may have had unread lines")),
        (_, true) => (
            Kind::Vanished,
            format!("at least {bytes} bytes of {path} went while the agent was down, with no delivery confirmed"),
        ),
        (_, false) => {
            (Kind::Vanished, format!("{bytes} bytes of {path} were gone before their delivery was confirmed"))
        }
    };
    let gap = Gap::new(kind, format!("{} source {}", of.sender, of.source), text);
    Gap { of: Some(of), file: Some(path.clone()), bytes: Some(*bytes), loss_id: Some(loss.id), ..gap }
}

impl Found {
    fn add_row(&mut self, of: Origin, (sheet, channel): (&Sheet, &str), row: &Row, as_of: Option<&str>) {
        let Row { tag, figures, waiting } = row;
        let queued = match as_of {
            Some(time) => format!("were in the channel when it last told its counts, at {time}"),
            None if sheet.at_ms.is_none() => "wait in the channel, and its agent is stopped".into(),
            None => "wait in the channel".into(),
        };
        for (kind, events, fate) in [
            (Kind::Lost, row.lost(), "were queued and are gone: a memory channel's agent ended, or a log was damaged"),
            (Kind::DeadLetters, figures.dead_letters(), "became dead letters, and have not been replayed"),
            (Kind::OnItsWay, *waiting, &queued),
            (Kind::OnItsWay, figures.still_postponed(), "are postponed, and will be written later"),
        ] {
            let gap = || Gap::of_events(kind, &of, format!("{} channel {channel}", sheet.agent), events, fate);
            self.gaps.extend((events > 0).then(gap));
        }
        let (read, received) = if tag.tier == 0 { (figures.entered, 0) } else { (0, figures.entered) };
        self.lines.push(Line {
            of,
            tier: usize::from(tag.tier) + 1,
            agent: sheet.agent.clone(),
            channel: channel.into(),
            read,
            received,
            filtered: figures.filtered(),
            dead_letters: figures.dead_letters(),
            repeats_dropped: figures.repeats,
            queued: figures.queued,
            on_its_way: waiting.saturating_add(figures.still_postponed()),
            lost: row.lost(),
            sent_on: figures.forwarded,
            delivered: figures.delivered(),
        });
    }

    fn add_hop(&mut self, of: &Origin, from: &Tier, received: u64, has_next_tier: bool) {
        let sent = from.figures.forwarded;
        let (kind, fate) = match received < sent {
            true if has_next_tier => {
                (Kind::Lost, "were confirmed by the next tier, and none of its agents in this audit has them")
            }
            true => (
                Kind::Unknown,
                "were confirmed by the next tier, by an agent that was not asked or has lost its counts",
            ),
            false if received == sent || from.is_sending => return,
            false => {
                (Kind::Surplus, "more arrived than were sent: they repeat, or a sender crashed before it counted them")
            }
        };
        self.has_shortfall |= received < sent;
        let place = format!("after {}", Vec::from_iter(from.agents.iter().copied()).join(", "));
        self.gaps.push(Gap::of_events(kind, of, place, sent.abs_diff(received), fate));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Counted;
    use flumen_agent::counts::Heard;
    use flumen_core::counts::Page;
    use jiff::tz::TimeZone;

    const HOUR: Hour = Hour(499_680);

    /// Of an agent that took in 10 events and finished some. The first tier sends them on.
    fn sheet(tier: u8, taken: u64, waiting: u64, at_ms: i64) -> Sheet {
        let forwarded = if tier == 0 { taken } else { 0 };
        let figures = Figures { entered: 10, passed: 10, queued: 10, taken, forwarded, ..Figures::default() };
        let rows = vec![Row { tag: Tag { tier, ..Tag::new(HOUR, "h0/a1", "r1") }, figures, waiting }];
        let channels = vec![("c1".into(), Page { rows, vanished: Vec::new() })];
        Sheet { agent: format!("h{tier}/a1"), id: 0, hour: HOUR, at_ms: Some(at_ms), channels }
    }

    fn gaps(own: &[Sheet], told: &[Sheet], all_answered: bool) -> Vec<(Kind, String, Option<u64>)> {
        let mut answers = Answers::default();
        for own in own {
            answers.add(String::new(), Counted { own: own.clone(), told: told.into(), heard: Vec::new() });
        }
        let day = Day::new("today", None, TimeZone::UTC, super::super::start_of(HOUR)).unwrap();
        let found = hour(&answers, &day, HOUR.end_ms(), all_answered);
        found.gaps.into_iter().map(|gap| (gap.kind, gap.place, gap.events)).collect()
    }

    #[test]
    fn a_sender_that_fell_silent_on_an_earlier_day_is_a_gap_unless_it_answers_or_another_agent_has_heard_it() {
        let day = Day::new("today", None, TimeZone::UTC, super::super::start_of(HOUR)).unwrap();
        let (first, now_ms) = (day.hours[0], day.hours[0].start_ms() + PATIENCE_MS);
        let gone = |asked: &[(u8, u32)], now_ms: i64| {
            let mut answers = Answers::default();
            for &(tier, hours_ago) in asked {
                let heard = vec![Heard { agent: "h0/a1".into(), id: 0, hour: Hour(first.0 - hours_ago) }];
                answers.add(String::new(), Counted { own: sheet(tier, 10, 0, now_ms), told: Vec::new(), heard });
            }
            Vec::from_iter(gone_before(&answers, &day, now_ms).into_iter().map(|gap| gap.place))
        };
        assert_eq!(gone(&[(1, 30), (2, 1)], now_ms), ["h0/a1"]);
        assert!(gone(&[(1, 1)], now_ms - 1).is_empty());
        assert!(gone(&[(1, 0), (2, 30)], now_ms).is_empty() && gone(&[(0, 30)], now_ms).is_empty());
    }

    #[test]
    fn each_kind_of_gap_is_told_from_the_others() {
        let (late, early) = (HOUR.end_ms(), HOUR.start_ms());
        let (first, second) = (sheet(0, 10, 0, late), sheet(1, 10, 0, late));
        let [other, twin] = [&first, &second].map(|sheet| Sheet { id: 1, ..sheet.clone() });
        let [first, second, other, twin] = [&first, &second, &other, &twin].map(|it| move || it.clone());
        for (own, told, all_answered, expected) in [
            (vec![first(), second(), second()], vec![sheet(0, 3, 7, early)], true, None),
            (vec![second()], vec![first()], true, None),
            (vec![first(), sheet(1, 6, 4, late)], vec![], true, Some((Kind::OnItsWay, "h1/a1 channel c1", Some(4)))),
            (vec![first(), sheet(1, 6, 0, late)], vec![], true, Some((Kind::Lost, "h1/a1 channel c1", Some(4)))),
            (vec![first(), other(), second()], vec![], true, Some((Kind::Lost, "after h0/a1", Some(10)))),
            (vec![first(), other(), second()], vec![], false, Some((Kind::Unknown, "after h0/a1", Some(10)))),
            (vec![first()], vec![], true, Some((Kind::Unknown, "after h0/a1", Some(10)))),
            (vec![first(), second(), twin()], vec![], true, Some((Kind::Surplus, "after h0/a1", Some(10)))),
            (vec![second()], vec![], true, Some((Kind::Unknown, "h0/a1", Some(10)))),
            (vec![second()], vec![sheet(0, 10, 0, early)], true, Some((Kind::Unknown, "h0/a1", None))),
        ] {
            let expected = Vec::from_iter(expected.map(|(kind, place, events)| (kind, place.to_string(), events)));
            assert_eq!(gaps(&own, &told, all_answered), expected);
        }
    }
}
