//! What our git, which is not confined, must look out for in a confined agent's repository.

use std::{
    io::{Error, ErrorKind, Result},
    path::{Path, PathBuf},
};

use fs_err as fs;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::drivers::Drivers;
use crate::{
    program::temp_folder,
    worktree::{disk, git::Git},
};

/// All of a git folder that the commands about refs need.
const LINKED: [&str; 7] = ["objects", "refs", "packed-refs", "logs", "reftable", "shallow", "worktrees"];
/// Git cannot read a repository without these of its settings.
const FORMAT_SETTINGS: [&str; 2] = ["objectformat", "refstorage"];

/// A repository in a confined agent's workspace, which has been found safe to look at.
pub(super) struct Confined {
    /// The top of the workspace, with no link in its path.
    pub top: PathBuf,
    pub drivers: Drivers,
    /// This stands in for the repository's common folder. It has the same refs and objects, and none of the agent's settings,
    /// since newer releases of git take hooks from those.
    pub without_settings: TempDir,
}

/// The folders of the repository that is looked at.
pub(super) struct Folders<'a> {
    pub git: &'a Path,
    pub common: &'a Path,
    pub users_objects: &'a Path,
}

impl Confined {
    /// Fails if our git could be led out of the workspace, or a read could hang.
    pub fn inspect(top: &Path, folders: &Folders<'_>, drivers: Drivers, user: &Git) -> Result<Self> {
        let top = fs::canonicalize(top)?;
        check_git_folder(folders.common, &top, &drivers)?;
        if folders.git != folders.common {
            check_git_folder(folders.git, &top, &drivers)?;
        }
        check_alternates(&folders.common.join("objects"), &top, folders.users_objects)?;
        Ok(Self { top, drivers, without_settings: stand_in_for(folders.common, user)? })
    }
}

fn refuse(path: &Path, fault: &str) -> Result<()> {
    Err(Error::other(format!("{} {fault}, and a confined agent's repository may not; mend that", path.display())))
}

fn check_git_folder(git_folder: &Path, top: &Path, drivers: &Drivers) -> Result<()> {
    if !git_folder.starts_with(top) {
        return refuse(top, &format!("leads out of the workspace, to {}", git_folder.display()));
    }
    // We make links to the user's hooks and to their filters' keys, and do not go there again.
    let is_never_touched = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 1 && (name == "hooks" || drivers.has_filter(&name))
    };
    for entry in WalkDir::new(git_folder).into_iter().filter_entry(|entry| !is_never_touched(entry)) {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => continue,
            other => other?,
        };
        if !entry.file_type().is_file() && !entry.file_type().is_dir() {
            return refuse(entry.path(), "is a link or a special file");
        }
    }
    Ok(())
}

/// By borrowing objects, the agent could have us fetch from a repository that it cannot read.
fn check_alternates(objects: &Path, top: &Path, users_objects: &Path) -> Result<()> {
    let file = objects.join("info/alternates");
    let of_user = disk::read_text(&users_objects.join("info/alternates"))?;
    for line in disk::read_text(&file)?.lines().filter(|line| !line.is_empty()) {
        let is_users = of_user.lines().any(|known| users_objects.join(known).as_os_str() == line);
        // The text must be the very same, since git has rules of its own for reading a line.
        let is_the_workspaces_own = top.join(".git/objects").as_os_str() == line;
        if !is_users && !is_the_workspaces_own {
            return refuse(&file, "borrows objects from elsewhere");
        }
    }
    Ok(())
}

fn stand_in_for(common_folder: &Path, user: &Git) -> Result<TempDir> {
    let folder = temp_folder()?;
    for name in LINKED {
        disk::symlink(&common_folder.join(name), &folder.path().join(name))?;
    }
    let agents_file = common_folder.join("config");
    let agents_text = disk::read_text(&agents_file)?.to_lowercase();
    let mut settings = String::from("[core]\nrepositoryformatversion = 1\nbare = false\n[extensions]\n");
    for key in FORMAT_SETTINGS.iter().filter(|key| agents_text.contains(*key)) {
        let value = user.ask(&["config", "--file", &agents_file.to_string_lossy(), &format!("extensions.{key}")])?;
        if let Some(value) = value.filter(|value| value.chars().all(char::is_alphanumeric)) {
            settings += &format!("{key} = {value}\n");
        }
    }
    fs::write(folder.path().join("config"), settings)?;
    Ok(folder)
}
