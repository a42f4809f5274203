//! `hdfs dfs -put`: how fast Hadoop's own client gets the same bytes into the same cluster.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Instant;

use flumen_testkit::{Hdfs, Usage, server};

use crate::input::Input;
use crate::results::{Process, Run};
use crate::workload::System;

/// Hadoop's shell, kept in one JVM so that its start and its compiling are not timed.
pub struct Put<'a> {
    hdfs: &'a Hdfs,
    shell: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl<'a> Put<'a> {
    pub fn warmed_up(hdfs: &'a Hdfs, input: &Input) -> Put<'a> {
        let mut command = server();
        command.args(["java", "hdfs", concat!(env!("CARGO_MANIFEST_DIR"), "/src/Shell.java")]).arg(hdfs.conf_dir());
        let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("run Hadoop's shell");
        let output = BufReader::new(shell.stdout.take().expect("a pipe")).lines();
        let mut put = Put { hdfs, shell, output };
        put.run(input);
        put
    }

    pub fn run(&mut self, input: &Input) -> Run {
        let files: Vec<_> = input.timed.paths.iter().map(|path| path.to_string_lossy()).collect();
        self.dfs("-mkdir\t/put");
        crate::settle(Some(self.hdfs));

        let (before, datanode_before) = (Usage::of(self.shell.id()), self.hdfs.usage("datanode1").cpu);
        let start = Instant::now();
        self.dfs(&format!("-put\t{}\t/put", files.join("\t")));
        let run = Run {
            system: System::Put,
            lines: input.timed.lines,
            bytes: input.timed.bytes,
            seconds: start.elapsed().as_secs_f64(),
            processes: vec![Process::between("client".into(), before, Usage::of(self.shell.id()))],
            datanode_cpu: Some(self.hdfs.usage("datanode1").cpu - datanode_before),
            check: None,
            stored_per_line: None,
        };
        self.dfs("-rm\t-r\t-skipTrash\t/put");
        run
    }

    fn dfs(&mut self, command: &str) {
        writeln!(self.shell.stdin.as_ref().expect("a pipe"), "{command}").expect("write to Hadoop's shell");
        let exit = self.output.by_ref().map_while(Result::ok).find(|line| line.starts_with("exit "));
        assert_eq!(exit.as_deref(), Some("exit 0"), "hdfs dfs {command}");
    }
}

impl Drop for Put<'_> {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}
