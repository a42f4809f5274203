use flumen_core::limits;
use std::collections::BTreeSet;

/// "64 MiB" or "10,000".
fn figure(cell: &str) -> Option<u64> {
    let (number, unit) = cell.split_once(' ').unwrap_or((cell, "bytes"));
    let shift = 10 * ["bytes", "KiB", "MiB"].iter().position(|it| *it == unit)?;
    Some(number.replace(',', "").parse::<u64>().ok()? << shift)
}

#[test]
fn the_page_has_every_limit_with_the_figure_of_the_code() {
    let rows = include_str!("../../../../docs/limits.md").lines().filter(|line| line.contains("| `MAX_"));
    let of_page = BTreeSet::from_iter(rows.map(|row| {
        let cells = Vec::from_iter(row.trim_matches('|').split('|').map(str::trim));
        (cells[cells.len() - 1].trim_matches('`'), figure(cells[1]).unwrap_or_else(|| panic!("no figure in {row}")))
    }));
    let of_code = BTreeSet::from_iter(limits::ALL.iter().copied());
    assert_eq!(Vec::from_iter(of_page.symmetric_difference(&of_code)), Vec::<&(&str, u64)>::new());
}
