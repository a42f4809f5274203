//! The pages of the manual, taken apart.

use crate::ROOT;
use flumen_testkit::files_under;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    pub anchors: Vec<String>,
    pub links: Vec<String>,
    /// The code within sentences.
    pub spans: Vec<String>,
    /// The language and the text of each.
    blocks: Vec<(String, String)>,
}

impl Page {
    /// The README comes first.
    pub fn all() -> Vec<Self> {
        let root = Path::new(ROOT).canonicalize().unwrap();
        let paths =
            [root.join("README.md"), root.join("CHANGELOG.md")].into_iter().chain(files_under(root.join("docs")));
        paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let markdown = fs::read_to_string(&path).unwrap();
        let (mut page, mut text) = (Self { path, ..Self::default() }, String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    let language = match kind {
                        CodeBlockKind::Fenced(language) => language.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    page.blocks.push((language, String::new()));
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().1 = text.clone(),
                Event::Text(more) => text.push_str(&more),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.path.file_name().unwrap().display()
    }

    pub fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |(other, _)| other == language).map(|(_, text)| &**text)
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'), "")
}
