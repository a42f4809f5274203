//! What the agent reads from its folders at a start.

use crate::Seeds;
use crate::rig::component::{run_source, section};
use crate::rig::folder::{self, FOLDER, LETTER};
use crate::rig::{batches, choose, choosing, events, join, simulate};
use flumen_agent::dead_letters::{Letter, LetterFile, Seal};
use flumen_channels::FileChannel;
use flumen_core::Events;
use flumen_core::batch::Codec;
use flumen_core::component::{Channel, ChannelSettings, Offer};
use flumen_core::counts::Outcome;
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::settings::Settings;
use flumen_core::stats::Role;
use std::path::Path;
use std::time::Duration;
use tokio::time::timeout;

/// Long enough for a component to do all that it is going to.
const A_WHILE: Duration = Duration::from_secs(3);

const SOURCES: [&str; 4] = [
    "taildir\nfilegroups = g\nfilegroups.g = /state/.*log\npositionFile = /state/position.json",
    "taildir\nfilegroups = g\nfilegroups.g = /state/.*log\npositionFile = /state/position.json\nformat = container",
    "spooldir\nspoolDir = /state\ntrackerDir = /state\nincludePattern = .*log",
    "spooldir\nspoolDir = /state\ntrackerDir = /state\nincludePattern = .*log\ninputCharset = GBK",
];

fn channel_settings() -> FileChannel {
    let mut section = section("dataDirs = /state\ncheckpointDir = /state\nminimumRequiredSpace = 0");
    FileChannel::read_checked(&mut section).expect("the keys are right")
}

async fn put(channel: &dyn Channel, number: u64) {
    let stamp = Some(Stamp { id: BatchId { run: Run([1; 16]), number }, floor: 0 });
    let events = batches()[number as usize % 2].clone().into();
    let _ = timeout(A_WHILE, channel.put(Offer { events, stamp, awaited: false })).await;
}

pub fn channel_seeds() -> Seeds {
    simulate(Role::Channel, async |context| {
        let disk = context.env.disk.clone();
        let channel = channel_settings().open(context).await.expect("the folder is empty");
        let lender = channel.lender("k1", Duration::ZERO);
        for number in 0..3 {
            put(&*channel, number).await;
            let tickets = Vec::from_iter(lender.take(true, 1).await.iter().map(|loan| loan.ticket));
            let notes = vec![("file".into(), Some(vec![1]))];
            match number {
                0 => lender.finish(tickets, notes, None, Outcome::default()).await,
                1 => lender.claim(&tickets).await,
                _ => lender.prepare(tickets, notes, None, Outcome::default()).await,
            }
        }
        channel.close().await;
        vec![folder::pack(&*disk, |_| true), folder::pack(&*disk, |name| name.starts_with("batches"))]
    })
}

/// The log and the ledger, ours or Flume's. The channel is inspected, opened, added to and emptied.
pub fn file_channel(input: &[u8]) -> bool {
    simulate(Role::Channel, async |context| {
        let settings = channel_settings();
        folder::unpack(&*context.env.disk, input);
        let report = settings.inspect(&*context.env.disk, true);
        let Ok(channel) = settings.open(context).await else { return false };
        put(&*channel, 9).await;
        let (lender, mut taken) = (channel.lender("k1", Duration::ZERO), 0);
        if lender.prepared().is_some() {
            lender.decide(true).await;
        }
        while let Ok(loans) = timeout(A_WHILE, lender.take(true, 1)).await {
            taken +=
                loans.iter().flat_map(|loan| loan.delivery.events.unpack()).map(|it| events(&it).len()).sum::<usize>();
            lender.finish(loans.iter().map(|loan| loan.ticket).collect(), Vec::new(), None, Outcome::default()).await;
        }
        channel.close().await;
        report.is_ok_and(|report| report.problems.is_empty()) && taken > batches()[1].len()
    })
}

pub fn letter_seeds() -> Seeds {
    let letters = batches().map(|batch| {
        let mut letter = Letter::default();
        (letter.reason, letter.count, letter.passed) = ("is not JSON".into(), batch.len(), vec!["i1".into()]);
        let about = postcard::to_stdvec(&letter).expect("writing to memory");
        let payload = [about, Events::from(batch).pack(Codec::None).parts().concat()].concat();
        [LETTER, &(payload.len() as u32).to_le_bytes(), &[0; 4], &payload].concat()
    });
    vec![join([folder::file("dead-1-1.v1", letters.concat()), folder::file("dead-1-1.replay", "")])]
}

pub fn dead_letters(input: &[u8]) -> bool {
    simulate(Role::Sink, async |context| {
        let disk = &*context.env.disk;
        folder::unpack(disk, input);
        let files = LetterFile::list(disk, Path::new(FOLDER)).unwrap_or_default();
        let letters = files.iter().flat_map(|file| file.letters(disk)).flatten().flatten();
        let is_whole = |letter: Letter| {
            letter.events(&Seal::default()).is_ok_and(|it| !events(&it).is_empty() && !letter.is_damaged)
        };
        letters.map(is_whole).filter(|&is_whole| is_whole).count() > 0
    })
}

/// Each source's folder after a first run, with more to read: with its journal, and with only Flume's file.
pub fn position_seeds() -> Seeds {
    let lines = "2024-02-28T23:59:50Z stdout P one\n2024-02-28T23:59:50Z stdout F two\n{\"log\":\"three\\n\"}\n";
    let tracker = {
        let schema = r#"{"type":"record","name":"T","fields":[{"name":"offset","type":"long"}]}"#;
        flumen_formats::avro::file_of_long([("avro.schema", schema), ("file", "/state/b.log")], 34, &[7; 16])
    };
    let seeds = |(choice, source): (usize, &str)| {
        simulate(Role::Source, async |context| {
            let (disk, more) = (context.env.disk.clone(), folder::file("b.log", format!("new\n{lines}")));
            folder::unpack(&*disk, &folder::file("a.log", lines));
            run_source(source, context, 2 * A_WHILE).await;
            let flumes = folder::pack(&*disk, |name| name.ends_with(".log") || name.ends_with(".json"));
            let tracker = folder::file(".flumespool-main.meta", &tracker);
            [join([&folder::pack(&*disk, |_| true), &more]), join([flumes, more, tracker])]
                .map(|it| choosing(choice, it))
        })
    };
    SOURCES.into_iter().enumerate().flat_map(seeds).collect()
}

/// The journals of taildir and spooldir, Flume's position file and tracker, and the logs themselves.
pub fn positions(input: &[u8]) -> bool {
    let (source, input) = choose(&SOURCES, input);
    simulate(Role::Source, async |context| {
        folder::unpack(&*context.env.disk, input);
        !run_source(source, context, 2 * A_WHILE).await.is_empty()
    })
}
