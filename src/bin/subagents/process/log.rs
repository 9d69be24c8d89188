//! The log of a root's background processes. It has what they would have said on stderr.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use subagents::AgentId;

/// A log that has grown past this is put aside by the next process, and replaces the one that was put aside before.
const MAX_BYTES: u64 = 8 << 20;

pub fn path_of(root: AgentId) -> io::Result<PathBuf> {
    Ok(subagents::local_folder(root)?.join("log"))
}

pub fn open(root: AgentId) -> io::Result<File> {
    let path = path_of(root)?;
    make_private_folder(&subagents::local_folder(root)?)?;
    if fs::metadata(&path).is_ok_and(|log| log.len() > MAX_BYTES) {
        fs::rename(&path, path.with_extension("old"))?;
    }
    File::options().create(true).append(true).open(path)
}

pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The time of day as the log's other lines have it.
pub fn now() -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now())
}
