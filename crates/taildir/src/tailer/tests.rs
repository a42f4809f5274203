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

/// Returns the most gzipped files that were half-read at a time.
fn unpack(files: usize, max_open: u64) -> usize {
    let (root, disk) = (tempfile::tempdir().unwrap(), Env::real().disk);
    let mut tailer = tailer(root.path());
    tailer.settings.max_open_files = max_open.try_into().ok();
    let zipped = |text: String| {
        let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        zipper.write_all(text.as_bytes()).and_then(|()| zipper.finish()).unwrap()
    };
    let rest = zipped(format!("{:999}\n", "").repeat(599));
    for number in 0..files {
        let bytes = [&zipped(format!("{number}\n"))[..], &rest].concat();
        fs::write(root.path().join(format!("{number}.log.1.gz")), bytes).unwrap();
    }
    let (mut events, mut most_begun) = (0, 0);
    while events < 600 * files {
        let now = if tailer.has_more() { tailer.now } else { tailer.wake_at() };
        events += tailer.step(&*disk, now, Hints::default(), 1).iter().map(|(_, batch)| batch.len()).sum::<usize>();
        let begun = tailer.tails.iter().filter(|(_, tail)| tail.known.mark.position > 0 && !tail.is_finished());
        assert!(begun.clone().all(|(file, _)| tailer.open.contains_key(file)), "one would be unpacked again");
        most_begun = most_begun.max(begun.count());
    }
    assert_eq!((events, tailer.open.len()), (600 * files, 0));
    most_begun
}

#[tokio::test]
async fn few_gzipped_files_keep_their_unpackers_and_none_once_it_is_finished() {
    assert_eq!(unpack(USUAL_UNPACKERS + 10, 1000), USUAL_UNPACKERS + 1);
    assert_eq!([1, 8].map(|max_open| unpack(20, max_open)), [1, 5]);
}

#[tokio::test]
async fn finished_files_are_the_first_to_close_when_the_share_shrinks() {
    let (root, disk) = (tempfile::tempdir().unwrap(), Env::real().disk);
    for (name, lines) in [("a.log", 1 << 20), ("b.log", 1), ("c.log", 1 << 20)] {
        fs::write(root.path().join(name), "line\n".repeat(lines)).unwrap();
    }
    let mut tailer = tailer(root.path());
    (0..3).for_each(|_| drop(tailer.step(&*disk, tailer.now, Hints::default(), 1)));
    tailer.settings.max_open_files = 2.try_into().ok();
    tailer.step(&*disk, tailer.now, Hints::default(), 0);
    let open = BTreeSet::from_iter(tailer.open.keys().filter_map(|file| tailer.tails[file].name()?.to_str()));
    assert_eq!(open, ["a.log", "c.log"].into());
}
