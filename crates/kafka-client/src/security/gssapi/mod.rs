//! SASL's GSSAPI mechanism (RFC 4752), with no security layer, as Kafka has it.

mod library;

use super::sasl::Exchange;
use flumen_core::{Env, Error, Result};
use library::Context;
use std::ffi::CString;
use std::hash::{BuildHasher, RandomState};

/// The bit by which the broker offers, and the client takes, messages that Kerberos does not wrap.
const NO_LAYER: u8 = 1;

#[derive(Clone, Debug)]
pub struct Kerberos {
    service: String,
    principal: Option<CString>,
    /// Where the library finds keys and keeps tickets. Empty for the user's own cache.
    store: Vec<(&'static std::ffi::CStr, CString)>,
}

impl Kerberos {
    pub fn new(
        service: &str,
        principal: Option<&str>,
        keytab: Option<&str>,
        cache: Option<&str>,
    ) -> Result<Self, String> {
        let c_text = |text: &str| CString::new(text).map_err(|_| "has a NUL in an option".to_string());
        let mut store = Vec::new();
        if let Some(keytab) = keytab.map(|path| path.trim_start_matches("file:")) {
            std::fs::File::open(keytab).map_err(|error| format!("names the keytab {keytab}: {error}"))?;
            // The library logs in from the keytab whenever the tickets in this private cache grow old.
            let private = format!("MEMORY:flumen-{:x}", RandomState::new().hash_one(keytab));
            store.extend([(c"client_keytab", c_text(keytab)?), (c"ccache", c_text(&private)?)]);
        } else if let Some(cache) = cache {
            store.push((c"ccache", c_text(cache)?));
        }
        Ok(Self { service: service.into(), principal: principal.map(c_text).transpose()?, store })
    }

    pub(super) async fn log_in(&self, env: &Env, exchange: &mut Exchange<'_>, host: &str) -> Result<()> {
        let (login, target) = (self.clone(), format!("{}@{host}", self.service));
        // Only this step talks to the KDC.
        let begun = env.blocking(move |_| Context::begin(&target, login.principal.as_deref(), &login.store)).await;
        let (mut context, token) = begun?;
        let proof = exchange.step(token).await?;
        let token = context.finish(&proof)?;
        let offer = exchange.step(token).await?;
        if !matches!(context.unwrap(&offer)?[..], [layers, _, _, _] if layers & NO_LAYER != 0) {
            return Err(Error::retry("the broker demands a security layer"));
        }
        exchange.step(context.wrap(&[NO_LAYER, 0, 0, 0])?).await.map(drop)
    }
}
