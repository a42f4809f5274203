//! `ipFilter`: which peers a source admits.

use flumen_core::settings::{Check, Commas, Section, Setting, Settings, Spec, Value};
use flumen_core::{Env, settings};
use flumen_java::{HostFact, Pattern, host_address, host_name};
use std::cell::LazyCell;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

settings! {
    /// The key that `ipFilter` turns on.
    struct FilterKeys as "ipFilter" {
        /// Rules such as `allow:ip:10.1.*` and `deny:name:*.example.com`. The first that matches decides. Peers that
        /// match none are admitted only if some rule denies.
        rules: Option<Commas<Rule>> = "ipFilterRules",
    }
}

impl Check for FilterKeys {}

/// A source's `ipFilter` key, with its rules. Without rules it admits everyone.
#[derive(Clone, Debug, Default)]
pub struct IpFilter(Arc<[Rule]>);

#[derive(Clone, Debug)]
struct Rule {
    allows: bool,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Address(Pattern),
    /// An address, and how many of its first bits count.
    Range(IpAddr, u32),
    Name(Pattern),
    Localhost,
}

impl Setting for IpFilter {
    const EXPECTS: &'static str = <bool as Value>::EXPECTS;
    const PART: Option<&'static Spec> = Some(FilterKeys::SPEC);

    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self> {
        if !bool::read(section, key, default)? {
            section.pass_over(FilterKeys::SPEC);
            return Some(Self::default());
        }
        let Some(Commas(rules)) = FilterKeys::read_checked(section)?.rules else {
            section.error("ipFilterRules", "is required with ipFilter", "for example allow:ip:10.1.*,deny:ip:*");
            return None;
        };
        if rules.iter().all(|rule| rule.allows) && !rules.iter().any(Rule::matches_everyone) {
            let message = "has only allow rules, so other peers are refused, although Flume admits them";
            section.warn("ipFilterRules", message, "end the list with deny:ip:*, or with allow:ip:*");
        }
        Some(Self(rules.into()))
    }
}

impl Value for Rule {
    const EXPECTS: &'static str = "a rule";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let wrong = || format!("{text:?} is not of the form allow|deny:ip|name:pattern");
        let [verdict @ ("allow" | "deny"), kind, pattern] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err(wrong());
        };
        let compile = || Pattern::new(&pattern.replace('.', r"\.").replace('*', ".*").replace('?', "."));
        let test = match (kind, pattern, pattern.split_once('/')) {
            (_, "", _) => return Err(wrong()),
            ("ip", _, Some((address, bits))) => {
                let range = address.parse().ok().zip(bits.parse().ok());
                let range = range.filter(|&(address, bits)| bits <= as_bits(address).1);
                let (address, bits) = range.ok_or_else(|| format!("{pattern:?} is not a range of addresses"))?;
                Test::Range(address, bits)
            }
            ("ip", ..) => Test::Address(compile()?.whole()),
            ("name", "localhost", _) => Test::Localhost,
            ("name", ..) => Test::Name(compile()?.whole()),
            _ => return Err(wrong()),
        };
        Ok(Self { allows: verdict == "allow", test })
    }
}

impl Rule {
    fn matches_everyone(&self) -> bool {
        matches!(&self.test, Test::Address(pattern) | Test::Name(pattern) if pattern.as_str() == ".*")
    }
}

impl IpFilter {
    pub async fn admits(&self, env: &Env, peer: IpAddr) -> bool {
        let needs_names = self.0.iter().any(|rule| matches!(rule.test, Test::Name(_) | Test::Localhost));
        let filter = self.clone();
        if needs_names { env.blocking(move |_| filter.decide(peer)).await } else { filter.decide(peer) }
    }

    fn decide(&self, peer: IpAddr) -> bool {
        let peer = peer.to_canonical();
        let name = LazyCell::new(|| host_name(peer));
        let matches = |rule: &&Rule| {
            // A pattern that gives up must not let a peer in.
            let fits =
                |pattern: &Pattern, text: &str| pattern.matcher().is_match(text.as_bytes()).unwrap_or(!rule.allows);
            match &rule.test {
                Test::Address(pattern) => fits(pattern, &host_address(peer)) || fits(pattern, &peer.to_string()),
                Test::Range(address, bits) => {
                    let ((first, width), (own, own_width)) = (as_bits(*address), as_bits(peer));
                    width == own_width && (first ^ own).checked_shr(width - bits).unwrap_or(0) == 0
                }
                Test::Name(pattern) => fits(pattern, &name),
                Test::Localhost => {
                    peer == Ipv4Addr::LOCALHOST || HostFact::Address.look_up().is_ok_and(|own| own == peer.to_string())
                }
            }
        };
        let otherwise = self.0.is_empty() || self.0.iter().any(|rule| !rule.allows);
        self.0.iter().find(matches).map_or(otherwise, |rule| rule.allows)
    }
}

/// With how many bits it has.
fn as_bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}
