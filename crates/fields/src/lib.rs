//! Finds the columns of a delimited line and the fields of a JSON text, in place and without allocating.
//!
//! Errors complete "the event ...", and hold nothing of it.

mod columns;
mod json;
mod json_path;
mod specials;

pub use columns::{BYTE_ORDER_MARK, Column, ColumnList, Delimited, Delimiter, Quote, UNCLOSED_QUOTE};
pub use json::{JsonField, JsonFinder, json_text, write_json_escaped};
pub use json_path::JsonPath;
