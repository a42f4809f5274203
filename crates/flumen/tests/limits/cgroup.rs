//! A memory cgroup of the test's own. It takes root.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Cgroup {
    /// Has the limit. The agent runs in a group below it.
    outer: PathBuf,
}

impl Cgroup {
    pub fn new(bytes: usize) -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = groups.lines().find_map(|line| Some(line.split_once(":memory:/")?.1));
        // In version 2, a group with processes cannot limit groups below it.
        let parent = own.map_or("/sys/fs/cgroup".into(), |own| Path::new("/sys/fs/cgroup/memory").join(own));
        let outer = parent.join(format!("flumen-test-{}-{bytes}", std::process::id()));
        fs::create_dir_all(outer.join("agent")).expect("this test needs root and a writable /sys/fs/cgroup");
        let group = Self { outer };
        let (limit, swap) = match own.is_some() {
            true => ("memory.limit_in_bytes", "memory.swappiness"),
            false => ("memory.max", "memory.swap.max"),
        };
        for (file, value) in [(limit, bytes), (swap, 0)] {
            fs::write(group.outer.join(file), value.to_string()).expect("this test needs the memory controller");
        }
        group
    }

    /// A command that runs the rest of its arguments in the group.
    pub fn wrapper(&self) -> [String; 4] {
        let members = self.outer.join("agent/cgroup.procs");
        ["sh", "-c", r#"echo $$ > "$0" && exec "$@""#, members.to_str().unwrap()].map(String::from)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.outer.join("agent")).and_then(|()| fs::remove_dir(&self.outer));
    }
}
