//! `hostNames`.

use flumen_core::settings::{Commas, Section, Setting, Spec};
use flumen_http::client::Url;
use flumen_tls::ClientTls;
use std::fmt;
use std::ops::Range;

const KEY_EXPECTS: &str = "hosts or URLs parted by commas, such as https://es1:9200,https://es2:9200";
/// A node takes the first free port of each range.
const TRANSPORT_PORTS: Range<u16> = 9300..9400;
const HTTP_PORT: u16 = 9200;

#[derive(Clone, Debug)]
pub struct Hosts {
    pub urls: Vec<Url>,
    pub tls: ClientTls,
    /// Whether a host is reached without TLS only because it has no scheme.
    pub assumes_http: bool,
}

impl Setting for Hosts {
    const EXPECTS: &'static str = KEY_EXPECTS;
    const REQUIRED: bool = true;
    const PART: Option<&'static Spec> = ClientTls::PART;

    fn read(section: &mut Section, key: &str, _: Option<&str>) -> Option<Self> {
        let is_rest = section.take("client").is_some_and(|client| client.eq_ignore_ascii_case("rest"));
        let texts = Commas::<String>::read(section, key, None).map(|texts| texts.0);
        let assumes_http = texts.iter().flatten().any(|text| !text.contains("://"));
        let urls = texts.and_then(|texts| texts.iter().map(|text| url_of(text, is_rest, section, key)).collect());
        let has_tls = |urls: &Vec<Url>| urls.iter().any(|url| url.origin.is_https);
        let tls = ClientTls::read_if(urls.as_ref().is_some_and(has_tls), section);
        let mut distinct = Vec::<Url>::new();
        for url in urls? {
            if distinct.iter().all(|known| known.origin != url.origin) {
                distinct.push(url);
            }
        }
        Some(Self { urls: distinct, tls: tls?, assumes_http })
    }
}

fn url_of(text: &str, is_rest: bool, section: &mut Section, key: &str) -> Option<Url> {
    if text.contains('@') {
        section.error(key, "must not hold a login", "set username and password");
        return None;
    }
    let has_scheme = text.contains("://");
    let url = Url::parse(&if has_scheme { text.into() } else { format!("http://{text}") });
    let Some(mut url) = url.filter(|url| url.target.query().is_none()) else {
        section.error(key, format_args!("must be {KEY_EXPECTS}"), "");
        return None;
    };
    let origin = &mut url.origin;
    if has_scheme || is_rest {
        return Some(url);
    } else if text.eq_ignore_ascii_case(&origin.host) {
        origin.port = HTTP_PORT;
    } else if TRANSPORT_PORTS.contains(&origin.port) {
        let transport = origin.port;
        origin.port = transport - TRANSPORT_PORTS.start + HTTP_PORT;
        let message = format!("has the transport port {transport}, but flumen speaks HTTP; using {origin}");
        section.warn(key, message, "write the node's HTTP address, with http:// or https://");
    }
    Some(url)
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.urls.iter().map(|url| url.origin.to_string())).join(", "))
    }
}
