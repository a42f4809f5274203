//! Asks one provider.

use super::chain::{Provider, Role, Service};
use super::{Credentials, first_of};
use crate::reply::{Fields, Reply, field};
use crate::sign::{self, Signer};
use bytes::Bytes;
use flumen_core::component::Context;
use flumen_core::env::Open;
use flumen_core::limits::MAX_S3_REPLY_BYTES;
use flumen_core::{Doing, Error, Result};
use flumen_http::client::Connection;
use hyper::{Method, Request};
use jiff::Timestamp;
use std::path::Path;
use std::time::Duration;

/// A machine without a role has nothing at its service's address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FILE_BYTES: usize = 1 << 20;
const ROLES: &str = "/latest/meta-data/iam/security-credentials/";

impl Provider {
    pub async fn ask(&self, context: &Context) -> Result<Credentials> {
        match self {
            Self::Fixed(credentials) => Ok(credentials.clone()),
            Self::Profile { file, name } => {
                let lacking = || Error::retry(format_args!("{} has no keys for the profile {name}", file.display()));
                in_profile(&read(context, file).await?, name).ok_or_else(lacking)
            }
            Self::Instance(service) => {
                of_instance(service, context).await.doing(|| format!("no role from {}", service.url.origin))
            }
            Self::Container { service, token, token_file } => {
                let token = match token_file {
                    Some(file) => Some(read(context, file).await?),
                    None => token.as_ref().map(|token| token.text().into()),
                };
                let header = token.as_deref().map(|token| ("authorization", token));
                let text = service.text(context, Method::GET, service.url.target.as_str(), header).await;
                text.and_then(|text| in_json(&text)).doing(|| format!("no role from {}", service.url.origin))
            }
            Self::WebIdentity { role, token_file } => {
                let token = read(context, token_file).await?;
                role.assume(context, "AssumeRoleWithWebIdentity", Some(("WebIdentityToken", &token)), None).await
            }
            Self::AssumedRole { role, external_id, by } => {
                let id = external_id.as_deref().map(|id| ("ExternalId", id));
                role.assume(context, "AssumeRole", id, Some(&first_of(by, context).await?)).await
            }
        }
    }
}

async fn of_instance(service: &Service, context: &Context) -> Result<Credentials> {
    let lifetime = ("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let token = service.text(context, Method::PUT, "/latest/api/token", Some(lifetime)).await?;
    let token = Some(("x-aws-ec2-metadata-token", &*token));
    let role = service.text(context, Method::GET, ROLES, token).await?;
    in_json(&service.text(context, Method::GET, &format!("{ROLES}{}", sign::path(&role)), token).await?)
}

impl Service {
    async fn text(
        &self,
        context: &Context,
        method: Method,
        target: &str,
        header: Option<(&str, &str)>,
    ) -> Result<String> {
        let length = (method == Method::PUT).then_some(("content-length", "0"));
        let mut request = Request::builder().method(method).uri(target).body(Bytes::new()).map_err(Error::retry)?;
        header.into_iter().chain(length).try_for_each(|(name, value)| sign::set(&mut request, name, value))?;
        let reply = self.send(context, &request).await?;
        let text = String::from_utf8_lossy(reply.body.trim_ascii());
        if reply.status.is_success() { Ok(text.into()) } else { Err(reply.refusal()) }
    }

    async fn send(&self, context: &Context, request: &Request<Bytes>) -> Result<Reply> {
        let mut connection =
            Connection::new(self.url.origin.clone(), self.tls.clone(), CONNECT_TIMEOUT, context.clone());
        Reply::new(connection.send("credentials", request, CALL_TIMEOUT, MAX_S3_REPLY_BYTES).await?)
    }
}

impl Role {
    async fn assume(
        &self,
        context: &Context,
        action: &str,
        proof: Option<(&str, &str)>,
        by: Option<&Credentials>,
    ) -> Result<Credentials> {
        let asking = async {
            let form = [
                ("Action", action),
                ("Version", "2011-06-15"),
                ("RoleArn", &self.arn),
                ("RoleSessionName", &self.session),
            ];
            let form = sign::query(&Vec::from_iter(form.into_iter().chain(proof)));
            let mut request = Request::post("/").body(Bytes::from(form)).map_err(Error::retry)?;
            sign::set(&mut request, "content-type", "application/x-www-form-urlencoded")?;
            if let Some(credentials) = by {
                let (host, now_ms) = (&self.sts.url.origin.authority(), context.env.now_ms());
                Signer { credentials, host, region: &self.region, service: "sts", now_ms }.sign(&mut request)?;
            }
            temporary(&self.sts.send(context, &request).await?.result("Credentials")?, "SessionToken")
        };
        asking.await.doing(|| format!("cannot assume {} at {}", self.arn, self.sts.url.origin))
    }
}

fn in_json(text: &str) -> Result<Credentials> {
    let object: serde_json::Map<_, _> =
        serde_json::from_str(text).map_err(|_| Error::retry("its answer is not JSON"))?;
    let texts = object.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.into())));
    temporary(&texts.collect(), "Token")
}

fn temporary(fields: &Fields, token: &str) -> Result<Credentials> {
    let ends: Timestamp = field(fields, "Expiration")?.parse().map_err(Error::retry)?;
    let token = fields.get(token).map(String::as_str);
    let credentials = Credentials::new(field(fields, "AccessKeyId")?, field(fields, "SecretAccessKey")?, token);
    Ok(Credentials { ends_ms: ends.as_millisecond(), ..credentials })
}

fn in_profile(text: &str, name: &str) -> Option<Credentials> {
    let is_head = |line: &&str| {
        line.strip_prefix('[').and_then(|rest| rest.split_once(']')).is_some_and(|it| it.0.trim() == name)
    };
    let lines = text.lines().map(str::trim).skip_while(|line| !is_head(line)).skip(1);
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    let get = |key| pairs.clone().find(|pair| pair.0.trim() == key).map(|pair| pair.1.trim());
    Some(Credentials::new(get("aws_access_key_id")?, get("aws_secret_access_key")?, get("aws_session_token")))
}

async fn read(context: &Context, file: &Path) -> Result<String> {
    let (path, mut bytes) = (file.to_owned(), Vec::new());
    let reading = context.env.blocking(move |disk| {
        let file = disk.open(&path, Open::Read)?;
        file.read_at(0, MAX_FILE_BYTES.min(file.metadata()?.len as usize), &mut bytes).map(|_| bytes)
    });
    let bytes = reading.await.doing(|| format!("cannot read {}", file.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_has_only_the_keys_of_its_own_section() {
        let text =
            "[default]\r\naws_access_key_id = a\r\naws_secret_access_key=b= \r\n\r\n[other]\r\naws_session_token=t";
        let found = in_profile(text, "default").unwrap();
        assert_eq!((&*found.key, found.secret.text(), found.token.is_none()), ("a", "b=", true));
        assert!(in_profile(text, "other").is_none());
    }
}
