//! Chains that lose, repeat, tear or lag.

use crate::{Place, assert_each_once, judged, reported, start};
use flumen_testkit::{Agent, Config, free_port, wait_until};

const INTO_FILES: &str = "--log-dir logs --flat-out --events 5000 --output out";

fn intercepted(config: Config, keys: &[(&str, &str)]) -> Config {
    let config = config.set("a1.sources.r1.interceptors", "i1");
    keys.iter().fold(config, |config, (key, value)| config.set(&format!("a1.sources.r1.interceptors.i1.{key}"), value))
}

fn steer(agent: &Agent, words: &str) {
    let mut command = std::process::Command::new(crate::FLUMEN);
    assert!(
        command.args(words.split(' ')).arg("--state-dir").arg(agent.state_dir()).output().unwrap().status.success()
    );
}

#[test]
fn dropped_events_are_lost() {
    let place = Place::new();
    let filter = [("type", "regex_filter"), ("regex", "00000000[0-9]{2}1[0-4] "), ("excludeEvents", "true")];
    let agent = start(&intercepted(place.tailing(), &filter));
    let report = place.json(&format!("{INTO_FILES} --url {}", agent.url()), 1);
    assert_eq!([reported(&report), judged(&place.read("logs"), &place.read("out"))], [[4750, 250, 0, 0]; 2]);
    assert_eq!(report["chain"]["drained"], true);

    // The run's own files, which are whole, hide nothing.
    let text = place.text(&format!("--check {} --output .", report["ticket"].as_str().unwrap()), 1);
    assert!(text.contains("250 lost") && text.contains("numbers 10 to 14, 110 to 114,"), "{text}");
}

#[test]
fn a_load_that_no_source_reads_has_not_drained() {
    let place = Place::new();
    let agent = start(&place.tailing().set("a1.sources.r1.filegroups.f", place.path("logs/other").display()));
    let text = place.text(&format!("--log-dir logs --flat-out --events 50 --wait 8s --url {}", agent.url()), 3);
    assert!(text.contains("the watched agents took no event"), "{text}");
}

#[test]
fn changed_events_are_torn() {
    let place = Place::new();
    let cut = [("type", "search_replace"), ("searchPattern", "(00000000[0-9]{2}77 ).*"), ("replaceString", "$1")];
    let agent = start(&intercepted(place.tailing(), &cut));
    let report = place.json(&format!("{INTO_FILES} --url {}", agent.url()), 1);
    assert_eq!([reported(&report), judged(&place.read("logs"), &place.read("out"))], [[4950, 50, 0, 50]; 2]);
}

#[test]
fn second_copies_are_repeats_and_no_failure() {
    let place = Place::new();
    let config = place.tailing().file_roll("k2", &place.path("out/again")).set("a1.sinks.k2.channel", "c2");
    let config = config.set("a1.sinks", "k1 k2").set("a1.channels", "c1 c2").set("a1.sources.r1.channels", "c1 c2");
    let agent = start(&config.set("a1.channels.c2.type", "memory"));
    let report = place.json(&format!("{INTO_FILES} --state-dir {}", agent.state_dir().parent().unwrap().display()), 0);
    assert_eq!([reported(&report), judged(&place.read("logs"), &place.read("out"))], [[5000, 0, 5000, 0]; 2]);
}

#[test]
fn a_slow_chain_does_not_hold_the_rate_and_a_stuck_one_does_not_drain() {
    let (place, port) = (Place::new(), free_port());
    let agent = start(&place.listening(port).file_channel(&place.path("queue")).set("a1.channels.c1.capacity", 10_000));
    let watched = format!("--output out --url {}", agent.url());

    steer(&agent, "throttle k1 2MB/s");
    let report = place.json(&format!("--avro 127.0.0.1:{port} --rate 100MB/s --for 1s --in-flight 1MB {watched}"), 3);
    let events = report["sent"]["events"].as_u64().unwrap();
    assert!(report["sent"]["held"] == false && report["chain"]["drained"] == true && events < 500_000, "{report}");
    assert!(report["chain"]["agents"][0]["channels"]["c1"]["most_events"].as_u64() >= Some(500), "{report}");
    assert_eq!(reported(&report), [events, 0, 0, 0]);
    assert_each_once(&place.read("out"), events);

    steer(&agent, "resume k1");
    steer(&agent, "pause k1");
    let text = place.text(&format!("--avro 127.0.0.1:{port} --flat-out --events 300 --wait 2s {watched}"), 1);
    for expected in ["300 lost", "and 300 now", "Drained   no", "may still be on their way", "draining, 300 in"] {
        assert!(text.contains(expected), "{text}");
    }
    steer(&agent, "resume k1");
    let again = text.lines().find_map(|line| line.strip_prefix("Again     flumen load")).unwrap();
    assert_eq!(reported(&place.json(&again.replace("PLACE", "out --wait 3m"), 0)), [300, 0, 0, 0]);
}

#[test]
fn a_receiver_that_never_confirms_is_given_up() {
    let (place, port) = (Place::new(), free_port());
    let agent = start(&place.listening(port));
    steer(&agent, "pause k1");
    let report = place.json(&format!("--avro 127.0.0.1:{port} --flat-out --events 300 --wait 1s --no-agents"), 1);
    assert!(report["sent"]["events"] == 0 && report["sent"]["error"].as_str().unwrap().contains("confirms no more"));
}

#[test]
fn a_chain_drains_amid_other_traffic_that_never_ends() {
    let (place, port) = (Place::new(), free_port());
    let agent = start(&place.listening(port));
    let load = format!("--avro 127.0.0.1:{port} --rate 2000");
    let mut other =
        place.command(&format!("{load} --for 3m --no-agents")).stderr(std::process::Stdio::null()).spawn().unwrap();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 100);
    let output = place.command(&format!("{load} --events 500 --json --output out --url {}", agent.url())).output();
    let is_over = other.try_wait().unwrap().is_some();
    other.kill().and_then(|()| other.wait()).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert!(!is_over && report["chain"]["drained"] == true, "{report}");
    assert_eq!(reported(&report)[..3], [500, 0, 0]);
}

#[test]
fn java_flume_receives_and_its_metrics_show_the_drain() {
    let (place, port) = (Place::new(), free_port());
    let flume = Agent::flume(&place.listening(port).set("a1.channels.c1.capacity", 500)).metrics(true).start();
    wait_until("Flume's metrics", || flume.metrics().find("CHANNEL.c1", "ChannelSize").is_some());
    let words = format!("--avro 127.0.0.1:{port} --flat-out --events 8000 --output out --url {}/metrics", flume.url());
    let report = place.json(&words, 0);
    assert_eq!(reported(&report), [8000, 0, 0, 0]);
    assert!(report["chain"]["drained"] == true && report["chain"]["agents"][0]["channels"]["c1"]["capacity"] == 500);
    assert_each_once(&place.read("out"), 8000);
}
