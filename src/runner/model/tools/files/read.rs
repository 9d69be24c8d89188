//! `Read`.

use std::fmt::Write;

use serde::Deserialize;

use super::folder::AgentFolder;
use crate::{TurnResult, text::head};

const MAX_LINE_BYTES: usize = 2000;
/// A line's number, its tab and its end take no more than this.
const NUMBERING_BYTES: usize = 12;

#[derive(Deserialize)]
pub(super) struct ReadArguments {
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(super) fn read(folder: &AgentFolder, arguments: ReadArguments, room: usize) -> TurnResult {
    let text = folder.text_of_named_file(&arguments.file_path)?;
    let first = arguments.offset.unwrap_or(1).max(1);
    let total = text.lines().count();
    if first > total {
        return Ok(format!("[the file has {total} lines]"));
    }
    let mut shown = String::new();
    for (line, number) in text.lines().zip(1..).skip(first - 1) {
        let line = clipped(line);
        let is_full = number > first && shown.len() + line.len() + NUMBERING_BYTES > room;
        let is_at_limit = arguments.limit.is_some_and(|limit| number - first >= limit);
        if is_full || is_at_limit {
            write!(shown, "[the file has {total} lines; go on with offset {number}]")?;
            break;
        }
        writeln!(shown, "{number}\t{line}")?;
    }
    Ok(shown)
}

/// The line, cut if it is very long.
pub(super) fn clipped(line: &str) -> String {
    if line.len() <= MAX_LINE_BYTES {
        line.into()
    } else {
        format!("{} [cut: the line has {} bytes]", head(line, MAX_LINE_BYTES), line.len())
    }
}
