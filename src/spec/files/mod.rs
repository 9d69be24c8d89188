//! Agent files: TOML, or Markdown with front matter. The files of Claude Code, Codex, OpenCode, Gemini CLI and
//! Copilot load as they are.
//!
//! ```
//! let text = "name = 'shout'\ndescription = 'Repeats its input in capital letters'\ncommand = ['tr', 'a-z', 'A-Z']";
//! let folder = subagents::files::parse([("shout.toml", text)]);
//! assert_eq!(folder.agents()[0].spec().get_command(), ["tr", "a-z", "A-Z"]);
//! ```

mod discovery;
mod document;
mod draft;
mod folder;
mod harness;
mod key_names;
mod keys;
mod link;
mod opencode;
mod syntax;
mod tool_keys;
mod values;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

pub use self::{
    discovery::usual_folders,
    folder::{AgentFile, Folder, Problem},
};
use self::{
    discovery::{MAX_FILE_BYTES, SourceFile, files_in},
    draft::Draft,
    folder::Remark,
    syntax::Format,
};
use crate::Result;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Loads every `.toml` and `.md` file in `folder` and its subfolders. READMEs, hidden files, and a plugin's skills and
/// slash commands are skipped.
///
/// # Errors
/// The folder itself cannot be read.
pub fn load(folder: impl AsRef<Path>) -> Result<Folder> {
    load_all([folder])
}

/// Like [`load`], for several folders. An agent hides those of its name in later folders.
///
/// # Errors
/// One of the folders cannot be read.
pub fn load_all(folders: impl IntoIterator<Item: AsRef<Path>>) -> Result<Folder> {
    let mut drafts: Vec<Draft> = Vec::new();
    let mut problems = Vec::new();
    for folder in folders {
        let earlier_names: BTreeSet<String> = drafts.iter().map(|draft| draft.name().into()).collect();
        for draft in read_drafts(files_in(folder.as_ref())?, &mut problems) {
            if !earlier_names.contains(draft.name()) {
                drafts.push(draft);
            }
        }
    }
    Ok(finish(drafts, problems))
}

/// Like [`load`], for files that are already in memory, as (path, text). A path's extension gives its format.
pub fn parse(files: impl IntoIterator<Item = (impl Into<PathBuf>, impl Into<String>)>) -> Folder {
    let files = files.into_iter().map(|(path, text)| SourceFile { path: path.into(), text: Ok(text.into()) });
    let mut problems = Vec::new();
    let drafts = read_drafts(files, &mut problems);
    finish(drafts, problems)
}

fn read_drafts(files: impl Iterator<Item = SourceFile>, problems: &mut Vec<Problem>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for SourceFile { path, text } in files {
        let mut warnings = Vec::new();
        match read_draft(&path, text, &mut warnings) {
            Ok(Some(draft)) => drafts.push(draft),
            Ok(None) => {}
            Err(remark) => problems.push(remark.into_error(&path)),
        }
        for remark in warnings {
            problems.push(remark.into_warning(&path));
        }
    }
    drafts
}

/// Gives `None` if the file is skipped.
fn read_draft(path: &Path, text: io::Result<String>, warnings: &mut Vec<Remark>) -> Result<Option<Draft>, Remark> {
    let text = text.map_err(|error| Remark::on_file(format!("cannot read the file as UTF-8 text: {error}")))?;
    if text.len() > MAX_FILE_BYTES {
        return Err(Remark::on_file("the file is larger than 1 MiB, the limit for an agent file"));
    }
    let Some(format) = Format::of(path) else { return Ok(None) };
    let text = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n").replace('\r', "\n");
    let Some(document) = format.parse(&text)? else {
        warnings.push(Remark::on_file("skipped, since it does not start with `---` and front matter"));
        return Ok(None);
    };
    keys::apply_all(path, &document, warnings)
}

fn finish(drafts: Vec<Draft>, mut problems: Vec<Problem>) -> Folder {
    let agents = link::link(drafts, &mut problems);
    problems.sort_by(|one, other| one.path.cmp(&other.path).then(one.line.cmp(&other.line)));
    Folder { agents, problems }
}
