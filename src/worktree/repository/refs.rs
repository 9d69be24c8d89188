//! The user's branches and tags in an agent's repository.
//!
//! Each is there under its own name, and again under [`GIVEN`]. The agent has moved one if the two differ.

use std::{collections::BTreeMap, fmt::Write, io::Result, path::Path};

use fs_err as fs;

use super::{open::Repository, reflog::OUR_MESSAGE};
use crate::worktree::git::Git;

/// The refs below this one record what was given to the agent, and so is none of its work.
const GIVEN: &str = "refs/subagents/given";
/// The kinds of refs that an agent is given.
pub const SHARED: [&str; 3] = ["refs/heads", "refs/tags", "refs/remotes"];
/// Arguments of `git rev-list` that leave out every commit that the agent did not make.
pub const NOT_GIVEN: [&str; 3] = ["--not", "--remotes", "--glob=refs/subagents/given"];

/// Some refs of a repository, by their full names.
#[derive(Default)]
pub struct Refs {
    pub direct: BTreeMap<String, String>,
    /// Refs such as `origin/HEAD`, each with the ref that it stands for.
    symbolic: BTreeMap<String, String>,
}

impl Refs {
    /// Reads the refs that are, or are below, one of `names`.
    pub fn read(git: &Git, names: &[&str]) -> Result<Self> {
        let words = [&["for-each-ref", "--format=%(refname) %(objectname) %(symref)"], names].concat();
        let mut refs = Self::default();
        for line in git.text(&words)?.lines() {
            let fields: Vec<&str> = line.split(' ').collect();
            let [name, object, target] = fields[..] else { continue };
            if target.is_empty() {
                refs.direct.insert(name.into(), object.into());
            } else {
                refs.symbolic.insert(name.into(), target.into());
            }
        }
        Ok(refs)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.direct.get(name).map(String::as_str)
    }

    /// Whether the agent has made, moved or deleted this ref.
    pub fn is_changed(&self, name: &str) -> bool {
        self.get(name) != self.get(&given_name(name))
    }

    /// Gives these refs to a repository that has none yet. `except` is the agent's own branch.
    pub fn write_to_new(&self, git_folder: &Path, except: &str) -> Result<()> {
        let mut packed = String::new();
        for (name, object) in self.direct.iter().filter(|(name, _)| *name != except) {
            let _ = writeln!(packed, "{object} {name}");
            let _ = writeln!(packed, "{object} {}", given_name(name));
        }
        fs::write(git_folder.join("packed-refs"), packed)?;
        for (name, target) in &self.symbolic {
            write_ref(git_folder, name, &format!("ref: {target}"))?;
        }
        Ok(())
    }

    /// Git cannot have both `a` and `a/b`.
    fn has_clash_with(&self, name: &str) -> bool {
        let below = format!("{name}/");
        let has_below = self.direct.range(below.clone()..).next().is_some_and(|(next, _)| next.starts_with(&below));
        has_below || name.match_indices('/').any(|(end, _)| self.direct.contains_key(&name[..end]))
    }
}

pub fn given_name(name: &str) -> String {
    format!("{GIVEN}/{}", name.strip_prefix("refs/").unwrap_or(name))
}

/// Writes a ref without git's locks, so use it only for a repository that nobody else has yet.
pub fn write_ref(git_folder: &Path, name: &str, value: &str) -> Result<()> {
    let file = git_folder.join(name);
    fs::create_dir_all(file.parent().unwrap_or(git_folder))?;
    fs::write(file, format!("{value}\n"))
}

impl Repository {
    /// Brings the user's refs at or below `names` up to date here. The one that is checked out stays, as do `own_branch`
    /// and any that has commits of the agent's which `own_branch` lacks.
    pub fn update_given_refs(&self, names: &[&str], own_branch: &str) -> Result<()> {
        let git = self.refs();
        let users = Refs::read(&self.user(), names)?;
        let mut here = Refs::read(&git, &["refs"])?;
        let checked_out = self.head_branch()?;
        let may_change = |name: &str, here: &Refs| -> Result<bool> {
            if name == own_branch || Some(name) == checked_out.as_deref() {
                return Ok(false);
            }
            match here.get(name) {
                Some(moved) if here.is_changed(name) => {
                    let words = [&["rev-list", "-n1", "--ignore-missing", moved], &NOT_GIVEN[..], &[own_branch]];
                    Ok(git.text(&words.concat())?.is_empty())
                }
                _ => Ok(true),
            }
        };

        let mut deletions = String::new();
        let names_here: Vec<String> = here.direct.keys().cloned().collect();
        for name in names_here {
            let is_named = names.iter().any(|named| Path::new(&name).starts_with(named));
            if is_named && users.get(&name).is_none() && !here.is_changed(&name) && may_change(&name, &here)? {
                let _ = writeln!(deletions, "delete {name}\ndelete {}", given_name(&name));
                here.direct.remove(&given_name(&name));
                here.direct.remove(&name);
            }
        }
        let mut updates = String::new();
        for (name, object) in &users.direct {
            let given = given_name(name);
            let is_current = here.get(name) == Some(object) && here.get(&given) == Some(object);
            let fits = !here.has_clash_with(name) && !here.has_clash_with(&given);
            if !is_current && fits && may_change(name, &here)? {
                let _ = writeln!(updates, "update {name} {object}\nupdate {given} {object}");
            }
        }

        if !updates.is_empty() {
            self.take_users_objects()?;
        }
        // One transaction cannot both delete `a` and make `a/b`.
        for changes in [deletions, updates] {
            if !changes.is_empty() {
                git.feed(&["update-ref", "-m", OUR_MESSAGE, "--no-deref", "--stdin"], changes.as_bytes())?;
            }
        }
        Ok(())
    }
}
