use super::*;
use flumen_core::journal::State;
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::Role;
use std::fs::{self, File};
use std::io::Write;

/// Of the files whose names end in `log`, after its first look.
fn tailer(root: &Path) -> Tailer {
    let path = |name: &str| root.join(name).display().to_string();
    let (pattern, position_file) = (path(".*log"), path("state/position.json"));
    let keys = [("filegroups", "f"), ("filegroups.f", &pattern), ("positionFile", &position_file)];
    let settings = Taildir::read_checked(&mut Section::of(keys.into_iter().chain([("idleTimeout", "100")]))).unwrap();
    let env = Env::real();
    let mut tailer = Tailer::new(settings, &env, Stats::new(Role::Source, "r1"), Positions::default(), Vec::new());
    tailer.first_look(&*env.disk, Instant::now());
    tailer
}

#[tokio::test]
async fn a_quiet_local_disk_is_polled_seldom_and_a_change_without_a_hint_is_still_found() {
    let (root, disk) = (tempfile::tempdir().unwrap(), Env::real().disk);
    let mut log = File::create(root.path().join("a.log")).unwrap();
    writeln!(log, "first").unwrap();
    let (mut tailer, mut watcher) = (tailer(root.path()), disk.watcher().unwrap());
    let mut step = || {
        let now = tailer.wake_at();
        let batches = tailer.step(&*disk, now, Hints::default(), 1 << 30);
        tailer.take_changes();
        (batches.len(), (tailer.wake_at() - now).as_millis())
    };
    watcher.watch(root.path()).unwrap();
    assert_eq!((0..10).map(|_| step()).last(), Some((0, if watcher.is_local() { 5000 } else { 250 })));
    writeln!(log, "second").unwrap();
    assert_eq!(step(), (1, 250));

    watcher.watch(Path::new("/proc")).unwrap();
    assert!(!watcher.is_local(), "a file system that is not known to be local is polled as NFS is");
}

#[tokio::test]
async fn what_is_retained_stays_flat_with_one_hot_file_among_a_thousand_idle_ones() {
    const STEPS: usize = 500;
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name).display().to_string();
    (0..1000).for_each(|number| fs::write(path(&format!("{number}.log")), format!("idle {number}\n")).unwrap());
    let mut hot = File::create(path("hot.log")).unwrap();
    let (env, mut positions, mut tailer) = (Env::real(), Positions::default(), tailer(root.path()));
    let (mut now, mut events) = (Instant::now(), 0);

    for round in 1..=3 {
        for step in 0..STEPS {
            writeln!(hot, "line {step} of round {round}").unwrap();
            now += Duration::from_millis(250);
            let batches = tailer.step(&*env.disk, now, Hints::default(), 1 << 30);
            tailer.take_changes().into_iter().for_each(|change| positions.apply(change));
            for (id, batch) in batches {
                events += batch.len();
                positions.apply(Change::Settled(id));
            }
        }
        assert_eq!(events, 1000 + round * STEPS);
        let (folder, poller) = (tailer.folders.values().next().unwrap(), &tailer.poller);
        assert_eq!([tailer.tails.len(), tailer.by_inode.len(), folder.names.len(), positions.files.len()], [1001; 4]);
        let of_hot_file =
            [tailer.open.len(), tailer.finished.len(), poller.lively.len(), poller.alarms.len(), poller.changed.len()];
        assert!(of_hot_file.iter().all(|&count| count <= 1), "{of_hot_file:?}");
        assert_eq!([folder.doubted.len(), folder.undecided.len(), positions.unconfirmed.len()], [0; 3]);
        assert!(tailer.turns.is_empty() && tailer.tails.values().all(|tail| tail.replays.is_empty()));
    }
}

#[tokio::test]
async fn few_gzipped_files_keep_their_unpackers_and_none_once_it_is_finished() {
    const FILES: usize = USUAL_UNPACKERS + 10;
    let (root, disk) = (tempfile::tempdir().unwrap(), Env::real().disk);
    let mut tailer = tailer(root.path());
    tailer.settings.max_open_files = 1000.try_into().ok();
    let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipper.write_all(format!("{:999}\n", "").repeat(599).as_bytes()).unwrap();
    let rest = zipper.finish().unwrap();
    for number in 0..FILES {
        let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        writeln!(zipper, "{number}").unwrap();
        fs::write(root.path().join(format!("{number}.log.1.gz")), [&zipper.finish().unwrap()[..], &rest].concat())
            .unwrap();
    }
    let (mut events, mut most_begun) = (0, 0);
    while events < 600 * FILES {
        let now = if tailer.has_more() { tailer.now } else { tailer.wake_at() };
        events += tailer.step(&*disk, now, Hints::default(), 1).iter().map(|(_, batch)| batch.len()).sum::<usize>();
        let is_begun = |file: &&FileId| tailer.tails[*file].known.mark.position > 0;
        most_begun = most_begun.max(tailer.open.keys().filter(is_begun).count());
    }
    assert_eq!((events, most_begun, tailer.open.len()), (600 * FILES, USUAL_UNPACKERS + 1, 0));
}
