//! Searches one text after another without allocating, and picks the engine for each.

use super::automaton::{Automaton, LentCache};
use super::backtrack::{Backtracker, UNSET};
use super::program::Program;
use super::text::char_at;
use flumen_core::limits::MAX_PATTERN_STEPS;
use regex_automata::Input;
use regex_automata::util::primitives::NonMaxUsize;
use std::ops::Range;

/// What the backtracker may spend on a text: so many steps, and so many more for each byte. First it gets about what
/// the automaton would cost. It gets the rest only if the automaton cannot take over.
const FIRST_STEPS: (usize, usize) = (200, 4);
const ALL_STEPS: (usize, usize) = (MAX_PATTERN_STEPS, 32);

/// The search of one text was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooHard;

impl TooHard {
    pub const REASON: &'static str = "makes the regular expression backtrack past its limit";
}

pub struct Matcher<'p> {
    backtracker: Backtracker<'p>,
    automaton: Option<(&'p Automaton, LentCache<'p>)>,
    /// The automaton's groups.
    slots: Vec<Option<NonMaxUsize>>,
    /// Of the current text.
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    FirstSteps,
    AllSteps,
    Automaton,
}

impl<'p> Matcher<'p> {
    pub(super) fn new(program: &'p Program, automaton: Option<&'p Automaton>) -> Self {
        Self {
            backtracker: Backtracker::new(program),
            automaton: automaton.map(|automaton| (automaton, automaton.caches.get())),
            slots: vec![None; 2 * (program.groups + 1)],
            stage: Stage::FirstSteps,
        }
    }

    /// Whether the pattern occurs anywhere in the text. Sets no groups.
    pub fn is_match(&mut self, text: &[u8]) -> Result<bool, TooHard> {
        match &mut self.automaton {
            Some((automaton, cache)) if automaton.suits(text) => {
                Ok(automaton.regex.search_half_with(cache, &Input::new(text).earliest(true)).is_some())
            }
            _ => self.find(text),
        }
    }

    /// Looks for the first match, whose groups [`Self::group`] then gives.
    pub fn find(&mut self, text: &[u8]) -> Result<bool, TooHard> {
        self.enter(Stage::FirstSteps, FIRST_STEPS, text);
        self.find_from(text, 0)
    }

    /// Looks for the match after the one just found in this text. All share one limit.
    pub fn find_next(&mut self, text: &[u8]) -> Result<bool, TooHard> {
        match self.matched() {
            last if last.is_empty() => char_at(text, last.end).map_or(Ok(false), |(_, at)| self.find_from(text, at)),
            last => self.find_from(text, last.end),
        }
    }

    /// Where the match just found lies.
    pub fn matched(&self) -> Range<usize> {
        self.backtracker.registers[0]..self.backtracker.registers[1]
    }

    /// `None` if the group took no part in the match just found, or does not exist. Group 0 is all of the match.
    #[inline]
    pub fn group(&self, group: usize) -> Option<Range<usize>> {
        let &[start, end] = self.backtracker.registers[..self.slots.len()].as_chunks().0.get(group)?;
        (start != UNSET).then_some(start..end)
    }

    fn enter(&mut self, stage: Stage, (steps, per_byte): (usize, usize), text: &[u8]) {
        self.stage = stage;
        self.backtracker.steps_left = (steps + per_byte * text.len()).cast_signed();
    }

    fn find_from(&mut self, text: &[u8], start: usize) -> Result<bool, TooHard> {
        if let (Stage::Automaton, Some((automaton, cache))) = (self.stage, &mut self.automaton) {
            self.slots.fill(None);
            let found = automaton.regex.search_slots_with(cache, &Input::new(text).range(start..), &mut self.slots);
            for (register, slot) in self.backtracker.registers.iter_mut().zip(&self.slots) {
                *register = slot.map_or(UNSET, |at| at.get());
            }
            return Ok(found.is_some());
        }
        match (self.backtracker.find(text, start), self.stage) {
            (Err(TooHard), Stage::FirstSteps) => {
                let can_take_over = self.automaton.as_ref().is_some_and(|(automaton, _)| automaton.suits(text));
                self.enter(if can_take_over { Stage::Automaton } else { Stage::AllSteps }, ALL_STEPS, text);
                self.find_from(text, start)
            }
            (outcome, _) => outcome,
        }
    }
}
