//! A run of `flumen check --connect`.

use std::path::Path;
use std::process::Command;

pub struct Trials {
    output: String,
    code: i32,
}

impl Trials {
    /// `prepare` may add arguments and variables.
    pub fn run(binary: impl AsRef<Path>, config: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Trials {
        let file = tempfile::NamedTempFile::new().expect("create the configuration");
        std::fs::write(&file, config).expect("write the configuration");
        let mut command = Command::new(binary.as_ref());
        // The developer's own Hadoop settings must not lead a test to a real cluster.
        command.env_clear().args(["check", "--connect", "-f"]).arg(file.path());
        let (code, output) = crate::outcome(prepare(&mut command));
        Trials { output, code }
    }

    /// Each component, as `sinks.k1`, passes all its trials or fails one with these words. No other has a trial.
    #[track_caller]
    pub fn assert(&self, expected: &[(&str, Option<&str>)]) {
        let output = &self.output;
        let lines: Vec<_> =
            output.lines().filter(|line| line.starts_with("ok ") || line.starts_with("FAILED ")).collect();
        let is_of = |line: &str, component: &str| line.contains(&format!("  a1.{component}: "));
        for &(component, failure) in expected {
            let own: Vec<_> = lines.iter().filter(|line| is_of(line, component)).collect();
            let is_right = match failure {
                Some(words) => own.iter().any(|line| line.starts_with("FAILED") && line.contains(words)),
                None => !own.is_empty() && own.iter().all(|line| line.starts_with("ok")),
            };
            assert!(is_right, "expected {failure:?} of {component}:\n{output}");
        }
        assert!(lines.iter().all(|line| expected.iter().any(|known| is_of(line, known.0))), "{output}");
        assert_eq!(self.code, i32::from(expected.iter().any(|known| known.1.is_some())), "{output}");
    }
}
