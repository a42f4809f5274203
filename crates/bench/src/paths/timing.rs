//! Runs one system through one row.
//!
//! Input goes in rounds. Each is sized by the speed of the one before, and the first that is long enough is the result.
//! So the earlier ones are the warm-up, and a slow system gets less.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use flumen_testkit::{Usage, files_under, wait_until};

use super::clock::{Round, SILENCE, watch};
use super::feed;
use super::figures::Figures;
use super::limit::Limit;
use super::output;
use super::peers;
use super::rig::Rig;
use super::row::{Output, Row, Source, System, Timed};
use super::site::Site;
use super::watched::Watchers;
use crate::cost::{self, Cost};
use crate::input::Piece;
use crate::java::Count;
use crate::tally::{Owed, describe};

/// A running system, and all that it has been given.
struct Trial<'a> {
    rig: Rig<'a>,
    owed: Owed,
}

pub fn run(site: &Site, row: &Row, system: System) -> Figures {
    let mut trial = Trial { rig: Rig::new(site, row, system), owed: Owed::default() };
    let mut figures = match row.timed {
        Timed::FlatOut if matches!(row.source, Source::Stress | Source::Seq) => trial.self_fed(),
        Timed::FlatOut | Timed::Decrypt => trial.flat_out(),
        Timed::Watched => trial.watched(),
        Timed::Idle => trial.idle(),
        Timed::Delay(lines_per_second) => trial.delay(lines_per_second),
        Timed::Backlog | Timed::Verify => trial.backlog(),
        Timed::Check => {
            let cost = cost::of_command(&mut trial.rig.command("check"), trial.rig.perf());
            return Figures { cost, ..Figures::default() };
        }
    };
    let Trial { mut rig, owed } = trial;
    rig.stop();
    if row.timed == Timed::Decrypt {
        // The first run brings the output back into the page cache.
        let [_, cost] =
            [None, rig.perf()].map(|perf| cost::of_command(output::decrypt(&rig).stdout(Stdio::null()), perf));
        figures = Figures { events: owed.lines(), bytes: owed.bytes, cost, ..figures };
    }
    let (events, (report, stored)) = (owed.lines(), output::check(&rig, owed));
    let is_right = report.is_none_or(|it| if row.is_ordered { it.is_exact() } else { it.is_exactly_once() });
    assert!(is_right || system != System::Flumen, "wrong output: {}", report.unwrap_or_default());
    Figures {
        stored_per_event: stored as f64 / events as f64,
        check: report.map_or("counted".into(), describe),
        ..figures
    }
}

/// Flume gets whole batches, because it holds a partial one back.
pub fn first_lines(row: &Row, system: System) -> u64 {
    row.unit() * if system.is_flume() || row.flume_tier.is_some() || row.streams > 1000 { 8 } else { 1 }
}

/// The largest size of a round.
pub fn most_lines(rig: &Rig) -> u64 {
    let (row, first) = (rig.row, first_lines(rig.row, rig.system));
    let wholes = (most_bytes(rig) / row.text.line_bytes() / first).max(1);
    // Rows share their input if its size is a power of two. Those with many files must compare exactly.
    if row.streams >= 1000 { first * wholes } else { first << wholes.ilog2() }
}

fn most_bytes(rig: &Rig) -> u64 {
    rig.site.args.megabytes.map_or(rig.row.most, |most| most.min(rig.row.most)) * 1_000_000
}

impl Trial<'_> {
    fn flat_out(&mut self) -> Figures {
        self.rig.start("");
        self.rounds()
    }

    /// The cost of watching is far below the noise of a round, so it is timed by itself, with a line each second.
    fn watched(&mut self) -> Figures {
        self.rig.start("");
        let _watchers = Watchers::start(&self.rig.agents[0]);
        let (figures, Rig { site, row, .. }) = (self.rounds(), &self.rig);
        let piece = site.piece(row.text, (site.args.seconds * 4.0).ceil() as u64);
        piece.owe(None, &mut self.owed);
        let (pids, file) = (self.rig.pids(), &feed::tailed_files(&self.rig)[0]);
        let before = cost::cpu(&pids);
        for line in piece.runs(1) {
            feed::append((file, line));
            sleep(Duration::from_secs(1));
        }
        let percent_of_core = 100.0 * (cost::cpu(&pids) - before) / piece.lines as f64;
        self.wait_for_output();
        Figures { watching_percent: Some(100.0 * percent_of_core / figures.percent_of_core()), ..figures }
    }

    fn rounds(&mut self) -> Figures {
        let Rig { site, row, system, .. } = self.rig;
        let (seconds, most) = (site.args.seconds, most_lines(&self.rig));
        // Each file, connection and bucket has a cost of its own, which must not be all that is timed.
        let is_spread = row.streams > 1 || row.output == Output::Buckets;
        let least = if is_spread { most / if system.is_flume() { 8 } else { 4 } } else { 0 };
        // What is compared with another row, or with `put`, must have as much input. In a short round of the main job, the
        // last checkpoint also covers more than the share that the clock leaves out.
        let needs_most = system == System::Flumen && (is_spread || row.limit == Some(Limit::Put));
        // In seconds. flumen needs only a round to open its files, and each JVM compiles for a while.
        let mut warm_up = match system {
            System::Flumen if row.flume_tier.is_some() || row.has_java_interceptor() => seconds,
            System::Flumen => f64::MIN_POSITIVE,
            System::Flume | System::FlumeAsWritten => seconds * (row.collectors + 1) as f64,
            _ => 0.0,
        };
        let mut lines = first_lines(row, system);
        loop {
            let Round { figures, awake } = self.round(&site.piece(row.text, lines));
            if lines >= most || awake >= seconds / 2.0 && warm_up <= 0.0 && !needs_most {
                return figures;
            }
            warm_up -= awake;
            lines = (lines << ((1.25 * seconds / awake) as u64).clamp(2, 16).ilog2()).clamp(least, most);
        }
    }

    fn round(&mut self, piece: &Piece) -> Round {
        let from = output::goal(&self.rig, &self.owed);
        piece.owe(self.rig.row.expect, &mut self.owed);
        let (rig, to) = (&self.rig, output::goal(&self.rig, &self.owed));
        let sending = feed::prepare(rig, piece);
        let (mut recording, mut cpu) = (None, 0.0);
        let pids = rig.pids();
        rig.while_frozen(|| {
            feed::stage(rig, piece);
            crate::settle();
            crate::warm_memory(2 * piece.text.len());
            if rig.row.output == Output::Buckets {
                crate::warm_page_cache(2 * piece.text.len());
            }
            recording = rig.perf().filter(|_| rig.row.source != Source::AvroClient).map(|perf| perf.attach(&pids));
            cpu = cost::cpu(&pids);
        });
        watch(rig, piece, (&pids, cpu), from..to, || output::progress(rig), sending)
    }

    /// The source makes all its events in one go. Flume's first half is its warm-up, and flumen's start counts.
    fn self_fed(&mut self) -> Figures {
        let piece = self.rig.site.piece(self.rig.row.text, most_lines(&self.rig));
        piece.owe(None, &mut self.owed);
        crate::settle();
        self.rig.start("");
        let (rig, pids, all) = (&self.rig, self.rig.pids(), self.owed.bytes);
        let _recording = rig.perf().map(|perf| perf.attach(&pids));
        let follow = |range, cpu| watch(rig, &piece, (&pids, cpu), range, || output::progress(rig), feed::nothing());
        let (mut from, mut cpu) = (0, 0.0);
        if rig.system.is_flume() {
            follow(0..all / 2, 0.0);
            (from, cpu) = (output::progress(rig), cost::cpu(&pids));
        }
        assert!(from < all, "nothing was left to time; give it more input");
        let share = |whole: u64| (whole as f64 * (all - from) as f64 / all as f64) as u64;
        Figures { events: share(piece.lines), bytes: share(all), ..follow(from..all, cpu).figures }
    }

    fn idle(&mut self) -> Figures {
        let Rig { site, row, .. } = self.rig;
        let piece = site.piece(row.text, 10 * row.streams as u64);
        piece.owe(None, &mut self.owed);
        feed::stage(&self.rig, &piece);
        // A program that was just written lies in the page cache in pieces of up to 2 MiB, and Linux may map each whole.
        crate::uncache(peers::binary(self.rig.system, site.args).unwrap_or(site.flumen));
        self.rig.start("");
        self.wait_for_output();
        // Positions and checkpoints are written a little later.
        sleep(Duration::from_secs_f64(site.args.seconds * 4.0));
        let rest =
            Duration::from_secs_f64(site.args.seconds * if self.rig.system == System::Flumen { 12.0 } else { 2.0 });
        let pids = self.rig.pids();
        let (_recording, before) = (self.rig.perf().map(|perf| perf.attach(&pids)), cost::cpu(&pids));
        sleep(rest);
        let memory = pids.iter().map(|&pid| Usage::of(pid).rss).sum();
        let cost = Cost { seconds: rest.as_secs_f64(), cpu_seconds: cost::cpu(&pids) - before, memory };
        let own_memory = Some(pids.iter().map(|&pid| Usage::of(pid).anonymous).sum());
        Figures { cost, own_memory, ..Figures::default() }
    }

    /// Appends every 10 ms. Flume's first half is its warm-up.
    fn delay(&mut self, lines_per_second: u64) -> Figures {
        const TICK: Duration = Duration::from_millis(10);
        self.rig.start("");
        let Rig { site, row, system, .. } = self.rig;
        let (each, timed) = (lines_per_second / 100, (site.args.seconds * 200.0) as usize);
        let warm_up = if system.is_flume() { timed } else { timed / 10 };
        let piece = site.piece(row.text, each * (warm_up + timed) as u64);
        piece.owe(None, &mut self.owed);
        let (rig, pids, file) = (&self.rig, self.rig.pids(), &feed::tailed_files(&self.rig)[0]);
        crate::settle();
        let (_recording, cpu, start) = (rig.perf().map(|perf| perf.attach(&pids)), cost::cpu(&pids), Instant::now());
        let mut queued_at = Vec::new();
        let written_at = std::thread::scope(|scope| {
            let write = |(text, tick)| {
                sleep((TICK * tick).saturating_sub(start.elapsed()));
                let now = Instant::now();
                feed::append((file, text));
                now
            };
            let ticks = piece.runs(each).zip(0..);
            let writer = scope.spawn(move || Vec::from_iter(ticks.map(write)));
            while queued_at.len() < warm_up + timed {
                sleep(TICK / 2);
                rig.assert_running();
                assert!(queued_at.last().unwrap_or(&start).elapsed() < SILENCE, "lines stopped arriving");
                let ticks = (rig.count(Count::Queued) / each) as usize;
                queued_at.resize(ticks.max(queued_at.len()), Instant::now());
            }
            writer.join().expect("the lines were written")
        });
        let (seconds, memory) = (start.elapsed().as_secs_f64(), cost::peak_memory(&pids));
        let cost = Cost { seconds, cpu_seconds: cost::cpu(&pids) - cpu, memory };
        let mut delays =
            Vec::from_iter(queued_at.iter().zip(written_at).map(|(&end, start)| end - start).skip(warm_up));
        delays.sort();
        self.wait_for_output();
        let delay = delays[(delays.len() * 99).div_ceil(100) - 1];
        Figures { delay_ms: Some(delay.as_secs_f64() * 1e3), ..Figures::of(&piece, cost) }
    }

    fn backlog(&mut self) -> Figures {
        let Rig { site, row, .. } = self.rig;
        let piece = site.piece(row.text, most_bytes(&self.rig) / row.text.line_bytes());
        piece.owe(None, &mut self.owed);
        self.rig.start("sinks =");
        let (rig, pids) = (&self.rig, self.rig.pids());
        let mut cpu = 0.0;
        rig.while_frozen(|| {
            feed::stage(rig, &piece);
            crate::settle();
            crate::warm_page_cache(2 * piece.text.len());
            cpu = cost::cpu(&pids);
        });
        let queued = || rig.count(Count::Queued);
        let filling = watch(rig, &piece, (&pids, cpu), 0..piece.lines, queued, feed::nothing()).figures.cost;
        assert!(self.rig.agents[0].terminate().success(), "flumen did not stop cleanly");
        let verify = || {
            files_under(self.rig.folder(0).join("data")).iter().for_each(|segment| crate::uncache(segment));
            cost::of_command(&mut self.rig.command("channel verify"), self.rig.perf())
        };
        let verifying = (row.timed == Timed::Verify).then(verify);

        std::fs::write(self.rig.agents[0].config_file(), self.rig.config("")).expect("write the configuration");
        self.rig.agents[0].respawn();
        let (rig, pids, all) = (&self.rig, self.rig.pids(), self.owed.bytes);
        let _recording = rig.perf().filter(|_| verifying.is_none()).map(|perf| perf.attach(&pids));
        let draining = watch(rig, &piece, (&pids, 0.0), 0..all, || output::progress(rig), feed::nothing());
        let Cost { seconds, cpu_seconds, memory } = draining.figures.cost;
        let both = Cost {
            seconds: seconds + filling.seconds,
            cpu_seconds: cpu_seconds + filling.cpu_seconds,
            memory: memory.max(filling.memory),
        };
        Figures::of(&piece, verifying.unwrap_or(both))
    }

    fn wait_for_output(&self) {
        wait_until("the output", || {
            self.rig.assert_running();
            output::progress(&self.rig) >= output::goal(&self.rig, &self.owed)
        });
    }
}
