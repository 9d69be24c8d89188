//! The lead that merges one batch. It works in a workspace that starts from the target.

use super::committing::{Chain, build_chain};
use crate::{
    AgentSpec, Child, Spawn, Status, Turn, TurnError, TurnResult,
    backlog::{
        batch::{Batch, Judged, Report, Verdict},
        ledger::CHECKER,
    },
    text::head,
};

/// A checker has nothing to do itself. Its workspace, its set-up and its check are the test of its commit.
pub(in crate::backlog) async fn run_checker(_: Turn) -> TurnResult {
    Ok(String::new())
}

/// A batch that cannot be merged is a result, so that the merger does not count as a failed child of its parent.
pub(in crate::backlog) async fn run_merger(turn: Turn) -> TurnResult {
    let batch: Batch = serde_json::from_str(turn.task())?;
    let report = match merge(&turn, &batch).await {
        Ok(report) => report,
        Err(error) if turn.cancellation().is_cancelled() => return Err(error),
        Err(error) => Report { error: Some(turn.mask(&error.to_string())), ..Report::default() },
    };
    Ok(serde_json::to_string(&Report { target: batch.target, ..report })?)
}

async fn merge(turn: &Turn, batch: &Batch) -> Result<Report, TurnError> {
    let onto = &turn.workspace().ok_or("the merger has no workspace")?.base;
    let chain = turn.step("commit", || build_chain(turn, batch, onto)).await?;
    let Passing { commits, failure } = longest_passing_start(turn, batch, &chain).await?;
    if commits == 0
        && failure.is_some()
        && let Some(output) = check(turn, batch, onto).await?
    {
        return Err(format!("{} fails the check by itself, so mend that first: {output}", batch.target).into());
    }

    let new_tip = chain.commits[..commits].last().map_or(onto, |last| &last.commit);
    if commits > 0 {
        let land = || async {
            if has_an_outdated_task(turn, batch).await? {
                return Ok(false);
            }
            Ok(turn.fast_forward(&batch.target, onto, new_tip).await?)
        };
        if !turn.step("land", land).await? {
            return Ok(Report { was_overtaken: true, ..Report::default() });
        }
    }

    let settled = chain.links.iter().filter(|link| link.rests_on <= commits);
    let mut verdicts: Vec<Judged> = settled.map(|link| link.judged.clone()).collect();
    if let Some(output) = failure {
        let culprit = chain.links[chain.commits[commits].link].judged.clone();
        verdicts.push(Judged { verdict: Verdict::Red { output }, ..culprit });
    }
    Ok(Report { verdicts, ..Report::default() })
}

/// Whether somebody has closed a task since the batch was made, or has given it more work.
async fn has_an_outdated_task(turn: &Turn, batch: &Batch) -> Result<bool, TurnError> {
    let observer = turn.session().observer();
    for candidate in batch.candidates.iter().filter(|candidate| !candidate.was_closed) {
        let agent = observer.agent(candidate.id).await?;
        if agent.status() == Status::Closed || agent.ending().map(|ending| ending.turn_id()) != Some(candidate.turn) {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Passing {
    /// The last of the chain's first so many commits has passed, unless there are none.
    commits: usize,
    /// What the check said of the next commit.
    failure: Option<String>,
}

/// Checks the whole chain, and only if that fails, halves it until a commit that fails follows one that passes.
async fn longest_passing_start(turn: &Turn, batch: &Batch, chain: &Chain) -> Result<Passing, TurnError> {
    let mut passing = Passing { commits: 0, failure: None };
    let mut failing = chain.commits.len() + 1;
    let mut next = chain.commits.len();
    while next > passing.commits {
        match check(turn, batch, &chain.commits[next - 1].commit).await? {
            Some(output) => {
                failing = next;
                passing.failure = Some(output);
            }
            None => passing.commits = next,
        }
        next = passing.commits.midpoint(failing);
    }
    Ok(passing)
}

/// Gives what went wrong, unless the commit passes every check. Each check has a new workspace, so that nothing which was
/// built or installed for another commit can decide it.
async fn check(turn: &Turn, batch: &Batch, commit: &str) -> Result<Option<String>, TurnError> {
    for (number, spec) in batch.checkers.iter().enumerate() {
        let name = format!("check {} {number}", head(commit, 12));
        let mut checker = run_one_checker(turn, &name, spec, commit).await?;
        if checker.check().is_none() && checker.ending().is_some_and(|ending| ending.outcome() == Status::Failed) {
            // The set-up has failed, which is more often the network's fault than a task's.
            checker = run_one_checker(turn, &format!("{name} again"), spec, commit).await?;
        }
        let error = checker.error().unwrap_or_default();
        match checker.ending().map(|ending| ending.outcome()) {
            Some(Status::Completed) => {}
            Some(Status::Failed) => return Ok(Some(checker.check().map_or(error, |check| &check.output).into())),
            _ => return Err(format!("the check was cut short: {error}").into()),
        }
    }
    Ok(None)
}

async fn run_one_checker(turn: &Turn, name: &str, spec: &AgentSpec, commit: &str) -> Result<Child, TurnError> {
    let request = Spawn::of(spec.clone(), commit).name(CHECKER).base(commit).needs_no_budget();
    let outcome = turn.spawn_group(name, [request]).await?.settled().await?;
    let checker = outcome.children().first().ok_or("no checker was spawned")?;
    turn.session().close(checker.id()).await?;
    Ok(checker.clone())
}
