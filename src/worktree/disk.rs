//! Copying, moving and removing what is on the disk. Links are never followed.

use std::{
    io::{ErrorKind, Result},
    path::{Path, PathBuf},
};

use fs_err as fs;
use walkdir::WalkDir;

/// Whether anything has this name, even a link that leads nowhere.
pub(super) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Gives `None` if the file or folder was missing.
pub(super) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// What is in the folder. A folder that is missing has nothing.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let Some(entries) = if_found(fs::read_dir(folder))? else { return Ok(Vec::new()) };
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// A file's text. A file that is missing reads as empty.
pub(super) fn read_text(file: &Path) -> Result<String> {
    let bytes = if_found(fs::read(file))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub(super) fn remove_file(file: &Path) -> Result<()> {
    if_found(fs::remove_file(file))?;
    Ok(())
}

/// Also removes what is in read-only folders, such as Go's modules.
pub(super) fn remove_folder(folder: &Path) -> Result<()> {
    match if_found(fs::remove_dir_all(folder)) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            for entry in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                make_private(entry.path())?;
            }
            fs::remove_dir_all(folder)
        }
        Err(error) => Err(error),
        Ok(_) => Ok(()),
    }
}

/// Copies a file, a link or a whole folder. Sockets and the like are left out.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    let kind = fs::symlink_metadata(from)?.file_type();
    if kind.is_symlink() {
        symlink(&fs::read_link(from)?, to)?;
    } else if kind.is_file() {
        fs::copy(from, to)?;
    } else if kind.is_dir() {
        fs::create_dir_all(to)?;
        for inner in list(from)? {
            copy(&inner, &to.join(inner.file_name().unwrap_or_default()))?;
        }
    }
    Ok(())
}

/// Replaces the file in one step.
pub(super) fn replace(file: &Path, content: &[u8]) -> Result<()> {
    let draft = file.with_added_extension("new");
    fs::write(&draft, content)?;
    fs::rename(draft, file)
}

/// The path that git means by these bytes.
#[cfg(unix)]
pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

#[cfg(unix)]
pub(super) fn symlink(target: &Path, link: &Path) -> Result<()> {
    fs::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
pub(super) fn symlink(target: &Path, link: &Path) -> Result<()> {
    copy(&link.with_file_name(target), link)
}

/// Gives a folder's owner all rights to it, and others none.
#[cfg(unix)]
pub(super) fn make_private(folder: &Path) -> Result<()> {
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

#[cfg(not(unix))]
pub(super) fn make_private(_: &Path) -> Result<()> {
    Ok(())
}
