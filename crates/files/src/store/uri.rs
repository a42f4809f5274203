//! `hdfs.path`, resolved as Hadoop resolves it.

use super::Location;
use flumen_core::component::Launch;
use flumen_core::settings::{Section, Value};
use flumen_hdfs_client::Site;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uri {
    pub location: Location,
    /// The absolute folder before the first escape. It ends in a slash.
    pub fixed: String,
    /// What follows, with its escapes.
    pub rest: String,
}

impl Value for Uri {
    const EXPECTS: &'static str = "a folder, or an hdfs:// or file: URI";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let site = || Site::load(&section.launch).map_err(|error| error.to_string());
        let default_location = || match site()?.default_fs() {
            Some(uri) => split(&uri).map(|split| split.0).map_err(|error| format!("in fs.defaultFS, {error}")),
            None => Ok(None),
        };
        let (location, path) = split(text)?;
        let location = match location {
            None => default_location()?.unwrap_or(Location::Local),
            Some(Location::Hdfs(authority)) if authority.is_empty() => default_location()?
                .filter(|location| *location != Location::Local)
                .ok_or("it names no NameNode, and neither does fs.defaultFS in core-site.xml")?,
            Some(location) => location,
        };
        let base = match &location {
            _ if path.starts_with('/') => String::new(),
            _ if path.starts_with("%{") => return Err("a header cannot choose its beginning".into()),
            Location::Local => std::env::current_dir().map_err(|error| error.to_string())?.display().to_string(),
            Location::Hdfs(_) => home(&site()?, &section.launch)?,
        };
        let (fixed, rest) = match path.find('%') {
            Some(escape) => path.split_at(path[..escape].rfind('/').map_or(0, |slash| slash + 1)),
            None => (path, ""),
        };
        Ok(Self { location, fixed: normalise(&format!("{base}/{fixed}")), rest: rest.into() })
    }
}

/// The location, if there is a scheme, and the path.
fn split(text: &str) -> Result<(Option<Location>, &str), String> {
    let Some((scheme, rest)) = text.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '%'])) else {
        return Ok((None, text));
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
        None => ("", rest),
    };
    match scheme.to_ascii_lowercase().as_str() {
        "file" | "hdfs" if !path.starts_with('/') => Err("the path of a URI must begin with a slash".into()),
        "file" if authority.is_empty() => Ok((Some(Location::Local), path)),
        "file" => Err("a local URI begins with file:/// and has no host".into()),
        "hdfs" if authority.contains(['%', '@']) => Err("the NameNode's name cannot hold an escape or a user".into()),
        "hdfs" => Ok((Some(Location::Hdfs(authority.into())), path)),
        other => Err(format!("flumen does not have the {other} file system")),
    }
}

fn home(site: &Site, launch: &Launch) -> Result<String, String> {
    let homes = site.get("dfs.user.home.dir.prefix").unwrap_or("/user".into());
    let named = launch.variables.get("HADOOP_USER_NAME").or(launch.properties.get("HADOOP_USER_NAME"));
    let user = named.cloned().map_or_else(whoami::username, Ok).map_err(|error| error.to_string())?;
    Ok(format!("{homes}/{user}"))
}

/// An absolute folder without `.` or `..`, ending in a slash.
pub fn normalise(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.into_iter().fold("/".into(), |path, name| path + name + "/")
}
