//! Every configuration in the pages and in examples/ passes `flumen check` without a warning.
//!
//! A block of `properties` may be a fragment. It is completed like this:
//!
//! - One that begins with `type =` is an interceptor's, and one that begins with `# Added to FILE` edits that file.
//! - A component without a `type` goes on from where the page last gave it one, or else is a [`stock`] one.
//! - Lists that are missing name the components that have keys, and all sources and sinks use all channels in turn.

use crate::page::Page;
use crate::{ROOT, assert_none, flumen};
use flumen_testkit::{Config, files_under};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// What a page may name though this machine lacks it: a key store or a table, and a Java class.
const ABSENT: [&str; 2] = ["No such file or directory", "as there is no FLUME_HOME"];

#[test]
fn every_snippet_passes_check() {
    let (mut problems, mut tried) = (Vec::new(), 0);
    for page in Page::all() {
        let mut typed = BTreeMap::new();
        for block in page.blocks("properties") {
            tried += 1;
            problems.extend(check(&complete(block, &mut typed)).iter().map(|it| format!("{}: {it}", page.name())));
        }
    }
    assert_none(&problems, tried);
}

#[test]
fn every_example_passes_check() {
    let files = ["examples", "examples/topologies"].map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    let mut files = Vec::from_iter(files.into_iter().flatten().map(|entry| entry.unwrap().path()));
    files.retain(|path| path.extension().is_some_and(|it| it == "conf"));
    assert!(files.len() > files_under(Path::new(ROOT).join("examples/topologies")).len());
    for file in files {
        assert_eq!(check(&fs::read_to_string(&file).unwrap()), [""; 0], "{}", file.display());
    }
}

#[test]
fn a_wrong_key_in_a_fragment_is_found() {
    for fragment in ["a1.sinks.k1.hdfs.rolSize = 1", "a1.channels.c1.capasity = 1", "type = json\nheader.a = a"] {
        assert_eq!(check(&complete(fragment, &mut BTreeMap::new())).len(), 1, "{fragment}");
    }
}

/// The errors and warnings.
fn check(config: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("flume.conf"), config).unwrap();
    let variables = config.split("${env:").skip(1).filter_map(|rest| rest.split(['}', ':']).next());
    let mut command = flumen(folder.path());
    let output =
        command.envs(variables.map(|name| (name, "set"))).args(["check", "-f", "flume.conf"]).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(report.contains(" warning"), "{}", String::from_utf8_lossy(&output.stderr));
    let problems = report.lines().filter(|line| line.contains("error: ") || line.contains("warning: "));
    problems.filter(|line| !ABSENT.iter().any(|words| line.contains(words))).map(String::from).collect()
}

/// `typed` has, for a prefix such as `a1.sinks.k1.`, the page's last block that gave it a type.
fn complete(block: &str, typed: &mut BTreeMap<String, Config>) -> Config {
    let mut config = if let Some(rest) = block.strip_prefix("# Added to ") {
        let file = Path::new(ROOT).join(rest.lines().next().unwrap());
        return on_top_of(Config::new(block), &fs::read_to_string(file).unwrap(), "");
    } else if block.starts_with("type =") {
        let keys = block.lines().map(|line| format!("a1.sources.r1.interceptors.i1.{line}\n"));
        Config::new(&String::from_iter(keys)).set("a1.sources.r1.interceptors", "i1")
    } else {
        Config::new(block)
    };
    let keys = Vec::from_iter(config.lines().filter_map(|line| line.split([' ', '=']).next()).map(String::from));
    for agent in BTreeSet::from_iter(keys.iter().filter_map(|key| Some(key.split_once('.')?.0))) {
        let names = |kind: &str, usual: &str| {
            let prefix = format!("{agent}.{kind}.");
            let mut names =
                BTreeSet::from_iter(keys.iter().filter_map(|key| key.strip_prefix(&prefix)?.split('.').next()));
            if kind == "channels" {
                let uses = keys.iter().filter(|key| key.starts_with(&format!("{agent}.s")));
                let uses = uses.filter(|key| key.ends_with(".channel") || key.ends_with(".channels"));
                names.extend(uses.flat_map(|key| config.get(key).unwrap().split(' ')));
            }
            Vec::from_iter(names.iter().chain(names.is_empty().then_some(&usual)).map(|name| name.to_string()))
        };
        let (sources, channels, mut sinks) = (names("sources", "r1"), names("channels", "c1"), names("sinks", "k1"));
        sinks.extend((sinks.len()..channels.len()).map(|at| format!("spare{at}")));
        for (kind, names) in [("sources", &sources), ("channels", &channels), ("sinks", &sinks)] {
            config = or_else(config, &format!("{agent}.{kind}"), &names.join(" "));
            for (at, name) in names.iter().enumerate() {
                let prefix = format!("{agent}.{kind}.{name}.");
                config = with_type(config, &prefix, typed);
                config = match kind {
                    "sources" => or_else(config, &format!("{prefix}channels"), &channels.join(" ")),
                    "sinks" => or_else(config, &format!("{prefix}channel"), &channels[at % channels.len()]),
                    _ => config,
                };
            }
        }
    }
    config
}

fn with_type(config: Config, prefix: &str, typed: &mut BTreeMap<String, Config>) -> Config {
    if config.get(&format!("{prefix}type")).is_some() {
        typed.insert(prefix.into(), config.clone());
        return config;
    }
    let base = typed.get(prefix).cloned().unwrap_or_else(|| stock(prefix, config.contains(&format!("{prefix}hdfs."))));
    on_top_of(config, &base, prefix)
}

/// Adds what `base` has below `prefix`, and `config` lacks.
fn on_top_of(config: Config, base: &str, prefix: &str) -> Config {
    let properties = base.lines().filter(|line| line.starts_with(prefix)).filter_map(|line| line.split_once(" = "));
    properties.fold(config, |config, (key, value)| or_else(config, key, value))
}

fn stock(prefix: &str, has_hdfs_keys: bool) -> Config {
    let keys = match prefix.split('.').nth(1) {
        Some("sources") => "type = avro; bind = 127.0.0.1; port = 4141".into(),
        Some("channels") => format!("type = file; checkpointDir = {prefix}checkpoint; dataDirs = {prefix}data"),
        _ if has_hdfs_keys => "type = hdfs; hdfs.path = /logs; hdfs.fileType = DataStream; hdfs.inUsePrefix = _; \
            hdfs.rollCount = 0; hdfs.rollSize = 0"
            .into(),
        _ => "type = avro; hostname = aggregator-1; port = 4141".to_owned(),
    };
    Config::new(&String::from_iter(keys.split("; ").map(|key| format!("{prefix}{key}\n"))))
}

fn or_else(config: Config, key: &str, value: &str) -> Config {
    if config.get(key).is_some() { config } else { config.set(key, value) }
}
