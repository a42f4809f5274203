//! Whole configurations, read with the real components.

mod habits;

use flumen_config::{Loaded, flows, load};
use flumen_core::plan::{Plan, Processor, Route, Selector};
use std::time::Duration;

const FLOW: &str = "\
a1.sources = r1
a1.channels = c1
a1.sinks = k1
a1.sources.r1.type = seq
a1.sources.r1.channels = c1
a1.channels.c1.type = memory
a1.sinks.k1.type = null
a1.sinks.k1.channel = c1
";
const AVRO_SINK: &str = "a1.sinks.k1.type = avro; a1.sinks.k1.hostname = far; a1.sinks.k1.port = 1";
const AVRO_SOURCE: &str = "a1.sources.r1.type = avro; a1.sources.r1.bind = 0.0.0.0; a1.sources.r1.port = 1";
const HDFS_SINK: &str =
    "a1.sinks.k1.type = hdfs; a1.sinks.k1.hdfs.path = file:///x; a1.sinks.k1.hdfs.fileType = DataStream";
const TAILDIR: &str = "a1.sources.r1.type = TAILDIR; a1.sources.r1.filegroups = f; a1.sources.r1.filegroups.f = /tmp/x";
const SECOND_CHANNEL: &str = "a1.channels = c1 c2; a1.channels.c2.type = memory; a1.sources.r1.channels = c1 c2; \
    a1.sinks = k1 k2; a1.sinks.k2.type = logger; a1.sinks.k2.channel = c2";
const GROUP: &str = "a1.sinks = k1 k2 k3; a1.sinks.k2.type = null; a1.sinks.k2.channel = c1; a1.sinks.k3.type = null; \
    a1.sinks.k3.channel = c1; a1.sinkgroups = g; a1.sinkgroups.g.sinks = k1 k2 k3";

/// [`FLOW`] with changes, parted by `; `. Each replaces the line of its key or is added. `-key` removes a line.
fn changed(changes: &[&str]) -> Loaded {
    let mut lines: Vec<_> = FLOW.lines().collect();
    for change in changes.iter().flat_map(|changes| changes.split("; ")) {
        let key = change.split(' ').next().map(|key| key.trim_start_matches('-'));
        match lines.iter().position(|line| line.split(' ').next() == key) {
            Some(at) => lines[at] = if change.starts_with('-') { "" } else { change },
            None => lines.push(change),
        }
    }
    load(lines.join("\n").as_bytes(), "a1", &flumen_components::catalog(), &Default::default())
}

/// Each diagnostic must begin as expected, and there is a plan unless one is an error.
#[track_caller]
fn expect(changes: &[&str], expected: &[&str]) -> Option<Plan> {
    let Loaded { plan, diagnostics } = changed(changes);
    let shown: Vec<_> = diagnostics.iter().map(ToString::to_string).collect();
    let matches = shown.len() == expected.len() && shown.iter().zip(expected).all(|(a, b)| a.starts_with(b));
    assert!(matches, "found {shown:#?}\nexpected {expected:#?}");
    assert_eq!(plan.is_none(), expected.iter().any(|line| line.contains("error: ")));
    plan
}

#[test]
fn aliases_match_in_any_case_and_class_names_exactly() {
    let plan = expect(&["a1.sources.r1.type = SEQ; a1.sinks.k1.type = org.apache.flume.sink.NullSink"], &[]).unwrap();
    assert_eq!([plan.sources[0].type_name, plan.sinks[0].type_name], ["seq", "null"]);
    expect(
        &["a1.sinks.k1.type = org.apache.flume.sink.nullsink"],
        &["line 7: error: a1.sinks.k1.type: org.apache.flume.sink.nullsink is no type of sink; did you mean org."],
    );
}

#[test]
fn a_wrong_type_is_explained_and_its_keys_are_not() {
    for (value, explanation) in [
        ("loger", "loger is no type of sink; did you mean logger?"),
        ("null # x", "null # x is no type of sink; a comment needs a line of its own"),
        ("\"null\"", "\"null\" is no type of sink; remove the quotes"),
        ("IRC", "flumen does not have Flume's IRC sink; post to"),
        (
            "org.apache.flume.sink.KafkaSink",
            "org.apache.flume.sink.KafkaSink is no type of sink; did you mean org.apache.flume.sink.kafka.",
        ),
        ("org.apache.flume.sink.kudu.KuduSink", "flumen does not have Flume's Kudu sink; send through an avro sink"),
        ("com.example.Sink", "flumen cannot load the Java class com.example.Sink; send through an avro sink"),
    ] {
        let change = format!("a1.sinks.k1.type = {value}; a1.sinks.k1.topic = t");
        expect(&[&change], &[&format!("line 7: error: a1.sinks.k1.type: {explanation}")]);
    }
}

#[test]
fn missing_features_are_errors_and_all_show_at_once() {
    expect(
        &[
            "a1.sources.r1.selector.type = com.example.Selector; a1.sources.r1.selector.header = h",
            "a1.configfilters = f; a1.configfilters.f.type = com.example.Vault",
        ],
        &[
            "line 9: error: a1.sources.r1.selector.type: flumen cannot load the Java class",
            "line 12: error: a1.configfilters.f.type: flumen cannot load the Java class",
        ],
    );
}

#[test]
fn what_flume_drops_is_an_error() {
    for (change, error) in [
        ("-a1.sinks.k1.type", "line 8: error: a1.sinks.k1.type: is required; set it to one of "),
        ("-a1.sinks.k1.channel", "line 7: error: a1.sinks.k1.channel: is required"),
        ("a1.sinks.k1.channel = cl", "line 8: error: a1.sinks.k1.channel: cl is not in a1.channels; did you mean c1?"),
        ("a1.sinks.k1.channel = c1 c2", "line 8: error: a1.sinks.k1.channel: must be one channel"),
        ("-a1.sources.r1.channels", "line 4: error: a1.sources.r1.channels: is required"),
        ("a1.sources.r1.channels = queue", "line 5: error: a1.sources.r1.channels: queue is not in a1.channels"),
        ("a1.sources.r1.totalEvents = 1k", "line 9: error: a1.sources.r1.totalEvents: must be a whole number"),
        ("a1.sinks = k1 # the sink", "line 3: error: a1.sinks: has a # among its names"),
        ("a1.sinks = k1 k2", "line 3: error: a1.sinks.k2: is listed, but has no keys"),
        (
            "a1.channels = c1 c2; a1.channels.c2.type = memory",
            "line 9: error: a1.channels.c2: has no source and no sink",
        ),
    ] {
        expect(&[change], &[error]);
    }
}

#[test]
fn what_flume_ignores_is_a_warning_with_the_likely_intent() {
    for (change, warning) in [
        ("a1.sinks.ki.batchSize = 1", "ki is not in a1.sinks, so its keys are ignored; did you mean k1?"),
        ("a1.sources.k1.batchSize = 1", "k1 is not in a1.sources, so its keys are ignored; did you mean a1.sinks.k1?"),
        ("a1.source.r1.totalEvents = 1", "is ignored; did you mean a1.sources?"),
        ("al.sources.r1.totalEvents = 1", "is ignored; did you mean a1?"),
        ("//a1.sinks.k1.type = avro", "is ignored; a comment begins with #"),
        ("a1.sinks.type = avro", "is ignored; keys look like"),
        ("a1.sinks.k1.channels = c1", "is ignored, as null has no such key; did you mean channel?"),
        (
            "a1.channels.c1.transactionCapactiy = 1",
            "is ignored, as memory has no such key; did you mean transactionCapacity?",
        ),
        ("a1.sources.r1.interceptors.i.type = host", "is ignored, as the source lists no interceptors"),
        ("a1.sources.r1.totalEvents =", "is empty, so it is ignored"),
    ] {
        let key = change.split(' ').next().unwrap();
        expect(&[change], &[&format!("line 9: warning: {key}: {warning}")]);
    }
    let skipped = "line 5: warning: a1.sources.r1.channels: queue is not in a1.channels, so it is skipped";
    expect(&["a1.sources.r1.channels = c1 queue"], &[skipped]);
}

#[test]
fn a_key_that_is_real_elsewhere_names_the_real_one_here() {
    for (sink, written, meant) in [
        (HDFS_SINK, "batchSize", "hdfs.batchSize"),
        (HDFS_SINK, "hdfs.serializer", "serializer"),
        (HDFS_SINK, "hdfs.appendTimeout", "hdfs.callTimeout"),
        (AVRO_SINK, "batchSize", "batch-size"),
        ("a1.sinks.k1.type = file_roll; a1.sinks.k1.sink.directory = /tmp", "rollInterval", "sink.rollInterval"),
    ] {
        let Loaded { plan, diagnostics } = changed(&[sink, &format!("a1.sinks.k1.{written} = 5")]);
        let found = diagnostics.iter().find(|found| found.key == format!("a1.sinks.k1.{written}"));
        assert_eq!(found.map(|found| &found.fix), Some(&format!("did you mean {meant}?")));
        assert!(plan.is_some(), "{diagnostics:?}");
    }
}

#[test]
fn other_agents_and_variables_draw_no_warning() {
    expect(&[r"a2.sinks = k; a2.sinks.k.type = \d${none}; TOTAL = 5; a1.sources.r1.totalEvents = ${TOTAL}"], &[]);
}

#[test]
fn a_batch_above_the_transaction_capacity_warns_only_when_it_is_set() {
    expect(&[AVRO_SINK, "a1.channels.c1.transactionCapacity = 10"], &[]);
    expect(&[AVRO_SINK, "a1.sinks.k1.batch-size = 100"], &[]);
    let warning = "line 11: warning: a1.sinks.k1.batch-size: is above c1's transactionCapacity of 100";
    expect(&[AVRO_SINK, "a1.sinks.k1.batch-size = 101"], &[warning]);
}

#[test]
fn two_components_cannot_share_a_port_or_a_folder() {
    let second = AVRO_SOURCE.replace("r1", "r2").replace("0.0.0.0", "localhost");
    let sources = [AVRO_SOURCE, &second, "a1.sources = r1 r2; a1.sources.r2.channels = c1"];
    expect(&sources, &["line 13: error: a1.sources.r2.port: is the same port as a1.sources.r1.port"]);
    expect(&[&sources.join("; "), "a1.sources.r1.bind = 127.0.0.2"], &[]);

    let on_disk = "a1.channels.c1.type = file; a1.channels.c1.checkpointDir = /q/c1; a1.channels.c1.dataDirs = /q/data";
    let error = "line 15: error: a1.channels.c2.dataDirs: is the same path as a1.channels.c1.dataDirs";
    expect(&[SECOND_CHANNEL, on_disk, &on_disk.replace("c1", "c2").replace("/data", "/data/")], &[error]);
}

#[test]
fn optional_channels_are_kept_apart() {
    let plan = expect(&[SECOND_CHANNEL, "a1.sources.r1.selector.optional = c1"], &[]).unwrap();
    assert_eq!((&plan.sources[0].required, &plan.sources[0].optional), (&vec![1], &vec![0]));
    assert_eq!(flows(&plan)[0].promise, "no promise, as the channel is optional");
    let error = "line 9: error: a1.sources.r1.selector.optional: c2 is not one of the source's channels";
    expect(&["a1.sources.r1.selector.optional = c2"], &[error]);
}

/// Changes to keys of the source r1.
fn of_source(changes: &str) -> String {
    changes.split("; ").map(|change| format!("a1.sources.r1.{change}")).collect::<Vec<_>>().join("; ")
}

#[test]
fn multiplexing_adds_optional_channels_to_the_mapped_or_default_ones() {
    let keys = "selector.type = org.apache.flume.channel.MultiplexingChannelSelector; selector.default = c1; \
        selector.mapping.a.b = c1; selector.optional.a.b = c1  c2; selector.optional.x = c2";
    let source = expect(&[SECOND_CHANNEL, &of_source(keys)], &[]).unwrap().sources.remove(0);
    let both = Route { required: vec![0], optional: vec![1] };
    let (routes, default) =
        (["a.b", "x"].map(|value| (value.into(), both.clone())).into(), Route { required: vec![0], optional: vec![] });
    assert_eq!(source.selector, Selector::Multiplexing { header: "flume.selector.header".into(), routes, default });
    assert_eq!((source.required, source.optional), (both.required, both.optional));
}

#[test]
fn slips_in_interceptors_and_selectors_are_explained() {
    for (changes, found) in [
        ("interceptors = i", "error: a1.sources.r1.interceptors.i: is listed, but has no keys"),
        ("interceptors = i,j", "error: a1.sources.r1.interceptors: must be names parted by blanks"),
        (
            "interceptors.i.type = colums; interceptors = i",
            "error: a1.sources.r1.interceptors.i.type: colums is no type",
        ),
        (
            "interceptors.i.onError = skip; interceptors = i; interceptors.i.type = json",
            "error: a1.sources.r1.interceptors.i.onError: must be deadletter, drop or pass",
        ),
        (
            "interceptors.j.type = json; interceptors = i; interceptors.i.type = json",
            "warning: a1.sources.r1.interceptors.j.type: is ignored, as j is not among the source's interceptors",
        ),
        (
            "selector.mapping.a = c1",
            "warning: a1.sources.r1.selector.mapping.a: is ignored, as the replicating selector has no such key; set selector.type",
        ),
        (
            "selector.default = c9; selector.type = multiplexing",
            "error: a1.sources.r1.selector.default: c9 is not one of the source's channels",
        ),
        (
            "selector.policy = fair; selector.type = LOAD_BALANCING",
            "error: a1.sources.r1.selector.policy: must be round_robin or random",
        ),
    ] {
        expect(&[&of_source(changes)], &[&format!("line 9: {found}")]);
    }
}

#[test]
fn a_promise_names_what_may_repeat() {
    let promise = |changes: &[&str]| flows(&changed(changes).plan.unwrap()).remove(0).promise;
    let delivered = promise(&[AVRO_SOURCE, HDFS_SINK, &of_source("acknowledge = delivered")]);
    assert!(delivered.ends_with("from any other, each acknowledged event at least once"), "{delivered}");
    let failover = "a1.sinkgroups.g.processor.type = failover";
    assert!(promise(&[TAILDIR, AVRO_SINK, GROUP, failover]).contains("batches in doubt may repeat"));

    let stamped = of_source(
        "interceptors = i; interceptors.i.type = timestamp; selector.type = multiplexing; selector.default = c1",
    );
    assert_eq!(promise(&[TAILDIR, HDFS_SINK, &stamped]), "each event exactly once");
    let by_time = promise(&[TAILDIR, HDFS_SINK, &stamped, &of_source("selector.header = timestamp")]);
    assert!(by_time.ends_with("may repeat, as i may treat them differently"), "{by_time}");
}

#[test]
fn failover_puts_the_highest_priority_first() {
    let failover = "a1.sinkgroups.g.processor.type = failover; a1.sinkgroups.g.processor.maxpenalty = 700";
    let plan = expect(&[GROUP, failover, "a1.sinkgroups.g.processor.priority.k3 = 5"], &[]).unwrap();
    let group = &plan.groups[0];
    assert_eq!((group.processor, &*group.sinks), (Processor::Failover, &[2, 0, 1][..]));
    assert_eq!(group.longest_rest, Duration::from_millis(700));

    let priorities = ["k1", "k2", "k4"].map(|sink| format!("a1.sinkgroups.g.processor.priority.{sink} = 1")).join("; ");
    let warnings = [
        "line 18: warning: a1.sinkgroups.g.processor.priority.k2: is the same as k1's",
        "line 19: warning: a1.sinkgroups.g.processor.priority.k4: is ignored, as k4 is not in the group",
    ];
    assert_eq!(expect(&[GROUP, failover, &priorities], &warnings).unwrap().groups[0].sinks, [0, 1, 2]);
}

#[test]
fn load_balance_rests_longer_with_backoff() {
    let balance = "a1.sinkgroups.g.processor.type = LOAD_BALANCE; a1.sinkgroups.g.processor.selector = Random";
    let rest = |change| expect(&[GROUP, balance, change], &[]).unwrap().groups[0].longest_rest.as_secs();
    assert_eq!(rest("a1.sinkgroups.g.processor.backoff = false"), 5);
    assert_eq!(rest("a1.sinkgroups.g.processor.backoff = true; a1.sinkgroups.g.processor.selector.maxTimeOut = 0"), 30);
    let error = "line 14: error: a1.sinkgroups.g.sinks: load_balance needs two sinks";
    expect(&[GROUP, balance, "a1.sinkgroups.g.sinks = k1"], &[error]);
}

#[test]
fn a_group_without_a_processor_runs_one_sink_and_refuses_several() {
    assert!(expect(&[GROUP, "a1.sinkgroups.g.sinks = k1"], &[]).unwrap().groups.is_empty());
    expect(&[GROUP], &["line 14: error: a1.sinkgroups.g.processor.type: must be set for several sinks"]);
}

#[test]
fn a_sink_belongs_to_its_first_group() {
    let groups = "a1.sinkgroups = g h; a1.sinkgroups.g.sinks = k1; a1.sinkgroups.h.sinks = k1 k2 k3; \
        a1.sinkgroups.h.processor.type = failover";
    let plan = expect(&[GROUP, groups], &["line 15: warning: a1.sinkgroups.h.sinks: k1 is in group g already"]);
    assert_eq!(plan.unwrap().groups[0].sinks, [1, 2]);
}

#[test]
fn a_promise_follows_from_source_channel_and_sink() {
    let (file, logger) = ("a1.channels.c1.type = file", "a1.sinks.k1.type = logger");
    for (changes, promise) in [
        (&[TAILDIR, HDFS_SINK][..], "each event exactly once"),
        (&[TAILDIR, AVRO_SINK], "each event exactly once to a flumen agent, at least once to any other"),
        (&[TAILDIR, logger], "each event at least once"),
        (&[TAILDIR], "events are discarded"),
        (&[logger], "a crash loses what the channel holds"),
        (
            &[AVRO_SOURCE, file, HDFS_SINK],
            "from a flumen agent, each event exactly once; from any other, each acknowledged event at least once",
        ),
        (&["-a1.sinks"], "nothing is delivered, as the channel has no sink"),
    ] {
        let Loaded { plan, diagnostics } = changed(changes);
        assert_eq!(flows(&plan.unwrap_or_else(|| panic!("{diagnostics:?}")))[0].promise, promise);
    }
}

#[test]
fn secrets_and_control_characters_are_not_shown() {
    let changes = [AVRO_SINK, r"a1.sinks.k1.truststore-pasword = hunter2; hunter2; a1.sinks.k1.\u001b[2J\n = 1"];
    let shown: Vec<_> = changed(&changes).diagnostics.iter().map(ToString::to_string).collect();
    assert_eq!(shown.len(), 3);
    assert!(shown.iter().all(|line| !line.contains("hunter2") && !line.contains(char::is_control)), "{shown:#?}");
}

#[test]
fn a_damaged_file_gives_a_plan_or_an_error_and_never_panics() {
    let catalog = flumen_components::catalog();
    let whole = format!("{FLOW}{GROUP}\na1.sinkgroups.g.processor.type = ${{p}}\np = failover").replace("; ", "\n");
    let pieces: [&[u8]; 12] = [b"\\", b"\\u", b"${", b"}", b".", b"\n", b"\r", b" ", b"#", b"\xff", b"\xc3\xa9", b""];
    for seed in 0..1000 {
        let (mut random, mut text) = (fastrand::Rng::with_seed(seed), whole.clone().into_bytes());
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..text.len() - 3);
            text.splice(at..at + random.usize(..3), pieces[random.usize(..pieces.len())].to_vec());
        }
        let Loaded { plan, diagnostics } = load(&text, "a1", &catalog, &Default::default());
        assert_eq!(plan.is_none(), diagnostics.iter().any(|found| found.is_error()), "seed {seed}");
    }
}
