//! Hadoop's and HBase's site files, found and read as their own clients do.

mod folders;
mod units;

pub use units::{number_and_unit, size};

use flumen_core::component::Launch;
use flumen_core::limits::{MAX_HADOOP_XML_DEPTH, read_named_file};
use flumen_core::{Doing, Error, Result};
use roxmltree::{Document, Node, ParsingOptions};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;

const XINCLUDE: &str = "http://www.w3.org/2001/XInclude";

/// The settings in `core-site.xml`, and in `hdfs-site.xml` or `hbase-site.xml`.
#[derive(Clone, Default)]
pub struct Site {
    values: BTreeMap<String, String>,
    finals: BTreeSet<String>,
    launch: Launch,
}

impl Site {
    pub fn load(launch: &Launch) -> Result<Self> {
        Self::from_files(launch, "hdfs-site.xml", &folders::of_hadoop(launch))
    }

    pub fn load_for_hbase(launch: &Launch) -> Result<Self> {
        Self::from_files(launch, "hbase-site.xml", &[folders::of_hadoop(launch), folders::of_hbase(launch)].concat())
    }

    /// A site without files.
    pub fn of(values: &[(&str, &str)]) -> Self {
        Self { values: values.iter().map(|&(key, value)| (key.into(), value.into())).collect(), ..Self::default() }
    }

    /// Reads each file from the first folder that has it. A site without files is empty.
    fn from_files(launch: &Launch, own: &str, folders: &[PathBuf]) -> Result<Self> {
        let mut site = Self { launch: launch.clone(), ..Self::default() };
        for name in ["core-site.xml", own] {
            if let Some(file) = folders.iter().map(|folder| folder.join(name)).find(|file| file.exists()) {
                site.read(&file, 0)?;
            }
        }
        Ok(site)
    }

    /// The value, trimmed, with its variables filled in. An empty one counts as missing.
    pub fn get(&self, key: &str) -> Option<String> {
        let value = self.expand(self.values.get(key)?.clone());
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Where a path without a scheme is: "hdfs://host:8020".
    pub fn default_fs(&self) -> Option<String> {
        self.get("fs.defaultFS")
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        let value = self.get(key).unwrap_or_default();
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.parse(key, "a number in range", |text| text.parse().ok())
    }

    pub fn parse<T>(&self, key: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let wrong = |text| Error::retry(format_args!("{key} in Hadoop's site files must be {wanted}, not {text:?}"));
        self.get(key).map(|text| parse(&text).ok_or_else(|| wrong(text))).transpose()
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn asks_for_kerberos(&self) -> Result<bool> {
        Ok(self.is_kerberos("hadoop.security.authentication")?.unwrap_or(false))
    }

    /// Whether a key that chooses a kind of login names Kerberos, if it is set.
    pub fn is_kerberos(&self, key: &str) -> Result<Option<bool>> {
        let is_kerberos =
            |text: &str| Some(["simple", "kerberos"].iter().position(|it| it.eq_ignore_ascii_case(text))? == 1);
        self.parse(key, "simple or kerberos", is_kerberos)
    }

    /// Who logs in without Kerberos.
    pub fn user(&self) -> String {
        // A container may run under a number that has no name.
        self.launched_with("HADOOP_USER_NAME").or_else(|| whoami::username().ok()).unwrap_or("unknown".into())
    }

    pub fn proxy_user(&self) -> Option<String> {
        self.launched_with("HADOOP_PROXY_USER")
    }

    fn launched_with(&self, key: &str) -> Option<String> {
        self.launch.variables.get(key).or(self.launch.properties.get(key)).filter(|name| !name.is_empty()).cloned()
    }

    fn read(&mut self, file: &Path, depth: usize) -> Result<()> {
        let reading = || format!("cannot read {}", file.display());
        if depth > MAX_HADOOP_XML_DEPTH {
            return Err(Error::retry("it includes itself").doing(reading()));
        }
        let text = read_named_file(file).and_then(|bytes| std::io::read_to_string(&*bytes)).doing(reading)?;
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(&text, options).map_err(Error::retry).doing(reading)?;
        self.absorb(document.root(), file, depth)
    }

    fn absorb(&mut self, parent: Node, file: &Path, depth: usize) -> Result<()> {
        for node in parent.children() {
            if node.has_tag_name("configuration") {
                self.absorb(node, file, depth)?;
            } else if node.has_tag_name("property") {
                self.define(node);
            } else if node.has_tag_name((XINCLUDE, "include")) {
                let href = node.attribute("href").unwrap_or_default();
                let included = file.with_file_name("").join(href.strip_prefix("file:").unwrap_or(href));
                match node.children().find(|child| child.has_tag_name((XINCLUDE, "fallback"))) {
                    Some(fallback) if !included.exists() => self.absorb(fallback, file, depth)?,
                    _ => self.read(&included, depth + 1)?,
                }
            }
        }
        Ok(())
    }

    fn define(&mut self, property: Node) {
        let field = |name| match property.children().find(|child| child.has_tag_name(name)) {
            Some(child) => Some(child.children().filter(Node::is_text).filter_map(|text| text.text()).collect()),
            None => property.attribute(name).map(String::from),
        };
        let Some(name): Option<String> = field("name") else { return };
        let key = match name.trim() {
            "fs.default.name" => "fs.defaultFS",
            "dfs.block.size" => "dfs.blocksize",
            "dfs.umaskmode" => "fs.permissions.umask-mode",
            key => key,
        };
        if self.finals.contains(key) {
            return;
        }
        if let Some(value) = field("value") {
            self.values.insert(key.into(), value);
        }
        if field("final").is_some_and(|flag| flag.trim() == "true") {
            self.finals.insert(key.into());
        }
    }

    /// Fills in the innermost `${variable}` again and again, and leaves the text alone from the first unknown one.
    fn expand(&self, mut text: String) -> String {
        for _ in 0..MAX_HADOOP_XML_DEPTH {
            let Some(end) = text.find("${").and_then(|first| Some(first + text[first..].find('}')?)) else { break };
            let start = text[..end].rfind("${").expect("one was found above");
            let Some(value) = self.variable(&text[start + 2..end]) else { break };
            text.replace_range(start..=end, &value);
        }
        text
    }

    fn variable(&self, name: &str) -> Option<String> {
        let Some(name) = name.strip_prefix("env.") else {
            return self.launch.properties.get(name).or(self.values.get(name)).cloned();
        };
        let variable = |name| self.launch.variables.get(name).map(String::as_str);
        let value = if let Some((name, default)) = name.split_once(":-") {
            variable(name).filter(|value| !value.is_empty()).or(Some(default))
        } else if let Some((name, default)) = name.split_once('-') {
            variable(name).or(Some(default))
        } else {
            variable(name)
        };
        value.map(String::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes the files, and loads them with `-c conf` and `HADOOP_HOME=home`.
    fn load(files: &[(&str, &str)]) -> Result<Site> {
        let folder = tempfile::tempdir().unwrap();
        for (name, body) in files {
            let file = folder.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("<configuration xmlns:xi='{XINCLUDE}'>{body}</configuration>")).unwrap();
        }
        let home = folder.path().join("home").display().to_string();
        Site::load(&Launch {
            conf_dir: Some(folder.path().join("conf")),
            properties: [("port".into(), "9000".into())].into(),
            variables: [("HADOOP_HOME".into(), home), ("NODE".into(), "nn1".into())].into(),
            ..Launch::default()
        })
    }

    #[test]
    fn each_file_comes_from_the_first_folder_that_has_it() {
        let site = load(&[
            ("conf/core-site.xml", "<property name='fs.default.name' value='hdfs://near'/>"),
            ("home/etc/hadoop/core-site.xml", "<property name='fs.defaultFS' value='hdfs://far'/>"),
            ("home/etc/hadoop/hdfs-site.xml", "<property><name> a </name><value>\n 2\n</value></property>"),
        ])
        .unwrap();
        assert_eq!(site.default_fs().unwrap(), "hdfs://near");
        assert_eq!(site.get("a").unwrap(), "2");
        assert_eq!(load(&[]).unwrap().default_fs(), None);
    }

    #[test]
    fn later_values_win_unless_the_earlier_is_final() {
        let first = "<property name='a' value='1'/><property name='b' value='1'><final>true</final></property>";
        let second = "<property name='a' value='2'/><property name='b' value='2'/>";
        let site = load(&[("conf/core-site.xml", first), ("conf/hdfs-site.xml", second)]).unwrap();
        assert_eq!([site.get("a").unwrap(), site.get("b").unwrap()], ["2", "1"]);
    }

    #[test]
    fn includes_are_followed_or_fall_back() {
        let main = "<xi:include href='more/a.xml'/>
            <xi:include href='absent.xml'><xi:fallback><property name='b' value='2'/></xi:fallback></xi:include>";
        let site =
            load(&[("conf/core-site.xml", main), ("conf/more/a.xml", "<property name='a' value='1'/>")]).unwrap();
        assert_eq!([site.get("a").unwrap(), site.get("b").unwrap()], ["1", "2"]);
    }

    #[test]
    fn variables_are_filled_in() {
        let body = "<property name='host.nn1' value='example.org'/>
            <property name='a' value='${host.${env.NODE}}:${port}${env.UNSET:-/x}'/>
            <property name='unknown' value='${nothing}'/><property name='circle' value='${circle}'/>";
        let site = load(&[("conf/core-site.xml", body)]).unwrap();
        assert_eq!(site.get("a").unwrap(), "example.org:9000/x");
        assert_eq!(site.get("unknown").unwrap(), "${nothing}");
        assert_eq!(site.get("circle").unwrap(), "${circle}");
    }

    #[test]
    fn a_bad_file_is_named() {
        for (body, named) in [
            ("<property>", "core-site.xml"),
            ("<xi:include href='absent.xml'/>", "absent.xml"),
            ("<xi:include href='core-site.xml'/>", "includes itself"),
        ] {
            let error = load(&[("conf/core-site.xml", body)]).err().unwrap().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
