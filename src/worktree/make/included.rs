//! Copying the ignored files that `.worktreeinclude` names, such as `.env`.

use std::{collections::BTreeSet, io::Result, path::Path};

use fs_err as fs;

use crate::worktree::{
    disk,
    git::{Git, folders_above, split_list},
    repository::Repository,
};

const LIST: &str = ".worktreeinclude";

/// Copies the named files from the user's checkout `top` to a new repository, whose folder will be `final_folder`.
pub fn copy(repository: &Repository, top: &Path, final_folder: &Path) -> Result<()> {
    if !top.join(LIST).is_file() {
        return Ok(());
    }
    let user = Git::in_folder(top, &repository.supervisor);
    let named = user.bytes(&["ls-files", "-z", "--others", "--ignored", &format!("--exclude-from={LIST}")])?;

    let mut copied = Vec::new();
    for name in user.ignored_among(split_list(&named))? {
        repository.supervisor.check("copying the files of `.worktreeinclude`")?;
        let path = disk::path_of(name.strip_suffix(b"/").unwrap_or(&name));
        let from = top.join(&path);
        let to = repository.folder.join(&path);
        let is_behind_link = path.ancestors().skip(1).any(|above| repository.folder.join(above).is_symlink());
        if disk::exists(&to) || is_behind_link {
            continue;
        }
        fs::create_dir_all(to.parent().unwrap_or(&repository.folder))?;
        match &fs::read_link(&from) {
            // A link into the checkout would have the agent run the user's code in place of its own.
            Ok(target) if let Ok(inside) = target.strip_prefix(top) => disk::symlink(&final_folder.join(inside), &to)?,
            Ok(target) if leads_out(&path, target) => disk::symlink(&from.with_file_name(target), &to)?,
            _ => disk::copy(&from, &to)?,
        }
        copied.push(name);
    }
    ignore(repository, &user, &copied)
}

/// Whether a relative link at `path` leads out of the repository.
fn leads_out(path: &Path, target: &Path) -> bool {
    let steps_up = target.components().take_while(|part| *part == std::path::Component::ParentDir).count();
    steps_up >= path.components().count()
}

/// Adds ignore rules for the copies. They must stay out of commits, whatever becomes of the `.gitignore` that names them.
fn ignore(repository: &Repository, user: &Git, names: &[Vec<u8>]) -> Result<()> {
    // One rule does for all of a folder such as `node_modules`.
    let folders: BTreeSet<&[u8]> = names.iter().flat_map(|name| folders_above(name)).collect();
    let ignored_folders = user.ignored_among(folders)?;
    let mut tops = BTreeSet::new();
    for name in names {
        let ignored_folder = folders_above(name).find(|folder| ignored_folders.contains(*folder));
        tops.insert(ignored_folder.unwrap_or(name));
    }
    repository.ignore(tops)
}
