//! The keys of both sinks.

use super::Choice;
use flumen_core::Address;
use flumen_core::settings;
use flumen_core::settings::{Check, Lenient, Millis, Prefixed, Seconds, Section, Setting, Settings, Spec, Words};
use std::num::NonZeroU64;
use std::time::Duration;

/// Flume puts its default in place of a shorter time-out.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// The label that `hostname` and `port` have.
const OWN_LABEL: &str = "h1";

settings! {
    /// Where to send, and how patiently.
    pub struct CommonKeys as "rpc" {
        /// The next agent's host name or address. A name is looked up again at each connect.
        hostname: String = "hostname",
        /// The port of its source.
        port: u16 = "port",
        /// The most events in one call. For a Java agent it must fit that agent's `transactionCapacity`.
        pub batch_size: Lenient<NonZeroU64> = "batch-size" or "100",
        /// Milliseconds to wait for the connection and its handshake. At least 1000.
        pub connect_timeout: Lenient<Millis> = "connect-timeout" or "20000",
        /// Milliseconds to wait for a reply, or on the hop for any sign of life. At least 1000.
        pub request_timeout: Lenient<Millis> = "request-timeout" or "20000",
        /// Seconds after which to connect anew, so that a load balancer can choose again. 0 is never.
        pub reset_interval: Seconds = "reset-connection-interval" or "0",
        /// Labels of the hosts to use. `h1` stands for `hostname` and `port`. Only the first counts, unless an avro
        /// sink's `client.type` takes several.
        labels: Words = "hosts" or "h1",
        /// The address behind a label.
        addresses: Prefixed<Address> = "hosts.*",
    }
}

impl Setting for CommonKeys {
    const EXPECTS: &'static str = "";
    const PART: Option<&'static Spec> = Some(Self::SPEC);

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        Self::read_checked(section)
    }
}

pub fn timeout_of(Lenient(Millis(timeout)): Lenient<Millis>) -> Duration {
    if timeout < SHORTEST_TIMEOUT { DEFAULT_TIMEOUT } else { timeout }
}

impl CommonKeys {
    fn address_of(&self, label: &str) -> Option<Address> {
        let own = || (label == OWN_LABEL).then(|| Address { host: self.hostname.clone(), port: self.port });
        self.addresses.0.get(label).cloned().or_else(own)
    }

    /// At least one.
    pub fn addresses(&self, choice: Choice) -> Vec<Address> {
        let most = if choice == Choice::First { 1 } else { usize::MAX };
        self.labels.0.iter().filter_map(|label| self.address_of(label)).take(most).collect()
    }

    pub fn place(&self, choice: Choice) -> String {
        Vec::from_iter(self.addresses(choice).iter().map(Address::to_string)).join(", ")
    }
}

impl Check for CommonKeys {
    fn check(&self, section: &mut Section) {
        for (key, timeout) in [("connect-timeout", self.connect_timeout), ("request-timeout", self.request_timeout)] {
            if timeout.0.0 < SHORTEST_TIMEOUT {
                section.warn(key, "must be at least 1000; using 20000", "give it in milliseconds");
            }
        }
        if self.addresses(Choice::Failover).iter().any(|address| address.port == 0) {
            section.error("port", "must be the port that the next agent listens on", "");
        }
        for label in self.labels.0.iter().filter(|label| self.address_of(label).is_none()) {
            section.warn(
                "hosts",
                format_args!("names {label}, which has no address"),
                format_args!("set hosts.{label}"),
            );
        }
        if self.addresses(Choice::First).is_empty() {
            section.error("hosts", "names no host with an address", "remove it, to use hostname and port");
        }
    }
}
