//! The pattern for regex-automata, which takes linear time, and the texts on which that agrees with Java.

use super::class::contains;
use super::text::{char_before, ends_line};
use super::tree::{Anchor, Node, UNBOUNDED};
use regex_automata::meta::{Cache, Regex};
use regex_automata::util::pool::{Pool, PoolGuard};
use regex_syntax::hir::{Capture, Class, Hir, Look, Repetition};

type NewCache = Box<dyn Fn() -> Cache + Send + Sync>;
pub type LentCache<'a> = PoolGuard<'a, Cache, NewCache>;

pub struct Automaton {
    pub regex: Regex,
    /// They outlive a batch, since the automaton's states are built as texts need them.
    pub caches: Pool<Cache, NewCache>,
    needs: Needs,
}

/// What a text must be like.
#[derive(Default, PartialEq)]
struct Needs {
    /// No class of the automaton matches a broken sequence.
    utf8: bool,
    /// Its word boundaries are ASCII.
    ascii: bool,
    /// Its `$` matches only at the very end.
    no_last_line_end: bool,
}

impl Automaton {
    /// `None` if the pattern needs backtracking, or would be too large.
    pub fn new(root: &Node) -> Option<Self> {
        let mut needs = Needs::default();
        let hir = translate(root, &mut needs)?;
        let regex = Regex::builder().configure(Regex::config().utf8_empty(false)).build_from_hir(&hir).ok()?;
        let for_caches = regex.clone();
        Some(Self { regex, caches: Pool::new(Box::new(move || for_caches.create_cache())), needs })
    }

    pub fn suits_all(&self) -> bool {
        self.needs == Needs::default()
    }

    #[inline]
    pub fn suits(&self, text: &[u8]) -> bool {
        let Needs { utf8, ascii, no_last_line_end } = self.needs;
        !(no_last_line_end && char_before(text, text.len()).is_some_and(|(last, _)| ends_line(last, false)))
            && (!(utf8 || ascii) || text.is_ascii() || (!ascii && str::from_utf8(text).is_ok()))
    }
}

fn translate(node: &Node, needs: &mut Needs) -> Option<Hir> {
    let mut all = |nodes: &[Node]| nodes.iter().map(|node| translate(node, needs)).collect::<Option<Vec<_>>>();
    Some(match node {
        Node::Sequence(nodes) => Hir::concat(all(nodes)?),
        Node::Choice(nodes) => Hir::alternation(all(nodes)?),
        Node::Class(class) => {
            needs.utf8 |= contains(class, char::REPLACEMENT_CHARACTER);
            Hir::class(Class::Unicode(class.clone()))
        }
        Node::Group(group, node) => {
            Hir::capture(Capture { index: *group as u32, name: None, sub: translate(node, needs)?.into() })
        }
        Node::Repeat(count, node) => Hir::repetition(Repetition {
            min: count.min as u32,
            max: (count.max != UNBOUNDED).then_some(count.max as u32),
            greedy: !count.lazy,
            sub: translate(node, needs)?.into(),
        }),
        Node::Anchor(Anchor::Start) => Hir::look(Look::Start),
        Node::Anchor(Anchor::End) => Hir::look(Look::End),
        Node::Anchor(Anchor::LastLineEnd { .. }) => {
            needs.no_last_line_end = true;
            Hir::look(Look::End)
        }
        Node::Anchor(Anchor::Boundary { negated }) => {
            needs.ascii = true;
            Hir::look(if *negated { Look::WordAsciiNegate } else { Look::WordAscii })
        }
        Node::Anchor(_) | Node::Atomic(_) | Node::Look { .. } | Node::BackReference { .. } => return None,
    })
}
