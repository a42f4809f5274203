//! The reference page, made from the declarations of the settings.

use crate::filters;
use crate::wiring::{groups, selectors};
use flumen_core::component::Catalog;
use flumen_core::settings::{Key, Spec};

/// Every type and key, in Markdown.
pub fn reference(catalog: &Catalog) -> String {
    let chapters: [(&str, &str, Vec<&Spec>); 7] = [
        ("source", "sources", catalog.sources.iter().map(|known| known.spec).collect()),
        ("interceptor", "sources.<source>.interceptors", catalog.interceptors.iter().map(|known| known.spec).collect()),
        ("selector", "sources", selectors::SPECS.into()),
        ("channel", "channels", catalog.channels.iter().map(|known| known.spec).collect()),
        ("sink", "sinks", catalog.sinks.iter().map(|known| known.spec).collect()),
        ("processor", "sinkgroups", groups::SPECS.into()),
        ("filter", "configfilters", filters::specs()),
    ];
    let mut contents = String::from("| Kind | Keys go under | Types |\n|---|---|---|\n");
    let mut body = String::new();
    for (kind, list, specs) in chapters {
        let link = |alias: &str| format!("[{alias}](#{}-{kind})", alias.replace('.', "").to_lowercase());
        let links: Vec<_> = specs.iter().map(|spec| link(spec.alias)).collect();
        contents += &format!("| {kind} | `<agent>.{list}.<name>.` | {} |\n", links.join(", "));
        body.extend(specs.iter().map(|spec| section(kind, spec)));
    }
    contents + &body
}

fn section(kind: &str, spec: &Spec) -> String {
    let doc: Vec<_> = spec.doc.lines().map(str::trim).collect();
    let mut text = format!("\n## {} {kind}\n\n{}\n", spec.alias, doc.join("\n"));
    if !spec.classes.is_empty() {
        text += &format!("\nAlso named `{}`.\n", spec.classes.join("`, `"));
    }
    text += &table(&["Key", "Default", "Value", "Meaning"], spec.every_key().map(row).collect());
    let unneeded: Vec<_> = spec.parts().iter().flat_map(|part| part.unneeded).copied().collect();
    text += &table(&["Accepted, with no effect", "Why"], by_reason(&unneeded));
    text + &table(&["An error to set", "What flumen lacks"], by_reason(spec.unsupported))
}

fn row(key: &Key) -> Vec<String> {
    let default = match key.default {
        None if key.required => "required".into(),
        None | Some("") => String::new(),
        Some(default) => format!("`{default}`"),
    };
    vec![format!("`{}`", key.name), default, key.expects.into(), key.doc.into()]
}

/// One row for neighbours that share a reason.
fn by_reason(keys: &[(&str, &str)]) -> Vec<Vec<String>> {
    let row = |keys: &[(&str, &str)]| {
        vec![keys.iter().map(|(key, _)| format!("`{key}`")).collect::<Vec<_>>().join(", "), keys[0].1.into()]
    };
    keys.chunk_by(|one, other| one.1 == other.1).map(row).collect()
}

fn table(heads: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let cell = |text: &String| text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', r"\|");
    let rows = rows.iter().map(|row| format!("| {} |\n", row.iter().map(cell).collect::<Vec<_>>().join(" | ")));
    format!("\n| {} |\n|{}\n{}", heads.join(" | "), "---|".repeat(heads.len()), rows.collect::<String>())
}
