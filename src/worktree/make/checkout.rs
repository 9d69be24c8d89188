//! What a workspace starts from, and where it goes.

use std::{
    collections::BTreeSet,
    io::{self, Result},
    path::Path,
};

use parking_lot::Mutex;

use crate::{
    AgentId, Workspace,
    lifecycle::Checkout,
    text::quote,
    worktree::{
        git::{Git, Supervisor},
        interface::Worktree,
        place::folder_of_workspaces,
    },
};

/// A branch's name has at most this much of the agent's name.
const NAME_LENGTH: usize = 32;
/// A branch's name has this many digits from the end of the agent's id, which is its random part.
const ID_DIGITS: usize = 12;

/// The repository that has `folder`, with the commit that `base` or else its HEAD stands for now. `parent` is the workspace
/// that the spawner works in.
pub fn read(folder: &Path, base: Option<&str>, parent: Option<&Worktree>, supervisor: &Supervisor) -> Result<Checkout> {
    // In a parent's workspace these commands obey that agent's settings. With no protocol allowed, they start no program.
    let git = Git::in_folder(folder, supervisor).variable("GIT_ALLOW_PROTOCOL", "none");
    let shown = folder.display();
    let places = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-prefix"];
    let places = git.bytes(&places).map_err(|error| {
        io::Error::other(format!(
            "{shown} can give no workspace: {error}. Run this inside a git repository, or leave `isolation` out"
        ))
    })?;
    let places = String::from_utf8(places).map_err(|_| not_utf8(folder))?;
    let places: Vec<&str> = places.lines().collect();
    let [top, repository, prefix] = places[..] else {
        return Err(io::Error::other(format!("{folder:?} can give no workspace, since its path has a line break")));
    };
    let Some(commit) = git.commit_of(base.unwrap_or("HEAD"))? else {
        return Err(io::Error::other(match base {
            Some(base) => format!("the base {} is no branch, tag or commit of the repository of {shown}", quote(base)),
            None => format!("the repository of {shown} has no commit to start a workspace from; make one"),
        }));
    };
    let mut checkout = Checkout {
        top: top.into(),
        repository: repository.into(),
        base: commit,
        prefix: prefix.trim_end_matches('/').into(),
        branch: branch_spawned_on(&git, base)?,
        parent: None,
        moved_from: None,
    };

    let Some(parent) = parent else {
        if base.is_none_or(|base| base == "HEAD") {
            warn_of_uncommitted_changes(&git, top);
        }
        return Ok(checkout);
    };
    // A child that starts from its parent's workspace still has its branch in the user's repository.
    if parent.path().canonicalize().is_ok_and(|parents_folder| parents_folder == Path::new(top)) {
        checkout.top = parent.checkout.top.clone();
        checkout.repository = parent.checkout.repository.clone();
        checkout.parent = Some(Box::new(parent.workspace.clone()));
    } else if parent.confines(folder) {
        // We would trust that repository's settings, and write a branch to it.
        return Err(io::Error::other(format!("{shown} can give no workspace, since it is in another repository")));
    }
    Ok(checkout)
}

/// Whether a local branch is named as the branch of a workspace is.
pub fn is_agents_branch(branch: &str) -> bool {
    branch.starts_with("subagents/") || branch.starts_with("subagents-")
}

fn branch_spawned_on(git: &Git, base: Option<&str>) -> Result<Option<String>> {
    let mut full_name = None;
    if let Some(base) = base {
        full_name = git.ask(&["rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", base])?;
    }
    let local_branch = full_name.as_ref().and_then(|name| name.strip_prefix("refs/heads/"));
    if local_branch.is_none_or(is_agents_branch) {
        full_name = git.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
    }
    Ok(full_name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.into())))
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
pub fn name(checkout: Checkout, agent: AgentId, title: &str, supervisor: &Supervisor) -> Result<Worktree> {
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
pub fn path_for(name: &str) -> Result<String> {
    let path = folder_of_workspaces()?.join(name);
    path.to_str().map(String::from).ok_or_else(|| not_utf8(&path))
}

fn not_utf8(path: &Path) -> io::Error {
    io::Error::other(format!("{} can have no workspace, since its path is not UTF-8", path.display()))
}
