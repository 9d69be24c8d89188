//! The loop that gives batches to mergers, and acts on their reports.

use std::{
    collections::{BTreeSet, HashMap},
    future::pending,
    io,
    path::Path,
};

use super::{
    batch::{Batch, Candidate, Judged, Report, Verdict},
    choosing::{Choice, Named, Obstacles, Pick, choose},
    request::{Merge, MergeOutcome},
};
use crate::{
    AgentId, AgentSpec, Child, Error, Input, Isolation, Merged, OnCrash, Result, Session, Spawn, Status, TurnId, Wait,
    backlog::{
        ledger::{Attempt, CHECKER, Ledger, MERGER, SEND_BACK_KEY},
        status::{self, Branches, Detail, TaskStatus},
    },
    text::quote,
    worktree::git::supervise,
};

/// A merger's input and its report must stay within the limit on a text.
const MAX_BATCH: usize = 200;
/// How often in a row others may move the target while a batch is being checked.
const MAX_OVERTAKES: u32 = 10;
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

/// All that the queue holds beyond the ledger is found out again by a later call, at the cost of one batch.
struct Queue<'a> {
    session: &'a Session,
    request: &'a Merge,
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

pub(in crate::backlog) async fn run_queue(session: &Session, request: &Merge) -> Result<MergeOutcome> {
    let ledger = Ledger::read(&session.observer(), session.id()).await?;
    let named = Named::find(&ledger, &request.names)?;
    let mut queue = Queue {
        session,
        request,
        ledger,
        given_up: HashMap::new(),
        resolving: HashMap::new(),
        held_behind: HashMap::new(),
        overtakes: 0,
    };
    queue.check_target().await?;
    loop {
        queue.ledger.catch_up().await?;
        let mergers = queue.ledger.mergers();
        if let Some(open) = mergers.iter().find(|merger| !merger.status().is_final()) {
            // It is another caller's, or a crash has left it. If it has failed, our own batch will find out why.
            queue.finish(open.id()).await?;
            continue;
        }

        let tasks = queue.tasks(Detail::ForMerging).await?;
        let choice = choose(&tasks, &queue.ledger, named.as_ref(), &queue);
        queue.put_away(&choice).await?;
        if !choice.picks.is_empty() {
            queue.merge_batch(&choice.picks, &mergers).await?;
        } else if choice.has_more_to_come {
            queue.ledger.until_a_child_ends().await?;
        } else {
            let merged = status::with_git(queue.as_in_journal(&choice.merged), Detail::All).await?;
            return Ok(MergeOutcome { merged, left_out: choice.left_out });
        }
    }
}

impl Obstacles for Queue<'_> {
    fn why_given_up(&self, id: AgentId) -> Option<&str> {
        let given_up = self.given_up.get(&id)?;
        (self.last_turn(id) == Some(given_up.turn)).then_some(&given_up.why)
    }

    fn is_held(&self, id: AgentId) -> bool {
        self.held_behind.get(&id).is_some_and(|&other| self.last_turn(other).is_none())
    }
}

/// Reading.
impl Queue<'_> {
    /// Gives `None` while the attempt is at work.
    fn last_turn(&self, id: AgentId) -> Option<TurnId> {
        Some(self.ledger.attempt(id)?.child.ending()?.turn_id())
    }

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

    async fn tasks(&self, detail: Detail) -> Result<Vec<TaskStatus>> {
        status::with_git(self.all_in_journal(), detail).await
    }

    /// Refuses a target that the caller has mistyped, before any task is waited for.
    async fn check_target(&self) -> Result<()> {
        let Some(target) = &self.request.target else { return Ok(()) };
        let Some(checkout) = self.ledger.attempts().find_map(|attempt| attempt.checkout) else { return Ok(()) };
        let read = read_repository(checkout.repository(), target).await;
        read.map(drop).map_err(|error| Error::invalid(error.to_string()))
    }
}

/// Whether the repository has commit hooks, which may need what a set-up installs. Fails if it lacks the target.
async fn read_repository(repository: &str, target: &str) -> io::Result<Hooks> {
    let repository = repository.to_owned();
    let target = target.to_owned();
    supervise(pending(), move |supervisor| {
        let branches = Branches::read(&repository, supervisor)?;
        if branches.tip(&target).is_none() {
            return Err(io::Error::other(format!("there is no branch {} to merge into; make it", quote(&target))));
        }
        // Our own settings hide the user's `core.hooksPath` from all but a list of its values.
        let folders = branches.git.text(&["config", "--get-all", "core.hooksPath"])?;
        let has_own_folder = folders.lines().any(|folder| folder != "/dev/null");
        let has_hook = COMMIT_HOOKS.iter().any(|hook| Path::new(&repository).join("hooks").join(hook).exists());
        Ok(if has_own_folder || has_hook { Hooks::Some } else { Hooks::None })
    })
    .await
}

#[derive(PartialEq)]
enum Hooks {
    None,
    Some,
}

/// Giving a batch to a merger.
impl Queue<'_> {
    /// Merges the first pick, and those others that go into the same branch.
    async fn merge_batch(&mut self, picks: &[Pick<'_>], mergers: &[Child]) -> Result<()> {
        let candidates = self.candidates(picks);
        let ids: Vec<AgentId> = candidates.iter().map(|candidate| candidate.id).collect();
        let turns: Vec<TurnId> = candidates.iter().map(|candidate| candidate.turn).collect();
        let failure = match self.request_for(picks[0].task, candidates).await {
            Ok(request) => self.run_merger(request, mergers).await?,
            Err(why) => Some(why),
        };
        let Some(why) = failure else { return Ok(()) };
        for (id, turn) in ids.into_iter().zip(turns) {
            self.given_up.insert(id, GivenUp { turn, why: why.clone() });
        }
        Ok(())
    }

    /// Gives the reason if nothing of the batch could be merged.
    async fn run_merger(&mut self, mut request: Spawn, earlier: &[Child]) -> Result<Option<String>> {
        // The key lets only one of several callers have the next merger.
        request = request.key(format!("{MERGER} {}", earlier.len()));
        if let Some(last) = earlier.last()
            && last.ending().is_some_and(|ending| ending.outcome() != Status::Completed)
        {
            request = request.replacing(last.id());
        }
        match self.session.spawn(request).await {
            Ok(merger) => self.finish(merger).await,
            Err(Error::KeyConflict { .. }) => Ok(None),
            Err(Error::Invalid { reason }) => Ok(Some(reason)),
            Err(error) => Err(error),
        }
    }

    fn candidates(&self, picks: &[Pick<'_>]) -> Vec<Candidate> {
        let place_of =
            |task: &TaskStatus| (task.target.clone(), task.workspace.as_ref().map(|it| it.repository.clone()));
        let mut candidates: Vec<Candidate> = Vec::new();
        for Pick { task, needs } in picks {
            let has_all_it_needs = needs.iter().all(|&needed| candidates.iter().any(|earlier| earlier.id == needed));
            if candidates.len() < MAX_BATCH
                && has_all_it_needs
                && place_of(task) == place_of(picks[0].task)
                && let Some(turn) = self.last_turn(task.id)
                && let Some(workspace) = task.workspace.clone()
            {
                let head = task.head.clone().unwrap_or_else(|| workspace.head.clone());
                candidates.push(Candidate {
                    id: task.id,
                    turn,
                    title: task.title.clone(),
                    workspace,
                    head,
                    needs: needs.clone(),
                });
            }
        }
        candidates
    }

    /// The error says why there can be no merger for these.
    async fn request_for(&self, first: &TaskStatus, candidates: Vec<Candidate>) -> Result<Spawn, String> {
        let target = first.target.clone().ok_or("it was spawned on no branch, so name the branch to merge into")?;
        let attempt = self.ledger.attempt(first.id).ok_or("it is no task")?;
        let checkout = attempt.checkout.ok_or("it has no workspace")?;
        let hooks = read_repository(checkout.repository(), &target).await.map_err(|error| error.to_string())?;

        let mut checkers: Vec<AgentSpec> = Vec::new();
        for attempt in candidates.iter().filter_map(|candidate| self.ledger.attempt(candidate.id)) {
            if let Some(checker) = self.checker_for(&attempt, checkout.subfolder())
                && !checkers.contains(&checker)
            {
                checkers.push(checker);
            }
        }
        let mut spec = own_spec(MERGER, "Merges tasks that are ready", attempt.spec);
        if hooks == Hooks::Some
            && let Some(setup) = self.request.setup.as_ref().or(attempt.spec.get_setup())
        {
            spec = spec.setup(setup.clone());
        }

        let base = format!("refs/heads/{target}");
        let input =
            serde_json::to_string(&Batch { target, candidates, checkers }).map_err(|error| error.to_string())?;
        let folder = Path::new(checkout.folder()).join(checkout.subfolder());
        // It goes before the tasks that wait for a slot, since each merge spares them conflicts.
        Ok(Spawn::of(spec, input).name("merge").cwd(folder).base(base).priority(i16::MAX).needs_no_budget())
    }

    /// The checker works in the same subfolder as the attempt, and gets there from the merger's.
    fn checker_for(&self, attempt: &Attempt<'_>, mergers_subfolder: &str) -> Option<AgentSpec> {
        let check = self.request.check.as_ref().or(attempt.spec.get_check())?;
        let mut spec = own_spec(CHECKER, "Checks one commit of a merge", attempt.spec)
            .check(check.clone())
            .check_attempts(1)
            .check_timeout(attempt.spec.get_check_timeout());
        if let Some(setup) = self.request.setup.as_ref().or(attempt.spec.get_setup()) {
            spec = spec.setup(setup.clone());
        }
        let to_top = "../".repeat(Path::new(mergers_subfolder).components().count());
        Some(spec.cwd(format!("./{to_top}{}", attempt.checkout?.subfolder())))
    }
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

/// Acting on a merger's report. Each act is safe to repeat.
impl Queue<'_> {
    /// Waits for the merger, acts on its report, and closes it. Gives the reason if nothing of its batch could be merged.
    async fn finish(&mut self, id: AgentId) -> Result<Option<String>> {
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
            return Ok(Some(format!("{} moved during each of {MAX_OVERTAKES} checks; try again", report.target)));
        }
        Ok(report.error)
    }

    async fn act_on(&mut self, judged: Judged, target: &str) -> Result<()> {
        let Judged { id, turn, verdict } = judged;
        if let Verdict::Merged(merged) = verdict {
            self.session.close_merged(id, turn, merged).await?;
            return Ok(());
        }
        let Some(attempt) = self.ledger.attempt(id) else { return Ok(()) };
        if self.last_turn(id) != Some(turn) {
            return Ok(());
        }
        let has_attempts_left = attempt.entry.times_sent_back + 1 < attempt.spec.get_check_attempts();
        let request = if has_attempts_left && !attempt.child.status().is_final() {
            verdict.request_to_mend(target)
        } else {
            None
        };
        let Some(request) = request else {
            self.given_up.insert(id, GivenUp { turn, why: verdict.explain(target) });
            return Ok(());
        };

        if let Verdict::Conflict { paths } = verdict {
            let paths = BTreeSet::from_iter(paths);
            let is_in_the_way =
                |other: AgentId, its: &BTreeSet<String>| self.last_turn(other).is_none() && !its.is_disjoint(&paths);
            if let Some((&other, _)) = self.resolving.iter().find(|&(&other, its)| is_in_the_way(other, its)) {
                self.held_behind.insert(id, other);
                return Ok(());
            }
            self.resolving.insert(id, paths);
        }
        match self.session.send_input(id, Input::new(request).key(format!("{SEND_BACK_KEY}{id} {turn}"))).await {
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
                && let Some(turn) = self.last_turn(task.id)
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
