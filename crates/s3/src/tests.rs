//! The client against a stand-in on a loopback port, with a clock that the test sets.

use super::*;
use async_trait::async_trait;
use flumen_core::Env;
use flumen_core::component::Launch;
use flumen_core::env::Machine;
use flumen_core::stats::{Role, Stats};
use parking_lot::Mutex;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicI64, Ordering};

const NO_UPLOADS: &str = "<ListMultipartUploadsResult/>";

/// Minutes since 1970.
#[derive(Default)]
struct Clock(AtomicI64);

#[async_trait]
impl Machine for Clock {
    fn now_ms(&self) -> i64 {
        self.0.load(Ordering::Relaxed) * 60_000
    }

    fn random(&self) -> u64 {
        0
    }

    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}

/// The stand-in is both the store and a container's service. `answer` gets the head of a request, and gives the status
/// with any headers, and the body.
fn store(
    clock: &Arc<Clock>,
    mut answer: impl FnMut(&str) -> (&'static str, String) + Send + 'static,
) -> Arc<dyn ObjectStore> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let head: String =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let (status, body) = answer(&head);
            write!(&stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    let variables = [("AWS_CONTAINER_CREDENTIALS_FULL_URI".into(), format!("{url}/role"))].into();
    let launch = Arc::new(Launch { variables, ..Launch::default() });
    let get = |key: &str| match key {
        "endpoint" => Some(url.clone()),
        "aws.credentials.provider" => Some("ContainerCredentialsProvider".into()),
        _ => None,
    };
    let settings = Settings::read("b", &get, &launch).unwrap();
    let (env, stats) = (Env { machine: clock.clone(), ..Env::real() }, Stats::new(Role::Sink, "k1"));
    connect(&Context { env, stats, state_dir: Default::default(), launch }, settings, Duration::from_secs(60))
}

fn role(key: &str, last_hour: u8) -> (&'static str, String) {
    let ends = format!("1970-01-01T{last_hour:02}:00:00Z");
    ("200 OK", format!(r#"{{"AccessKeyId":"{key}","SecretAccessKey":"s","Token":"t","Expiration":"{ends}"}}"#))
}

#[tokio::test]
async fn credentials_are_renewed_before_they_end_and_serve_on_while_their_provider_fails() {
    let (clock, used) = (Arc::<Clock>::default(), Arc::<Mutex<String>>::default());
    let (mut roles, seen) = ([role("a", 1), ("500 Down", String::new()), role("b", 2)].into_iter(), used.clone());
    let store = store(&clock, move |head| match head.split_once("Credential=") {
        Some((_, key)) => {
            seen.lock().push_str(&key[..1]);
            ("200 OK", NO_UPLOADS.into())
        }
        None => roles.next().unwrap_or(("500 Down", String::new())),
    });
    for minute in [0, 54, 56, 56, 57, 110, 119] {
        clock.0.store(minute, Ordering::Relaxed);
        store.check().await.unwrap();
    }
    assert_eq!(*used.lock(), "aaaabbb");
    clock.0.store(121, Ordering::Relaxed);
    assert!(store.check().await.unwrap_err().to_string().contains("cannot log in"));
}

#[tokio::test]
async fn a_server_that_refuses_our_time_gets_its_own() {
    let store = store(&Arc::default(), |head| match head {
        _ if head.starts_with("GET /role") => role("a", 1),
        _ if head.contains("19700102T030000Z") => ("200 OK", NO_UPLOADS.into()),
        _ => (
            "403 Forbidden\r\nDate: Fri, 02 Jan 1970 03:00:00 GMT",
            "<Error><Code>RequestTimeTooSkewed</Code></Error>".into(),
        ),
    });
    store.check().await.unwrap();
}
