//! The files of a repository that git does not track: listing them, and having git ignore them.

use std::{
    collections::BTreeSet,
    io::{Result, Write},
};

use fs_err as fs;

use super::open::Repository;
use crate::worktree::{disk, git::split_list};

impl Repository {
    /// What is neither tracked nor ignored. The name of a repository inside this one ends in a slash.
    pub fn untracked(&self) -> Result<BTreeSet<Vec<u8>>> {
        self.list_untracked(&[])
    }

    /// The topmost folders in which nothing is tracked, apart from ignored ones. Each name ends in a slash.
    pub fn untracked_folders(&self) -> Result<BTreeSet<Vec<u8>>> {
        let mut names = self.list_untracked(&["--directory"])?;
        names.retain(|name| name.ends_with(b"/"));
        Ok(names)
    }

    /// A new `.gitignore` can hide other new files until it is removed itself.
    pub fn remove_untracked_but(&self, old: &BTreeSet<Vec<u8>>) -> Result<()> {
        loop {
            let untracked = self.untracked()?;
            let mut has_removed_rules = false;
            for name in untracked.difference(old) {
                let path = self.folder.join(disk::path_of(name));
                if name.ends_with(b"/") {
                    disk::remove_folder(&path)?;
                } else {
                    disk::remove_file(&path)?;
                }
                has_removed_rules |= path.ends_with(".gitignore");
            }
            if !has_removed_rules {
                return Ok(());
            }
        }
    }

    fn list_untracked(&self, options: &[&str]) -> Result<BTreeSet<Vec<u8>>> {
        let own_rules = self.own_ignore_rules();
        let mut words = [&["ls-files", "-z", "--others", "--exclude-standard"], options].concat();
        words.extend(own_rules.as_deref());
        Ok(split_list(&self.content().bytes(&words)?).map(Vec::from).collect())
    }

    /// The option of `git ls-files` for the rules in this repository's git folder, which our git would not read by itself.
    pub(super) fn own_ignore_rules(&self) -> Option<String> {
        let file = self.common_folder.join("info/exclude");
        file.is_file().then(|| format!("--exclude-from={}", file.display()))
    }

    /// Keeps these files and folders out of commits, whatever becomes of any `.gitignore`.
    pub fn ignore<'a>(&self, names: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        let mut rules = Vec::new();
        for name in names {
            rules.extend(b"\n/");
            for &byte in name {
                match byte {
                    b'\n' => rules.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => rules.extend([b'\\', byte]),
                    _ => rules.push(byte),
                }
            }
        }
        rules.push(b'\n');
        fs::create_dir_all(self.git_folder.join("info"))?;
        let exclude = self.git_folder.join("info/exclude");
        fs::OpenOptions::new().create(true).append(true).open(exclude)?.write_all(&rules)
    }
}
