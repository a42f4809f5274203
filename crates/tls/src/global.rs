//! The agent's own TLS properties, which stand in for the keys that a component leaves out.

use crate::{Fault, Store};
use flumen_core::component::Launch;
use flumen_core::settings::{Secret, Section, Value};
use flumen_java::Pattern;
use std::path::PathBuf;

/// What a `-D` option, or else an environment variable, says for every component.
pub struct Global<'a>(pub &'a Launch);

impl Global<'_> {
    fn text(&self, property: &str, variable: &str) -> Option<&String> {
        self.0.properties.get(property).or(self.0.variables.get(variable)).filter(|text| !text.is_empty())
    }

    /// The path and the password that are given, or else the agent's.
    fn store(&self, name: &str, path: Option<PathBuf>, password: Option<Secret>) -> (Option<PathBuf>, Option<Secret>) {
        let (property, variable) = (format!("javax.net.ssl.{name}"), format!("FLUME_SSL_{}", name.to_uppercase()));
        // Java's word for a store that is not a file.
        let own_path = self.text(&property, &format!("{variable}_PATH")).filter(|path| *path != "NONE");
        let own_password = self.text(&format!("{property}Password"), &format!("{variable}_PASSWORD"));
        (path.or(own_path.map(PathBuf::from)), password.or(own_password.map(Secret::new)))
    }

    pub fn keystore(&self, key: &'static str, path: Option<PathBuf>, password: Option<Secret>) -> Option<Store> {
        let (path, password) = self.store("keyStore", path, password);
        Some(Store::file(key, path?, password))
    }

    pub fn truststore(&self, key: &'static str, path: Option<PathBuf>, password: Option<Secret>) -> Option<Store> {
        let (path, password) = self.store("trustStore", path, password);
        Some(Store::file(key, path?, password))
    }

    pub(crate) fn names(&self, key: &'static str, own: Option<Names>, name: &str) -> Result<Names, Fault> {
        let variable = format!("FLUME_SSL_{}", name.to_uppercase().replace('.', "_"));
        let text = self.text(&format!("flume.ssl.{name}"), &variable).map_or("", String::as_str);
        own.map_or_else(|| Names::new(text), Ok).map_err(|why| (key, format!("flume.ssl.{name} is wrong: {why}")))
    }
}

/// Names of versions or of cipher suites. The http source of Flume takes patterns in their place.
#[derive(Clone, Debug)]
pub(crate) struct Names(Vec<Pattern>);

impl Names {
    fn new(text: &str) -> Result<Self, String> {
        let names = text.split([' ', '\t', ',']).filter(|name| !name.is_empty());
        names.map(|name| Ok(Pattern::new(name)?.whole())).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matcher().is_match(name.as_bytes()).unwrap_or(false))
    }
}

impl Value for Names {
    const EXPECTS: &'static str = "names parted by blanks";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Self::new(text)
    }
}
