//! Kerberos at the start of a connection. Afterwards the frames are the usual ones, since nothing is wrapped.

use crate::input::{self, Frame, Input, Output};
use crate::invalid;
use flumen_core::Env;
use flumen_core::error::printable;
use flumen_core::limits::MAX_SASL_TOKEN_BYTES;
use flumen_core::settings::{Section, Value};
use flumen_kerberos::{Keytab, Login, Principal, SaslClient, SaslServer};
use std::io;

const MECHANISM: &[u8] = b"GSSAPI";

const START: u8 = 1;
const GO_ON: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

/// Reports what `kerberos = true` lacks.
pub fn check(section: &mut Section, required: &[&str], (keytab_key, keytab): (&str, &Option<Keytab>)) {
    for key in required.iter().chain([&keytab_key]).filter(|key| !section.is_set(key)).collect::<Vec<_>>() {
        section.error(key, "is required with kerberos", "");
    }
    if let Some(Err(error)) = keytab.as_ref().map(Keytab::check) {
        section.error(keytab_key, error, "");
    }
}

/// A principal that names a service on a host.
#[derive(Clone, Debug)]
pub struct Service(pub Principal);

impl Value for Service {
    const EXPECTS: &'static str = "a Kerberos principal with a host, as in flume/host@REALM";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let principal = Principal::parse(text, section)?;
        if text.contains('/') { Ok(Self(principal)) } else { Err(String::new()) }
    }
}

async fn send(output: &mut Output, status: u8, token: &[u8]) -> io::Result<()> {
    input::send(output, &[&[status][..], &(token.len() as u32).to_be_bytes(), token].concat()[..]).await
}

async fn receive(input: &mut Input) -> io::Result<(u8, Vec<u8>)> {
    let [status] = input.head(&mut Frame::default()).await?;
    if !(START..=COMPLETE).contains(&status) {
        return Err(invalid("it does not log in, and this end has kerberos = true"));
    }
    let token = super::read_frame(input, MAX_SASL_TOKEN_BYTES).await?.bytes;
    match status {
        BAD | ERROR => Err(invalid(format_args!("it refused the login: {}", printable(&token)))),
        _ => Ok((status, token)),
    }
}

pub async fn log_in(
    env: &Env,
    (login, server): &(Login, Service),
    host: &str,
    input: &mut Input,
    output: &mut Output,
) -> io::Result<()> {
    let (login, name, host) = (login.clone(), server.0.0.clone(), host.to_lowercase());
    let begun = env.blocking(move |_| {
        let mut parts = name.split(['/', '@']);
        let (service, named_host) = (parts.next().unwrap_or_default(), parts.next().filter(|host| *host != "_HOST"));
        SaslClient::begin(&login, service, named_host.unwrap_or(&host))
    });
    let (mut client, first) = begun.await.map_err(io::Error::other)?;
    send(output, START, MECHANISM).await?;
    send(output, GO_ON, &first).await?;
    let second = client.check_proof(&receive(input).await?.1).map_err(invalid)?;
    send(output, GO_ON, &second).await?;
    let last = client.finish(&receive(input).await?.1).map_err(invalid)?;
    send(output, COMPLETE, &last).await?;
    if receive(input).await?.0 == COMPLETE { Ok(()) } else { Err(invalid("it did not complete the login")) }
}

/// Returns the client's principal. A client that is refused is told so, but not why.
pub async fn admit(env: &Env, own: &(Service, Keytab), input: &mut Input, output: &mut Output) -> io::Result<String> {
    let admitted = negotiate(env, own.clone(), input, output).await;
    match &admitted {
        Ok(_) => send(output, COMPLETE, &[]).await?,
        Err(_) => drop(send(output, BAD, b"Kerberos authentication failed").await),
    }
    admitted
}

async fn negotiate(env: &Env, own: (Service, Keytab), input: &mut Input, output: &mut Output) -> io::Result<String> {
    if receive(input).await? != (START, MECHANISM.into()) {
        return Err(invalid("it logs in with a mechanism other than GSSAPI"));
    }
    let first = receive(input).await?.1;
    let (mut server, proof) =
        env.blocking(move |_| SaslServer::begin(&own.0.0, &own.1, &first)).await.map_err(invalid)?;
    if !proof.is_empty() {
        send(output, GO_ON, &proof).await?;
        receive(input).await?;
    }
    send(output, GO_ON, &server.offer().map_err(invalid)?).await?;
    server.finish(&receive(input).await?.1).map_err(invalid)
}
