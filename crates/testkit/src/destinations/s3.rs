//! Folders in a bucket of MinIO.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use crate::{Benchmarked, Config, Destination, Promise, Refusal, S3};

pub struct S3Destination(S3);

impl S3Destination {
    pub fn start() -> Self {
        Self(S3::start(None))
    }
}

impl Destination for S3Destination {
    fn promise(&self) -> Promise {
        Promise::ExactlyOnceInOrder
    }

    fn sink(&mut self, place: &str) -> Vec<(&'static str, String)> {
        [self.0.sink(place), vec![("hdfs.rollInterval", "1".into()), ("hdfs.rollCount", "700".into())]].concat()
    }

    fn pids(&self) -> Vec<u32> {
        self.0.pids()
    }

    fn stop(&mut self) {
        self.0.kill();
    }

    fn restart(&mut self) {
        self.0.restart();
    }

    /// Its header would take the object out of its folder.
    fn refusal(&self) -> Option<Refusal> {
        let mut properties = Config::header_extractor("name");
        properties.push(("a1.sinks.k1.hdfs.filePrefix", "%{name}/events".into()));
        Some(Refusal { properties, ..Refusal::new("name=..", "could leave its folder") })
    }

    fn read(&mut self, place: &str, out: &mut dyn Write) {
        let objects = self.0.read(&format!("logs/{place}/"), "", out);
        assert!(objects.iter().all(|object| object.length > 0 && !object.key.ends_with(".tmp")), "{objects:#?}");
        assert_eq!(self.0.unfinished_uploads(), 0);
    }
}

impl Benchmarked for S3Destination {
    fn client(&self) -> &'static str {
        "boto3"
    }

    fn load(&mut self, place: &str, input: &Path) -> Duration {
        self.0.put(&format!("logs/{place}/input"), input)
    }
}
