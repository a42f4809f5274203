//! Hadoop's numbers with units.

/// The unit is in lower case.
pub fn number_and_unit(text: &str) -> Option<(u64, String)> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.to_ascii_lowercase()))
}

/// The bytes that `128m` stands for.
pub fn size(text: &str) -> Option<u64> {
    let (number, unit) = number_and_unit(text)?;
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    number.checked_mul(1 << (10 * power))
}
