//! Asks the kernel whether a file is open for writing.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Linux's number, which libc lacks.
const F_SETSIG: libc::c_int = 10;
/// NFS, CIFS and SMB2, which refuse leases for reasons of their own.
const NETWORK_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// Goes through the descriptors of all processes at most once.
#[derive(Default)]
pub struct Writers(OnceCell<BTreeSet<(u64, u64)>>);

impl Writers {
    pub fn has(&self, path: &Path) -> io::Result<bool> {
        let file = fs::File::open(path)?;
        let is_local = !NETWORK_SYSTEMS.contains(&(rustix::fs::fstatfs(&file)?.f_type as u32));
        match is_local.then(|| take_lease(&file)) {
            Some(Ok(())) => Ok(false),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
            _ => Ok(self.0.get_or_init(written_by_visible_processes).contains(&identity(file.metadata()?))),
        }
    }
}

/// The file's owner gets a read lease unless there is a writer, in whichever container. It ends when the file closes.
#[allow(unsafe_code)]
fn take_lease(file: &fs::File) -> io::Result<()> {
    // A writer that comes meanwhile sets off a signal, and the usual one would end the process.
    for (command, value) in [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_RDLCK)] {
        // SAFETY: the descriptor is open, and neither command takes a pointer.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, value) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

fn written_by_visible_processes() -> BTreeSet<(u64, u64)> {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let descriptors = inside(Path::new("/proc")).flat_map(|process| inside(&process.join("fd")));
    let for_writing = descriptors.filter(|it| it.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
    for_writing.flat_map(fs::metadata).map(identity).collect()
}

fn identity(file: fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_is_found_both_ways_and_a_reader_is_not() {
        let (writer, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
        let reader = fs::File::open(&path).unwrap();
        let file = identity(reader.metadata().unwrap());
        let ask = || (Writers::default().has(&path).unwrap(), written_by_visible_processes().contains(&file));
        assert_eq!(ask(), (true, true));
        drop(writer);
        assert_eq!(ask(), (false, false));
    }
}
