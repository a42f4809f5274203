//! What Flume's listeners lose, and these do not.

use super::*;
use flumen_testkit::{free_port, wait_until};
use std::io::ErrorKind;
use std::net::UdpSocket;
use std::process::{Command, Stdio};
use std::time::Duration;

fn listener(kind: &str, port: u16) -> String {
    let host = if kind.starts_with("netcat") { "bind" } else { "host" };
    format!("type = {kind}; {host} = 127.0.0.1; port = {port}")
}

/// An agent for [`Flows::sending_to`].
pub fn next_tier(port: u16) -> (Flows, Agent) {
    let flows = Flows::new(&[("r", format!("type = avro; bind = 127.0.0.1; port = {port}"))]);
    let agent = flows.flumen().start();
    (flows, agent)
}

#[test]
fn logger_is_understood_in_each_of_its_modes_and_tcp_and_udp_share_a_port() {
    let port = free_port();
    let flows = Flows::new(&[("tcp", listener("syslogtcp", port)), ("udp", listener("syslogudp", port))]);
    let _agent = flows.flumen().start();
    for (at, mode) in ["--rfc3164", "--rfc5424", "--octet-count"].into_iter().enumerate() {
        for transport in ["tcp", "udp"].into_iter().filter(|&it| it == "tcp" || mode != "--octet-count") {
            let mut logger = Command::new("logger");
            logger.args([
                "-n",
                "127.0.0.1",
                "-P",
                &port.to_string(),
                "-p",
                "local3.err",
                mode,
                &format!("--{transport}"),
            ]);
            let before = jiff::Timestamp::now().as_millisecond();
            assert!(logger.arg("hello").status().unwrap().success());
            let Event { headers, body } = &flows.wait_for(transport, at + 1)[at];
            assert!(body.ends_with(" hello") && headers.contains_key("host"), "{headers:?} {body}");
            assert_eq!([&headers["Facility"], &headers["Severity"]], ["19", "3"]);
            let times = before - 2000..=jiff::Timestamp::now().as_millisecond();
            assert!(times.contains(&headers["timestamp"].parse().unwrap()), "{headers:?}");
        }
    }
}

#[test]
fn tls_is_served_and_a_sender_in_clear_is_turned_away() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let openssl = |words: &str| {
        let mut command = Command::new("openssl");
        command.args(words.split(' ')).current_dir(&dir).stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    for words in [
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key -out cert",
        "pkcs12 -export -inkey key -in cert -passout pass:secret -out store",
    ] {
        assert!(openssl(words).status().unwrap().success());
    }
    let store =
        format!("keystore = {}/store; keystore-password = secret; keystore-type = PKCS12", dir.path().display());
    let keys = format!("type = multiport_syslogtcp; host = 127.0.0.1; ports = {port}; ssl = true; {store}");
    let flows = Flows::new(&[("r", keys)]);
    let agent = flows.flumen().start();
    send(port, "<13>1 - h in clear\n");
    agent.wait_for_metric("SOURCE.r", "EventReadFail", 1);

    let numbers = Vec::from_iter((0..5000).map(|number| number.to_string()));
    let text: String = numbers.iter().map(|number| format!("{} <13>1 - h {number}", 10 + number.len())).collect();
    let client = format!("s_client -quiet -connect 127.0.0.1:{port} -CAfile cert -verify_return_error");
    let mut client = openssl(&client).stdin(Stdio::piped()).spawn().unwrap();
    client.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let events = flows.wait_for("r", numbers.len());
    client.kill().and_then(|()| client.wait()).unwrap();
    assert_eq!(bodies(&events), numbers);
}

#[test]
fn a_datagram_is_read_whole() {
    let ports = [free_port(), free_port()];
    let netcat = listener("netcatudp", ports[1]) + "; remoteAddress = from";
    let flows = Flows::new(&[("syslog", listener("syslogudp", ports[0])), ("netcat", netcat)]);
    let (_agent, long) = (flows.flumen().start(), "x".repeat(65_000));
    let senders = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    for (sender, port, text) in
        [(0, 0, "\n".into()), (0, 0, format!("<13>1 - h {long}\n")), (0, 1, format!("a\n{long}")), (1, 1, "b\n".into())]
    {
        senders[sender].send_to(text.as_bytes(), ("127.0.0.1", ports[port])).unwrap();
    }
    assert!(bodies(&flows.wait_for("syslog", 1)) == [&long]);
    let events = flows.wait_for("netcat", 3);
    assert!(bodies(&events) == ["a", &long, "b"]);
    let from = [0, 0, 1].map(|sender| format!("/{}", senders[sender].local_addr().unwrap()));
    assert_eq!(Vec::from_iter(events.iter().map(|event| &*event.headers["from"])), from);
}

#[test]
fn with_a_full_channel_a_tcp_sender_waits_and_a_stop_delivers_all_that_it_wrote() {
    let (port, next) = (free_port(), free_port());
    let flows = Flows::new(&[("r", listener("syslogtcp", port))]).sending_to("r", next);
    let mut agent = flows.flumen().start();
    let (mut stream, mut written) = (connect(port), 0);
    // Longer than the channel's keep-alive.
    stream.set_write_timeout(Some(Duration::from_millis(1500))).unwrap();
    let line = |number: usize| format!("<13>1 - h {number:0989}\n");
    let error = loop {
        match stream.write(&line(written / 1000).as_bytes()[written % 1000..]) {
            Ok(count) => written += count,
            Err(error) => break error,
        }
        assert!(written < 100 << 20, "the sender is never made to wait");
    };
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    drop(stream);

    agent.freeze();
    let (out, _next) = next_tier(next);
    agent.signal(flumen_testkit::Signal::TERM);
    agent.thaw();
    assert!(agent.wait_for_exit().success());
    let events = out.wait_for("r", written / 1000);
    assert!((0..written / 1000).all(|number| events[number].body.parse() == Ok(number)));
}

#[test]
fn each_datagram_is_delivered_or_counted() {
    const EACH: u64 = 25_000;
    let (port, next) = (free_port(), free_port());
    let flows = Flows::new(&[("r", listener("netcatudp", port))]).sending_to("r", next);
    let (mut agent, sender) = (flows.flumen().start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let flood = || (0..EACH).for_each(|_| _ = sender.send_to(&[b'x'; 1000], ("127.0.0.1", port)).unwrap());
    let count = |agent: &Agent, key| agent.metrics().get("SOURCE.r", key);
    agent.freeze();
    flood();
    agent.thaw();
    agent.wait_for_metric("SOURCE.r", "KernelDroppedCount", 1);
    let mut sent = EACH;
    wait_until("the queue to overflow", || {
        flood();
        sent += EACH;
        count(&agent, "ChannelWriteFail") > 0
    });
    assert!(agent.log().contains("the kernel dropped datagrams") && agent.usage().peak_rss < 150 << 20);

    let (out, _next) = next_tier(next);
    let keys = ["EventAcceptedCount", "ChannelWriteFail", "KernelDroppedCount"];
    wait_until("the counts to add up", || keys.iter().map(|key| count(&agent, key)).sum::<u64>() == sent);
    out.wait_for("r", count(&agent, keys[0]) as usize);
}

#[test]
fn memory_is_bounded_when_many_senders_never_end_their_lines() {
    const EACH: usize = 450;
    let ports = [free_port(), free_port()];
    let flows = Flows::new(&[("netcat", listener("netcat", ports[0])), ("r", listener("syslogtcp", ports[1]))]);
    let flows = flows.sending_to("r", free_port());
    let (agent, text) = (flows.flumen().start(), vec![b'x'; 256 << 10]);
    let before = agent.usage().peak_rss;
    let flood = |port| {
        let mut stream = connect(port);
        stream.set_nonblocking(true).unwrap();
        assert!(stream.write(&text).unwrap() > 10_000);
        stream
    };
    let _open = Vec::from_iter((0..EACH).flat_map(|_| [flood(ports[1]), flood(ports[0])]));
    agent.wait_for_metric("SOURCE.netcat", "EventReadFail", EACH as u64);
    agent.wait_for_metric("SOURCE.r", "OpenConnectionCount", EACH as u64);
    let grown = agent.usage().peak_rss - before;
    assert!(grown < 60 << 20, "grew by {grown} bytes");
    let replies = send(ports[0], format!("a\n{}\nlast", "x".repeat(1 << 20)));
    assert_eq!(replies, b"OK\nFAILED: Event exceeds the maximum length (512 chars, including newline)\nOK\n");
    assert_eq!(bodies(&flows.wait_for("netcat", 2)), ["a", "last"]);
}

#[test]
fn a_line_that_was_answered_survives_a_kill_in_a_file_channel() {
    let (port, next) = (free_port(), free_port());
    let mut flows = Flows::new(&[("c1", listener("netcat", port))]).sending_to("c1", next);
    flows.config = flows.config.file_channel(flows.dir.path());
    let mut agent = flows.flumen().start();
    assert_eq!(send(port, "a\nb\n"), b"OK\nOK\n");
    agent.restart();
    let (out, _next) = next_tier(next);
    assert_eq!(bodies(&out.wait_for("r", 2)), ["a", "b"]);
}

#[test]
fn with_acknowledge_delivered_the_reply_waits_for_the_sink() {
    let (port, next) = (free_port(), free_port());
    let flows = Flows::new(&[("r", listener("netcat", port) + "; acknowledge = delivered")]).sending_to("r", next);
    let (agent, mut reply) = (flows.flumen().start(), [0; 3]);
    let mut stream = connect(port);
    stream.write_all(b"a\n").unwrap();
    agent.wait_for_metric("SOURCE.r", "EventAcceptedCount", 1);
    stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert_eq!(stream.read(&mut reply).unwrap_err().kind(), ErrorKind::WouldBlock);
    let _next = next_tier(next);
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.read_exact(&mut reply)).unwrap();
    assert_eq!(&reply, b"OK\n");
}

#[test]
fn each_of_several_ports_has_its_header_and_character_set() {
    let [one, other] = [free_port(), free_port()];
    let keys = format!("ports = {one} {other}; portHeader = port; charset.port.{other} = GBK");
    let flows = Flows::new(&[("r", format!("type = multiport_syslogtcp; host = 127.0.0.1; {keys}"))]);
    let _agent = flows.flumen().start();
    send(one, "<13>1 - \u{4e2d} a\n");
    send(other, b"<13>1 - \xd6\xd0 b\n");
    for (event, port) in flows.wait_for("r", 2).iter().zip([one, other]) {
        assert_eq!([&event.headers["host"], &event.headers["port"]], ["\u{4e2d}", &port.to_string()]);
    }
}
