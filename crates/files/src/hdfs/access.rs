//! Who the hdfs sink writes as, and whether that user may.

use super::HdfsSink;
use crate::store::Location;
use flumen_core::component::{Context, Trial};
use flumen_core::settings::Section;
use flumen_hdfs_client::{Identity, Options, Site, try_folder};
use flumen_kerberos::Login;
use std::time::Duration;

const PRINCIPAL: &str = "hdfs.kerberosPrincipal";
const KEYTAB: &str = "hdfs.kerberosKeytab";
/// A call is repeated for this long while no NameNode serves.
const TRIAL_CALL_TIMEOUT: Duration = Duration::from_secs(10);

impl HdfsSink {
    pub(super) fn identity(&self) -> Identity {
        let login = self.keytab.clone().map(|keytab| Login::from_keytab(self.principal.clone(), keytab));
        Identity { login, proxy_user: self.proxy_user.clone() }
    }

    pub(super) fn check_login(&self, section: &mut Section) {
        match (&self.principal, self.keytab.as_ref().map(|keytab| keytab.check())) {
            (Some(_), None) => section.error(PRINCIPAL, format_args!("needs {KEYTAB}"), ""),
            (None, Some(_)) => section.error(KEYTAB, format_args!("needs {PRINCIPAL}"), ""),
            // A configuration is often checked away from the machine that has the keys.
            (_, Some(Err(error))) => section.warn(KEYTAB, error, "the agent starts only where it can"),
            _ => {}
        }
    }

    pub(super) fn trial(&self, context: &Context) -> Trial {
        let folder = self.path.fixed.trim_end_matches('/');
        let folder = if folder.is_empty() { "/" } else { folder }.to_owned();
        let Location::Hdfs(authority) = self.path.location.clone() else {
            return Trial::write_folder(&context.env, folder.into());
        };
        let who = self.proxy_user.clone().or(self.principal.as_ref().map(ToString::to_string));
        let who = who.map_or_else(String::new, |who| format!(" as {who}"));
        let options =
            Options { call_timeout: TRIAL_CALL_TIMEOUT, stats: context.stats.clone(), identity: self.identity() };
        let launch = context.launch.clone();
        Trial::new(format!("write to {}{folder}{who}", self.path.location), async move {
            try_folder(&Site::load(&launch)?, &authority, options, &folder).await
        })
    }
}
