//! `Read`, `Grep` and `Glob`, with the arguments that Claude Code's agent files assume.

mod folder;
mod read;
mod search;
mod walk;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::folder::AgentFolder;
use super::host::HostTool;
use crate::{Limit, Turn, TurnError, TurnResult};

/// A search stops by itself well before this. A file system that hangs does not.
const LONGEST_CALL: Duration = Duration::from_secs(30);
/// This much of a result is kept free for a note at its end.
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
        let required = "file_path";
        on_folder(
            "Read",
            "Reads a text file in your folder, with its lines numbered.",
            properties,
            required,
            read::read,
        )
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

/// A tool that does blocking `work` in the agent's folder. `work` is given the arguments, and the room for its result.
fn on_folder<A: DeserializeOwned + Send + 'static>(
    name: &str,
    description: &str,
    properties: Value,
    required: &str,
    work: fn(&AgentFolder, A, usize) -> TurnResult,
) -> HostTool {
    let schema = json!({"type": "object", "properties": properties, "required": [required]});
    HostTool::new(name, description, schema, move |turn: Turn, arguments| async move {
        let arguments = serde_json::from_value(arguments)?;
        let max_result_bytes = usize::try_from(turn.limit(Limit::MaxToolResultBytes)).unwrap_or(usize::MAX);
        let room = max_result_bytes.saturating_sub(NOTE_BYTES);
        let call = tokio::task::spawn_blocking(move || work(&AgentFolder::of(turn)?, arguments, room));
        match tokio::time::timeout(LONGEST_CALL, call).await {
            Ok(joined) => joined?,
            Err(_elapsed) => Err(TurnError::new("it took over 30 seconds; ask for less")),
        }
    })
}
