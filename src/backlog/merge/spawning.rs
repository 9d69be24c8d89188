//! The request for a merger: its batch, its spec and the specs of its checkers.

use std::{future::pending, io, path::Path};

use super::choosing::Pick;
use crate::{
    AgentSpec, Isolation, OnCrash, Sandbox, Spawn, Status,
    backlog::{
        batch::{Batch, Candidate},
        ledger::{Attempt, CHECKER, Ledger, MERGER},
        request::Merge,
        status::TaskStatus,
        survey::Branches,
    },
    text::quote,
    worktree::git::{Git, supervise},
};

/// A merger's input and its report must stay within the limit on a text.
const MAX_BATCH: usize = 200;
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

/// The first pick, and those others that go into the same branch.
pub(super) fn candidates_of(picks: &[Pick<'_>], ledger: &Ledger) -> Vec<Candidate> {
    let place_of = |task: &TaskStatus| (task.target.clone(), task.workspace.as_ref().map(|it| it.repository.clone()));
    let mut candidates: Vec<Candidate> = Vec::new();
    for Pick { task, needs } in picks {
        let has_all_it_needs = needs.iter().all(|&needed| candidates.iter().any(|earlier| earlier.id == needed));
        if candidates.len() < MAX_BATCH
            && has_all_it_needs
            && place_of(task) == place_of(picks[0].task)
            && let Some(turn) = ledger.last_turn(task.id)
            && let Some(workspace) = task.workspace.clone()
        {
            candidates.push(Candidate {
                id: task.id,
                turn,
                was_closed: task.status == Status::Closed,
                title: task.title.clone(),
                head: task.head.clone().unwrap_or_else(|| workspace.head.clone()),
                workspace,
                needs: needs.clone(),
            });
        }
    }
    candidates
}

/// The error says why there can be no merger for these.
pub(super) async fn request_for(
    request: &Merge,
    asked_at: u64,
    ledger: &Ledger,
    first: &TaskStatus,
    candidates: Vec<Candidate>,
) -> Result<Spawn, String> {
    let target = first.target.clone().ok_or("it was spawned on no branch, so name the branch to merge into")?;
    let attempt = ledger.attempt(first.id).ok_or("it is no task")?;
    let checkout = attempt.checkout.ok_or("it has no workspace")?;
    check_target(checkout.repository(), &target).await.map_err(|error| error.to_string())?;

    let mut checkers: Vec<AgentSpec> = Vec::new();
    let mut policy: Option<Sandbox> = None;
    for attempt in candidates.iter().filter_map(|candidate| ledger.attempt(candidate.id)) {
        if let Some(of_task) = attempt.spec.get_sandbox() {
            policy = Some(of_task.joined(&policy.unwrap_or_default()));
        }
        if let Some(checker) = checker_for(request, &attempt, checkout.subfolder())
            && !checkers.contains(&checker)
        {
            checkers.push(checker);
        }
    }
    let mut spec = own_spec(MERGER, "Merges tasks that are ready", attempt.spec);
    // Every hook and check of the batch may run the code of a confined task. The checkers inherit the policy.
    if let Some(policy) = policy {
        spec = spec.sandbox(policy);
    }
    // A hook may need what the set-up installs.
    if let Some(setup) = request.setup.as_ref().or(attempt.spec.get_setup())
        && has_commit_hooks(checkout.repository()).await.map_err(|error| error.to_string())?
    {
        spec = spec.setup(setup.clone());
    }

    let base = format!("refs/heads/{target}");
    let batch = Batch { request: request.clone(), asked_at, target, candidates, checkers };
    let input = serde_json::to_string(&batch).map_err(|error| error.to_string())?;
    let folder = Path::new(checkout.folder()).join(checkout.subfolder());
    // It goes before the tasks that wait for a slot, since each merge spares them conflicts.
    Ok(Spawn::of(spec, input).name(MERGER).cwd(folder).base(base).priority(i16::MAX).needs_no_budget())
}

/// The checker works in the same subfolder as the attempt, and gets there from the merger's.
fn checker_for(request: &Merge, attempt: &Attempt<'_>, mergers_subfolder: &str) -> Option<AgentSpec> {
    let check = request.check.as_ref().or(attempt.spec.get_check())?;
    let mut spec = own_spec(CHECKER, "Checks one commit of a merge", attempt.spec)
        .check(check.clone())
        .check_attempts(1)
        .check_timeout(request.check_timeout.unwrap_or(attempt.spec.get_check_timeout()));
    if let Some(setup) = request.setup.as_ref().or(attempt.spec.get_setup()) {
        spec = spec.setup(setup.clone());
    }
    let to_top = "../".repeat(Path::new(mergers_subfolder).components().count());
    Some(spec.cwd(format!("./{to_top}{}", attempt.checkout?.subfolder())))
}

/// A spec of the queue's own, with the variables of the task's.
fn own_spec(name: &str, description: &str, of_task: &AgentSpec) -> AgentSpec {
    let mut spec = AgentSpec::new(name, description).isolation(Isolation::Worktree).on_crash(OnCrash::Resume);
    for (variable, value) in of_task.get_env() {
        spec = match value {
            Some(value) => spec.env(variable, value),
            None => spec.env_remove(variable),
        };
    }
    spec
}

pub(super) async fn check_target(repository: &str, target: &str) -> io::Result<()> {
    let repository = repository.to_owned();
    let branches = supervise(pending(), move |supervisor| Branches::read(&repository, supervisor)).await?;
    if branches.tip(target).is_none() {
        let target = quote(target);
        return Err(io::Error::other(format!("there is no branch {target} to merge into; make it, or name another")));
    }
    Ok(())
}

async fn has_commit_hooks(repository: &str) -> io::Result<bool> {
    let repository = Path::new(repository).to_owned();
    supervise(pending(), move |supervisor| {
        // Our own settings hide the user's `core.hooksPath` from all but a list of its values.
        let folders = Git::in_git_folder(&repository, supervisor).text(&["config", "--get-all", "core.hooksPath"])?;
        let has_own_folder = folders.lines().any(|folder| folder != "/dev/null");
        Ok(has_own_folder || COMMIT_HOOKS.iter().any(|hook| repository.join("hooks").join(hook).exists()))
    })
    .await
}
