//! All seven sources in one agent.

use super::*;
use flumen_testkit::{free_ports, wait_until};
use std::net::UdpSocket;

const CLIENT: &str = "clientIPHeader = ip; clientHostnameHeader = name";
const CUSTOM: &str = r"format.regex = <(\\d+)>(v\\d)?\\[(.*?)\\] (\\S+): (.*); format.search = _; format.replace = -; format.dateFormat = yyyy-MM-dd HH:mm";

/// Those that Flume cannot parse come first, since they would inherit headers from the others.
fn messages(today: &str) -> Vec<String> {
    let fixed = [
        "no priority",
        "<>empty",
        "<1234>long",
        "<13>short",
        "<34>1 2003-10-11T22:14:15Z my.host su - ID47 [a b=\"c\"] \u{4e2d}\u{6587} text",
        "<165>1 2003-08-24T05:14:15-07:00 192.0.2.1  two blanks ",
        "<0>1 2003-08-24T05:14:15+05:30 host ",
    ];
    fixed.map(String::from).into_iter().chain([format!("<191>1 {today} 12:34:56 a_b@c-d tag[1]: text")]).collect()
}

struct Outcome {
    events: BTreeMap<&'static str, Vec<Event>>,
    replies: Vec<Vec<u8>>,
    agent: Agent,
}

fn run(agent: impl Fn(&Flows) -> AgentOptions, today: &str, sender: &UdpSocket) -> Outcome {
    let first = free_ports(13);
    let port = |at: u16| first + at;
    let netcat = |at, more| format!("type = netcat; bind = 127.0.0.1; port = {}; {more}", port(at));
    let syslog = |kind, at, more| format!("type = {kind}; host = 127.0.0.1; port = {}; {more}", port(at));
    let multiport = |at, more| format!("type = multiport_syslogtcp; host = 127.0.0.1; ports = {}; {more}", port(at));
    let stress = "type = org.apache.flume.source.StressSource; size = 3; batchSize = 4";
    let sources = [
        ("netcat", 4, netcat(0, "max-line-length = 6")),
        ("silent", 1, netcat(1, "ack-every-event = false; encoding = GBK")),
        ("wide", 1, netcat(2, "encoding = UTF-16LE")),
        ("netcatudp", 3, format!("type = netcatudp; bind = 127.0.0.1; port = {}; remoteAddress = from", port(3))),
        ("tcp", 13, syslog("syslogtcp", 4, CLIENT)),
        ("kept", 8, syslog("syslogtcp", 5, "keepFields = Priority,version timestamp hostname")),
        ("all", 8, syslog("syslogtcp", 6, "keepFields = true")),
        ("custom", 3, syslog("syslogtcp", 7, CUSTOM)),
        ("udp", 8, syslog("syslogudp", 8, CLIENT)),
        ("multi", 11, multiport(9, &*format!("portHeader = port; {CLIENT}"))),
        ("multikept", 8, multiport(10, "keepFields = version hostname")),
        ("long", 2, syslog("syslogtcp", 11, "eventSize = 40")),
        ("exec", 5, r"type = exec; command = printf a\\nb\\r\\nc\\r\\r'd|*'".into()),
        (
            "shell",
            2,
            "type = exec; shell = /bin/sh -c; command = echo 'a  b' $WORD | tr a x && echo >&2 e && echo y".into(),
        ),
        ("total", 10, format!("{stress}; maxTotalEvents = 10")),
        ("successful", 12, format!("{stress}; maxSuccessfulEvents = 10; maxEventsPerSecond = 50")),
    ];
    let flows = Flows::new(&Vec::from_iter(sources.iter().map(|(name, _, keys)| (*name, keys.clone()))));
    let options = agent(&flows).env("WORD", "w").arg("-Duser.timezone=Asia/Shanghai").arg("-Dfile.encoding=UTF-8");
    let agent = options.spawn();

    let replies = vec![
        send(port(0), "a\r\n\n12345\n\u{4e2d}\u{4e2d}\u{4e2d}\u{4e2d}\u{4e2d}\n"),
        send(port(0), "123456\n"),
        send(port(1), b"\xd6\xd0\n"),
        send(port(2), b"\x2d\x4e\n\0"),
    ];
    let (messages, lines) = (messages(today), messages(today).join("\n") + "\n");
    let plain = "\n<13>1 - - nil\n<13>1 2003-10-11T22:14:15 h local\n<13>12003-10-11T22:14:15Z\th\ttabs\n";
    send(port(4), format!("{lines}{plain}<13>2 Foo 11 22:14:15 h month\n<13>1 {today} 01:02:03 h x\0y\n"));
    let multi = format!(
        "<13>1 2003-10-11T22:14:15.003217Z - nil\n<13>{today} 01:02:03 su: cr\r\n<13>1 2003-10-11T22:14:15 h x\n"
    );
    send(port(9), format!("{lines}{multi}"));
    [5, 6, 10].into_iter().for_each(|at| drop(send(port(at), &lines)));
    send(port(7), format!("<9>[never] h: a\n<9>v2[2003_10_11 22:14] h: b\n{}\n", messages[4]));
    send(port(11), format!("{}\n", messages[5]));
    for (at, datagrams) in [(3, vec!["a".into(), "b\r\n".into(), String::new()]), (8, messages)] {
        wait_until("the UDP port to open", || is_udp_open(port(at)));
        datagrams.iter().for_each(|text| _ = sender.send_to(text.as_bytes(), ("127.0.0.1", port(at))).unwrap());
    }

    let mut events = BTreeMap::from(sources.map(|(name, count, _)| (name, flows.wait_for(name, count))));
    for event in events.get_mut("multi").unwrap() {
        assert_eq!(event.headers.remove("port"), Some(port(9).to_string()));
    }
    Outcome { events, replies, agent }
}

fn is_udp_open(port: u16) -> bool {
    let table = |name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    (table("udp") + &table("udp6")).contains(&format!("0100007F:{port:04X} "))
}

#[test]
fn bodies_headers_replies_and_counters_match() {
    let today = jiff::Timestamp::now().strftime("%b %e").to_string();
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut theirs = run(|flows| Agent::flume(&flows.config), &today, &sender);
    let ours = run(Flows::flumen, &today, &sender);

    // Flume takes the rest of a long message for a new one.
    let long = theirs.events.get_mut("long").unwrap();
    assert_eq!(long[1].headers["flume.syslog.status"], "Invalid");
    long[1].headers = long[0].headers.clone();
    for (name, events) in &theirs.events {
        for (at, event) in events.iter().enumerate() {
            assert_eq!(&ours.events[name][at], event, "event {at} of {name}");
        }
        assert_eq!(ours.events[name].len(), events.len(), "{name}");
    }
    assert_eq!(ours.replies, theirs.replies);
    assert_eq!(ours.replies[0], b"OK\nOK\nOK\nOK\n");

    // Flume would serve its counters on every interface, but it logs them too as it stops.
    theirs.agent.terminate();
    let (log, metrics) = (theirs.agent.log(), ours.agent.metrics());
    for name in ["tcp", "udp", "multi", "exec"] {
        for (key, logged) in [
            ("EventReceivedCount", "events.received"),
            ("EventAcceptedCount", "events.accepted"),
            ("AppendBatchAcceptedCount", "append-batch.accepted"),
            ("EventReadFail", "event.read.fail"),
            ("ChannelWriteFail", "channel.write.fail"),
        ] {
            let line =
                format!("SOURCE, name: {name}. src.{logged} == {}\n", metrics.get(&format!("SOURCE.{name}"), key));
            assert!(log.contains(&line), "Flume did not log {line}");
        }
    }
}
