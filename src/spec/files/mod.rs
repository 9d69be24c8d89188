//! Agent files: TOML, or Markdown with front matter. The files of Claude Code, Codex, OpenCode, Gemini CLI and
//! Copilot load as they are.
//!
//! ```
//! let text = "name = 'shout'\ndescription = 'Repeats its input in capital letters'\ncommand = ['tr', 'a-z', 'A-Z']";
//! let folder = subagents::files::parse([("shout.toml", text)]);
//! assert_eq!(folder.agents()[0].spec().get_command(), ["tr", "a-z", "A-Z"]);
//! ```

mod harness;
mod keys;
mod link;
mod rules;
mod syntax;
mod values;

use std::{
    collections::BTreeSet,
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{AgentSpec, Error, Result};

const MAX_FILE_BYTES: usize = 1 << 20;

/// What a set of agent files came to. A bad file is a [`Problem`], and the others load.
#[derive(Clone, Debug, Default)]
pub struct Folder {
    agents: Vec<AgentFile>,
    problems: Vec<Problem>,
}

impl Folder {
    /// The agents that loaded, by name.
    pub fn agents(&self) -> &[AgentFile] {
        &self.agents
    }

    /// The errors and warnings, by file and line.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

/// One agent, with the file that it came from.
#[derive(Clone, Debug)]
pub struct AgentFile {
    spec: AgentSpec,
    path: PathBuf,
    tools: Option<Vec<String>>,
    wanted: BTreeSet<String>,
}

impl AgentFile {
    /// The spec. The agents that the file names under `subagents` are its roster.
    pub fn spec(&self) -> &AgentSpec {
        &self.spec
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tools in the file's own order, or `None` if it leaves the key out and so asks for all.
    pub fn tools(&self) -> Option<&[String]> {
        self.tools.as_deref()
    }

    /// The tools that the file asks for by name, under the names that they have here: Gemini's `read_file` is `Read`.
    pub fn named_tools(&self) -> impl Iterator<Item = &str> {
        self.wanted.iter().map(String::as_str)
    }
}

/// Something wrong with an agent file. It displays as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The file.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// True if the file was refused, and false for a warning.
    pub is_error: bool,
    /// The cause and the remedy.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.line, self.message)
    }
}

/// A line and what is wrong with it.
type Remark = (usize, String);

fn problem(path: &Path, is_error: bool, (line, message): Remark) -> Problem {
    Problem { path: path.into(), line, is_error, message }
}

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
    let mut drafts = Vec::<keys::Draft>::new();
    let mut problems = Vec::new();
    for folder in folders {
        let taken: BTreeSet<String> = drafts.iter().map(|draft| draft.file.spec.name().into()).collect();
        let new = gather(files_in(folder.as_ref())?, &mut problems);
        drafts.extend(new.into_iter().filter(|draft| !taken.contains(draft.file.spec.name())));
    }
    Ok(finish(drafts, problems))
}

/// The folders that other harnesses keep their agents in, as far as they exist: this project's, and then the user's.
pub fn usual_folders() -> Vec<PathBuf> {
    let of_project =
        [".claude/agents", ".codex/agents", ".opencode/agents", ".opencode/agent", ".gemini/agents", ".github/agents"];
    let of_user = [
        ".claude/agents",
        ".codex/agents",
        ".config/opencode/agents",
        ".config/opencode/agent",
        ".gemini/agents",
        ".copilot/agents",
    ];
    let home = std::env::var_os("HOME").map(PathBuf::from);
    let of_user = home.iter().flat_map(|home| of_user.map(|folder| home.join(folder)));
    of_project.into_iter().map(PathBuf::from).chain(of_user).filter(|folder| folder.is_dir()).collect()
}

/// Like [`load`], for files that are already in memory, as (path, text). A path's extension gives its format.
pub fn parse(files: impl IntoIterator<Item = (impl Into<PathBuf>, impl Into<String>)>) -> Folder {
    let mut problems = Vec::new();
    let drafts = gather(files.into_iter().map(|(path, text)| (path.into(), Ok(text.into()))), &mut problems);
    finish(drafts, problems)
}

fn files_in(folder: &Path) -> Result<impl Iterator<Item = (PathBuf, io::Result<String>)>> {
    fs::read_dir(folder)
        .map_err(|error| Error::setup(format!("cannot read the folder of agents {}: {error}", folder.display())))?;
    let is_shown = |entry: &walkdir::DirEntry| match entry.depth() {
        0 => true,
        _ if entry.file_type().is_dir() => entry.file_name() != ".git" && !is_for_other_things(entry.path()),
        _ => !entry.file_name().as_encoded_bytes().starts_with(b"."),
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    Ok(walk.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_file() && syntax::of(entry.path()).is_some() => {
            Some((entry.path().to_owned(), read(entry.path())))
        }
        Ok(_) => None,
        Err(error) => Some((error.path().unwrap_or(folder).to_owned(), Err(error.into()))),
    }))
}

/// A skill, or a part of a plugin whose files look like agents'. Outside a plugin, `commands` may well hold agents.
fn is_for_other_things(folder: &Path) -> bool {
    let is_in_plugin = || {
        ["agents", "agent", "skills", ".claude-plugin"]
            .iter()
            .any(|sign| !folder.ends_with(sign) && folder.with_file_name(sign).is_dir())
    };
    let is_part =
        ["skills", "commands", "command", "hooks", "output-styles", "rules"].iter().any(|name| folder.ends_with(name));
    folder.join("SKILL.md").exists() || is_part && is_in_plugin()
}

fn read(path: &Path) -> io::Result<String> {
    io::read_to_string(fs::File::open(path)?.take(MAX_FILE_BYTES as u64 + 1))
}

fn gather(files: impl Iterator<Item = (PathBuf, io::Result<String>)>, problems: &mut Vec<Problem>) -> Vec<keys::Draft> {
    let mut drafts = Vec::new();
    for (path, text) in files {
        let mut warnings = Vec::new();
        match draft(&path, text, &mut warnings) {
            Ok(draft) => drafts.extend(draft),
            Err(remark) => problems.push(problem(&path, true, remark)),
        }
        problems.extend(warnings.into_iter().map(|remark| problem(&path, false, remark)));
    }
    drafts
}

fn finish(drafts: Vec<keys::Draft>, mut problems: Vec<Problem>) -> Folder {
    let agents = link::link(drafts, &mut problems);
    problems.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    Folder { agents, problems }
}

fn draft(path: &Path, text: io::Result<String>, warnings: &mut Vec<Remark>) -> Result<Option<keys::Draft>, Remark> {
    let text = text.map_err(|error| (1, format!("cannot read the file as UTF-8 text: {error}")))?;
    if text.len() > MAX_FILE_BYTES {
        return Err((1, "the file is larger than 1 MiB, the limit for an agent file".into()));
    }
    let Some(syntax) = syntax::of(path) else { return Ok(None) };
    match syntax(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))? {
        Some(document) => keys::draft(path, document, warnings),
        None => {
            warnings.push((1, "skipped, since it does not start with `---` and front matter".into()));
            Ok(None)
        }
    }
}
