//! Java Flume 1.11 at the other end.

use crate::*;
use flumen_testkit::{free_port, server};

/// One Java agent sends through two flumen agents and back to itself, where it writes each event with its headers.
fn round_trip(compression: &str) {
    let dir = tempfile::tempdir().unwrap();
    let (out, [first, second, back]) = (dir.path().join("out"), [(); 3].map(|()| free_port()));
    let text = Lines::new(Format::Access, 0).take(3000);
    std::fs::write(dir.path().join("app.log"), &text).unwrap();
    std::fs::create_dir(&out).unwrap();

    let second = (flumen(&flow(&avro_source(second, "none"), &avro_sink(back, compression))), second);
    let mut first = (flumen(&flow(&avro_source(first, compression), &avro_sink(second.1, compression))), first);
    let way_back = format!(
        "a1.sources.r2.type = avro
         a1.sources.r2.bind = 127.0.0.1
         a1.sources.r2.port = {back}
         a1.sources.r2.compression-type = {compression}
         a1.sources.r2.channels = c2
         a1.channels.c2.type = memory
         a1.channels.c2.capacity = 10000
         a1.sinks.k2.type = file_roll
         a1.sinks.k2.sink.directory = {}
         a1.sinks.k2.sink.rollInterval = 0
         a1.sinks.k2.sink.serializer = header_and_text
         a1.sinks.k2.channel = c2",
        out.display()
    );
    let config = Config::new(&format!("{}{way_back}", flow(&taildir(dir.path()), &avro_sink(first.1, compression))))
        .set("a1.sources", "r1 r2")
        .set("a1.channels", "c1 c2")
        .set("a1.sinks", "k1 k2")
        .set("a1.sources.r1.byteOffsetHeader", true)
        .set("a1.sources.r1.headers.f1.site", r"Z\u00fcrich");
    let _java = Agent::flume(&config).arg("-Dfile.encoding=UTF-8").start();

    let output = || files_under(&out).iter().flat_map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>();
    wait_until("every line", || output().iter().filter(|&&byte| byte == b'\n').count() >= 3000);
    let (output, text) = (String::from_utf8(output()).unwrap(), String::from_utf8(text).unwrap());
    assert_eq!(output.lines().count(), 3000);
    for (number, (event, line)) in output.lines().zip(text.lines()).enumerate() {
        let (headers, body) = event[1..].split_once("} ").unwrap();
        let mut headers: Vec<_> = headers.split(", ").collect();
        headers.sort();
        let offset = format!("byteoffset={}", number * Format::Access.line_bytes());
        assert_eq!((headers, body), (vec![&*offset, "site=Zürich"], line));
    }
    assert!(first.0.terminate().success());
}

#[test]
fn events_and_headers_pass_both_ways() {
    round_trip("none");
}

#[test]
fn events_and_headers_pass_both_ways_with_deflate() {
    round_trip("deflate");
}

#[test]
fn a_java_source_with_a_full_channel_gets_each_line_once() {
    let dir = tempfile::tempdir().unwrap();
    let (out, port, mut lines) = (dir.path().join("out"), free_port(), Lines::new(Format::Access, 0));
    lines.append_to(dir.path().join("app.log"), 1000);
    let config = flow(&avro_source(port, "none"), &file_roll(&out))
        .set("a1.channels.c1.capacity", 600)
        .set("a1.channels.c1.transactionCapacity", 100)
        .set("a1.channels.c1.keep-alive", 0);
    let java = Agent::flume(&config).start();
    let _sender = flumen(&flow(&taildir(dir.path()), &avro_sink(port, "none")));
    wait_for_lines(&out, &lines);
    report(&out, &lines).assert_exact();
    assert!(java.log().contains("Unable to process event batch"), "the channel was never full");
}

#[test]
fn the_avro_client_command_delivers_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let (out, port, mut lines) = (dir.path().join("out"), free_port(), Lines::new(Format::Access, 0));
    lines.append_to(dir.path().join("app.log"), 200);
    let _receiver = flumen(&flow(&avro_source(port, "none"), &file_roll(&out)));
    let mut client = server();
    client.args(["flume-ng", "avro-client", "-H", "127.0.0.1", "-p", &port.to_string(), "-F"]);
    let result = client.arg(dir.path().join("app.log")).output().unwrap();
    assert!(result.status.success(), "{result:?}");
    wait_for_lines(&out, &lines);
    report(&out, &lines).assert_exact();
}
