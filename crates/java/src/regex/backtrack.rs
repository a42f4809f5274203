//! Runs a program, trying the ways to match in the order that Java does.

use super::TooHard;
use super::program::{Inner, Op, Program, Run, Seek};
use super::text::{char_at, char_before, is_between_chars, repeats_at};
use super::tree::UNBOUNDED;

/// A register that holds no place.
pub const UNSET: usize = usize::MAX;
/// Bounds the memory of one search, to 32 MiB.
const MAX_FRAMES: usize = 1 << 20;
/// Crossing this many bytes of a run costs about as much as one step.
const BYTES_PER_STEP: usize = 4;

/// Where a match ends, if there is one.
type Outcome = Result<Option<usize>, TooHard>;

pub struct Backtracker<'p> {
    program: &'p Program,
    pub registers: Vec<usize>,
    stack: Vec<Frame>,
    /// Below zero, the search is given up.
    pub steps_left: isize,
}

/// What to do when the way that is being tried fails.
enum Frame {
    Resume {
        op: usize,
        at: usize,
    },
    Restore {
        register: usize,
        value: usize,
    },
    /// Try the run at `op` shorter than to `at`.
    Shorten {
        op: usize,
        at: usize,
        shortest: usize,
    },
    /// Try the run at `op` longer than to `at`.
    Lengthen {
        op: usize,
        at: usize,
        left: usize,
    },
    /// An inner match began here.
    Floor,
}

impl<'p> Backtracker<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, registers: vec![UNSET; program.registers], stack: Vec::new(), steps_left: 0 }
    }

    /// Leaves the groups of the first match from `start` on in the registers.
    pub fn find(&mut self, text: &[u8], mut start: usize) -> Result<bool, TooHard> {
        loop {
            let skipped = match &self.program.seek {
                Seek::OnlyAtStart => (start == 0).then_some(0),
                Seek::Literal(finder) => finder.find(&text[start..]),
                Seek::Byte(starts) => (0..=text.len() - start).find(|skipped| starts.allows(text, start + skipped)),
            };
            let Some(skipped) = skipped else { return Ok(false) };
            start += skipped;
            if !is_between_chars(text, start) {
                start += 1;
                continue;
            }
            self.stack.clear();
            self.registers.fill(UNSET);
            if let Some(end) = self.run(text, 0, start)? {
                (self.registers[0], self.registers[1]) = (start, end);
                return Ok(true);
            }
            if let Some(op) = self.program.leading_run {
                start = self.run_at(op).set.run(text, start, UNBOUNDED);
            }
            let Some((_, next)) = char_at(text, start) else { return Ok(false) };
            start = next;
        }
    }

    fn run(&mut self, text: &[u8], mut op: usize, mut at: usize) -> Outcome {
        let program = self.program;
        loop {
            let here = op;
            op += 1;
            self.steps_left -= 1;
            if self.steps_left < 0 || self.stack.len() > MAX_FRAMES {
                return Err(TooHard);
            }
            let reached = match program.ops[here] {
                Op::Literal(ref bytes) => {
                    // Most are too short to be worth a call to memcmp.
                    let found = text.get(at..at + bytes.len());
                    found.filter(|found| found.iter().zip(bytes).all(|(a, b)| a == b)).map(|_| at + bytes.len())
                }
                Op::Run(ref run) => self.begin_run(text, here, run, at),
                Op::Anchor(anchor) => anchor.holds(text, at).then_some(at),
                Op::Fork { other, ref starts } => {
                    match starts.allows(text, at) {
                        true => self.stack.push(Frame::Resume { op: other, at }),
                        false => op = other,
                    }
                    continue;
                }
                Op::Jump(target) => {
                    op = target;
                    continue;
                }
                Op::Mark(register) => {
                    self.set(register, at);
                    continue;
                }
                Op::Close { group, mark } => {
                    self.set_pair(2 * group, self.registers[mark], at);
                    continue;
                }
                Op::LoopInit(rounds) => {
                    self.set_pair(rounds, 0, UNSET);
                    continue;
                }
                Op::LoopTest { rounds, count, exit } => {
                    let (begun, was_empty) = (self.registers[rounds], self.registers[rounds + 1] == at);
                    if was_empty || begun == count.max {
                        op = exit;
                    } else if begun >= count.min {
                        let later = if count.lazy { std::mem::replace(&mut op, exit) } else { exit };
                        self.stack.push(Frame::Resume { op: later, at });
                    }
                    continue;
                }
                Op::LoopRound(rounds) => {
                    self.set_pair(rounds, self.registers[rounds] + 1, at);
                    continue;
                }
                Op::Inner { kind, exit } => self.inner(text, kind, std::mem::replace(&mut op, exit), at)?,
                Op::AtMark(register) => (self.registers[register] == at).then_some(at),
                Op::BackReference { group, case } => match self.registers.get(2 * group..2 * group + 2) {
                    Some(&[start, end]) if group <= program.groups && start != UNSET => {
                        self.spend(end - start);
                        repeats_at(text, at, &text[start..end], case)
                    }
                    _ => None,
                },
                Op::Accept => return Ok(Some(at)),
            };
            match reached.map(|at| (op, at)).or_else(|| self.go_back(text)) {
                Some(next) => (op, at) = next,
                None => return Ok(None),
            }
        }
    }

    /// The step and place of the next way to try.
    fn go_back(&mut self, text: &[u8]) -> Option<(usize, usize)> {
        loop {
            let (op, end) = match self.stack.pop()? {
                Frame::Floor => return None,
                Frame::Resume { op, at } => return Some((op, at)),
                Frame::Restore { register, value } => {
                    self.registers[register] = value;
                    continue;
                }
                Frame::Shorten { op, at, shortest } => (op, self.end_greedy(text, op, at - 1, shortest)),
                Frame::Lengthen { op, at, left } => {
                    (op, self.run_at(op).set.step(text, at).and_then(|at| self.end_lazy(text, op, at, left - 1)))
                }
            };
            if let Some(end) = end {
                return Some((op + 1, end));
            }
        }
    }

    #[inline]
    fn begin_run(&mut self, text: &[u8], op: usize, run: &Run, start: usize) -> Option<usize> {
        let mut shortest = start;
        for _ in 0..run.count.min {
            shortest = run.set.step(text, shortest)?;
            self.steps_left -= 1;
        }
        let left = if run.count.max == UNBOUNDED { UNBOUNDED } else { run.count.max - run.count.min };
        if run.count.lazy && run.gives_back {
            return self.end_lazy(text, op, shortest, left);
        }
        let longest = run.set.run(text, shortest, left);
        self.spend(longest - shortest);
        if run.gives_back { self.end_greedy(text, op, longest, shortest) } else { Some(longest) }
    }

    /// The last place up to `longest` from which the pattern may go on.
    fn end_greedy(&mut self, text: &[u8], op: usize, longest: usize, shortest: usize) -> Option<usize> {
        let then = &self.run_at(op).then;
        let end = (shortest..longest + 1).rfind(|&at| then.allows(text, at) && is_between_chars(text, at))?;
        if end > shortest {
            self.stack.push(Frame::Shorten { op, at: end, shortest });
        }
        Some(end)
    }

    /// The first place from `at` on from which the pattern may go on.
    fn end_lazy(&mut self, text: &[u8], op: usize, mut at: usize, mut left: usize) -> Option<usize> {
        let run = self.run_at(op);
        while !run.then.allows(text, at) {
            (at, left) = (run.set.step(text, at)?, left.checked_sub(1)?);
            self.steps_left -= 1;
        }
        if left > 0 {
            self.stack.push(Frame::Lengthen { op, at, left });
        }
        Some(at)
    }

    fn inner(&mut self, text: &[u8], kind: Inner, op: usize, at: usize) -> Outcome {
        match kind {
            Inner::Atomic => self.run_alone(text, op, at),
            Inner::Ahead { negated } => Ok((self.run_alone(text, op, at)?.is_some() != negated).then_some(at)),
            Inner::Behind { negated, lengths: (min, max) } => {
                let starts = std::iter::successors(Some(at), |&at| Some(char_before(text, at)?.1));
                self.spend(min.min(at));
                for start in starts.take(max.saturating_add(1)).skip(min) {
                    if self.run_alone(text, op, start)?.is_some() {
                        return Ok((!negated).then_some(at));
                    }
                }
                Ok(negated.then_some(at))
            }
        }
    }

    /// Forgets the other ways to match these steps, but not how to undo the groups that they set.
    fn run_alone(&mut self, text: &[u8], op: usize, at: usize) -> Outcome {
        let floor = self.stack.len();
        self.stack.push(Frame::Floor);
        let end = self.run(text, op, at)?;
        self.stack.extract_if(floor.., |frame| !matches!(frame, Frame::Restore { .. })).for_each(drop);
        Ok(end)
    }

    #[inline]
    fn set(&mut self, register: usize, value: usize) {
        let value = std::mem::replace(&mut self.registers[register], value);
        // With no other way left to try, nothing needs undoing.
        if !self.stack.is_empty() {
            self.stack.push(Frame::Restore { register, value });
        }
    }

    #[inline]
    fn set_pair(&mut self, register: usize, first: usize, second: usize) {
        self.set(register, first);
        self.set(register + 1, second);
    }

    #[inline]
    fn spend(&mut self, bytes: usize) {
        self.steps_left -= (bytes / BYTES_PER_STEP).cast_signed();
    }

    fn run_at(&self, op: usize) -> &'p Run {
        let Op::Run(run) = &self.program.ops[op] else { unreachable!("only a run is shortened or lengthened") };
        run
    }
}
