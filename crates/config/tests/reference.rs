//! Keeps docs/settings.md in step with the declarations of the settings.

const REWRITE: &str = "FLUMEN_REWRITE_DOCS=1 cargo test -p flumen-config --test reference";

#[test]
fn the_settings_page_is_current() {
    let page = format!(
        "# Settings\n\n\
         <!-- Made from the `settings!` declarations by: {REWRITE} -->\n\n\
         Every type and its keys. [configuration.md](configuration.md) has the file's syntax, and the keys that \
         connect components.\n\n{}",
        flumen_config::reference(&flumen_components::catalog())
    );
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    if std::env::var_os("FLUMEN_REWRITE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "docs/settings.md is stale; run {REWRITE}");
}
