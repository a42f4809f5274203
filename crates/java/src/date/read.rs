//! Takes numbers and words off the front of a text.

use super::pattern::{Dialect, Number};

/// What is left of the text.
#[derive(Clone, Copy)]
pub struct Reader<'t>(pub &'t [u8]);

impl<'t> Reader<'t> {
    #[inline]
    pub fn eat(&mut self, wanted: &[u8], in_any_case: bool) -> bool {
        let is_same =
            |(found, wanted): (&u8, &u8)| found == wanted || (in_any_case && found.eq_ignore_ascii_case(wanted));
        match self.0.split_at_checked(wanted.len()) {
            Some((found, rest)) if found.iter().zip(wanted).all(is_same) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    #[inline]
    pub fn take_while(&mut self, most: usize, belongs: impl Fn(&u8) -> bool) -> &'t [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take(most).take_while(|byte| belongs(byte)).count());
        taken
    }

    /// Returns how many.
    #[inline]
    pub fn skip_blanks(&mut self) -> usize {
        self.take_while(usize::MAX, |byte| matches!(byte, b' ' | b'\t')).len()
    }

    /// The value of one digit or more, and how many they are.
    #[inline]
    pub fn digits(&mut self, most: usize) -> Option<(i32, usize)> {
        let digits = self.take_while(most, u8::is_ascii_digit);
        let value = digits.iter().try_fold(0_i32, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        value.zip(Some(digits.len()).filter(|&count| count > 0))
    }

    /// Exactly two digits.
    pub fn pair(&mut self, max: i32) -> Option<i32> {
        self.digits(2).filter(|&(value, count)| count == 2 && value <= max).map(|(value, _)| value)
    }

    #[inline]
    pub fn number(&mut self, number: &Number, dialect: Dialect) -> Option<(i32, usize)> {
        if dialect == Dialect::Joda {
            return self.digits(number.width);
        }
        if number.abuts && self.0.len() < number.width {
            return None;
        }
        // Java counts the blanks before a number into its width.
        let blanks = self.skip_blanks();
        self.digits(number.width.saturating_sub(blanks))
    }

    /// In milliseconds.
    pub fn fraction(&mut self, most: usize) -> Option<i32> {
        let digits = self.take_while(most, u8::is_ascii_digit);
        let millis = digits.iter().zip([100, 10, 1]).map(|(digit, worth)| i32::from(digit - b'0') * worth);
        millis.reduce(|sum, part| sum + part)
    }

    /// The number, from 1, of the name that stands here in full or by its first three letters.
    pub fn name(&mut self, names: &[&str]) -> Option<i32> {
        let mut eats = |name: &[u8]| self.eat(name, true) || self.eat(&name[..name.len().min(3)], true);
        (1..).zip(names).find(|(_, name)| eats(name.as_bytes())).map(|(number, _)| number)
    }

    pub fn sign(&mut self) -> Option<i32> {
        if self.eat(b"+", false) { Some(1) } else { self.eat(b"-", false).then_some(-1) }
    }
}
