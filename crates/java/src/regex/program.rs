//! The steps that the backtracker runs, and how a tree becomes them.

use super::class::{LINE_ENDS, of_chars};
use super::set::{Set, Starts};
use super::tree::{Anchor, Case, Count, Node, Tree, UNBOUNDED};
use memchr::memmem::Finder;

pub struct Program {
    pub ops: Vec<Op>,
    /// The start and end of each group come first, from group 0 on.
    pub registers: usize,
    pub groups: usize,
    pub seek: Seek,
    /// The place of an unbounded run that every match begins with. If a match fails from the start of such a run, it
    /// fails from within it too.
    pub leading_run: Option<usize>,
}

/// How to find the next place where a match may start.
pub enum Seek {
    OnlyAtStart,
    Literal(Box<Finder<'static>>),
    Byte(Starts),
}

pub enum Op {
    Literal(Vec<u8>),
    Run(Box<Run>),
    Anchor(Anchor),
    /// Goes on, and if that fails, goes to `other`. `starts` is of what comes next.
    Fork {
        other: usize,
        starts: Starts,
    },
    Jump(usize),
    /// Notes the place in a register.
    Mark(usize),
    /// Sets a group to the text since a mark.
    Close {
        group: usize,
        mark: usize,
    },
    /// A loop has two registers: the rounds begun, and where the last one began.
    LoopInit(usize),
    /// The next step begins a round.
    LoopTest {
        rounds: usize,
        count: Count,
        exit: usize,
    },
    LoopRound(usize),
    /// Matches the steps from here to `exit` by themselves, and never goes back into them.
    Inner {
        kind: Inner,
        exit: usize,
    },
    /// The place must be that in a register.
    AtMark(usize),
    BackReference {
        group: usize,
        case: Case,
    },
    Accept,
}

/// Members of one class.
pub struct Run {
    pub set: Set,
    pub count: Count,
    /// Whether a shorter run is worth trying.
    pub gives_back: bool,
    /// Of what follows.
    pub then: Starts,
}

#[derive(Clone, Copy)]
pub enum Inner {
    Atomic,
    Ahead { negated: bool },
    Behind { negated: bool, lengths: (usize, usize) },
}

impl Program {
    pub fn new(tree: &Tree) -> Self {
        let (registers, seek) = (2 * (tree.groups + 1), Seek::Byte(starts(&tree.root, Starts::ANY)));
        let mut program = Self { ops: Vec::new(), registers, groups: tree.groups, seek, leading_run: None };
        program.add(&tree.root, Starts::ANY);
        program.ops.push(Op::Accept);

        let has_references = program.ops.iter().any(|op| matches!(op, Op::BackReference { .. }));
        match program.ops.iter().enumerate().find(|(_, op)| !matches!(op, Op::Mark(_))) {
            Some((_, Op::Anchor(Anchor::Start))) => program.seek = Seek::OnlyAtStart,
            Some((_, Op::Literal(bytes))) => program.seek = Seek::Literal(Finder::new(bytes).into_owned().into()),
            Some((at, Op::Run(run))) if run.count.max == UNBOUNDED && !has_references => program.leading_run = Some(at),
            _ => {}
        }
        program
    }

    /// `then` is of what follows the node.
    fn add(&mut self, node: &Node, then: Starts) {
        match node {
            Node::Class(class) => match literal(node) {
                Some(bytes) => self.ops.push(Op::Literal(bytes)),
                None => self.add_run(Set::new(class), Count { min: 1, max: 1, lazy: false }, false, then),
            },
            Node::Anchor(anchor) => self.ops.push(Op::Anchor(*anchor)),
            Node::Sequence(nodes) => self.add_sequence(nodes, then),
            Node::Choice(nodes) => self.add_choice(&nodes.iter().collect::<Vec<_>>(), then),
            Node::Group(group, node) => {
                let mark = self.new_registers(1);
                self.ops.push(Op::Mark(mark));
                self.add(node, then);
                self.ops.push(Op::Close { group: *group, mark });
            }
            Node::Repeat(count, node) => self.add_repeat(*count, node, then),
            Node::Atomic(node) => {
                if let Node::Repeat(count @ Count { lazy: false, .. }, node) = &**node
                    && let Node::Class(class) = &**node
                {
                    return self.add_run(Set::new(class), *count, false, then);
                }
                self.add_inner(Inner::Atomic, node, None);
            }
            Node::Look { behind: false, negated, node } => {
                self.add_inner(Inner::Ahead { negated: *negated }, node, None)
            }
            Node::Look { behind: true, negated, node } => {
                let mark = self.new_registers(1);
                self.ops.push(Op::Mark(mark));
                self.add_inner(Inner::Behind { negated: *negated, lengths: node.lengths() }, node, Some(mark));
            }
            &Node::BackReference { group, case } => self.ops.push(Op::BackReference { group, case }),
        }
    }

    fn add_run(&mut self, set: Set, count: Count, gives_back: bool, then: Starts) {
        self.ops.push(Op::Run(Run { set, count, gives_back, then }.into()));
    }

    fn add_sequence(&mut self, nodes: &[Node], mut then: Starts) {
        let mut thens: Vec<_> = nodes.iter().rev().map(|node| (then, then = starts(node, then)).0).collect();
        let mut follows_literal = false;
        for node in nodes {
            let (bytes, then) = (literal(node), thens.pop().expect("one for each node"));
            match (&bytes, self.ops.last_mut()) {
                (Some(bytes), Some(Op::Literal(before))) if follows_literal => before.extend(bytes),
                _ => self.add(node, then),
            }
            follows_literal = bytes.is_some();
        }
    }

    fn add_choice(&mut self, nodes: &[&Node], then: Starts) {
        let Some((last, others)) = nodes.split_last() else { return };
        let mut jumps = Vec::new();
        for node in others {
            let fork = self.reserve();
            self.add(node, then);
            jumps.push(self.reserve());
            self.ops[fork] = Op::Fork { other: self.ops.len(), starts: starts(node, then) };
        }
        self.add(last, then);
        jumps.into_iter().for_each(|jump| self.ops[jump] = Op::Jump(self.ops.len()));
    }

    fn add_repeat(&mut self, count: Count, node: &Node, then: Starts) {
        let nothing = Node::Sequence(Vec::new());
        match (node, count) {
            (Node::Class(class), _) => self.add_run(Set::new(class), count, Starts::of(class).overlaps(then), then),
            (_, Count { min: 0, max: 1, lazy: false }) => self.add_choice(&[node, &nothing], then),
            (_, Count { min: 0, max: 1, lazy: true }) => self.add_choice(&[&nothing, node], then),
            _ => {
                let rounds = self.new_registers(2);
                self.ops.push(Op::LoopInit(rounds));
                let test = self.reserve();
                self.ops.push(Op::LoopRound(rounds));
                self.add(node, then.or(starts(node, then)));
                self.ops.push(Op::Jump(test));
                self.ops[test] = Op::LoopTest { rounds, count, exit: self.ops.len() };
            }
        }
    }

    fn add_inner(&mut self, kind: Inner, node: &Node, ends_at_mark: Option<usize>) {
        let head = self.reserve();
        self.add(node, Starts::ANY);
        self.ops.extend(ends_at_mark.map(Op::AtMark));
        self.ops.push(Op::Accept);
        self.ops[head] = Op::Inner { kind, exit: self.ops.len() };
    }

    /// A place for a step whose target is not known yet.
    fn reserve(&mut self) -> usize {
        self.ops.push(Op::Accept);
        self.ops.len() - 1
    }

    fn new_registers(&mut self, count: usize) -> usize {
        self.registers += count;
        self.registers - count
    }
}

/// U+FFFD is none, since it also stands for broken sequences.
fn literal(node: &Node) -> Option<Vec<u8>> {
    let Node::Class(class) = node else { return None };
    class.literal().filter(|bytes| bytes != "\u{fffd}".as_bytes())
}

/// Of the node and what follows it, together.
fn starts(node: &Node, then: Starts) -> Starts {
    match node {
        Node::Class(class) => Starts::of(class),
        Node::Anchor(Anchor::End) => Starts::NONE,
        Node::Anchor(Anchor::LineEnd { .. } | Anchor::LastLineEnd { .. }) => Starts::of(&of_chars(LINE_ENDS)),
        Node::Anchor(_) | Node::Look { .. } => then,
        Node::Sequence(nodes) => nodes.iter().rfold(then, |then, node| starts(node, then)),
        Node::Choice(nodes) => nodes.iter().fold(Starts::NONE, |all, node| all.or(starts(node, then))),
        Node::Group(_, node) | Node::Atomic(node) => starts(node, then),
        Node::Repeat(Count { min: 0, .. }, node) => starts(node, then).or(then),
        Node::Repeat(_, node) => starts(node, then),
        Node::BackReference { .. } => Starts::ANY,
    }
}
