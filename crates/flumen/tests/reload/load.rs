//! Every kind of edit, over and over, while three senders write.

use crate::*;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

/// The part of the configuration that each kind of edit changes.
#[derive(Clone, Copy)]
enum Edit {
    NetcatInterceptor,
    TaildirInterceptor,
    AvroInterceptor,
    Taildir,
    TaildirName,
    Avro,
    Capacity,
    ChannelType,
    ChannelName,
    Sink,
    SinkName,
}

const KINDS: usize = Edit::SinkName as usize + 1;

/// After so many edits of each kind.
fn edited(site: &Site, base: &Config, counts: &[u64; KINDS]) -> Config {
    let (count, mut config) = (|edit: Edit| counts[edit as usize], base.clone());
    for (source, edit) in
        [("r1", Edit::NetcatInterceptor), ("r2", Edit::TaildirInterceptor), ("r3", Edit::AvroInterceptor)]
    {
        if count(edit) % 3 > 0 {
            config = with_interceptor(config, source, count(edit));
        }
    }
    let taildir = format!("taildir{}", count(Edit::TaildirName) % 2);
    let channel = format!("queue{}", count(Edit::ChannelName) % 3);
    if count(Edit::ChannelType) % 2 == 1 {
        config = config.file_channel(&site.path(&channel));
    }
    config
        .set("a1.sources.r2.fileHeader", count(Edit::Taildir) % 2 == 1)
        .set("a1.sources.r3.threads", 1 + count(Edit::Avro))
        .set("a1.channels.c1.capacity", [100, 50_000][count(Edit::Capacity) as usize % 2])
        .set("a1.channels.c1.transactionCapacity", 100)
        .set("a1.sinks.k1.sink.rollInterval", 30 + count(Edit::Sink))
        .replace(".r2.", format!(".{taildir}."))
        .set("a1.sources", format!("r1 {taildir} r3"))
        .replace(".c1.", format!(".{channel}."))
        .replace("= c1\n", format!("= {channel}\n"))
        .replace(".k1.", format!(".k{}.", count(Edit::SinkName) % 2))
        .replace("= k1\n", format!("= k{}\n", count(Edit::SinkName) % 2))
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn two_hundred_reloads_under_load_lose_and_repeat_nothing() {
    let (site, avro_port, taken) = (Site::new(), free_port(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _collector = start(&Config::collector(&site.path("collector"), avro_port).memory_channel());
    std::fs::create_dir(site.path("logs")).unwrap();
    let base = Config::new(&format!(
        "{}a1.sources.r2.type = TAILDIR
         a1.sources.r2.channels = c1
         a1.sources.r2.filegroups = f
         a1.sources.r2.filegroups.f = {dir}/logs/app.log
         a1.sources.r2.positionFile = {dir}/position.json
         a1.sources.r3.type = avro
         a1.sources.r3.channels = c1
         a1.sources.r3.bind = 127.0.0.1
         a1.sources.r3.port = {avro_port}",
        site.config.clone().set("a1.sources", "r1 r2 r3"),
        dir = site.dir.path().display(),
    ));
    let (mut counts, mut rng, is_over) = ([0; KINDS], fastrand::Rng::with_seed(8), AtomicBool::new(false));
    let mut agent = start(&edited(&site, &base, &counts));
    let (mut sender, mut logs) = (site.sender(), [1, 2].map(|stream| Lines::new(Format::Access, stream)));
    let files = [site.path("logs/app.log"), Config::logs_dir(&site.path("collector")).join("app.log")];

    let steadily = |write: &mut dyn FnMut()| {
        while !is_over.load(Ordering::Relaxed) {
            write();
            sleep(Duration::from_millis(10));
        }
    };
    scope(|scope| {
        let _ending = Ending(&is_over);
        scope.spawn(|| steadily(&mut || sender.send(100)));
        scope.spawn(|| steadily(&mut || logs.iter_mut().zip(&files).for_each(|(lines, to)| lines.append_to(to, 100))));
        for round in 0..200 {
            (0..rng.usize(1..4)).for_each(|_| counts[rng.usize(..KINDS)] += 1);
            let config = edited(&site, &base, &counts);
            if round % 20 == 0 {
                let bad = config.clone().set("a1.sources.r3.port", taken.local_addr().unwrap().port());
                assert_outcome(&reload(&mut agent, &bad), "refused", "cannot listen");
            }
            assert_outcome(&reload(&mut agent, &config), "applied", "");
        }
    });

    let written = || logs.iter().chain([&sender.lines]);
    let bytes = written().map(Lines::count).sum::<u64>() * Format::Access.line_bytes() as u64;
    let size = |file: &PathBuf| file.metadata().map_or(0, |found| found.len());
    let delivered = || flumen_testkit::files_under(site.path("out")).iter().map(size).sum::<u64>();
    flumen_testkit::holds_within(flumen_testkit::PATIENCE, || delivered() >= bytes);
    let is_tidy = flumen_testkit::holds_within(Duration::from_secs(20), || agent.descriptors().len() < 60);
    assert!(is_tidy, "{:#?}", agent.descriptors());
    assert_eq!(agent.terminate().code(), Some(0));
    let report = site.report(written());
    println!("{report}");
    assert!(report.is_exactly_once() && report.written > 10_000, "{report}");
}
