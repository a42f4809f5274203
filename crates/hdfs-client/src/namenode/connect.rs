//! Opens a connection to one NameNode, as the right user.

use super::Failure;
use crate::messages::Empty;
use crate::security::{FALL_BACK, Kerberos, RPC_PROTECTION, Security};
use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::proto::common::rpc_response_header_proto::RpcStatusProto;
use hadoop_native::proto::common::{IpcConnectionContextProto, RequestHeaderProto, RpcKindProto};
use hadoop_native::proto::common::{RpcRequestHeaderProto, RpcResponseHeaderProto, UserInformationProto};
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::{ClientAuth, KerberosCredentials};
use prost::Message;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For the whole login, in which the KDC may be asked twice.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The protocol's version, 9, with no SASL.
const SIMPLE_HEADER: &[u8] = b"hrpc\x09\0\0";
const CONTEXT_CALL: i32 = -3;

pub async fn connect(address: &str, security: &Security) -> Result<RpcConnection<()>, Failure> {
    let connected = async {
        match (&security.kerberos, &security.proxy_user) {
            (Some(kerberos), proxy_user) => with_kerberos(address, kerberos, proxy_user).await,
            (None, Some(proxy_user)) => {
                ask_to_impersonate(address, &security.user, proxy_user).await?;
                Ok(open(settings(address, proxy_user), Vec::new()).await?)
            }
            (None, None) => Ok(open(settings(address, &security.user), Vec::new()).await?),
        }
    };
    let late = |_| Err(Failure::unanswered(format_args!("the login took over {} s", LOGIN_TIMEOUT.as_secs())));
    tokio::time::timeout(LOGIN_TIMEOUT, connected).await.unwrap_or_else(late)
}

async fn with_kerberos(
    address: &str,
    kerberos: &Kerberos,
    proxy_user: &Option<String>,
) -> Result<RpcConnection<()>, Failure> {
    // The library could log in from the keytab, but would not say why that fails.
    let login = kerberos.login.clone();
    let tickets = spawn_blocking(move || login.tickets()).await.map_err(Failure::refused)?.map_err(Failure::refused)?;
    let principal = &tickets.principal;
    let credentials =
        KerberosCredentials { principal: Some(principal.clone()), keytab: None, cache: tickets.cache.clone() };
    let settings = RpcConnectionSettings {
        auth: Some(ClientAuth::new(credentials)),
        server_principal: Some(kerberos.server.clone()),
        ..settings(address, proxy_user.as_ref().unwrap_or(principal))
    };
    let mut keys =
        vec![("hadoop.security.authentication", "kerberos".into()), (FALL_BACK, kerberos.may_fall_back.to_string())];
    keys.extend(kerberos.rpc_protection.clone().map(|levels| (RPC_PROTECTION, levels)));
    let opened = open(settings, keys).await;
    if let Err(HadoopError::GSSAPIError(..) | HadoopError::FatalRPCError(..)) = opened {
        let login = kerberos.login.clone();
        spawn_blocking(move || login.doubt());
    }
    Ok(opened?)
}

fn settings<'a>(address: &'a str, user: &str) -> RpcConnectionSettings<'a> {
    RpcConnectionSettings {
        protocol: PROTOCOL,
        token_kind: "HDFS_DELEGATION_TOKEN",
        token_service: address,
        effective_user: Some(user.into()),
        auth: None,
        token_service_aliases: &[],
        token: None,
        server_principal: None,
    }
}

async fn open(
    settings: RpcConnectionSettings<'_>,
    mut keys: Vec<(&str, String)>,
) -> Result<RpcConnection<()>, HadoopError> {
    // The deadlines are ours. A folder that cannot exist keeps the library from reading site files by itself.
    keys.push(("ipc.client.rpc-timeout.ms", "0".into()));
    keys.push(("ipc.client.connect.timeout", CONNECT_TIMEOUT.as_millis().to_string()));
    let keys = keys.into_iter().map(|(key, value)| (key.into(), value)).collect();
    let configuration = Configuration::new(Some("/dev/null".into()), Some(keys))?;
    let runtime = tokio::runtime::Handle::current();
    RpcConnection::connect(settings.token_service, settings, None, &configuration, &runtime).await
}

/// Without Kerberos the library names only the user that it acts as. So the cluster's `hadoop.proxyuser` rules are
/// put to the test on a connection of our own, with one harmless call.
async fn ask_to_impersonate(address: &str, user: &str, proxy_user: &str) -> Result<(), HadoopError> {
    let users = UserInformationProto { effective_user: Some(proxy_user.into()), real_user: Some(user.into()) };
    let context = IpcConnectionContextProto { user_info: Some(users), protocol: Some(PROTOCOL.into()) };
    let call = RequestHeaderProto {
        method_name: "getServerDefaults".into(),
        declaring_class_protocol_name: PROTOCOL.into(),
        client_protocol_version: 1,
    };
    let call = [call.encode_length_delimited_to_vec(), Empty {}.encode_length_delimited_to_vec()].concat();
    let request = [SIMPLE_HEADER, &frame(CONTEXT_CALL, &context.encode_length_delimited_to_vec()), &frame(0, &call)];
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(&request.concat()).await?;
    let _length = socket.read_u32().await?;
    let reply: RpcResponseHeaderProto = crate::messages::read(&mut socket).await?;
    match reply.status() {
        RpcStatusProto::Fatal => {
            Err(HadoopError::FatalRPCError(reply.exception_class_name().into(), reply.error_msg().into()))
        }
        _ => Ok(()),
    }
}

fn frame(call_id: i32, body: &[u8]) -> Vec<u8> {
    let kind = Some(RpcKindProto::RpcProtocolBuffer as i32);
    let header = RpcRequestHeaderProto {
        rpc_kind: kind,
        rpc_op: Some(0),
        call_id,
        client_id: vec![0; 16],
        ..Default::default()
    };
    let header = header.encode_length_delimited_to_vec();
    [&((header.len() + body.len()) as u32).to_be_bytes()[..], &header, body].concat()
}
