//! Regular expressions as `java.util.regex` reads them, matched on bytes.
//!
//! A pattern is parsed to a tree, from which come two engines. The backtracker has all of Java's constructs and is
//! the faster at finding groups in a log line, but some texts cost it quadratic time or worse. The automaton always
//! takes linear time, but lacks look-around and the like. It answers yes-or-no questions, and takes over a search
//! that the backtracker finds costly.

mod automaton;
mod backtrack;
mod class;
mod escape;
mod matcher;
mod parse;
mod program;
mod replacement;
mod set;
mod text;
mod tree;

pub use matcher::{Matcher, TooHard};
pub use replacement::Replacement;

use automaton::Automaton;
use flumen_core::settings::{Section, Value};
use program::Program;
use std::fmt;
use std::sync::Arc;
use tree::{Anchor, Node, Tree};

/// Clones share the compiled form.
#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    source: String,
    tree: Tree,
    program: Program,
    automaton: Option<Automaton>,
}

impl Pattern {
    /// The error names the construct that is wrong or not supported.
    pub fn new(source: &str) -> Result<Self, String> {
        Ok(Self::compile(source, parse::parse(source)?))
    }

    fn compile(source: &str, tree: Tree) -> Self {
        let (program, automaton) = (Program::new(&tree), Automaton::new(&tree.root));
        Self(Arc::new(Compiled { source: source.into(), tree, program, automaton }))
    }

    /// The pattern that matches only all of a text, as Java's `matches` does.
    pub fn whole(&self) -> Self {
        let mut tree = self.0.tree.clone();
        tree.root = Node::Sequence(vec![Node::Anchor(Anchor::Start), tree.root, Node::Anchor(Anchor::End)]);
        Self::compile(&self.0.source, tree)
    }

    /// Make one for each batch.
    pub fn matcher(&self) -> Matcher<'_> {
        Matcher::new(&self.0.program, self.0.automaton.as_ref())
    }

    /// The number of capturing groups.
    pub fn groups(&self) -> usize {
        self.0.tree.groups
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.0.tree.names.get(name).copied()
    }

    /// Whether any text can be [`TooHard`].
    pub fn may_give_up(&self) -> bool {
        !self.0.automaton.as_ref().is_some_and(Automaton::suits_all)
    }

    pub fn as_str(&self) -> &str {
        &self.0.source
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl Value for Pattern {
    const EXPECTS: &'static str = "a Java regular expression";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Self::new(text)
    }
}
