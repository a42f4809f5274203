//! The same configuration and input must leave the same folders, names and contents as Java Flume does.

use super::*;
use flumen_testkit::wait_until;
use std::collections::BTreeMap;

const INPUTS: &[(&str, &str)] = &[
    ("evening", "g=evening; timestamp=1700000000123"),
    ("morning", "g=in/two-folders; timestamp=1704164645007"),
    ("midnight", "g=midnight; timestamp=1709164800000"),
    // New York's clocks show 01:30 twice on this night.
    ("first", "g=first; timestamp=1699162200000"),
    ("second", "g=second; timestamp=1699165800000"),
    // 03:10 there, just after the clocks have skipped 02:00.
    ("spring", "g=spring; timestamp=1710054600000"),
];

const SINKS: &[&str] = &[
    "hdfs.path=OUT/all/%Y_%y_%m_%n_%b_%B_%d_%e_%j_%a_%A/%H_%k_%I_%l_%M_%S_%p_%s_%t_%z/%D/%c",
    "hdfs.path=file://OUT/odd/%{g}/%%Y_%q%20_%-_%{a b}_%{none}_%; hdfs.filePrefix=%[localhost]_%[IP]_%[fqdn]",
    "hdfs.path=file:OUT/prefix; hdfs.filePrefix=%{g}/%{none}p-%H; hdfs.fileSuffix=.%Y.log; hdfs.timeZone=GMT-0330",
    "hdfs.path=OUT/seconds/%{g}/%H%M%S_%s_%t; hdfs.round=true; hdfs.roundValue=7; hdfs.timeZone=UTC+8",
    "hdfs.path=OUT/minutes/%{g}/%d%H%M_%s%z; hdfs.round=true; hdfs.roundValue=7; hdfs.roundUnit=minute; \
     hdfs.timeZone=America/New_York",
    "hdfs.path=OUT/hours/%{g}/%d%H%M_%s%z; hdfs.round=true; hdfs.roundValue=2; hdfs.roundUnit=hour; \
     hdfs.timeZone=America/New_York",
    "hdfs.path=OUT/short-id/%{g}/%d%H%M%z; hdfs.round=true; hdfs.roundValue=5; hdfs.roundUnit=HOUR; hdfs.timeZone=IST",
    "hdfs.path=OUT/count/%{g}; hdfs.rollCount=10",
    "hdfs.path=OUT/size/%{g}; hdfs.rollSize=40; serializer.appendNewline=false",
    "hdfs.path=OUT/both/%{g}; hdfs.rollSize=30; hdfs.rollCount=4; hdfs.emptyInUseSuffix=true",
    "sink.directory=OUT/file-roll; sink.rollInterval=0; sink.pathManager.prefix=p-; sink.pathManager.extension=log",
    "sink.directory=OUT/roll-time; sink.rollInterval=0; sink.pathManager=rolltime",
];

const LINES: usize = 25;

#[test]
fn escapes_names_and_rolls_match() {
    let dir = tempfile::tempdir().unwrap();
    for (name, _) in INPUTS {
        let text: String = (0..LINES).map(|n| format!("{n}{}.\n", "x".repeat(n * n % 17))).collect();
        fs::write(dir.path().join(format!("{name}.log")), text).unwrap();
    }
    let run = |agent: fn(&str) -> AgentOptions, name: &str| {
        let out = dir.path().join(name);
        ["file-roll", "roll-time"].iter().for_each(|folder| fs::create_dir_all(out.join(folder)).unwrap());
        let config = config(dir.path(), INPUTS, SINKS, &out);
        let mut agent = agent(&config).arg("-Duser.timezone=Asia/Kathmandu").arg("-Duser.language=en").start();
        // Hadoop's checksummed local files show nothing until they are closed, so Flume is asked to use raw ones.
        let count = |file| fs::read_to_string(file).unwrap_or_default().matches('.').count();
        wait_until("every line", || data_files(&out).map(count).sum::<usize>() == LINES * INPUTS.len() * SINKS.len());
        agent.terminate();
        outcome(&out)
    };
    let raw_flume = |config: &str| {
        let raw = (0..SINKS.len()).map(|n| format!("a1.sinks.k{n}.hdfs.useRawLocalFileSystem=true\n"));
        Agent::flume(&raw.fold(config.to_owned(), |config, line| config + &line))
    };
    let (theirs, ours) = (run(raw_flume, "flume"), run(flumen, "flumen"));
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    assert_eq!(ours, theirs);
}

/// The contents by path. A time in a file's name is replaced by its digits' count and its distance from the first in
/// the folder.
fn outcome(out: &Path) -> BTreeMap<String, String> {
    let mut firsts = BTreeMap::new();
    let describe = |file: std::path::PathBuf| {
        let (folder, name) = (file.parent().unwrap().to_owned(), file.file_name().unwrap().to_str().unwrap());
        let time = name.rsplit(|c: char| !c.is_ascii_digit()).find(|digits| digits.len() >= 13).unwrap();
        let number: u64 = time.parse().unwrap();
        let distance = number - *firsts.entry(folder.clone()).or_insert(number);
        let name = name.replace(time, &format!("<{} digits + {distance}>", time.len()));
        (folder.strip_prefix(out).unwrap().join(name).display().to_string(), fs::read_to_string(&file).unwrap())
    };
    data_files(out).map(describe).collect()
}
