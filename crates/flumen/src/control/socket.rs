//! The socket in an agent's state folder. The kernel lists it while the agent lives, so there is no register to go
//! stale, and it names the user at the other end, so neither side relies on a file's permissions alone.

use async_trait::async_trait;
use flumen_core::env::{Listener, Stream};
use flumen_core::{Doing, Env, Error, Result};
use rustix::fs::{Mode, OFlags};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};
use tokio::net::{UnixListener, UnixStream};

const FOLDER: &str = "control";
const NAME: &str = "flumen.sock";
/// Of a socket's address, in bytes.
const LONGEST_PATH: usize = 107;
const ROOT: u32 = 0;

pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
    _folder: OwnedFd,
}

impl Socket {
    /// The caller holds the state folder's lock, so a socket that is there is a dead agent's.
    pub fn bind(state_dir: &Path) -> io::Result<Self> {
        let folder = state_dir.join(FOLDER);
        fs::create_dir_all(&folder)?;
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        let (path, (_folder, short)) = (folder.join(NAME), short_path(state_dir)?);
        Env::real().disk.remove_if_there(&path)?;
        let bytes = path.as_os_str().as_bytes();
        let can_be_listed = bytes.len() <= LONGEST_PATH && !bytes.contains(&b'\n');
        let listener = UnixListener::bind(if can_be_listed { &path } else { &short })?;
        Ok(Self { listener, path, _folder })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[async_trait]
impl Listener for Socket {
    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            if [own_user(), ROOT].contains(&stream.peer_cred()?.uid()) {
                return Ok((Box::new(stream), self.address()?));
            }
        }
    }

    fn address(&self) -> io::Result<SocketAddr> {
        Ok((Ipv4Addr::LOCALHOST, 0).into())
    }
}

/// `None` if no agent runs there. The agent must be this user's, or for root that of the folder's owner.
pub async fn connect(state_dir: &Path) -> Result<Option<UnixStream>> {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, PermissionDenied};
    let connected = async {
        let (_folder, short) = short_path(state_dir)?;
        let stream = UnixStream::connect(short).await?;
        io::Result::Ok((stream.peer_cred()?.uid(), fs::metadata(state_dir)?.uid(), stream))
    };
    let folder = state_dir.display();
    match connected.await {
        Ok((user, owner, stream)) if user == own_user() || (own_user() == ROOT && user == owner) => Ok(Some(stream)),
        Ok((user, ..)) => Err(Error::retry(format_args!("the socket in {folder} is that of another user, {user}"))),
        // An agent that exits resets the connections that it has not accepted.
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => Ok(None),
        Err(error) if error.kind() == PermissionDenied => {
            Err(Error::retry(format_args!("{folder} is another user's; run this as the agent's user, or give --url")))
        }
        Err(error) => Err(error).doing(|| format!("cannot reach the agent in {folder}")),
    }
}

/// The state folders of the agents in or below `folder`, or with none on the host: this user's, and the others.
pub async fn find(folder: Option<&Path>) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let within = folder.map(|it| it.canonicalize().unwrap_or_else(|_| it.into()));
    if let Some(folder) = &within
        && connect(folder).await?.is_some()
    {
        return Ok((vec![folder.clone()], Vec::new()));
    }
    let meant = state_dirs()?.into_iter().filter(|it| within.as_ref().is_none_or(|folder| it.starts_with(folder)));
    Ok(meant.partition(|it| is_own(it)))
}

/// The state folders of this host's agents, whoever runs them.
pub fn state_dirs() -> Result<BTreeSet<PathBuf>> {
    const TABLE: &str = "/proc/net/unix";
    let table = fs::read(TABLE).doing(|| format!("cannot look for agents in {TABLE}; give --state-dir"))?;
    let state_dir = |line: &[u8]| {
        let path = Path::new(OsStr::from_bytes(&line[memchr::memchr(b'/', line)?..]));
        let folder = path.parent().filter(|_| path.ends_with(NAME))?;
        Some(fs::canonicalize(folder).unwrap_or_else(|_| folder.into()).parent()?.into())
    };
    Ok(table.split(|&byte| byte == b'\n').filter_map(state_dir).collect())
}

/// The services are root's, whichever user they run as.
pub fn is_own(state_dir: &Path) -> bool {
    let is_service = state_dir.ancestors().take(2).any(|folder| folder == crate::state::OF_SERVICES);
    let socket = fs::symlink_metadata(state_dir.join(FOLDER).join(NAME));
    socket.is_ok_and(|socket| socket.uid() == own_user() || (is_service && own_user() == ROOT))
}

/// A path that fits an address however deep the folder is, and holds while the descriptor is open.
fn short_path(state_dir: &Path) -> io::Result<(OwnedFd, PathBuf)> {
    let folder = rustix::fs::open(state_dir.join(FOLDER), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let path = format!("/proc/{}/fd/{}/{NAME}", std::process::id(), folder.as_raw_fd());
    Ok((folder, path.into()))
}

fn own_user() -> u32 {
    rustix::process::geteuid().as_raw()
}
