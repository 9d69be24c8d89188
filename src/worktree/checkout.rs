//! What a workspace starts from, and where it goes.

use std::{
    collections::BTreeSet,
    io::{self, Result},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{Worktree, git::Git, supervisor::Supervisor};
use crate::{AgentId, Workspace, lifecycle::Checkout};

/// Of the agent's name, in its branch's.
const NAME_LENGTH: usize = 32;
/// Of the agent's id. They are the random end of it.
const ID_DIGITS: usize = 12;

/// The repository that has `folder`, with its HEAD as it is now. `parent` is the workspace that the spawner works in.
pub(super) fn read(folder: &Path, parent: Option<&Worktree>, supervisor: &Supervisor) -> Result<Checkout> {
    // In a parent's workspace these two commands obey that agent's settings, but start no program.
    let git = Git::in_folder(folder, supervisor);
    let shown = folder.display();
    let places = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-prefix"];
    let places = git.bytes(&places).map_err(|error| {
        io::Error::other(format!(
            "{shown} can give no workspace: {error}. Run this inside a git repository, or leave `isolation` out"
        ))
    })?;
    let places = String::from_utf8(places).map_err(|_| not_utf8(folder))?;
    let [top, repository, prefix] = places.lines().collect::<Vec<&str>>()[..] else {
        return Err(io::Error::other(format!("{folder:?} can give no workspace, since its path has a line break")));
    };
    let Some(base) = git.variable("GIT_ALLOW_PROTOCOL", "none").commit_of("HEAD")? else {
        return Err(io::Error::other(format!(
            "the repository of {shown} has no commit to start a workspace from; make one"
        )));
    };
    let mut checkout = Checkout {
        top: top.into(),
        repository: repository.into(),
        base,
        prefix: prefix.trim_end_matches('/').into(),
        branch: git.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])?,
        parent: None,
        moved_from: None,
    };

    let parents_folder = parent.and_then(|parent| parent.path().canonicalize().ok());
    match parent {
        Some(parent) if parents_folder.as_deref() == Some(Path::new(top)) => {
            checkout.top = parent.checkout.top.clone();
            checkout.repository = parent.checkout.repository.clone();
            checkout.parent = Some(Box::new(parent.workspace.clone()));
        }
        Some(_) => {}
        None => warn_of_uncommitted_changes(&git, top),
    }
    Ok(checkout)
}

fn warn_of_uncommitted_changes(git: &Git, top: &str) {
    static CHECKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_first_look = CHECKED.lock().insert(top.into());
    if !is_first_look {
        return;
    }
    let changes = git.bytes(&["status", "--porcelain", "--untracked-files=no"]);
    if changes.is_ok_and(|changes| !changes.is_empty()) {
        tracing::warn!(
            "{top} has uncommitted changes, which are not in the agents' workspaces; commit them if they should be"
        );
    }
}

/// Names an agent's workspace and its branch, and makes nothing.
pub(super) fn name(checkout: Checkout, agent: AgentId, title: &str, supervisor: &Supervisor) -> Result<Worktree> {
    let words = title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<&str>>().join("-").to_ascii_lowercase();
    let id = agent.to_string();
    let name = format!("{slug:.NAME_LENGTH$}-{}", &id[id.len() - ID_DIGITS..]).replace("--", "-");
    let name = name.trim_start_matches('-');

    // Git cannot have both a branch `subagents` and a branch below it.
    let user = Git::in_git_folder(checkout.repository.as_ref(), supervisor);
    let is_taken = user.ask(&["show-ref", "--quiet", "--verify", "refs/heads/subagents"])?.is_some();
    let branch = if is_taken { format!("subagents-{name}") } else { format!("subagents/{name}") };
    let workspace = Workspace {
        path: path_for(name)?,
        branch,
        base: checkout.base.clone(),
        head: checkout.base.clone(),
        repository: checkout.repository.clone(),
        ..Workspace::default()
    };
    Ok(Worktree { checkout, workspace, was_in_use: false })
}

/// Where a workspace of this name belongs.
pub(super) fn path_for(name: &str) -> Result<String> {
    let path = std::path::absolute(place()?)?.join(name);
    path.to_str().map(String::from).ok_or_else(|| not_utf8(&path))
}

fn place() -> Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("SUBAGENTS_WORKSPACES") {
        return Ok(chosen);
    }
    // The XDG specification has a relative path ignored.
    let state = variable("XDG_STATE_HOME").filter(|state| state.is_absolute());
    match state.or_else(|| Some(std::env::home_dir()?.join(".local/state"))) {
        Some(state) => Ok(state.join("subagents/workspaces")),
        None => Err(io::Error::other("this user has no home folder; name one for workspaces in SUBAGENTS_WORKSPACES")),
    }
}

fn not_utf8(path: &Path) -> io::Error {
    io::Error::other(format!("{} can have no workspace, since its path is not UTF-8", path.display()))
}
