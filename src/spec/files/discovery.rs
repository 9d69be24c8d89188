//! Finding the agent files on the disk.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::syntax::Format;
use crate::{Error, Result};

pub(super) const MAX_FILE_BYTES: usize = 1 << 20;
const PROJECT_FOLDERS: [&str; 6] =
    [".claude/agents", ".codex/agents", ".opencode/agents", ".opencode/agent", ".gemini/agents", ".github/agents"];
/// These are below the user's home folder.
const USER_FOLDERS: [&str; 6] = [
    ".claude/agents",
    ".codex/agents",
    ".config/opencode/agents",
    ".config/opencode/agent",
    ".gemini/agents",
    ".copilot/agents",
];
/// The folders of a plugin whose files look like agents' files, and are not.
const OTHER_PLUGIN_PARTS: [&str; 6] = ["skills", "commands", "command", "hooks", "output-styles", "rules"];
/// A folder that has one of these beside it is taken for a part of a plugin.
const SIGNS_OF_A_PLUGIN: [&str; 4] = ["agents", "agent", "skills", ".claude-plugin"];

pub(super) struct SourceFile {
    pub path: PathBuf,
    pub text: io::Result<String>,
}

/// The folders that other harnesses keep their agents in, as far as they exist: this project's, and then the user's.
pub fn usual_folders() -> Vec<PathBuf> {
    let mut folders = Vec::from(PROJECT_FOLDERS.map(PathBuf::from));
    if let Some(home) = std::env::var_os("HOME") {
        folders.extend(USER_FOLDERS.map(|folder| Path::new(&home).join(folder)));
    }
    folders.retain(|folder| folder.is_dir());
    folders
}

/// The files in and below the folder that may be agents', by name. Each is read when the iterator reaches it.
pub(super) fn files_in(folder: &Path) -> Result<impl Iterator<Item = SourceFile>> {
    if let Err(error) = fs::read_dir(folder) {
        return Err(Error::setup(format!("cannot read the folder of agents {}: {error}", folder.display())));
    }
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visited);
    Ok(walk.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_file() && Format::of(entry.path()).is_some() => {
            Some(SourceFile { path: entry.path().into(), text: read(entry.path()) })
        }
        Ok(_) => None,
        Err(error) => Some(SourceFile { path: error.path().unwrap_or(folder).into(), text: Err(error.into()) }),
    }))
}

fn is_visited(entry: &DirEntry) -> bool {
    if entry.depth() == 0 {
        return true;
    }
    if entry.file_type().is_dir() {
        return entry.file_name() != ".git" && !holds_no_agents(entry.path());
    }
    !entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Whether the folder is a skill, or another part of a plugin. Outside a plugin, `commands` may well hold agents.
fn holds_no_agents(folder: &Path) -> bool {
    if folder.join("SKILL.md").exists() {
        return true;
    }
    let is_beside = |sign: &&str| !folder.ends_with(sign) && folder.with_file_name(sign).is_dir();
    OTHER_PLUGIN_PARTS.iter().any(|name| folder.ends_with(name)) && SIGNS_OF_A_PLUGIN.iter().any(is_beside)
}

/// Reads one byte more than a file may have, so that a file which is too large can be told.
fn read(path: &Path) -> io::Result<String> {
    let file = fs::File::open(path)?;
    io::read_to_string(file.take(MAX_FILE_BYTES as u64 + 1))
}
