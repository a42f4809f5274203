//! Links lead somewhere, and every page can be found.

use crate::assert_none;
use crate::page::Page;
use std::path::PathBuf;

/// The file of a link within the project, if it exists, and the anchor.
fn target<'a>(page: &Page, link: &'a str) -> Option<(PathBuf, &'a str)> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    Some((path.canonicalize().ok()?, anchor))
}

#[test]
fn every_link_and_anchor_resolves() {
    let pages = Page::all();
    let has_anchor = |path, anchor| pages.iter().any(|it| it.path == path && it.anchors.iter().any(|it| it == anchor));
    let (mut problems, mut tried) = (Vec::new(), 0);
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            tried += 1;
            if !target(page, link).is_some_and(|(path, anchor)| anchor.is_empty() || has_anchor(path, anchor)) {
                problems.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert_none(&problems, tried);
}

#[test]
fn the_readme_lists_every_page() {
    let pages = Page::all();
    let (readme, others) = pages.split_first().unwrap();
    let listed = Vec::from_iter(readme.links.iter().filter_map(|link| Some(target(readme, link)?.0)));
    let missing = others.iter().filter(|page| !listed.contains(&page.path));
    assert_none(&Vec::from_iter(missing.map(|page| page.name().to_string())), others.len());
}
