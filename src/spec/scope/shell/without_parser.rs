//! Stands in for `read_line.rs` in a build without the feature `scoped-rules`.

use super::script::{Script, Unreadable};

/// No line can be read. So every rule that restricts a command applies to the line, and no rule grants it.
pub fn parse_line(_line: &str) -> Result<Script, Unreadable> {
    Err(Unreadable)
}
