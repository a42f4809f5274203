//! Who the client is, and what the site files say about proving it.

use crate::Site;
use flumen_core::{Error, Result};
use flumen_kerberos::Login;
use hadoop_native::security::KerberosServerPrincipal;

pub const RPC_PROTECTION: &str = "hadoop.rpc.protection";
pub const FALL_BACK: &str = "ipc.client.fallback-to-simple-auth-allowed";
pub const TRANSFER_PROTECTION: &str = "dfs.data.transfer.protection";
const SERVER_PATTERN: &str = "dfs.namenode.kerberos.principal.pattern";

/// Hadoop's name for each level of protection, and SASL's.
const LEVELS: [(&str, &str); 3] = [("authentication", "auth"), ("integrity", "auth-int"), ("privacy", PRIVACY)];
pub const PRIVACY: &str = "auth-conf";

#[derive(Clone, Default)]
pub struct Identity {
    /// Turns Kerberos on, whatever the site files say. Without it, they may ask for the user's ticket cache.
    pub login: Option<Login>,
    /// Who to act as.
    pub proxy_user: Option<String>,
}

pub struct Security {
    pub kerberos: Option<Kerberos>,
    /// Who logs in without Kerberos.
    pub user: String,
    pub proxy_user: Option<String>,
}

pub struct Kerberos {
    pub login: Login,
    pub server: KerberosServerPrincipal,
    /// Without it, whatever the NameNode offers.
    pub rpc_protection: Option<String>,
    pub may_fall_back: bool,
    /// SASL's names of the levels, with the preferred one first.
    pub transfer_protection: Vec<&'static str>,
}

impl Security {
    pub fn new(site: &Site, identity: Identity) -> Result<Self> {
        let from_cache = site.asks_for_kerberos()?.then(|| Login::from_cache(None, None));
        Ok(Self {
            kerberos: identity.login.or(from_cache).map(|login| Kerberos::new(site, login)).transpose()?,
            user: site.user(),
            proxy_user: identity.proxy_user.or_else(|| site.proxy_user()),
        })
    }

    /// The levels at which to show a DataNode the block's token. A port that only root can open needs none.
    pub fn transfer_protection(&self, port: u32) -> Option<&[&'static str]> {
        self.kerberos.as_ref().filter(|_| port >= 1024).map(|kerberos| &kerberos.transfer_protection[..])
    }
}

impl Kerberos {
    fn new(site: &Site, login: Login) -> Result<Self> {
        // Hadoop's default pattern is "*", and the exact principal counts only once that is set to nothing.
        let server = match (site.get(SERVER_PATTERN), site.has(SERVER_PATTERN)) {
            (None, true) => {
                KerberosServerPrincipal::Configured((site.get("dfs.namenode.kerberos.principal")).ok_or_else(|| {
                    Error::retry("dfs.namenode.kerberos.principal is missing from Hadoop's site files")
                })?)
            }
            (pattern, _) => KerberosServerPrincipal::Pattern(pattern.unwrap_or("*".into())),
        };
        Ok(Self {
            login,
            server,
            rpc_protection: levels(site, RPC_PROTECTION).map(|_| site.get(RPC_PROTECTION))?,
            may_fall_back: site.is_true(FALL_BACK),
            transfer_protection: levels(site, TRANSFER_PROTECTION)?,
        })
    }
}

fn levels(site: &Site, key: &str) -> Result<Vec<&'static str>> {
    let level = |word: &String| Some(LEVELS.iter().find(|level| level.0.eq_ignore_ascii_case(word))?.1);
    let levels =
        site.parse(key, "authentication, integrity or privacy", |_| site.list(key).iter().map(level).collect());
    Ok(levels?.unwrap_or_default())
}
