use super::*;
use flumen_testkit::wait_until;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// Answers a body such as `503 200` with each of its words in turn, and then always with the last. `drop` hangs up.
/// Keeps each request as `target content-type accept body`.
struct Server {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (mut socket, requests) = (BufReader::new(socket), requests.clone());
                std::thread::spawn(move || while answer(&mut socket, &requests).is_some() {});
            }
        });
        server
    }

    fn sink(&self, keys: &str) -> String {
        format!("type = http; endpoint = http://127.0.0.1:{}/in?token=url-secret; {keys}", self.port)
    }

    fn after(&self, last_body: &str) -> Vec<String> {
        let has_come = |all: &Vec<String>| all.iter().any(|request| request.ends_with(last_body));
        wait_for(last_body, || Some(self.requests.lock().unwrap().clone()).filter(has_come))
    }
}

fn answer(socket: &mut BufReader<TcpStream>, requests: &Mutex<Vec<String>>) -> Option<()> {
    let head = Vec::from_iter(socket.lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let (target, mut body) = (head.first()?.strip_prefix("POST ")?.split(' ').next()?, String::new());
    socket.take(header("Content-Length")?.parse().ok()?).read_to_string(&mut body).ok()?;
    let mut requests = requests.lock().unwrap();
    let earlier = requests.iter().filter(|request| request.splitn(4, ' ').last() == Some(&body)).count();
    requests.push(format!("{target} {} {} {body}", header("Content-Type")?, header("Accept")?));
    let status: u16 = body.split(' ').take(earlier + 1).last()?.parse().ok()?;
    let text = if status == 204 { "" } else { "words" };
    let reply = format!("HTTP/1.1 {status} X\r\nLocation: /moved\r\nContent-Length: {}\r\n\r\n{text}", text.len());
    socket.get_mut().write_all(reply.as_bytes()).ok()
}

fn dead_letters(site: &Site, agent: &Agent) -> String {
    site.run(&["deadletter", "show", "--raw"], |command| command.arg("--state-dir").arg(agent.state_dir()))
}

#[test]
fn the_same_keys_give_flume_s_requests() {
    let keys = "contentTypeHeader = application/json; acceptHeader = text/x; defaultBackoff = false; rollback.200 = false; \
                rollback.4XX = false; rollback.429 = true; rollback.202 = true";
    let [theirs, ours] = [Site::flume, Site::flumen].map(|options| {
        let server = Server::start();
        let lines = "200\n503 500 200\n404\n\n429 200\n202 200\n307 200\n200 é\n";
        let site = Site::new().sending("out", lines, &server.sink(keys));
        let _agent = options(&site).start();
        server.after("200 é")
    });
    assert_eq!(ours, theirs);
    assert_eq!(ours.len(), 12);
}

#[test]
fn by_default_a_success_commits_a_failure_resumes_and_a_bad_body_is_a_dead_letter() {
    let server = Server::start();
    let lines = ["204", "400", "400 200", "", "503 503 201", "drop 200", "413", "404 200", "200 last"];
    let site = Site::new().sending("out", &(lines.join("\n") + "\n"), &server.sink(""));
    let mut agent = site.flumen().start();
    agent.wait_for_metric("SINK.out", "EventDrainSuccessCount", 6);
    let tries = [1, 3, 2, 0, 3, 2, 3, 2, 1];
    let expected = lines.iter().zip(tries).flat_map(|(line, tries)| std::iter::repeat_n(line, tries));
    let expected = expected.map(|line| format!("/in?token=url-secret text/plain text/plain {line}"));
    assert_eq!(server.after("200 last"), Vec::from_iter(expected));
    assert!(agent.terminate().success());
    let letters = dead_letters(&site, &agent);
    assert_eq!(std::collections::BTreeSet::from_iter(letters.lines()), ["", "400", "413"].into(), "{letters}");
    assert!(agent.log().contains("it answers 503") && !agent.log().contains("url-secret"));
}

#[test]
fn an_event_that_is_not_rolled_back_is_kept_unless_it_counts_as_delivered() {
    let server = Server::start();
    let keys = "defaultRollback = false; defaultBackoff = false; incrementMetrics.409 = true";
    let site = Site::new().sending("out", "409\n500\n200\n", &server.sink(keys));
    let mut agent = site.flumen().start();
    agent.wait_for_metric("SINK.out", "EventDrainSuccessCount", 2);
    assert!(agent.terminate().success());
    assert_eq!((dead_letters(&site, &agent), server.after("200").len()), ("500\n".into(), 3));
}

#[test]
fn a_server_that_refuses_every_event_is_reported_and_blocks_nothing() {
    let server = Server::start();
    let site = Site::new().sending("out", &("422\n".repeat(102) + "200\n"), &server.sink(""));
    let agent = site.flumen().start();
    assert_eq!(server.after("200").len(), 3 * 102 + 1);
    wait_until("the report", || agent.log().contains("it refuses every event, with 422"));
}
