//! Making one commit of each task of a batch, in the merger's own workspace, with the user's hooks and signing.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    Limit, Merged, ProgramNeeds, Turn, TurnError,
    backlog::{
        batch::{Batch, Candidate, Judged, Verdict},
        change::{Work, trailer},
    },
    program::{Daemons, capture},
    text::last_bytes,
    worktree::{
        Repository, after,
        git::{Git, commits},
    },
};

const OUTPUT_BYTES: usize = 2000;
/// A conflict names this many of the task's files, by which the queue sees which other tasks would conflict with it.
const MOST_PATHS: usize = 20;

/// The commits of a batch, each on the one before.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chain {
    pub links: Vec<Link>,
    pub commits: Vec<ChainCommit>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChainCommit {
    pub commit: String,
    /// The place of its task in the chain's `links`.
    pub link: usize,
}

/// What became of one task, if the chain's first `rests_on` commits go in.
#[derive(Serialize, Deserialize)]
pub(super) struct Link {
    pub judged: Judged,
    pub rests_on: usize,
}

/// What git makes of a task before anything is committed.
enum Prepared {
    Decided(Verdict),
    /// The files and the index have the task's change.
    Staged,
}

/// Leaves the workspace as it found it, so that the merger's own branch never has work.
pub(super) async fn build_chain(turn: &Turn, batch: &Batch, onto: &str) -> Result<Chain, TurnError> {
    let _pause = turn.pause_deadline();
    reset(turn, onto).await?;
    let chain = commit_all(turn, batch, onto).await;
    reset(turn, onto).await?;
    chain
}

async fn commit_all(turn: &Turn, batch: &Batch, onto: &str) -> Result<Chain, TurnError> {
    let mut chain = Chain::default();
    let mut stays_out = HashSet::new();
    for candidate in &batch.candidates {
        if candidate.needs.iter().any(|needed| stays_out.contains(needed)) {
            stays_out.insert(candidate.id);
            continue;
        }
        let tip = chain.commits.last().map_or(onto, |last| &last.commit).to_owned();
        let verdict = match prepare(turn, candidate, onto, &tip).await? {
            Prepared::Decided(verdict) => verdict,
            Prepared::Staged => {
                let verdict = commit_under_some_title(turn, candidate, &tip).await?;
                if let Verdict::Merged(merged) = &verdict {
                    chain.commits.push(ChainCommit { commit: merged.commit.clone(), link: chain.links.len() });
                } else {
                    // Git can fail after it has made the commit.
                    reset(turn, &tip).await?;
                }
                verdict
            }
        };
        if !matches!(verdict, Verdict::Merged(_)) {
            stays_out.insert(candidate.id);
        }
        let judged = Judged { id: candidate.id, turn: candidate.turn, verdict };
        chain.links.push(Link { judged, rests_on: chain.commits.len() });
    }
    Ok(chain)
}

async fn prepare(turn: &Turn, candidate: &Candidate, onto: &str, tip: &str) -> io::Result<Prepared> {
    let candidate = candidate.clone();
    let onto = onto.to_owned();
    let tip = tip.to_owned();
    with_git(turn, move |git| {
        let change = match Work::read(git, candidate.id, &candidate.workspace, &candidate.head, &onto)? {
            Work::Merged(merged) => return Ok(Prepared::Decided(Verdict::Merged(merged))),
            Work::Unmerged(change) => change,
        };
        let Some(tree) = change.applied_to(git, &tip)? else {
            let mut paths = change.paths(git)?;
            paths.truncate(MOST_PATHS);
            return Ok(Prepared::Decided(Verdict::Conflict { paths }));
        };
        if tree == git.tree_of(&tip)? {
            return Ok(Prepared::Decided(Verdict::Merged(Merged::new(change.head, tip))));
        }
        git.bytes(&["read-tree", "--reset", "-u", &tree])?;
        Ok(Prepared::Staged)
    })
    .await
}

/// A hook that refuses the task's title may take that of the branch's last commit, which a person or the agent can change.
async fn commit_under_some_title(turn: &Turn, candidate: &Candidate, tip: &str) -> io::Result<Verdict> {
    let verdict = commit(turn, candidate, &candidate.title).await?;
    if !matches!(verdict, Verdict::NoCommit { .. }) {
        return Ok(verdict);
    }
    let head = candidate.head.clone();
    let title = with_git(turn, move |git| git.text(&["rev-list", "-n1", "--no-commit-header", "--format=%s", &head]));
    let title = title.await?;
    let is_commit_made = with_repository(turn, last_commit).await? != tip;
    if is_commit_made || title == candidate.title {
        return Ok(verdict);
    }
    commit(turn, candidate, &title).await
}

async fn commit(turn: &Turn, candidate: &Candidate, title: &str) -> io::Result<Verdict> {
    let identity = with_git(turn, commits::stand_in_identity).await?;
    let message = format!("--message={}\n\n{}", turn.mask(title), trailer(candidate.id, &candidate.head));
    let mut words: Vec<&str> = identity.iter().flat_map(|setting| ["-c", setting]).collect();
    // A hook may have undone all of the change.
    words.extend(["commit", "--quiet", "--allow-empty", "--cleanup=whitespace", &message]);

    let mut failure = run_with_hooks(turn, &words).await?;
    // A formatter's hook mends the files and fails, and passes the next time.
    if failure.is_some() && with_git(turn, stage_what_hooks_changed).await? {
        failure = run_with_hooks(turn, &words).await?;
    }
    let Some(output) = failure else {
        // Nothing is signed in the sandbox, which hides the keys.
        if turn.sandbox().is_some()
            && let Err(error) = with_repository(turn, sign_if_wanted).await
        {
            return Ok(Verdict::NoCommit { output: turn.mask(&error.to_string()) });
        }
        let commit = with_repository(turn, last_commit).await?;
        return Ok(Verdict::Merged(Merged::new(&candidate.head, commit)));
    };
    match run_with_hooks(turn, &["hook", "run", "--ignore-missing", "pre-commit"]).await? {
        Some(output) => Ok(Verdict::RefusedByHook { output }),
        None => Ok(Verdict::NoCommit { output }),
    }
}

fn last_commit(repository: &Repository) -> io::Result<String> {
    repository.refs().text(&["rev-parse", "--verify", "HEAD"])
}

/// Replaces the last commit with a signed one, if the user signs their commits.
fn sign_if_wanted(repository: &Repository) -> io::Result<()> {
    let user = repository.user().variable("GIT_OBJECT_DIRECTORY", repository.objects());
    if user.ask(&["config", "--bool", "commit.gpgsign"])?.as_deref() != Some("true") {
        return Ok(());
    }
    let signed = commits::signed_copy(&user, &last_commit(repository)?)?;
    repository.refs().bytes(&["update-ref", "HEAD", &signed])?;
    Ok(())
}

/// Gives whether there was anything to stage. `git add` would obey the settings of a submodule.
fn stage_what_hooks_changed(git: &Git) -> io::Result<bool> {
    let changed = git.bytes(&["ls-files", "-z", "--modified"])?;
    git.feed(&["update-index", "--remove", "-z", "--stdin"], &changed)?;
    Ok(!changed.is_empty())
}

/// Runs git as the user would. Gives the end of its output if it fails.
async fn run_with_hooks(turn: &Turn, words: &[&str]) -> io::Result<Option<String>> {
    let mut command = turn.unconfined_command("git");
    command.args(words);
    for name in turn.store_variables() {
        command.env_remove(name);
    }
    let command = turn.confine(command, &ProgramNeeds::default())?;
    // To sign may start an agent that is meant to stay.
    let captured = capture(command, Daemons::Spare, must_stop(turn)).await?;
    let Some(failure) = captured.failure else { return Ok(None) };
    let output = format!("{} ({failure})", turn.mask(captured.output.trim()));
    Ok(Some(turn.with_hint_of_sandbox(last_bytes(output.trim(), OUTPUT_BYTES))))
}

async fn reset(turn: &Turn, commit: &str) -> io::Result<()> {
    let commit = commit.to_owned();
    with_repository(turn, move |repository| {
        repository.content().bytes(&["read-tree", "--reset", "-u", &commit])?;
        repository.refs().bytes(&["update-ref", "-m", &format!("reset: moving to {commit}"), "HEAD", &commit])?;
        repository.remove_untracked_but(&BTreeSet::new())
    })
    .await
}

/// Git for the merger's files and objects. It knows no ref of the merger's, so name commits by their ids.
async fn with_git<T: Send + 'static>(
    turn: &Turn,
    job: impl FnOnce(&Git) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    with_repository(turn, |repository| job(&repository.content())).await
}

/// A hook runs the tasks' code, which may write to the merger's settings. So we obey those no more than an agent's.
async fn with_repository<T: Send + 'static>(
    turn: &Turn,
    job: impl FnOnce(&Repository) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let worktree = turn.live.worktree_in_use().ok_or_else(|| io::Error::other("the merger has no workspace"))?;
    worktree.with_git(must_stop(turn), job).await
}

async fn must_stop(turn: &Turn) -> String {
    let limit = Duration::from_millis(turn.limit(Limit::WorkspaceTimeoutMs));
    tokio::select! {
        () = turn.cancelled() => "the merge was stopped".into(),
        late = after(limit) => format!("{late}, the limit `workspace_timeout`"),
    }
}
