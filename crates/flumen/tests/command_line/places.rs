//! Several files, URIs and the backup.

use crate::{Folder, counting, log_until};
use flumen_keystore::Store;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

const TO_NULL: &str = "a1.sinks.k1.type = null\n";

/// Serves each connection on a loopback port, until the tests end.
fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream))));
    port
}

/// `/private` wants the user `ops` with the password `hunter2`, and `/to/X` redirects to X.
fn respond(mut stream: impl Read + Write) -> io::Result<()> {
    let head: Vec<_> =
        BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    let has_login = head.iter().any(|line| line.ends_with(": Basic b3BzOmh1bnRlcjI="));
    let (status, body) = match (path, path.strip_prefix("/to/")) {
        (_, Some(location)) => (format!("302 Found\r\nLocation: {location}"), String::new()),
        ("/private", _) if !has_login => ("401 Unauthorized".into(), String::new()),
        ("/private" | "/public", _) => ("200 OK".into(), counting(0).to_string()),
        ("/cut", _) => return write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n{}", counting(0)),
        ("/loop", _) => ("302 Found\r\nLocation: loop".into(), String::new()),
        ("/huge", _) => ("200 OK".into(), "#".repeat(5 << 20)),
        _ => ("404 Not Found".into(), String::new()),
    };
    stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    stream.flush()
}

#[test]
fn a_later_file_replaces_keys_and_each_problem_names_its_own_file() {
    let base = counting(0).set("a1.channels.c1.colour", "red").set("a1.sinks.k1.type", "${SINK}");
    let site = "\u{feff}# this site\r\nSINK = null\r\na1.sources.r1.totalEvents = 1\r\na1.sinks.k1.size = 1";
    let folder = Folder::with(&[("base.conf", &base), ("empty.conf", ""), ("site.conf", site)]);
    let output = folder.expect("check -f base.conf -f empty.conf -f site.conf", 0, "k1 (null)");
    assert!(output.starts_with("base.conf:9: warning: a1.channels.c1.colour"), "{output}");
    assert!(
        output.contains("\nsite.conf:4: warning: a1.sinks.k1.size") && output.ends_with("2 warnings\n"),
        "{output}"
    );
}

#[test]
fn uris_name_files_and_put_the_other_files_aside() {
    let folder = Folder::with(&[("my base.conf", &counting(0)), ("conf/site.conf", TO_NULL)]);
    let base = folder.path("my%20base.conf").display().to_string();
    for prefix in ["file:", "file://", "FILE://localhost"] {
        folder.expect(&format!("check --strict -c conf -u {prefix}{base} -u classpath:///site.conf"), 0, "k1 (null)");
    }
    let output = folder.expect(&format!("check -u file:{base} -f conf/site.conf"), 0, "k1 (logger)");
    assert!(output.contains("warning: --conf-file: is ignored beside --conf-uri"), "{output}");
    folder.expect("check -u flume.conf", 1, "must begin with file:");
    folder.expect("check -u file://conf/site.conf", 1, "names no host");
    folder.expect("check -u classpath:site.conf", 1, "neither in the -c folder");
}

#[test]
fn a_url_is_fetched_with_its_login_which_no_other_server_gets() {
    let [first, second] = [listen(respond), listen(respond)].map(|port| format!("http://127.0.0.1:{port}"));
    let folder = Folder::with(&[("site.conf", TO_NULL)]);
    let login = "-user ops -pwd hunter2";
    let agent = format!("agent -n a1 -u {first}/private -u file:site.conf {login}");
    log_until(&mut folder.command(&agent), "agent a1 started");
    for (path, code, text) in [
        ("/to//private", 0, "k1 (logger)"),
        (&format!("/to/{second}/public"), 0, "k1 (logger)"),
        (&format!("/to/{second}/private"), 1, "wants another -user or -pwd"),
        ("/gone?token=hunter2", 1, "/gone: the server answered 404 Not Found"),
        ("/cut", 1, "cannot read"),
        ("/loop", 1, "redirects without end"),
        ("/huge", 1, "at most 4 MiB"),
    ] {
        let output = folder.expect(&format!("check --resolve -u {first}{path} {login}"), code, text);
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn check_fetches_nothing_unasked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    Folder::with(&[]).expect(&format!("check -u http://{}/a", listener.local_addr().unwrap()), 1, "--resolve");
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn https_needs_a_trusted_server_of_that_name() {
    let folder = Folder::with(&[]);
    let keytool = "-genkeypair -keyalg EC -dname CN=config -ext SAN=ip:127.0.0.1 -keystore own.p12 -storepass secret";
    assert!(folder.command_of("keytool", keytool).output().unwrap().status.success());
    let identity = Store::read(&folder.path("own.p12"), Some("secret")).unwrap().identities(None).unwrap().remove(0);
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(identity.chain, identity.key);
    let tls = Arc::new(tls.unwrap());
    let port =
        listen(move |it| respond(rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), it)));

    let trust = "-Djavax.net.ssl.trustStore=own.p12 -Djavax.net.ssl.trustStorePassword=secret";
    folder.expect(&format!("check --resolve -u https://127.0.0.1:{port}/public {trust}"), 0, "k1 (logger)");
    folder.expect(&format!("check --resolve -u https://127.0.0.1:{port}/public"), 1, "TLS failed");
    folder.expect(&format!("check --resolve -u https://localhost:{port}/public {trust}"), 1, "TLS failed");
    let downgrade = format!("https://127.0.0.1:{port}/to/http://127.0.0.1:{}/public", listen(respond));
    folder.expect(&format!("check --resolve -u {downgrade} {trust}"), 1, "less secure");
}

#[test]
fn the_backup_has_the_last_good_configuration_and_no_value_of_a_variable() {
    let folder = Folder::with(&[("a.conf", &counting(1)), ("b.conf", "a1.sinks.k1.maxBytesToLog = ${sys:bytes}")]);
    let agent = "agent -n a1 -f a.conf -f b.conf -b backup -Dbytes=1234";
    log_until(&mut folder.command(agent), "agent a1 started");
    let backup = folder.path("backup/.a1.properties");
    assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(std::fs::read_to_string(backup).unwrap().contains("= ${sys:bytes}\n"));

    folder.write("b.conf", "a1.sinks.k1.type = wrong");
    folder.expect(agent, 1, "b.conf:1: error");
    std::fs::remove_file(folder.path("b.conf")).unwrap();
    assert!(log_until(&mut folder.command(agent), "Event: ").contains("using the backup"));
}
