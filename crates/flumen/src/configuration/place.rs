//! Where one file of a configuration is.

use super::http::{self, Login};
use super::zookeeper::Node;
use flumen_core::limits::MAX_CONFIGURATION_BYTES;
use flumen_core::{Doing, Error, Result};
use hyper::Uri;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::{self, Display};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

pub enum Place {
    File(PathBuf),
    Url(Uri),
    ZooKeeper(Node),
}

impl Place {
    pub fn of_uri(uri: &str) -> Result<Self> {
        let wrong = |why: &str| Error::retry(format_args!("--conf-uri: {why}"));
        let (scheme, rest) = uri.split_once(':').unwrap_or_default();
        let decoded = |text| OsString::from_vec(percent_encoding::percent_decode_str(text).collect());
        match &*scheme.to_ascii_lowercase() {
            "file" => match rest.strip_prefix("//").map(|it| it.strip_prefix("localhost").unwrap_or(it)) {
                Some(path) if !path.starts_with('/') => Err(wrong("a file: URI names no host; write file:/PATH")),
                path => Ok(Self::File(decoded(path.unwrap_or(rest)).into())),
            },
            "classpath" => Ok(Self::File(crate::launch::get().resource(&decoded(rest).to_string_lossy())?)),
            "http" | "https" => {
                let url = uri.parse::<Uri>().map_err(|error| wrong(&error.to_string()))?;
                url.host().is_some().then_some(Self::Url(url)).ok_or_else(|| wrong("the URL has no host"))
            }
            _ => Err(wrong("must begin with file:, classpath:, http: or https:")),
        }
    }

    pub fn is_url(&self) -> bool {
        matches!(self, Self::Url(_))
    }

    pub fn is_remote(&self) -> bool {
        self.file().is_none()
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub fn read(&self, login: Option<&Login>) -> Result<Vec<u8>> {
        let text = match self {
            Self::File(path) => start_of(path),
            Self::Url(url) => http::get(url, login),
            Self::ZooKeeper(node) => node.read(),
        };
        let within_limit = |text: Vec<u8>| match text.len() {
            ..=MAX_CONFIGURATION_BYTES => Ok(text),
            _ => Err(Error::retry("a configuration may have at most 4 MiB")),
        };
        text.and_then(within_limit).doing(|| format!("cannot read {self}"))
    }

    /// As it is displayed, but with a file's whole path.
    pub fn in_full(&self) -> String {
        let path = self.file().and_then(|file| std::path::absolute(file).ok());
        path.map_or_else(|| self.to_string(), |path| path.display().to_string())
    }

    /// The same from any working folder.
    pub fn identity(&self) -> Result<Vec<u8>> {
        let file = match self {
            Self::File(file) => file,
            Self::Url(url) => return Ok(url.to_string().into()),
            Self::ZooKeeper(node) => return Ok(node.identity().into()),
        };
        // Links are not followed: a deployment that points one at a new version must keep its state.
        let mut path = PathBuf::new();
        for component in std::path::absolute(file)?.components() {
            match component {
                Component::ParentDir => drop(path.pop()),
                _ => path.push(component),
            }
        }
        Ok(path.into_os_string().into_vec())
    }
}

/// A URL's user and query are left out, as they may be secret.
impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::ZooKeeper(node) => node.fmt(f),
            Self::Url(url) => {
                write!(f, "{}://{}{}", url.scheme_str().unwrap_or_default(), http::server(url), url.path())
            }
        }
    }
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    std::fs::File::open(path)?.take(MAX_CONFIGURATION_BYTES as u64 + 1).read_to_end(&mut text)?;
    Ok(text)
}

/// A properties file that is no agent's configuration.
pub fn read_properties(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = Place::File(path.into()).read(None)?;
    flumen_config::pairs(&text).map_err(|problem| Error::retry(problem).doing(path.display()))
}
