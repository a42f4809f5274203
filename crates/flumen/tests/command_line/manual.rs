//! `flumen completions` and `flumen man`, read by bash and by groff.

use crate::Folder;
use flumen_testkit::outcome_given;
use std::process::Command;

#[test]
fn bash_completes_commands_and_their_options() {
    let folder = Folder::with(&[]);
    let script = folder.expect("completions bash", 0, "complete -F");
    for (words, expected) in [("dead", "deadletter"), ("channel ver", "verify"), ("deadletter replay --wa", "--wait")] {
        let ask = format!(
            r#"{script}
            COMP_WORDS=(flumen {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _flumen flumen "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(outcome_given(&mut Command::new("bash"), ask.as_bytes()), (0, format!("{expected}\n"), "".into()));
    }
    assert!(folder.expect("completions zsh", 0, "--drain-timeout").starts_with("#compdef flumen"));
    folder.expect("completions fish", 0, "-l drain-timeout");
}

#[test]
fn the_man_page_has_every_command_with_its_options_and_examples() {
    let folder = Folder::with(&[]);
    let roff = folder.expect("man", 0, ".TH flumen 1");
    let mut groff = Command::new("groff");
    let (code, page, warnings) = outcome_given(groff.args(["-man", "-Tascii", "-P-cbou", "-ww"]), roff.as_bytes());
    assert_eq!((code, &*warnings), (0, ""));

    let help = folder.expect("--help", 0, "Commands:\n");
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    for command in listed.filter(|&it| it != "help").chain(["channel export", "deadletter replay"]) {
        assert!(page.contains(&format!("\nFLUMEN {}\n", command.to_uppercase())), "{command}");
    }
    assert!(page.contains("--drain-timeout") && page.contains("  flumen why --at 03:10\n"), "{page}");
    assert_eq!(roff.matches("Folders of plug").count(), 1);
}
