//! Going through the files of an agent's folder, for a bounded time.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, types::TypesBuilder};

use super::folder::AgentFolder;
use crate::TurnError;

const LONGEST_SEARCH: Duration = Duration::from_secs(10);
const MAX_GLOB_BYTES: usize = 1000;

/// The files at or below a path.
pub(super) struct FileWalk<'a> {
    folder: &'a AgentFolder,
    pub start: PathBuf,
    builder: WalkBuilder,
    glob: Option<GlobMatcher>,
    deadline: Instant,
}

impl<'a> FileWalk<'a> {
    pub fn new(folder: &'a AgentFolder, path: Option<&str>, glob: Option<&str>) -> Result<Self, TurnError> {
        let inside = folder.resolve(path.unwrap_or("."))?;
        let start: PathBuf = folder.root.join(inside).components().collect();
        let mut builder = WalkBuilder::new(&start);
        builder.hidden(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
        let glob = glob.map(|glob| matcher(folder, glob)).transpose()?;
        Ok(Self { folder, start, builder, glob, deadline: Instant::now() + LONGEST_SEARCH })
    }

    /// Leaves out all files but those of a type that ripgrep knows, such as `rust`.
    pub fn keep_only_type(&mut self, name: &str) -> Result<(), TurnError> {
        self.builder.types(TypesBuilder::new().add_defaults().select(name).build()?);
        Ok(())
    }

    /// Whether the time is up, or the turn has been cancelled.
    pub fn must_stop(&self) -> bool {
        Instant::now() > self.deadline || self.folder.is_cancelled()
    }

    /// Gives `visit` each file, with its path from the folder. Links are not followed.
    pub fn visit_files(&self, mut visit: impl FnMut(&Path, &DirEntry) -> ControlFlow<()>) {
        for entry in self.builder.build() {
            if self.must_stop() {
                break;
            }
            let Ok(entry) = entry else { continue };
            let from_folder = entry.path().strip_prefix(&self.folder.root).unwrap_or(entry.path());
            let from_start = entry.path().strip_prefix(&self.start).unwrap_or(entry.path());
            let fits = self.glob.as_ref().is_none_or(|glob| glob.is_match(from_folder) || glob.is_match(from_start));
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            if !is_file || !fits || self.folder.is_store(from_folder) || self.folder.is_hidden_by_sandbox(from_folder) {
                continue;
            }
            if visit(from_folder, &entry).is_break() {
                break;
            }
        }
    }
}

/// A pattern with no `/` fits a name at any depth.
fn matcher(folder: &AgentFolder, glob: &str) -> Result<GlobMatcher, TurnError> {
    let inside = match folder.relative(glob.as_ref()).and_then(Path::to_str) {
        Some(inside) if !inside.split('/').any(|part| part == "..") => inside,
        _ => return Err(TurnError::new(format!("the pattern leads outside your folder, {}", folder.root.display()))),
    };
    if inside.len() > MAX_GLOB_BYTES {
        return Err(TurnError::new("the pattern is longer than 1,000 bytes"));
    }
    let glob = if glob.contains('/') { inside.trim_start_matches("./").into() } else { format!("**/{inside}") };
    Ok(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher())
}
