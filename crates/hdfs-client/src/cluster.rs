//! A cluster as a store of files.

use crate::datanode::DataNodes;
use crate::erasure::Policy;
use crate::file::Writer;
use crate::lease::{Lease, Leases};
use crate::messages::{Append, AppendReply, CheckAccess, Create, Delete, Empty, FileStatus, FlagReply};
use crate::messages::{MakeFolders, Permission, Rename, StatusReply};
use crate::namenode::{ENCRYPTION_ZONE, Failure, NameService};
use crate::reading::Reading;
use crate::settings::Settings;
use crate::{Options, Site};
use async_trait::async_trait;
use bytes::Bytes;
use flumen_core::stats::Stats;
use flumen_core::store::{FileStore, OpenFile, Renamed};
use flumen_core::{Doing, Error, ErrorKind, Result};
use std::sync::Arc;
use tokio::sync::oneshot;

const CREATE_WITHOUT_OVERWRITE: u32 = 1;
/// Even in an erasure-coded folder.
const SHOULD_REPLICATE: u32 = 0x80;
/// A block of its own is written like any other, and leaves the recovered one untouched.
const APPEND_IN_NEW_BLOCK: u32 = 0x04 | 0x20;
const FILE_PERMISSION: u32 = 0o666;
const FOLDER_PERMISSION: u32 = 0o777;
const WRITE_AND_EXECUTE: i32 = 3;

#[derive(Clone)]
pub struct Cluster {
    pub settings: Arc<Settings>,
    pub names: Arc<NameService>,
    pub nodes: Arc<DataNodes>,
    pub stats: Stats,
    leases: Arc<Leases>,
}

#[async_trait]
impl FileStore for Cluster {
    async fn create(&self, path: &str) -> Result<Option<Box<dyn OpenFile>>> {
        self.create_with(path, CREATE_WITHOUT_OVERWRITE).await
    }

    async fn create_small(&self, path: &str) -> Result<Option<Box<dyn OpenFile>>> {
        self.create_with(path, CREATE_WITHOUT_OVERWRITE | SHOULD_REPLICATE).await
    }

    async fn create_folder(&self, path: &str) -> Result<()> {
        let masked = Permission { bits: FOLDER_PERMISSION & !self.settings.umask };
        let unmasked = Permission { bits: FOLDER_PERMISSION };
        let request = MakeFolders { path: path.into(), masked, create_parent: true, unmasked };
        let made = self.names.call::<FlagReply>("mkdirs", &request, &format!("creating {path}")).await;
        made.map(drop).doing(|| format!("cannot create {path}"))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let entries = self.names.list(folder).await.doing(|| format!("cannot list {folder}"))?;
        Ok(entries.iter().map(|entry| String::from_utf8_lossy(&entry.name).into()).collect())
    }

    async fn recover(&self, path: &str, length: u64) -> Result<Option<u64>> {
        crate::recovery::recover(self, path, length).await.doing(|| format!("cannot recover {path}"))
    }

    async fn append(&self, path: &str, bytes: Bytes) -> Result<()> {
        let appending = || format!("cannot append to {path}");
        let lease = self.leases.take(path, &self.names)?.ok_or_else(|| Error::retry("it is open")).doing(appending)?;
        let request = Append { path: path.into(), client: lease.client().into(), flags: APPEND_IN_NEW_BLOCK };
        let AppendReply { last, status } =
            self.names.call_in_order("append", &request, &format!("appending to {path}")).await.doing(appending)?;
        let writer = Writer::new(self.clone(), lease, status.map_or(0, |status| status.id()));
        let mut file = writer.after(last.map(|last| last.block)).start();
        file.write(vec![bytes]).await?;
        file.close().await
    }

    async fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let read = async {
            let Some(mut reading) = Reading::open(self, path, limit as u64).await? else { return Ok(None) };
            let mut bytes = Vec::new();
            while let Some(piece) = reading.next().await? {
                bytes.extend(piece);
            }
            Ok::<_, Error>(Some(bytes))
        };
        read.await.doing(|| format!("cannot read {path}"))
    }

    async fn rename(&self, from: &str, to: &str) -> Result<Renamed> {
        let request = Rename { from: from.into(), to: to.into(), overwrite: false };
        let renamed = async {
            match self.names.call("rename2", &request, &format!("renaming {from}")).await {
                Ok(Empty {}) => Ok(Renamed::Done),
                Err(failure) if failure.is_out_of_service() => Err(failure),
                // A refusal may be of a repeat, and its words differ between NameNodes and routers. So we look.
                Err(_) if self.names.status(from).await?.is_none() => Ok(Renamed::Gone),
                Err(_) if self.names.status(to).await?.is_some() => Ok(Renamed::NameTaken),
                Err(failure) => Err(failure),
            }
        };
        renamed.await.doing(|| format!("cannot rename {from} to {to}"))
    }

    async fn delete(&self, path: &str) -> Result<bool> {
        let deleted = async {
            // Deleting nothing is refused where we may not write, and an empty folder must be spared.
            let exists = self.names.status(path).await?.is_some_and(|status| status.is_file());
            if exists {
                self.unlink(path).await?;
            }
            Ok::<_, Failure>(exists)
        };
        deleted.await.doing(|| format!("cannot delete {path}"))
    }
}

impl Cluster {
    pub fn new(site: &Site, authority: &str, options: Options) -> Result<Self> {
        let Options { call_timeout, stats, identity } = options;
        let settings = Arc::new(Settings::new(site, authority, call_timeout, identity)?);
        let names = Arc::new(NameService::new(&settings, stats.clone()));
        let nodes = Arc::new(DataNodes::new(settings.clone(), names.clone(), stats.clone()));
        Ok(Self { settings, names, nodes, stats, leases: Arc::default() })
    }

    /// Looks at the nearest folder that exists.
    pub async fn try_folder(&self, mut folder: &str) -> Result<()> {
        let status = loop {
            match self.names.status(folder).await? {
                Some(status) => break status,
                None if folder == "/" => return Err(Error::retry("the cluster has no root folder")),
                None => folder = &folder[..folder.rfind('/').unwrap_or(0).max(1)],
            }
        };
        if status.is_file() {
            return Err(Error::retry(format_args!("{folder} is not a folder")));
        }
        coding(&status)?;
        let request = CheckAccess { path: folder.into(), mode: WRITE_AND_EXECUTE };
        let Empty {} = self.names.call("checkAccess", &request, &format!("looking at {folder}")).await?;
        Ok(())
    }

    async fn create_with(&self, path: &str, flags: u32) -> Result<Option<Box<dyn OpenFile>>> {
        let creating = || format!("cannot create {path}");
        let Some((lease, status)) = self.create_in_time(path, flags).await.doing(creating)? else { return Ok(None) };
        // With its first block the file meets the space quota and the DataNodes, while it can still be taken back.
        let mut writer = Writer::new(self.clone(), lease, status.id());
        if let Err(error) = writer.begin(&status).await {
            self.take_back(writer.into_lease()).await;
            return Err(error.doing(creating()));
        }
        Ok(Some(writer.start()))
    }

    /// A request that we stop waiting for may still be carried out, after the caller has tidied up. So a task of its
    /// own waits on for the reply, and deletes a file that came too late.
    async fn create_in_time(&self, path: &str, flags: u32) -> Result<Option<(Lease, FileStatus)>> {
        // The search for a server has a deadline of its own, as it may be just as slow as the create.
        self.names.find_server().await?;
        let Some(lease) = self.leases.take(path, &self.names)? else { return Ok(None) };
        let (caller, outcome) = oneshot::channel();
        let cluster = self.clone();
        tokio::spawn(async move {
            if let Err(Ok(Some((lease, _)))) = caller.send(cluster.create_empty(lease, flags).await) {
                cluster.take_back(lease).await;
            }
        });
        let limit = self.settings.call_timeout;
        match tokio::time::timeout(limit, outcome).await {
            Ok(Ok(outcome)) => Ok(outcome?),
            _ => Err(Error::from(self.names.trouble()).doing(format_args!("gave up after {} s", limit.as_secs_f32()))),
        }
    }

    async fn create_empty(&self, lease: Lease, flags: u32) -> Result<Option<(Lease, FileStatus)>, Failure> {
        let request = Create {
            path: lease.path.clone(),
            masked: Permission { bits: FILE_PERMISSION & !self.settings.umask },
            client: lease.client().into(),
            flags,
            create_parent: true,
            replication: self.settings.replication.into(),
            block_size: self.settings.block_size,
            unmasked: Permission { bits: FILE_PERMISSION },
        };
        let status = match self.names.call_in_order("create", &request, &format!("creating {}", lease.path)).await {
            Ok(StatusReply { status }) => status,
            // Nothing but this very call can have opened the path under our name: the reply to a first try was lost.
            Err(failure) if failure.says(&format!("{} is already the current lease holder", lease.client())) => {
                self.names.status(&lease.path).await?
            }
            Err(failure) if failure.is_out_of_service() => return Err(failure),
            Err(failure) => {
                lease.release();
                let taken =
                    ["FileAlreadyExistsException", "AlreadyBeingCreatedException", "RecoveryInProgressException"];
                return if failure.is(&taken) { Ok(None) } else { Err(failure) };
            }
        };
        Ok(Some((lease, status.ok_or_else(|| Failure::unanswered("it vanished at once"))?)))
    }

    /// Deletes a file that nobody was given. If that fails, the caller's own tidying finds it.
    async fn take_back(&self, lease: Lease) {
        if self.unlink(&lease.path).await.is_ok() {
            lease.release();
        }
    }

    async fn unlink(&self, path: &str) -> Result<FlagReply, Failure> {
        self.names.call("delete", &Delete { path: path.into(), recursive: false }, &format!("deleting {path}")).await
    }
}

/// Fails where what we write would be unreadable.
pub fn coding(status: &FileStatus) -> Result<Option<Policy>> {
    if status.is_encrypted() {
        return Err(Error::new(ErrorKind::Folder, ENCRYPTION_ZONE));
    }
    Policy::of(status)
}
