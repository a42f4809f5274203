//! What passes on a new socket before the first call.

use crate::cluster::{Cluster, FALL_BACK, Kerberos};
use crate::failure::Failure;
use crate::messages::{ConnectionHeader, Exception, User, Version};
use flumen_core::env::Stream;
use flumen_core::limits::MAX_HBASE_REPLY_BYTES;
use flumen_core::{Address, Doing, Env, Error, Result};
use flumen_kerberos::{Layer, SaslClient};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const SIMPLE: &[u8] = b"HBas\x00\x50";
const KERBEROS: &[u8] = b"HBas\x00\x51";
/// In the place of a token's length.
const SWITCH_TO_SIMPLE: i32 = -88;
pub const NOT_HBASE: &str = "it does not speak HBase's protocol";

pub async fn open(
    env: &Env,
    cluster: &Cluster,
    address: &Address,
) -> Result<(Box<dyn Stream>, Option<Layer>), Failure> {
    let mut stream = env.net.connect(&address.host, address.port).await?;
    let (user, layer) = match &cluster.kerberos {
        Some(kerberos) => {
            let logged_in = log_in(env, kerberos, &address.host, &mut stream).await;
            match logged_in.doing(|| "the Kerberos login failed").map_err(Failure::setup)? {
                Login::Proved(layer) => (None, layer),
                Login::NotWanted(principal) => (Some(principal), None),
            }
        }
        None => {
            stream.write_all(SIMPLE).await?;
            (Some(cluster.user.clone()), None)
        }
    };
    let header = ConnectionHeader {
        user: user.map(|name| User { name }),
        service: "ClientService".into(),
        cell_codec: "org.apache.hadoop.hbase.codec.KeyValueCodec".into(),
        // A server tells only clients from 1.3 on why it hangs up on a call that is too large.
        version: Version { version: "2.0.0".into(), url: "flumen".into(), major: 2, ..Version::default() },
    };
    let header = sized(&header.encode_to_vec());
    stream.write_all(&layer.as_ref().map_or_else(|| Ok(header.clone()), |layer| layer.wrap(&header))?).await?;
    Ok((stream, layer))
}

enum Login {
    Proved(Option<Layer>),
    /// The server takes this name on trust.
    NotWanted(String),
}

async fn log_in(env: &Env, kerberos: &Kerberos, host: &str, stream: &mut Box<dyn Stream>) -> Result<Login> {
    let (login, service) = (kerberos.login.clone(), kerberos.service.clone());
    let host = kerberos.host.clone().unwrap_or_else(|| host.to_lowercase());
    let begin = move || Ok::<_, Error>((login.tickets()?.principal, SaslClient::begin(&login, &service, &host)?));
    let (principal, (mut client, first)) = env.blocking(move |_| begin()).await?;
    stream.write_all(&[KERBEROS, &sized(&first)].concat()).await?;
    let Some(proof) = token(stream).await? else {
        let unproved = || Error::retry(format_args!("the server does not use Kerberos, and {FALL_BACK} is not true"));
        return kerberos.may_fall_back.then_some(Login::NotWanted(principal)).ok_or_else(unproved);
    };
    stream.write_all(&sized(&client.check_proof(&proof)?)).await?;
    let offer = token(stream).await?.ok_or_else(|| Error::retry(NOT_HBASE))?;
    let (last, layer) = client.finish_with(&offer, &kerberos.protections).doing(|| "hbase.rpc.protection")?;
    stream.write_all(&sized(&last)).await?;
    Ok(Login::Proved(layer))
}

/// `None` from a server that has no Kerberos.
async fn token(stream: &mut Box<dyn Stream>) -> Result<Option<Vec<u8>>> {
    let (status, length) = (read_length(stream).await?, read_length(stream).await?);
    if (status, length) == (0, SWITCH_TO_SIMPLE) {
        return Ok(None);
    }
    let first = read_bytes(stream, length).await?;
    if status == 0 {
        return Ok(Some(first));
    }
    let (class, trace) = (String::from_utf8_lossy(&first).into(), read_sized(stream).await.unwrap_or_default().into());
    Err(Exception { class, trace }.failure().error)
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub async fn read_sized(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let length = read_length(stream).await?;
    read_bytes(stream, length).await
}

async fn read_length(stream: &mut (impl AsyncRead + Unpin)) -> Result<i32> {
    stream.read_i32().await.map_err(hung_up)
}

async fn read_bytes(stream: &mut (impl AsyncRead + Unpin), length: i32) -> Result<Vec<u8>> {
    let length = usize::try_from(length).ok().filter(|&length| length <= MAX_HBASE_REPLY_BYTES);
    let mut bytes = vec![0; length.ok_or_else(|| Error::retry(NOT_HBASE))?];
    stream.read_exact(&mut bytes).await.map_err(hung_up)?;
    Ok(bytes)
}

fn hung_up(error: std::io::Error) -> Error {
    if error.kind() == std::io::ErrorKind::UnexpectedEof {
        Error::retry("it closed the connection")
    } else {
        error.into()
    }
}
