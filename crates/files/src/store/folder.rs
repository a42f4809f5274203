//! Reads back what sinks have written below a path.

use super::{HAS_CLIENTS, Location, S3Keys, Uri};
use async_trait::async_trait;
use flumen_core::component::Context;
use flumen_core::settings::{Section, Value};
use flumen_core::{Doing, Error, Result};
use flumen_formats::pieces;
use flumen_hdfs_client::{Identity, Options, Site};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};
use tokio::runtime::Handle;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Folder {
    uri: Uri,
    reader: Box<dyn Reader>,
}

pub struct Listed {
    pub path: String,
    pub bytes: u64,
}

impl Folder {
    /// `place` is written as `hdfs.path` is, and counts up to its first escape. Without a scheme it is local.
    pub fn new(place: &str, context: &Context) -> Result<Self> {
        let (launch, stats) = (&context.launch, context.stats.clone());
        let place = match place.contains(":/") {
            true => place.into(),
            false => format!("file://{}", fs::canonicalize(place).or_else(|_| std::path::absolute(place))?.display()),
        };
        let uri =
            Uri::parse(&place, &Section { launch: launch.clone(), ..Section::default() }).map_err(Error::retry)?;
        let reader: Box<dyn Reader> = match &uri.location {
            Location::Local => Box::new(Local),
            remote if !HAS_CLIENTS => return Err(remote.left_out()),
            Location::Hdfs(authority) => {
                let options = Options { call_timeout: CALL_TIMEOUT, stats, identity: Identity::default() };
                Box::new(flumen_hdfs_client::Reader::new(&Site::load(launch)?, authority, options)?)
            }
            Location::S3(bucket) => {
                let settings = S3Keys::default().settings(bucket, launch)?;
                Box::new(flumen_s3::Reader::new(context, settings, CALL_TIMEOUT))
            }
        };
        Ok(Self { uri, reader })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (&self.uri, &other.uri);
        own.location == other.location && (own.fixed.starts_with(&other.fixed) || other.fixed.starts_with(&own.fixed))
    }

    /// Fails if its server or our login does. The folder need not exist yet.
    pub async fn check(&self) -> Result<()> {
        self.reader.check(self.uri.folder()).await.doing(|| format!("cannot list {self}"))
    }

    /// Those that were changed at or after that time. It blocks on the local disk.
    pub async fn files_since(&self, since_ms: i64) -> Result<Vec<Listed>> {
        let (mut files, folder) = (Vec::new(), self.uri.folder());
        let mut found = |path, bytes, ms| files.extend((ms >= since_ms).then_some(Listed { path, bytes }));
        let listed = self.reader.list(folder, &mut found).await;
        listed.doing(|| format!("cannot list {self}")).map(|()| files)
    }

    /// For a thread that may block, as reading does too.
    pub fn open<'a>(&'a self, file: &'a Listed) -> io::Result<Box<dyn Read + 'a>> {
        self.reader.open(file)
    }
}

/// Takes a file's path, its length and the time of its last change.
type Found<'a> = &'a mut dyn FnMut(String, u64, i64);

#[async_trait(?Send)]
trait Reader: Send + Sync {
    async fn check(&self, folder: &str) -> Result<()>;
    async fn list(&self, folder: &str, found: Found<'_>) -> Result<()>;
    fn open<'a>(&'a self, file: &'a Listed) -> io::Result<Box<dyn Read + 'a>>;
}

struct Local;

#[async_trait(?Send)]
impl Reader for Local {
    async fn check(&self, folder: &str) -> Result<()> {
        Ok(fs::exists(folder).map(drop)?)
    }

    async fn list(&self, folder: &str, found: Found<'_>) -> Result<()> {
        list_local(folder.as_ref(), found)
    }

    fn open<'a>(&'a self, file: &'a Listed) -> io::Result<Box<dyn Read + 'a>> {
        Ok(Box::new(fs::File::open(&file.path)?))
    }
}

#[async_trait(?Send)]
impl Reader for flumen_hdfs_client::Reader {
    async fn check(&self, folder: &str) -> Result<()> {
        self.check(folder).await
    }

    async fn list(&self, folder: &str, found: Found<'_>) -> Result<()> {
        self.list(folder, found).await
    }

    fn open<'a>(&'a self, file: &'a Listed) -> io::Result<Box<dyn Read + 'a>> {
        let mut reading = wait_for(self.open(&file.path))?;
        Ok(pieces(move || wait_for(reading.next())))
    }
}

#[async_trait(?Send)]
impl Reader for flumen_s3::Reader {
    async fn check(&self, folder: &str) -> Result<()> {
        self.check(folder).await
    }

    async fn list(&self, folder: &str, found: Found<'_>) -> Result<()> {
        self.list(folder, found).await
    }

    fn open<'a>(&'a self, file: &'a Listed) -> io::Result<Box<dyn Read + 'a>> {
        let mut unread = 0..file.bytes;
        Ok(pieces(move || wait_for(self.next(&file.path, &mut unread))))
    }
}

fn wait_for<T>(call: impl Future<Output = Result<T>>) -> io::Result<T> {
    Handle::current().block_on(call).map_err(|error| io::Error::other(error.to_string()))
}

/// Follows no link, which could lead to a file a second time.
fn list_local(path: &Path, found: Found) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error).doing(|| path.display()),
        Ok(folder) if folder.is_dir() => {
            fs::read_dir(path).doing(|| path.display())?.try_for_each(|entry| list_local(&entry?.path(), found))?;
        }
        Ok(file) if file.is_file() => found(path.to_string_lossy().into(), file.len(), file.mtime() * 1000),
        Ok(_) => {}
    }
    Ok(())
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.uri.location, self.uri.folder())
    }
}
