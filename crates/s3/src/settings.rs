//! Hadoop's `fs.s3a.*` keys.

use crate::credentials::Provider;
use base64::prelude::{BASE64_STANDARD, Engine};
use flumen_core::component::Launch;
use flumen_core::limits::MIB;
use flumen_core::settings::{Secret, Section};
use flumen_core::{Error, Result};
use flumen_http::client::{Origin, Url};
use flumen_tls::ClientTls;
use md5::{Digest, Md5};
use std::fmt::Display;
use std::sync::Arc;

pub const PREFIX: &str = "fs.s3a.";
const KEYS: &str = "access.key secret.key session.token aws.credentials.provider assumed.role.arn \
    assumed.role.credentials.provider assumed.role.external.id assumed.role.session.name assumed.role.sts.endpoint \
    assumed.role.sts.endpoint.region endpoint endpoint.region path.style.access connection.ssl.enabled \
    encryption.algorithm encryption.key server-side-encryption-algorithm server-side-encryption.key acl.default \
    create.storage.class create.checksum.algorithm create.conditional.enabled multipart.size \
    fast.upload.active.blocks proxy.host signing-algorithm";

/// Whether a key, without its prefix, is read.
pub fn knows(key: &str) -> bool {
    KEYS.split(' ').any(|known| known == key)
}

pub(crate) type Headers = Vec<(&'static str, Secret)>;

pub struct Settings {
    pub(crate) bucket: String,
    /// Without it, Amazon's for the region.
    endpoint: Option<Origin>,
    is_https: bool,
    has_path_style: bool,
    pub(crate) region: String,
    /// Otherwise the server may name the bucket's region.
    pub(crate) is_region_set: bool,
    pub(crate) tls: ClientTls,
    pub(crate) providers: Vec<Provider>,
    /// For the call that begins an upload.
    pub(crate) object_headers: Headers,
    /// The user's own encryption key, for every call on an upload.
    pub(crate) key_headers: Headers,
    pub(crate) has_checksums: bool,
    pub(crate) is_conditional: bool,
    pub(crate) part_bytes: usize,
    pub(crate) parts_at_once: usize,
}

/// Looks keys up, without their prefix.
pub(crate) struct Keys<'a> {
    get: &'a dyn Fn(&str) -> Option<String>,
    pub launch: &'a Arc<Launch>,
}

impl Keys<'_> {
    pub fn text(&self, key: &str) -> Option<String> {
        debug_assert!(knows(key));
        (self.get)(key).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.launch.variables.get(name).filter(|value| !value.is_empty()).cloned()
    }

    fn parse<T>(&self, key: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.text(key).map(|text| parse(&text).ok_or_else(|| wrong(key, format_args!("must be {wanted}")))).transpose()
    }

    fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.parse(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())?.unwrap_or(default))
    }

    /// A host with an optional scheme and port.
    pub fn origin(&self, key: &str, is_https: bool) -> Result<Option<Origin>> {
        self.parse(key, "a host or a URL without a path", |text| {
            let scheme = if text.contains("://") {
                ""
            } else if is_https {
                "https://"
            } else {
                "http://"
            };
            Url::parse(&format!("{scheme}{text}")).filter(|url| url.target == "/").map(|url| url.origin)
        })
    }

    pub fn region(&self, key: &str) -> Result<Option<String>> {
        self.parse(key, "a region's name", |text| is_region(text).then(|| text.into()))
    }

    /// The agent's trust store, or the machine's authorities.
    pub fn tls(&self, origin: &Origin) -> Result<ClientTls> {
        let mut section = Section { launch: self.launch.clone(), ..Section::default() };
        ClientTls::read_if(origin.is_https, &mut section).ok_or_else(|| {
            let problems = section.problems.iter().map(|problem| format!("the {} {}", problem.key, problem.message));
            Error::retry(problems.collect::<Vec<_>>().join("; "))
        })
    }
}

pub(crate) fn wrong(key: &str, why: impl Display) -> Error {
    Error::retry(format_args!("{PREFIX}{key} {why}"))
}

pub(crate) fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

/// Amazon's server for a service.
pub(crate) fn amazon(service: &str, region: &str, is_https: bool) -> Origin {
    let host = format!("{service}.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
    Origin { is_https, host, port: if is_https { 443 } else { 80 } }
}

impl Settings {
    /// `get` gives the value of a key, without its prefix. Blocks, to read the trust store.
    pub fn read(bucket: &str, get: &dyn Fn(&str) -> Option<String>, launch: &Arc<Launch>) -> Result<Self> {
        let keys = Keys { get, launch };
        if keys.text("proxy.host").is_some() {
            return Err(wrong("proxy.host", "is set, and flumen uses no proxy"));
        }
        keys.parse("signing-algorithm", "AWS4SignerType", |text| text.contains('4').then_some(()))?;
        let is_https = keys.flag("connection.ssl.enabled", true)?;
        // That one serves us-east-1 alone.
        let endpoint = keys.origin("endpoint", is_https)?.filter(|origin| origin.host != "s3.amazonaws.com");
        let set_region = keys.region("endpoint.region")?.or_else(|| region_in(&endpoint.as_ref()?.host));
        let region = set_region.clone().or_else(|| keys.variable("AWS_REGION").filter(|text| is_region(text)));
        let region = region.unwrap_or("us-east-1".into());

        let (mut object_headers, key_headers) = encryption(&keys)?;
        object_headers.extend(keys.text("acl.default").map(|name| ("x-amz-acl", Secret::new(dashed(&name)))));
        let class = keys.text("create.storage.class").map(|name| Secret::new(name.to_ascii_uppercase()));
        object_headers.extend(class.map(|class| ("x-amz-storage-class", class)));
        let part_bytes =
            keys.parse("multipart.size", "a size such as 16M", |text| flumen_site::size(text)?.try_into().ok())?;
        let blocks = keys
            .parse("fast.upload.active.blocks", "from 1 to 255", |text| text.parse().ok().filter(|&it: &u8| it > 0));
        Ok(Self {
            bucket: bucket.into(),
            has_path_style: keys.flag("path.style.access", false)?,
            is_region_set: set_region.is_some(),
            tls: keys.tls(&endpoint.clone().unwrap_or_else(|| amazon("s3", &region, is_https)))?,
            providers: Provider::chain(
                &keys,
                &region,
                endpoint.as_ref().filter(|it| amazons_part(&it.host).is_none()),
            )?,
            has_checksums: keys.text("create.checksum.algorithm").is_none_or(|name| !name.eq_ignore_ascii_case("none")),
            is_conditional: keys.flag("create.conditional.enabled", true)?,
            part_bytes: part_bytes.unwrap_or(8 * MIB).clamp(5 * MIB, 256 * MIB),
            parts_at_once: blocks?.unwrap_or(4).into(),
            endpoint,
            is_https,
            region,
            object_headers,
            key_headers,
        })
    }

    /// The bucket's server, and what stands before a path there.
    pub(crate) fn address(&self, region: &str) -> (Origin, String) {
        let mut origin = self.endpoint.clone().unwrap_or_else(|| amazon("s3", region, self.is_https));
        let is_number = origin.host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok();
        // A certificate's wildcard covers no dot.
        let fits_host = self.bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if self.has_path_style || is_number || !fits_host {
            return (origin, format!("/{}", self.bucket));
        }
        origin.host.insert_str(0, &format!("{}.", self.bucket));
        (origin, String::new())
    }
}

/// What stands before Amazon's domain.
fn amazons_part(host: &str) -> Option<&str> {
    host.trim_end_matches(".cn").strip_suffix(".amazonaws.com")
}

/// As in `s3.eu-west-1.amazonaws.com`, `s3-eu-west-1.amazonaws.com` and `s3.eu-west-1.vpce.amazonaws.com`.
fn region_in(host: &str) -> Option<String> {
    let before = amazons_part(host)?.trim_end_matches(".vpce");
    let region = before.rsplit('.').next()?.trim_start_matches("s3-");
    (region.matches('-').count() >= 2).then(|| region.into())
}

/// The headers of a new object, and those of each later call.
fn encryption(keys: &Keys) -> Result<(Headers, Headers)> {
    const METHOD: &str = "x-amz-server-side-encryption";
    let algorithm = keys.text("encryption.algorithm").or_else(|| keys.text("server-side-encryption-algorithm"));
    let key = keys.text("encryption.key").or_else(|| keys.text("server-side-encryption.key"));
    let with_kms = |method: &str| {
        let id = key.iter().map(|id| ("x-amz-server-side-encryption-aws-kms-key-id", Secret::new(id)));
        id.chain([(METHOD, Secret::new(method))]).collect()
    };
    Ok(match algorithm.unwrap_or_default().to_ascii_uppercase().as_str() {
        "" => Default::default(),
        "AES256" | "SSE-S3" => (vec![(METHOD, Secret::new("AES256"))], Vec::new()),
        "SSE-KMS" => (with_kms("aws:kms"), Vec::new()),
        "DSSE-KMS" => (with_kms("aws:kms:dsse"), Vec::new()),
        "SSE-C" => {
            let bytes = key.as_ref().and_then(|key| BASE64_STANDARD.decode(key).ok()).filter(|bytes| bytes.len() == 32);
            let bytes = bytes.ok_or_else(|| wrong("encryption.key", "must be 32 bytes in Base64 for SSE-C"))?;
            let headers = [
                ("x-amz-server-side-encryption-customer-algorithm", "AES256".into()),
                ("x-amz-server-side-encryption-customer-key", BASE64_STANDARD.encode(&bytes)),
                ("x-amz-server-side-encryption-customer-key-md5", BASE64_STANDARD.encode(Md5::digest(&bytes))),
            ];
            (Vec::new(), headers.map(|(name, value)| (name, Secret::new(value))).into())
        }
        _ => return Err(wrong("encryption.algorithm", "must be AES256, SSE-KMS, DSSE-KMS or SSE-C")),
    })
}

/// `BucketOwnerFullControl` is `bucket-owner-full-control` in a header.
fn dashed(name: &str) -> String {
    let letters = name.chars().flat_map(|c| c.is_ascii_uppercase().then_some('-').into_iter().chain([c]));
    letters.collect::<String>().trim_start_matches('-').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bucket: &str, keys: &str) -> Result<Settings> {
        let keys = format!("{keys} access.key=k secret.key=s");
        let get = |key: &str| keys.split(' ').find_map(|pair| Some(pair.strip_prefix(key)?.strip_prefix('=')?.into()));
        Settings::read(bucket, &get, &Arc::default())
    }

    #[test]
    fn the_address_and_region_follow_hadoop() {
        for (bucket, keys, expected) in [
            ("b", "", "https://b.s3.us-east-1.amazonaws.com us-east-1"),
            ("a.b", "endpoint.region=cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/a.b cn-north-1"),
            ("b", "endpoint=s3-eu-west-1.amazonaws.com", "https://b.s3-eu-west-1.amazonaws.com eu-west-1"),
            ("b", "endpoint=store:9000 path.style.access=TRUE", "https://store:9000/b us-east-1"),
            ("b", "endpoint=store connection.ssl.enabled=false", "http://b.store us-east-1"),
            ("b", "endpoint=http://127.0.0.1:9000/", "http://127.0.0.1:9000/b us-east-1"),
        ] {
            let settings = read(bucket, keys).unwrap();
            let (origin, path) = settings.address(&settings.region);
            assert_eq!(format!("{origin}{path} {}", settings.region), expected);
        }
    }

    #[test]
    fn another_store_than_amazons_gets_no_default_that_leads_to_amazon() {
        let error = read("b", "endpoint=store access.key= secret.key=").err().unwrap().to_string();
        assert!(error.starts_with("fs.s3a.access.key is required"), "{error}");
        let settings = read("b", "endpoint=s3.eu-west-1.amazonaws.com access.key= secret.key=").unwrap();
        assert!(matches!(settings.providers[..], [Provider::Instance(_)]));

        let role = "aws.credentials.provider=AssumedRoleCredentialProvider assumed.role.arn=a";
        for (endpoint, sts) in [("store:9000", "https://store:9000"), ("", "https://sts.us-east-1.amazonaws.com")] {
            let providers = read("b", &format!("endpoint={endpoint} {role}")).unwrap().providers;
            assert!(
                matches!(&providers[..], [Provider::AssumedRole { role, .. }] if role.sts.url.origin.to_string() == sts)
            );
        }
    }

    #[test]
    fn sizes_and_names_are_read_as_hadoop_writes_them() {
        let sizes =
            ["64M", "104857600", "1k"].map(|size| read("b", &format!("multipart.size={size}")).unwrap().part_bytes);
        assert_eq!(sizes, [64 * MIB, 100 * MIB, 5 * MIB]);
        assert_eq!(dashed("BucketOwnerFullControl"), "bucket-owner-full-control");
    }

    #[test]
    fn a_wrong_key_is_named_without_its_value() {
        for keys in [
            "endpoint=http://store/hidden",
            "endpoint.region=hidden/x",
            "multipart.size=hidden",
            "path.style.access=hidden",
            "encryption.algorithm=CSE-KMS",
            "encryption.key=hidden encryption.algorithm=SSE-C",
            "proxy.host=hidden",
            "aws.credentials.provider=com.example.Own",
        ] {
            let error = read("b", keys).err().unwrap().to_string();
            assert!(error.contains(keys.split('=').next().unwrap()) && !error.contains("hidden"), "{error}");
        }
    }
}
