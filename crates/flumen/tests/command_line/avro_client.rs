//! `flumen avro-client`

use crate::{FLUMEN, Folder, counting, outcome};
use flumen_testkit::{
    Agent, Checker, Config, Format, Lines, Proxy, files_under, free_port, read_folder, server, wait_for,
};
use std::fs::File;
use std::io::Write;
use std::process::Stdio;

/// Writes what arrives at `port` into `out`.
fn receiver(folder: &Folder, port: u16) -> Config {
    (counting(0).without("a1.sources.r1.totalEvents").set("a1.sources.r1.type", "avro"))
        .set("a1.sources.r1.bind", "127.0.0.1")
        .set("a1.sources.r1.port", port)
        .file_roll("k1", &folder.path("out"))
}

/// Once there are so many lines.
fn received(folder: &Folder, count: usize) -> Vec<String> {
    wait_for("the lines", || {
        let text: String =
            files_under(folder.path("out")).iter().map(|it| std::fs::read_to_string(it).unwrap()).collect();
        Some(text.split_terminator('\n').map(String::from).collect::<Vec<_>>()).filter(|lines| lines.len() >= count)
    })
}

#[test]
fn java_flume_gets_the_same_from_its_own_client_and_from_ours() {
    let text = "one\r\ntwo\rthree\n\n  five \n6\n7\n8\n9\n10\n11\nlast";
    let files = [("in.log", text), ("headers", "tier = web\\u002d1 \n"), ("java/a", "a\nb\n"), ("ours/a", "a\nb\n")];
    let (folder, port) = (Folder::with(&files), free_port());
    let config = receiver(&folder, port).set("a1.sinks.k1.sink.serializer", "header_and_text");
    let small = config.set("a1.channels.c1.transactionCapacity", 5).set("a1.sinks.k1.sink.batchSize", 5);
    let _agent = Agent::flume(&small.set("a1.channels.c1.keep-alive", 1)).start();
    let options = |input: &str| format!("avro-client -H 127.0.0.1 -p {port} -R headers {input}");
    for input in ["-F in.log", "--dirname java"] {
        let mut java = server();
        assert_eq!(outcome(java.current_dir(&folder.0).arg("flume-ng").args(options(input).split(' '))).0, 0);
    }
    folder.expect(&options("-filename in.log"), 0, "sent 12 events");
    folder.expect(&options("--dirname ours"), 0, "sent 2 events");

    let lines = received(&folder, 28);
    assert_eq!(lines[..14], lines[14..]);
    assert_eq!(lines[0], "{tier=web-1 } one");
    assert!(folder.path("java/afileSuffix").exists() && folder.path("ours/afileSuffix").exists());
    folder.expect(&options("--dirname java"), 0, "sent 0 events");
}

#[test]
fn standard_input_arrives_once_although_the_connection_is_cut() {
    let (folder, port, mut lines) = (Folder::with(&[]), free_port(), Lines::new(Format::Access, 0));
    lines.append_to(folder.path("in.log"), 20_000);
    let mut agent = Agent::flumen(FLUMEN, &receiver(&folder, port)).start();
    let proxy = Proxy::to(port);
    folder.write("client", &format!("hosts = h1\nhosts.h1 = 127.0.0.1:{}\nbatch-size = 50 \n", proxy.port()));
    let mut client =
        folder.command("avro-client -P client").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, text) = (client.stdin.take().unwrap(), std::fs::read(folder.path("in.log")).unwrap());
    input.write_all(&text[..100_000]).unwrap();
    agent.wait_for_metric("SOURCE.r1", "EventAcceptedCount", 1);
    proxy.cut();
    input.write_all(&text[100_000..]).unwrap();
    drop(input);
    let output = client.wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && log.contains("trying again") && log.contains("sent 20000 events"), "{log}");
    assert!(!log.contains("ignored"), "{log}");

    agent.terminate();
    let mut checker = Checker::new(Format::Access);
    read_folder(folder.path("out"), &mut checker);
    checker.report([&lines]).assert_exact();
}

#[test]
fn a_folder_is_sent_oldest_first_and_a_name_that_was_sent_is_refused() {
    let (folder, port) =
        (Folder::with(&[("in/a", "new"), ("in/b", "old"), ("in/.hidden", "x"), ("in/below/c", "x")]), free_port());
    File::open(folder.path("in/b")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let _agent = Agent::flumen(FLUMEN, &receiver(&folder, port)).start();
    let send = format!("avro-client -H 127.0.0.1 -p {port} --dirname in");
    folder.expect(&send, 0, "sent 2 events");
    folder.write("in/a", "again");
    folder.expect(&send, 1, "in/a was sent before");
    assert_eq!(received(&folder, 2), ["old", "new"]);
}

#[test]
fn the_client_type_chooses_failover_or_thrift() {
    for (source, client) in [("avro", "default_failover\nhosts = dead live"), ("thrift", "thrift\nhosts = live")] {
        let (folder, port) = (Folder::with(&[("in.log", "line")]), free_port());
        let _agent = Agent::flumen(FLUMEN, &receiver(&folder, port).set("a1.sources.r1.type", source)).start();
        let hosts = format!("hosts.dead = 127.0.0.1:{}\nhosts.live = 127.0.0.1:{port}", free_port());
        folder.write("client", &format!("client.type = {client}\n{hosts}"));
        folder.expect("avro-client -P client -F in.log", 0, "sent 1 events");
        assert_eq!(received(&folder, 1), ["line"]);
    }
}

#[test]
fn a_failure_has_an_exit_code_and_leaves_files_unmarked() {
    let folder = Folder::with(&[("in/a", "line")]);
    let nowhere = format!("avro-client -H 127.0.0.1 -p {}", free_port());
    folder.expect(&format!("{nowhere} --dirname in"), 1, "cannot connect to 127.0.0.1");
    assert!(folder.path("in/a").exists());
    folder.expect(&format!("{nowhere} -R gone"), 1, "cannot read gone");
    folder.expect(&format!("{nowhere} -F in/a --dirname in"), 2, "cannot be used with");
    folder.expect("avro-client -H 127.0.0.1", 2, "--port");
}
