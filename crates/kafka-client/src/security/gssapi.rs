//! SASL's GSSAPI mechanism.

use super::sasl::Exchange;
use flumen_core::{Env, Result};
use flumen_kerberos::{Keytab, Login, Principal, SaslClient};

#[derive(Clone, Debug)]
pub struct Kerberos {
    service: String,
    login: Login,
}

impl Kerberos {
    pub fn new(
        service: &str,
        principal: Option<&str>,
        keytab: Option<&str>,
        cache: Option<&str>,
    ) -> Result<Self, String> {
        let principal = principal.map(|principal| Principal(principal.into()));
        let login = match keytab.map(|path| Keytab(path.trim_start_matches("file:").into())) {
            Some(keytab) => {
                keytab.check().map_err(|error| format!("has a keyTab of no use: {error}"))?;
                Login::from_keytab(principal, keytab)
            }
            None => Login::from_cache(principal, cache.map(String::from)),
        };
        Ok(Self { service: service.into(), login })
    }

    pub(super) async fn log_in(&self, env: &Env, exchange: &mut Exchange<'_>, host: &str) -> Result<()> {
        let (Self { service, login }, host) = (self.clone(), host.to_owned());
        let (mut client, first) = env.blocking(move |_| SaslClient::begin(&login, &service, &host)).await?;
        let proof = exchange.step(first).await?;
        let offer = exchange.step(client.check_proof(&proof)?).await?;
        exchange.step(client.finish(&offer)?).await.map(drop)
    }
}
