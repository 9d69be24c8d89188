//! A confined agent's own copy of its coding agent's home.

use std::{
    fs,
    io::Result,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::Turn;

/// Gives the agent's home. The first time, `fill` puts in what it starts with. After that the agent may have put links
/// there, so we write no more to it.
pub(super) fn own_home(turn: &Turn, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = turn.sandbox_folder()?;
    let home = folder.join("home");
    if home.symlink_metadata().is_err() {
        let draft = tempfile::tempdir_in(&folder)?;
        fill(draft.path())?;
        fs::rename(draft.path(), &home)?;
    }
    Ok(home)
}

/// Links those of the user's files and folders that exist. The agent can read through the links, and cannot write.
pub(super) fn link(users: &Path, own: &Path, names: &[&str]) -> Result<()> {
    fs::create_dir_all(own)?;
    for name in names {
        if users.join(name).exists() {
            symlink(std::path::absolute(users.join(name))?, own.join(name))?;
        }
    }
    Ok(())
}

/// Like [`link`], for all that is in the user's folder, apart from one name.
pub(super) fn link_all_but(left_out: &str, users: &Path, own: &Path) -> Result<()> {
    let entries = users.read_dir().into_iter().flatten().flatten();
    let names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).filter(|name| *name != left_out).collect();
    link(users, own, &names)
}

/// Copies a file that the agent must be able to change, if the user has it.
pub(super) fn copy(users: &Path, own: &Path) -> Result<()> {
    if users.is_file() {
        fs::copy(users, own)?;
    }
    Ok(())
}
