use crate::env::Machine;
use async_trait::async_trait;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

pub struct RealMachine;

// Finding either takes several files of the cgroup.
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
/// The memory that the process may use: its cgroup's limit, or all there is.
pub static MEMORY_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let (system, groups) = (rustix::system::sysinfo(), read("/proc/self/cgroup".as_ref()));
    let installed = system.totalram as usize * system.mem_unit as usize;
    cgroup_limit(&groups, "/sys/fs/cgroup".as_ref()).map_or(installed, |limit| limit.min(installed))
});

#[async_trait]
impl Machine for RealMachine {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the system has random numbers")
    }

    fn resident_bytes(&self) -> usize {
        let pages = Vec::from_iter(read("/proc/self/statm".as_ref()).split(' ').flat_map(str::parse::<usize>));
        let [_, resident, of_files, ..] = pages[..] else { return 0 };
        resident.saturating_sub(of_files) * rustix::param::page_size()
    }

    fn cores(&self) -> usize {
        *CORES
    }

    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
            Ok(()) => {}
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// The lowest limit of the process's cgroup and of those above it. In a container, `root` is the container's group.
fn cgroup_limit(groups: &str, root: &Path) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let limit = |group: &Path| match controllers {
            // Above `memory.high` a process is not killed, but it crawls.
            "" => ["memory.max", "memory.high"]
                .iter()
                .flat_map(|it| read(&root.join(group).join(it)).trim().parse())
                .min(),
            // This figure includes the groups above a container, which it cannot see.
            _ if controllers.split(',').any(|name| name == "memory") => {
                let figures = read(&root.join(controllers).join(group).join("memory.stat"));
                figures.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit ")?.parse().ok())
            }
            _ => None,
        };
        Path::new(group).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(limit_of).min()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(groups: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(name), format!("{text}\n")).unwrap();
        }
        cgroup_limit(groups, root.path())
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version_of_cgroups() {
        let nested = [("a/b/memory.max", "max"), ("a/b/memory.high", "700"), ("a/memory.max", "500")];
        assert_eq!(limit("0::/a/b\n", &nested), Some(500));
        assert_eq!(limit("0::/a/b\n", &nested[..2]), Some(700));
        assert_eq!(limit("0::/a/b\n", &nested[..1]), None);
        assert_eq!(limit("0::/\n", &[("memory.max", "300")]), Some(300));

        let figures = "rss 1\nhierarchical_memory_limit 400\nhierarchical_memsw_limit 9";
        assert_eq!(limit("5:cpu:/a\n4:memory:/a\n0::/\n", &[("memory/a/memory.stat", figures)]), Some(400));
        // A container is told its path on the host, and sees its own group as the root.
        assert_eq!(limit("4:memory:/docker/1f\n", &[("memory/memory.stat", figures)]), Some(400));
    }
}
