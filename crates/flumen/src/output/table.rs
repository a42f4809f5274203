//! Columns of words and figures.

use flumen_config::Printable;
use std::ops::Range;

/// A line for each row, in which nothing can steer a terminal. The columns of `figures` stand to the right.
pub fn lines<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>, figures: Range<usize>) -> Vec<String> {
    let printable = |row: Row| row.as_ref().iter().map(|cell| Printable(cell).to_string()).collect();
    let rows: Vec<Vec<String>> = rows.into_iter().map(printable).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let cell = |(column, (text, &width)): (usize, (&String, &usize))| match figures.contains(&column) {
        true => format!("{text:>0$}  ", width.min(u16::MAX.into())),
        false => format!("{text:<0$}  ", width.min(u16::MAX.into())),
    };
    rows.iter().map(|row| row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end().into()).collect()
}
