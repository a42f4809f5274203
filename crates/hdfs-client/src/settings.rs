//! What the site files say about one cluster.

use crate::Site;
use crate::datanode::CHUNK;
use crate::security::{Identity, Security};
use flumen_core::{Error, Result};
use flumen_site::{number_and_unit, size};
use std::time::Duration;

const DEFAULT_PORT: u16 = 8020;
const LONGEST_CALL: Duration = Duration::from_secs(3600);

pub struct Settings {
    /// The NameNodes or routers, each as "host:port".
    pub addresses: Vec<String>,
    pub security: Security,
    pub replication: u16,
    pub block_size: u64,
    pub umask: u32,
    pub use_host_names: bool,
    pub call_timeout: Duration,
    /// After this long a DataNode hangs up on a silent client.
    pub socket_timeout: Duration,
    /// How often DataNodes report to the NameNode.
    pub heartbeat: Duration,
    /// After this long without a report, the NameNode leaves a DataNode out of block recovery.
    pub stale_after: Duration,
}

impl Settings {
    pub fn new(site: &Site, authority: &str, call_timeout: Duration, identity: Identity) -> Result<Self> {
        let millis = |key, default| -> Result<Duration> {
            let millis: Option<u32> = site.number(key)?;
            Ok(Duration::from_millis(millis.filter(|&millis| millis > 0).unwrap_or(default).into()))
        };
        Ok(Self {
            addresses: addresses(site, authority)?,
            security: Security::new(site, identity)?,
            replication: site.number("dfs.replication")?.unwrap_or(3),
            block_size: site.parse("dfs.blocksize", "a multiple of 512 bytes", block_size)?.unwrap_or(128 << 20),
            umask: site.parse("fs.permissions.umask-mode", "like 022 or u=rwx,g=rx,o=", umask)?.unwrap_or(0o022),
            use_host_names: site.is_true("dfs.client.use.datanode.hostname"),
            call_timeout: if call_timeout.is_zero() { LONGEST_CALL } else { call_timeout.min(LONGEST_CALL) },
            socket_timeout: millis("dfs.client.socket-timeout", 60_000)?,
            heartbeat: site.parse("dfs.heartbeat.interval", "a time", seconds)?.unwrap_or(Duration::from_secs(3)),
            stale_after: millis("dfs.namenode.stale.datanode.interval", 30_000)?,
        })
    }
}

fn addresses(site: &Site, authority: &str) -> Result<Vec<String>> {
    if authority.is_empty() {
        let default = site.default_fs().unwrap_or_default();
        return match default.strip_prefix("hdfs://").and_then(|rest| rest.split('/').next()) {
            Some(authority) if !authority.is_empty() => addresses(site, authority),
            _ => Err(Error::retry(format_args!("the path names no NameNode, nor does fs.defaultFS ({default:?})"))),
        };
    }
    let (service, port) = split(authority)?;
    let members = site.list(&format!("dfs.ha.namenodes.{service}"));
    let key = format!("dfs.namenode.rpc-address.{service}");
    if members.is_empty() {
        let address = site.get(&key).filter(|_| port.is_none());
        return Ok(vec![with_port(address.as_deref().unwrap_or(authority))?]);
    }
    let address = |member| {
        let missing = || Error::retry(format_args!("{key}.{member} is missing from Hadoop's site files"));
        with_port(&site.get(&format!("{key}.{member}")).ok_or_else(missing)?)
    };
    members.iter().map(address).collect()
}

fn with_port(address: &str) -> Result<String> {
    let (host, port) = split(address)?;
    Ok(format!("{host}:{}", port.unwrap_or(DEFAULT_PORT)))
}

fn split(address: &str) -> Result<(&str, Option<u16>)> {
    match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => match port.parse() {
            Ok(port) if !host.is_empty() => Ok((host, Some(port))),
            _ => Err(Error::retry(format_args!("{address:?} is not a NameNode's host and port"))),
        },
        _ => Ok((address, None)),
    }
}

fn block_size(text: &str) -> Option<u64> {
    size(text).filter(|&size| size > 0 && size.is_multiple_of(CHUNK as u64))
}

fn seconds(text: &str) -> Option<Duration> {
    let (number, unit) = number_and_unit(text)?;
    let millis = match unit.as_str() {
        "ms" => 1,
        "" | "s" => 1000,
        "m" => 60_000,
        _ => return None,
    };
    Some(Duration::from_millis(u64::from(u32::try_from(number).ok()?) * millis))
}

/// The octal form lists what is forbidden, the symbolic form what is allowed.
fn umask(text: &str) -> Option<u32> {
    if let Ok(mask) = u32::from_str_radix(text, 8) {
        return (mask <= 0o777).then_some(mask);
    }
    let bits = |letters: &str, table: &[(char, u32)]| {
        letters.chars().try_fold(0, |bits, letter| Some(bits | table.iter().find(|entry| entry.0 == letter)?.1))
    };
    let mut allowed = 0;
    for clause in text.split(',') {
        let (who, change) = clause.trim().split_at(clause.trim().find(['=', '+', '-'])?);
        let who = bits(if who.is_empty() { "a" } else { who }, &[('u', 0o700), ('g', 0o70), ('o', 0o7), ('a', 0o777)])?;
        let what = who & bits(&change[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
        allowed = match &change[..1] {
            "=" => allowed & !who | what,
            "+" => allowed | what,
            _ => allowed & !what,
        };
    }
    Some(!allowed & 0o777)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authority_is_a_name_service_or_a_host() {
        let site = Site::of(&[
            ("fs.defaultFS", "hdfs://pair/"),
            ("dfs.ha.namenodes.pair", "a, b"),
            ("dfs.namenode.rpc-address.pair.a", "one:1"),
            ("dfs.namenode.rpc-address.pair.b", "two"),
            ("dfs.namenode.rpc-address.single", "three:3"),
        ]);
        for (authority, expected) in [
            ("", "one:1 two:8020"),
            ("pair:8020", "one:1 two:8020"),
            ("single", "three:3"),
            ("host", "host:8020"),
            ("host:9000", "host:9000"),
            ("[::1]", "[::1]:8020"),
        ] {
            assert_eq!(addresses(&site, authority).unwrap().join(" "), expected);
        }
    }

    #[test]
    fn sizes_times_and_masks_are_read_in_hadoops_forms() {
        assert_eq!(["64M", "1024", "1000", "0", "1x"].map(block_size), [Some(64 << 20), Some(1024), None, None, None]);
        assert_eq!(["3", "3s", "3000ms"].map(seconds), [Some(Duration::from_secs(3)); 3]);
        assert_eq!(["027", "u=rwx,g=rx,o=", "a+rwx,g-w,o-rwx"].map(umask), [Some(0o027); 3]);
        assert_eq!(["999", "u=q", "é"].map(umask), [None; 3]);
    }

    #[test]
    fn what_cannot_work_is_refused_by_name() {
        for (key, value, authority, named) in [
            ("hadoop.security.authentication", "ldap", "host", "simple or kerberos"),
            ("hadoop.rpc.protection", "privacy,auth", "host", "hadoop.rpc.protection"),
            ("dfs.data.transfer.protection", "true", "host", "dfs.data.transfer.protection"),
            ("dfs.namenode.kerberos.principal.pattern", "", "host", "principal is missing"),
            ("dfs.replication", "many", "host", "dfs.replication"),
            ("dfs.ha.namenodes.ns", "a", "ns", "dfs.namenode.rpc-address.ns.a"),
            ("fs.defaultFS", "viewfs://all", "", "viewfs://all"),
            ("other", "", "host:port", "host:port"),
        ] {
            let site = Site::of(&[("hadoop.security.authentication", "kerberos"), (key, value)]);
            let error = Settings::new(&site, authority, Duration::ZERO, Identity::default()).err().unwrap();
            assert!(error.to_string().contains(named), "{error}");
        }
    }
}
