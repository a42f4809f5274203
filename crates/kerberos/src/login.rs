//! Where tickets come from, and when new ones are fetched.

use crate::library::{Credentials, Name, PrivateCache, Usage};
use crate::{Keytab, Principal};
use flumen_core::{Doing, Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The least time between two logins, so that retries with a wrong key do not flood the KDC.
const PAUSE: Duration = Duration::from_secs(3);

/// Its clones share their tickets.
#[derive(Clone, Debug)]
pub struct Login {
    principal: Option<Principal>,
    origin: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    Keytab(Keytab, Arc<Mutex<Option<Attempt>>>),
    /// Kept fresh from outside. Without a name, the user's own.
    Cache(Option<String>),
}

#[derive(Debug)]
struct Attempt {
    /// After a failure, the earlier tickets for as long as they last.
    outcome: Result<Tickets>,
    made: Instant,
    next: Instant,
}

/// A cache that holds a valid ticket.
#[derive(Clone, Debug)]
pub struct Tickets {
    /// With its realm.
    pub principal: String,
    pub cache: Option<String>,
    expiry: Instant,
    _owner: Option<Arc<PrivateCache>>,
}

impl Login {
    /// The keytab is read again for each login.
    pub fn from_keytab(principal: Option<Principal>, keytab: Keytab) -> Self {
        Self { principal, origin: Origin::Keytab(keytab, Arc::default()) }
    }

    pub fn from_cache(principal: Option<Principal>, cache: Option<String>) -> Self {
        Self { principal, origin: Origin::Cache(cache) }
    }

    /// Logs in if half of the tickets' life is over. Blocks while the KDC is asked.
    pub fn tickets(&self) -> Result<Tickets> {
        let (keytab, mut latest) = match &self.origin {
            Origin::Keytab(keytab, latest) => (keytab, latest.lock()),
            Origin::Cache(cache) => return self.read_cache(cache),
        };
        if let Some(attempt) = latest.as_ref().filter(|attempt| Instant::now() < attempt.next) {
            return attempt.outcome.clone();
        }
        let earlier = latest.take().and_then(|attempt| attempt.outcome.ok());
        let outcome = self.log_in(keytab).or_else(|error| earlier.filter(|old| old.left() > PAUSE).ok_or(error));
        let (made, half) = (Instant::now(), outcome.as_ref().map_or(PAUSE, |tickets| tickets.left() / 2));
        *latest = Some(Attempt { outcome: outcome.clone(), made, next: made + half });
        outcome
    }

    /// Call when the tickets were refused: the next use soon logs in again. Blocks.
    pub fn doubt(&self) {
        if let Origin::Keytab(_, latest) = &self.origin
            && let Some(attempt) = &mut *latest.lock()
        {
            attempt.next = attempt.next.min(attempt.made + PAUSE);
        }
    }

    /// Into a new cache: the library would hide a failure to refresh an old one behind "Ticket expired".
    fn log_in(&self, keytab: &Keytab) -> Result<Tickets> {
        keytab.check()?;
        let principal = self.principal.as_ref().map(Principal::resolve).transpose()?;
        let log_in = || {
            let name = principal.as_deref().map(Name::of_principal).transpose()?;
            // Only as a server does the library say what a keytab lacks.
            Credentials::acquire(name.as_ref(), Usage::Accept, &[("keytab", &keytab.name()), ("rcache", "none:")])?;
            let cache = PrivateCache::new();
            let store = [("client_keytab", &*keytab.name()), ("ccache", cache.name())];
            let (principal, life) = Credentials::acquire(name.as_ref(), Usage::Initiate, &store)?.describe()?;
            let expiry = Instant::now() + life;
            Ok(Tickets { principal, cache: Some(cache.name().into()), expiry, _owner: Some(Arc::new(cache)) })
        };
        let who = principal.as_ref().map_or_else(String::new, |principal| format!(" as {principal}"));
        log_in().map_err(explain).doing(|| format!("cannot log in{who} from {}", keytab.0.display()))
    }

    fn read_cache(&self, cache: &Option<String>) -> Result<Tickets> {
        let read = || -> Result<_> {
            let name = self.principal.as_ref().map(|principal| Name::of_principal(&principal.resolve()?));
            let store: Vec<_> = cache.iter().map(|cache| ("ccache", &**cache)).collect();
            Credentials::acquire(name.transpose()?.as_ref(), Usage::Initiate, &store)?.describe()
        };
        let (principal, life) = read().doing(|| "no keytab is set, and the ticket cache has no valid ticket")?;
        Ok(Tickets { principal, cache: cache.clone(), expiry: Instant::now() + life, _owner: None })
    }
}

impl Tickets {
    fn left(&self) -> Duration {
        self.expiry.saturating_duration_since(Instant::now())
    }

    pub(crate) fn credentials(&self) -> Result<Credentials> {
        let store: Vec<_> = self.cache.iter().map(|cache| ("ccache", &**cache)).collect();
        Credentials::acquire(Some(&Name::of_principal(&self.principal)?), Usage::Initiate, &store)
    }
}

/// The library speaks of a password where the keytab is at fault, and of an old ticket where the clock is.
fn explain(error: Error) -> Error {
    let says = |signs: &[&str]| signs.iter().any(|sign| error.to_string().contains(sign));
    if says(&["Preauthentication failed", "Password incorrect", "integrity check failed"]) {
        Error::retry(format_args!("the KDC has another key than the keytab, which may be old ({error})"))
    } else if says(&["credential has expired", "ticket has expired"]) {
        Error::retry("Clock skew too great: by this machine's clock, the new ticket has expired")
    } else {
        error
    }
}
