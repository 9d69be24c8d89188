//! The loop that gives batches to mergers, and acts on their reports.

use std::{
    collections::{BTreeSet, HashMap},
    future::pending,
};

use super::{
    choosing::{Choice, Obstacles, Pick, choose},
    named::Named,
    outcome::MergeOutcome,
    spawning::{candidates_of, check_target, request_for},
};
use crate::{
    AgentId, Child, Error, Input, Merged, Result, Session, Spawn, Status, TurnId, Wait,
    backlog::{
        batch::{Judged, Report, Verdict},
        change::Work,
        ledger::{Attempt, Ledger, MERGER, SEND_BACK_KEY},
        request::Merge,
        status::{self, TaskStatus},
        survey::{Branches, Detail, Survey},
    },
    worktree::git::supervise,
};

/// How often in a row others may move the target while a batch is being checked.
const MAX_OVERTAKES: u32 = 10;

/// All that the queue holds beyond the ledger is found out again by a later call, at the cost of one batch.
struct Queue<'a> {
    session: &'a Session,
    request: &'a Merge,
    /// See [`when_asked`].
    asked_at: u64,
    ledger: Ledger,
    /// The attempts that cannot be merged as their last turn left them.
    given_up: HashMap<AgentId, GivenUp>,
    /// The files of each attempt that has been sent back with a conflict.
    resolving: HashMap<AgentId, BTreeSet<String>>,
    /// Each attempt whose conflict waits for another's, with that other. To resolve both at once would be in vain for one.
    held_behind: HashMap<AgentId, AgentId>,
    overtakes: u32,
}

struct GivenUp {
    turn: TurnId,
    why: String,
}

enum BatchEnd {
    /// Each candidate has had its verdict acted on, or is for the next batch.
    Settled,
    NothingCanBeMerged {
        why: String,
    },
}

pub(in crate::backlog) async fn run_queue(session: &Session, request: &Merge) -> Result<MergeOutcome> {
    let ledger = Ledger::read(&session.observer(), session.id()).await?;
    let asked_at = when_asked(&ledger, request);
    let named = request.names.as_ref().map(|names| Named::find(&ledger, names, asked_at)).transpose()?;
    let mut queue = Queue {
        session,
        request,
        asked_at,
        ledger,
        given_up: HashMap::new(),
        resolving: HashMap::new(),
        held_behind: HashMap::new(),
        overtakes: 0,
    };
    queue.refuse_unknown_target().await?;
    let mut survey = Survey::new(Detail::ForMerging);
    loop {
        queue.ledger.catch_up().await?;
        if let Some(open) = queue.ledger.open_merger() {
            // It is another caller's, or a crash has left it.
            if queue.is_left_from_another_request(open) {
                session.cancel(open).await?;
            }
            // If it has failed, our own batch will find out why.
            queue.finish(open).await?;
            continue;
        }

        let tasks = survey.add_git(queue.all_in_journal()).await?;
        let choice = choose(&tasks, &queue.ledger, named.as_ref(), &queue);
        queue.put_away(&choice).await?;
        if !choice.picks.is_empty() {
            queue.merge_batch(&choice.picks).await?;
        } else if choice.has_more_to_come {
            queue.ledger.until_a_child_ends().await?;
        } else {
            let merged = Survey::new(Detail::All).add_git(queue.as_in_journal(&choice.merged)).await?;
            return Ok(MergeOutcome { merged, left_out: choice.left_out });
        }
    }
}

/// The position of the history at which the request was made: now, unless a crash has cut a batch of the same request short.
/// The request then carries that merge on, so what was closed or followed up since its start stays out.
fn when_asked(ledger: &Ledger, request: &Merge) -> u64 {
    if let Some(open) = ledger.open_merger()
        && let Some(batch) = ledger.batch_if_interrupted(open)
        && batch.request == *request
    {
        return batch.asked_at;
    }
    ledger.position()
}

impl Obstacles for Queue<'_> {
    fn why_given_up(&self, id: AgentId) -> Option<&str> {
        let given_up = self.given_up.get(&id)?;
        (self.ledger.last_turn(id) == Some(given_up.turn)).then_some(&given_up.why)
    }

    fn is_held(&self, id: AgentId) -> bool {
        self.held_behind.get(&id).is_some_and(|&other| self.ledger.last_turn(other).is_none())
    }
}

/// Reading.
impl Queue<'_> {
    fn all_in_journal(&self) -> Vec<TaskStatus> {
        let mut tasks = status::from_journal(&self.ledger, self.session.observer().now());
        if let Some(target) = &self.request.target {
            for task in &mut tasks {
                task.target = Some(target.clone());
            }
        }
        tasks
    }

    fn as_in_journal(&self, some: &[&TaskStatus]) -> Vec<TaskStatus> {
        let ids: BTreeSet<AgentId> = some.iter().map(|task| task.id).collect();
        self.all_in_journal().into_iter().filter(|task| ids.contains(&task.id)).collect()
    }

    fn is_left_from_another_request(&self, merger: AgentId) -> bool {
        self.ledger.batch_if_interrupted(merger).is_some_and(|batch| batch.request != *self.request)
    }

    /// Refuses a target that the caller has mistyped, before any task is waited for.
    async fn refuse_unknown_target(&self) -> Result<()> {
        let Some(target) = &self.request.target else { return Ok(()) };
        let Some(checkout) = self.ledger.attempts().find_map(|attempt| attempt.checkout) else { return Ok(()) };
        check_target(checkout.repository(), target).await.map_err(|error| Error::invalid(error.to_string()))
    }
}

/// Giving a batch to a merger.
impl Queue<'_> {
    /// Merges the first pick, and those others that go into the same branch.
    async fn merge_batch(&mut self, picks: &[Pick<'_>]) -> Result<()> {
        let candidates = candidates_of(picks, &self.ledger);
        let turns: HashMap<AgentId, TurnId> =
            candidates.iter().map(|candidate| (candidate.id, candidate.turn)).collect();
        let end = match request_for(self.request, self.asked_at, &self.ledger, picks[0].task, candidates).await {
            Ok(request) => self.spawn_and_finish(request).await?,
            Err(why) => BatchEnd::NothingCanBeMerged { why },
        };
        let BatchEnd::NothingCanBeMerged { why } = end else { return Ok(()) };
        for (id, turn) in turns {
            self.given_up.insert(id, GivenUp { turn, why: why.clone() });
        }
        Ok(())
    }

    async fn spawn_and_finish(&mut self, mut request: Spawn) -> Result<BatchEnd> {
        let earlier = self.ledger.mergers();
        // The key lets only one of several callers have the next merger.
        request = request.key(format!("{MERGER} {}", earlier.len()));
        if let Some(last) = earlier.last()
            && last.ending().is_some_and(|ending| ending.outcome() != Status::Completed)
        {
            request = request.replacing(last.id());
        }
        match self.session.spawn(request).await {
            Ok(merger) => self.finish(merger).await,
            Err(Error::KeyConflict { .. }) => Ok(BatchEnd::Settled),
            Err(Error::Invalid { reason }) => Ok(BatchEnd::NothingCanBeMerged { why: reason }),
            Err(error) => Err(error),
        }
    }
}

/// Acting on a merger's report. Each act is safe to repeat.
impl Queue<'_> {
    /// Waits for the merger, acts on its report, and closes it.
    async fn finish(&mut self, id: AgentId) -> Result<BatchEnd> {
        let merger = loop {
            let mut waited = self.session.wait(Wait::all().ids([id]).forever()).await?;
            if let Some(ended) = waited.pop_if(|merger| merger.status().is_terminal()) {
                break self.session.observer().with_output(self.session.root(), ended).await?;
            }
        };
        self.ledger.catch_up().await?;
        let report = report_of(&merger);
        for judged in report.verdicts {
            self.act_on(judged, &report.target).await?;
        }
        self.session.close(id).await?;

        self.overtakes = if report.was_overtaken { self.overtakes + 1 } else { 0 };
        if self.overtakes >= MAX_OVERTAKES {
            let why = format!("{} moved during each of {MAX_OVERTAKES} checks; try again", report.target);
            return Ok(BatchEnd::NothingCanBeMerged { why });
        }
        Ok(report.error.map_or(BatchEnd::Settled, |why| BatchEnd::NothingCanBeMerged { why }))
    }

    async fn act_on(&mut self, judged: Judged, target: &str) -> Result<()> {
        let Judged { id, turn, verdict } = judged;
        if let Verdict::Merged(merged) = verdict {
            self.session.close_merged(id, turn, merged).await?;
            return Ok(());
        }
        let Some(attempt) = self.ledger.attempt(id) else { return Ok(()) };
        if self.ledger.last_turn(id) != Some(turn) {
            return Ok(());
        }
        let attempts = self.request.check_attempts.unwrap_or(attempt.spec.get_check_attempts());
        let has_attempts_left = attempt.entry.times_sent_back + 1 < attempts;
        let mut branch = BranchNow::default();
        let mut request = None;
        if has_attempts_left && !attempt.child.status().is_final() {
            branch = BranchNow::read(&attempt, target).await?;
            request = verdict.request_to_mend(target, branch.bridge.as_deref());
        }
        let Some(mut request) = request else {
            self.given_up.insert(id, GivenUp { turn, why: verdict.explain(target) });
            return Ok(());
        };
        if !attempt.spec.get_command().is_empty() {
            // A command remembers nothing.
            request = format!("{}\n\n{request}", attempt.entry.text);
        }

        if let Verdict::Conflict { paths } = verdict {
            let paths = BTreeSet::from_iter(paths);
            let is_in_the_way = |other: AgentId, its: &BTreeSet<String>| {
                self.ledger.last_turn(other).is_none() && !its.is_disjoint(&paths)
            };
            if let Some((&other, _)) = self.resolving.iter().find(|&(&other, its)| is_in_the_way(other, its)) {
                self.held_behind.insert(id, other);
                return Ok(());
            }
            self.resolving.insert(id, paths);
        }
        let key = format!("{SEND_BACK_KEY}{id} {turn} {}", branch.head);
        match self.session.send_input(id, Input::new(request).key(key)).await {
            // Another caller has sent it back, or has closed it.
            Ok(_) | Err(Error::KeyConflict { .. } | Error::Ended { .. }) => self.ledger.catch_up().await,
            Err(error) => Err(error),
        }
    }

    /// Closes the tasks that were merged by hand or before a crash, and the attempts that have lost to a merged one.
    async fn put_away(&self, choice: &Choice<'_>) -> Result<()> {
        for task in &choice.merged {
            let is_recorded = task.workspace.as_ref().is_some_and(|workspace| workspace.merged.is_some());
            if (!is_recorded || !task.status.is_final())
                && let Some(turn) = self.ledger.last_turn(task.id)
                && let (Some(head), Some(commit)) = (&task.head, &task.commit)
            {
                self.session.close_merged(task.id, turn, Merged::new(head, commit)).await?;
            }
        }
        for attempt in choice.beaten.iter().filter(|attempt| !attempt.status.is_final()) {
            self.session.cancel(attempt.id).await?;
            self.session.close(attempt.id).await?;
        }
        Ok(())
    }
}

/// The branch of a task that is about to be sent back.
#[derive(Default)]
struct BranchNow {
    head: String,
    /// See [`Change::bridge_to`](crate::backlog::change::Change::bridge_to).
    bridge: Option<String>,
}

impl BranchNow {
    async fn read(attempt: &Attempt<'_>, target: &str) -> Result<Self> {
        let Some(workspace) = attempt.child.workspace().cloned() else { return Ok(Self::default()) };
        let id = attempt.entry.id;
        let target = target.to_owned();
        let job = supervise(pending(), move |supervisor| {
            let branches = Branches::read(&workspace.repository, supervisor)?;
            let (Some(head), Some(target)) = (branches.tip(&workspace.branch), branches.tip(&target)) else {
                return Ok(Self::default());
            };
            let bridge = match Work::read(&branches.git, id, &workspace, head, target)? {
                Work::Unmerged(change) => change.bridge_to(&branches.git, target)?,
                Work::Merged(_) => None,
            };
            Ok(Self { head: head.clone(), bridge })
        });
        job.await.map_err(|error| Error::setup(error.to_string()))
    }
}

fn report_of(merger: &Child) -> Report {
    let failed = |why: String| Report { error: Some(why), ..Report::default() };
    match merger.ending().map(|ending| ending.outcome()) {
        Some(Status::Completed) => serde_json::from_str(merger.output().unwrap_or_default()).unwrap_or_else(|_| {
            failed("the merge was run by another runner than its own; call `Backlog::register`".into())
        }),
        Some(Status::Cancelled) => failed("the merge was cancelled".into()),
        _ => failed(format!("the merge failed: {}", merger.error().unwrap_or_default())),
    }
}
