//! A parsed pattern. Flags are gone: they have been applied to the nodes.

use regex_syntax::hir::ClassUnicode;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Tree {
    pub root: Node,
    pub groups: usize,
    pub names: BTreeMap<String, usize>,
}

#[derive(Clone)]
pub enum Node {
    /// Any one of these characters.
    Class(ClassUnicode),
    Anchor(Anchor),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Group(usize, Box<Node>),
    Repeat(Count, Box<Node>),
    Atomic(Box<Node>),
    Look {
        behind: bool,
        negated: bool,
        node: Box<Node>,
    },
    BackReference {
        group: usize,
        case: Case,
    },
}

#[derive(Clone, Copy)]
pub struct Count {
    pub min: usize,
    /// [`UNBOUNDED`] for `*` and `+`.
    pub max: usize,
    pub lazy: bool,
}

pub const UNBOUNDED: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Exact,
    IgnoreAscii,
    IgnoreAll,
}

/// With `unix`, only a line feed ends a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Start,
    End,
    LineStart {
        unix: bool,
    },
    LineEnd {
        unix: bool,
    },
    /// A plain `$`: at the end, or before a line end that is the last thing in the text.
    LastLineEnd {
        unix: bool,
    },
    Boundary {
        negated: bool,
    },
}

impl Node {
    /// The fewest and the most characters that it matches.
    pub fn lengths(&self) -> (usize, usize) {
        match self {
            Self::Class(_) => (1, 1),
            Self::Anchor(_) | Self::Look { .. } => (0, 0),
            Self::Group(_, node) | Self::Atomic(node) => node.lengths(),
            Self::BackReference { .. } => (0, UNBOUNDED),
            Self::Sequence(nodes) => (nodes.iter().map(Self::lengths))
                .fold((0, 0), |sum, next| (sum.0.saturating_add(next.0), sum.1.saturating_add(next.1))),
            Self::Choice(nodes) => {
                nodes.iter().map(Self::lengths).fold((UNBOUNDED, 0), |all, next| (all.0.min(next.0), all.1.max(next.1)))
            }
            Self::Repeat(count, node) => {
                let (min, max) = node.lengths();
                (min.saturating_mul(count.min), max.saturating_mul(count.max))
            }
        }
    }
}
