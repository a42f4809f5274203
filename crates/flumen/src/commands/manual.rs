//! `flumen completions` and `flumen man`, which are made from the same definitions as `--help`.

use crate::{CommandLine, output};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use flumen_core::Result;
use std::io::{self, Write};
use std::process::ExitCode;

pub fn completions(shell: Shell) -> Result<ExitCode> {
    // The library panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "flumen", &mut script);
    output::print(|out| out.write_all(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn man() -> Result<ExitCode> {
    let root = whole_tree();
    output::print(|out| {
        let page = Man::new(root.clone());
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        page.render_options_section(out)?;
        write_examples(out, &root)?;
        commands_below(&root).into_iter().try_for_each(|command| write_section(out, command))
    })?;
    Ok(ExitCode::SUCCESS)
}

fn whole_tree() -> Command {
    let mut root = CommandLine::command().disable_help_subcommand(true);
    root.build();
    root
}

/// At any depth, each before its own.
fn commands_below(command: &Command) -> Vec<&Command> {
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.flat_map(|it| [it].into_iter().chain(commands_below(it))).collect()
}

/// The library makes a page of each command. Here that page is a section, and its sections are one level down.
fn write_section(out: &mut dyn Write, command: &Command) -> io::Result<()> {
    Roff::new().control("SH", [&*command.get_bin_name().unwrap_or_default().to_uppercase()]).to_writer(out)?;
    Roff::new().text([roman(format!("{}.", command.get_about().unwrap_or_default()))]).to_writer(out)?;
    let is_told_above = |arg: &clap::Arg| arg.is_global_set() || arg.get_id() == "help";
    let page = Man::new(command.clone().mut_args(|arg| if is_told_above(&arg) { arg.hide(true) } else { arg }));
    let mut sections = Vec::new();
    page.render_synopsis_section(&mut sections)?;
    page.render_options_section(&mut sections)?;
    out.write_all(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").as_bytes())?;
    write_examples(out, command)
}

fn write_examples(out: &mut dyn Write, command: &Command) -> io::Result<()> {
    let text = command.get_after_help().unwrap_or_default().to_string();
    let mut roff = Roff::new();
    for line in text.lines() {
        match line {
            "" => roff.control("PP", []),
            _ if line.starts_with("  ") => roff.control("nf", []).text([roman(line)]).control("fi", []),
            _ => roff.control("PP", []).text([roman(line)]),
        };
    }
    roff.to_writer(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    /// The words of each call of flumen in a command's help.
    fn examples(command: &Command) -> Vec<Vec<String>> {
        let text = command.get_after_help().unwrap_or_default().to_string();
        let words = |line: &str| {
            let words = shlex::split(line).unwrap().into_iter().skip_while(|word| word != "flumen");
            words.take_while(|word| !["|", "<", ">"].contains(&&**word)).collect()
        };
        text.lines().filter(|line| line.starts_with("  ")).map(words).collect()
    }

    #[test]
    fn every_command_has_examples_of_itself_that_parse() {
        let root = whole_tree();
        for command in [&root].into_iter().chain(commands_below(&root)) {
            let name = command.get_bin_name().unwrap_or("flumen");
            assert!(!examples(command).is_empty(), "{name} has no example");
            for words in examples(command) {
                assert!(words.join(" ").starts_with(name), "{words:?} is no example of {name}");
                let parsed = CommandLine::try_parse_from(crate::flume_ng::translate(words.iter().map(Into::into)));
                parsed.unwrap_or_else(|error| panic!("{words:?}: {error}"));
            }
        }
    }

    /// The doc comment of a struct of options would take its place.
    #[test]
    fn a_command_keeps_its_description_when_its_options_are_added() {
        let abouts = |root: &Command| Vec::from_iter(commands_below(root).iter().map(|it| it.get_about().cloned()));
        assert_eq!(abouts(&whole_tree()), abouts(&CommandLine::command()));
    }
}
