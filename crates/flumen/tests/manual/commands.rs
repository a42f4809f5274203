//! The commands that the pages show are taken by the real binary. None is carried out.

use crate::page::Page;
use crate::{assert_none, flumen};

/// The arguments of each call of flumen in a line of shell.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("no shell takes {line}"));
    let commands = words.split(|word| word.starts_with(['|', '&', ';', '<', '>']));
    let calls =
        commands.filter_map(<[_]>::split_first).filter(|(program, _)| program.rsplit('/').next() == Some("flumen"));
    calls.map(|(_, arguments)| arguments.to_vec()).collect()
}

/// Tries the calls in each page's `lines`, with an `option` that keeps them from acting.
fn assert_taken(option: &str, lines: impl Fn(&Page) -> Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let (mut problems, mut tried) = (Vec::new(), 0);
    for page in Page::all() {
        for mut arguments in lines(&page).iter().filter(|line| line.contains("flumen ")).flat_map(|line| calls(line)) {
            tried += 1;
            // A dry run would source the flume-env.sh of a real installation.
            if let Some(at) = arguments.iter().position(|word| word == "-c" || word == "--conf") {
                arguments[at + 1] = ".".into();
            }
            let output = flumen(folder.path()).args(&arguments).arg(option).output().unwrap();
            let error = String::from_utf8_lossy(&output.stderr);
            let names_an_option = option == "--help" && error.contains("a value is required");
            if !output.status.success() && !names_an_option {
                problems.push(format!(
                    "{}: {}: {}",
                    page.name(),
                    arguments.join(" "),
                    error.lines().next().unwrap_or("")
                ));
            }
        }
    }
    assert_none(&problems, tried);
}

#[test]
fn every_command_line_parses() {
    assert_taken("--dryrun", |page| {
        let lines = |block: &str| Vec::from_iter(block.replace("\\\n", " ").lines().map(String::from));
        let typed = page.blocks("console").flat_map(lines).filter_map(|line| Some(line.strip_prefix("$ ")?.into()));
        page.blocks("sh").flat_map(lines).chain(typed).collect()
    });
}

/// These leave out required options, and the values of options.
#[test]
fn every_command_and_option_in_a_sentence_exists() {
    assert_taken("--help", |page| page.spans.iter().filter(|span| span.starts_with("flumen ")).cloned().collect());
}
