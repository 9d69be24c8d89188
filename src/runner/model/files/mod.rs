//! `Read`, `Grep` and `Glob`, with the arguments that Claude Code's agent files assume.

mod folder;
mod search;

use std::{fmt::Write, time::Duration};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::folder::Folder;
use super::HostTool;
use crate::{Limit, Turn, TurnError, TurnResult, text::head};

/// A search stops by itself well before this. A file system that hangs does not.
const LONGEST_CALL: Duration = Duration::from_secs(30);
const LINE_BYTES: usize = 2000;
/// For the note at the end of a result.
const NOTE_BYTES: usize = 300;

impl HostTool {
    /// `Read`: gives lines of a text file of up to 16 MiB.
    ///
    /// Like [`grep`](Self::grep) and [`glob`](Self::glob), it reaches only what is in the agent's [folder](Turn::dir),
    /// also through links, and never the store. Secrets are [masked](Turn::mask).
    ///
    /// ```
    /// # use subagents::{HostTool, ModelRunner};
    /// let runner = ModelRunner::new()?.tool(HostTool::read()).tool(HostTool::grep()).tool(HostTool::glob());
    /// # Ok::<(), subagents::Error>(())
    /// ```
    pub fn read() -> Self {
        let properties = json!({
            "file_path": {"type": "string", "description": "The file, relative to your folder or absolute"},
            "offset": {"type": "integer", "minimum": 0, "description": "The first line, from 1"},
            "limit": {"type": "integer", "minimum": 1, "description": "How many lines"},
        });
        on_folder("Read", "Reads a text file in your folder, with its lines numbered.", properties, "file_path", read)
    }

    /// `Grep`: searches files for a regular expression, for at most ten seconds. It skips what git ignores.
    pub fn grep() -> Self {
        let lines = |description: &str| json!({"type": "integer", "minimum": 0, "description": description});
        let properties = json!({
            "pattern": {"type": "string", "description": "A regular expression, as for ripgrep"},
            "path": {"type": "string", "description": "A file or folder to search. Default: your folder"},
            "glob": {"type": "string", "description": "Only files like this, such as *.{ts,tsx}"},
            "type": {"type": "string", "description": "Only files of this type, such as rust or py"},
            "output_mode": {"type": "string", "enum": ["files_with_matches", "content", "count"], "description": "Default: files_with_matches"},
            "-i": {"type": "boolean", "description": "Ignore case"},
            "-n": {"type": "boolean", "description": "Number the lines. Default: true"},
            "-A": lines("Lines to show after each match"),
            "-B": lines("Lines to show before each match"),
            "-C": lines("Lines to show around each match"),
            "context": lines("The same as -C"),
            "multiline": {"type": "boolean", "description": "Let a match span lines"},
            "head_limit": lines("The most lines of output"),
            "offset": lines("Lines of output to skip"),
        });
        on_folder("Grep", "Searches the text files in your folder.", properties, "pattern", search::grep)
    }

    /// `Glob`: lists the files whose paths fit a pattern, newest first. It skips what git ignores.
    pub fn glob() -> Self {
        let properties = json!({
            "pattern": {"type": "string", "description": "Such as src/**/*.rs"},
            "path": {"type": "string", "description": "The folder to look in. Default: your folder"},
        });
        on_folder(
            "Glob",
            "Lists the files in your folder whose paths fit a pattern, newest first.",
            properties,
            "pattern",
            search::glob,
        )
    }
}

fn on_folder<A: DeserializeOwned + Send + 'static>(
    name: &str,
    description: &str,
    properties: Value,
    required: &str,
    work: fn(&Folder, A, usize) -> TurnResult,
) -> HostTool {
    let schema = json!({"type": "object", "properties": properties, "required": [required]});
    HostTool::new(name, description, schema, move |turn: Turn, arguments| async move {
        let arguments = serde_json::from_value(arguments)?;
        let room =
            usize::try_from(turn.limit(Limit::MaxToolResultBytes)).unwrap_or(usize::MAX).saturating_sub(NOTE_BYTES);
        let call = tokio::task::spawn_blocking(move || work(&Folder::of(turn)?, arguments, room));
        tokio::time::timeout(LONGEST_CALL, call)
            .await
            .map_err(|_| TurnError::new("it took over 30 seconds; ask for less"))??
    })
}

#[derive(Deserialize)]
struct Read {
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

fn read(folder: &Folder, Read { file_path, offset, limit }: Read, room: usize) -> TurnResult {
    let text =
        folder.text(&folder.resolve(&file_path)?).map_err(|why| TurnError::new(format!("{file_path}: {why}")))?;
    let first = offset.unwrap_or(1).max(1);
    let total = text.lines().count();
    if first > total {
        return Ok(format!("[the file has {total} lines]"));
    }
    let mut shown = String::new();
    for (line, number) in text.lines().zip(1..).skip(first - 1) {
        let line = clipped(line);
        let is_full = number > first && shown.len() + line.len() + 12 > room;
        if is_full || number - first >= limit.unwrap_or(usize::MAX) {
            write!(shown, "[the file has {total} lines; go on with offset {number}]")?;
            break;
        }
        writeln!(shown, "{number}\t{line}")?;
    }
    Ok(shown)
}

fn clipped(line: &str) -> String {
    if line.len() <= LINE_BYTES {
        line.into()
    } else {
        format!("{} [cut: the line has {} bytes]", head(line, LINE_BYTES), line.len())
    }
}
