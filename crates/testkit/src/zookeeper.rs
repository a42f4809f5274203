//! A real ZooKeeper, and its Java client to change its nodes.

use crate::supervisor::Supervisor;
use crate::{free_port, server};

/// One server in a folder of its own.
pub struct ZooKeeper {
    supervisor: Supervisor,
    port: u16,
}

impl ZooKeeper {
    pub fn start() -> ZooKeeper {
        let port = free_port();
        ZooKeeper { supervisor: Supervisor::start("zookeeper", port, &[], false), port }
    }

    /// `host:port`.
    pub fn servers(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The node's parent must exist.
    #[track_caller]
    pub fn create(&self, path: &str, data: &str) {
        self.call(&["create", path, data]);
    }

    #[track_caller]
    pub fn set(&self, path: &str, data: &str) {
        self.call(&["set", path, data]);
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.call(&["delete", path]);
    }

    /// kill -9. The server stays dead until [`ZooKeeper::restart`].
    pub fn kill(&self) {
        self.supervisor.kill("zookeeper");
    }

    /// Starts a killed server again, with its nodes, and waits for it.
    pub fn restart(&self) {
        self.supervisor.restart_dead();
    }

    #[track_caller]
    fn call(&self, words: &[&str]) {
        let mut command = server();
        command.args(["java", "zookeeper", "-XX:TieredStopAtLevel=1", "org.apache.zookeeper.ZooKeeperMain"]);
        crate::output_of(command.args(["-server", &self.servers()]).args(words));
    }
}
