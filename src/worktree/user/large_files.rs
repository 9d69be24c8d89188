//! Bringing the files that a confined agent has given to Git LFS into the user's repository.
//!
//! The agent has a storage of its own. If it could write to the user's, it could put links there for our git to follow.

use std::{
    io::{Error, Read, Result, Write},
    path::Path,
};

use fs_err as fs;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::worktree::{git::Supervisor, interface::Worktree};

const CHUNK_BYTES: usize = 1 << 20;

impl Worktree {
    pub(super) fn hand_over_large_files(&self, supervisor: &Supervisor) -> Result<()> {
        let own = self.scratch_folder().join("lfs");
        if !own.symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
            return Ok(());
        }
        let storage = self.user(supervisor).ask(&["config", "lfs.storage"])?.unwrap_or_else(|| "lfs".into());
        let users = Path::new(&self.checkout.repository).join(storage).join("objects");
        for entry in WalkDir::new(own.join("objects")).follow_root_links(false).into_iter().flatten() {
            let Some(id) = entry.file_name().to_str().filter(|name| is_id(name)) else { continue };
            let folder = users.join(&id[..2]).join(&id[2..4]);
            if entry.file_type().is_file() && !folder.join(id).exists() {
                copy_checked(entry.path(), &folder, id)?;
            }
        }
        Ok(())
    }
}

fn is_id(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// A file's id is the SHA-256 of its content, so a file that has been tampered with is not taken.
fn copy_checked(file: &Path, folder: &Path, id: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut source = fs::File::open(file)?;
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    let mut digest = Sha256::new();
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        let count = source.read(&mut chunk)?;
        if count == 0 {
            break;
        }
        digest.update(&chunk[..count]);
        copy.write_all(&chunk[..count])?;
    }
    if format!("{:x}", digest.finalize()) != id {
        return Err(Error::other(format!("the large file {} is damaged; remove it", file.display())));
    }
    copy.as_file().sync_all()?;
    copy.persist(folder.join(id))?;
    Ok(())
}
