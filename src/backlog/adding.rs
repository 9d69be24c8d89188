//! Giving each task of a list its children, so that the same list again repeats nothing.

use std::{
    collections::{BTreeSet, HashMap},
    num::NonZeroUsize,
    time::Duration,
};

use futures_util::future::try_join_all;

use super::{
    ledger::{Attempt, Ledger, TASK_LABEL},
    list::{Task, TaskList, normal_name},
    naming::with_lasting_names,
};
use crate::{
    AgentId, AgentSpec, Error, Isolation, Result, Session, Spawn,
    text::{listing, quote},
};

const MAX_ATTEMPTS: usize = 100;

/// Who does the tasks of a list, and how. Every child gets a workspace, whatever its spec says.
#[derive(Clone, Debug)]
#[must_use]
pub struct Plan {
    /// The first is of the type for tasks that name none.
    specs: Vec<AgentSpec>,
    attempts: usize,
    base: String,
    timeout: Option<Duration>,
    retries: bool,
}

impl Plan {
    /// Gives each task to one child of this spec. The spec need not be registered, but its name needs a
    /// [runner](crate::RuntimeBuilder::runner).
    pub fn new(spec: AgentSpec) -> Self {
        Self { specs: Vec::new(), attempts: 1, base: "HEAD".into(), timeout: None, retries: false }.agent(spec)
    }

    /// Adds a spec for the tasks that [name its type](Task::agent). Several specs of one name are dealt out in turn, so they
    /// can be one agent on several vendors.
    pub fn agent(mut self, spec: AgentSpec) -> Self {
        self.specs.push(spec.isolation(Isolation::Worktree));
        self
    }

    /// Gives each new task to this many children, up to 100. They are named `TASK.1` and so on. Each comes after the attempts
    /// that have its number.
    pub fn best_of(self, attempts: NonZeroUsize) -> Self {
        Self { attempts: attempts.get(), ..self }
    }

    /// See [`Spawn::base`]. Default: the HEAD.
    pub fn base(self, name: impl Into<String>) -> Self {
        Self { base: name.into(), ..self }
    }

    /// See [`Spawn::timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Also [retries](Session::retry) the tasks that have ended without completing. A new child takes over if the old one is
    /// final, has another spec than this plan's, or changed nothing.
    pub fn retry(self) -> Self {
        Self { retries: true, ..self }
    }

    fn specs_for(&self, task: &Task) -> Result<Vec<&AgentSpec>> {
        let first = self.specs.first().map_or("", AgentSpec::name);
        let wanted = task.agent.as_deref().unwrap_or(first);
        let specs: Vec<&AgentSpec> =
            self.specs.iter().filter(|spec| spec.name().eq_ignore_ascii_case(wanted)).collect();
        if specs.is_empty() {
            let known = Vec::from_iter(BTreeSet::from_iter(self.specs.iter().map(AgentSpec::name)));
            return Err(Error::invalid(format!(
                "the task {} is for the unknown agent type {}; the known types are: {}",
                quote(&task.name),
                quote(wanted),
                listing(&known)
            )));
        }
        Ok(specs)
    }
}

/// What [`Backlog::add`](super::Backlog::add) has done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// The children that have the list's tasks, new or not, in the list's order.
    pub ids: Vec<AgentId>,
    /// The tasks that have changed in the list, and are left as they are since they have completed.
    pub changed_too_late: Vec<String>,
    /// The tasks that are not merged, and keep a spec that is not the plan's, with its set-up and its check.
    pub with_older_spec: Vec<String>,
}

/// The child of one attempt.
#[derive(Clone)]
enum Assigned {
    Existing(AgentId),
    /// The place of its request, and the request's key.
    New {
        place: usize,
        key: String,
    },
}

/// All that is to be done for a list. Nothing is done until the whole list has been found good.
#[derive(Default)]
struct Changes {
    spawns: Vec<Spawn>,
    replaced: Vec<AgentId>,
    retried: Vec<AgentId>,
    assigned: Vec<Assigned>,
    changed_too_late: Vec<String>,
    with_older_spec: Vec<String>,
}

pub(super) async fn add(session: &Session, list: &TaskList, plan: &Plan) -> Result<Added> {
    if plan.attempts > MAX_ATTEMPTS {
        return Err(Error::invalid(format!("a task can have at most {MAX_ATTEMPTS} attempts")));
    }
    let ledger = Ledger::read(&session.observer(), session.id()).await?;
    let changes = Comparison::new(&ledger, plan).with(list)?;
    let ids = session.spawn_all(changes.spawns).await?;
    try_join_all(changes.replaced.iter().map(|&id| session.close(id))).await?;
    try_join_all(changes.retried.iter().map(|&id| session.retry(id))).await?;

    let id_of = |assigned: Assigned| match assigned {
        Assigned::Existing(id) => id,
        Assigned::New { place, .. } => ids[place],
    };
    Ok(Added {
        ids: changes.assigned.into_iter().map(id_of).collect(),
        changed_too_late: changes.changed_too_late,
        with_older_spec: changes.with_older_spec,
    })
}

/// Compares a list with the children that earlier lists have got.
struct Comparison<'a> {
    ledger: &'a Ledger,
    plan: &'a Plan,
    /// The attempts that each task has, by its key.
    earlier: HashMap<String, Vec<Attempt<'a>>>,
    /// The children of each task, by its key, as they will be.
    children: HashMap<String, Vec<Assigned>>,
    /// How many children each task has ever had, by its key.
    generations: HashMap<String, usize>,
    changes: Changes,
}

impl<'a> Comparison<'a> {
    fn new(ledger: &'a Ledger, plan: &'a Plan) -> Self {
        let mut earlier: HashMap<String, Vec<Attempt<'a>>> = HashMap::new();
        let mut generations = HashMap::new();
        for attempt in ledger.all_attempts() {
            *generations.entry(attempt.task_key()).or_default() += 1;
            if !attempt.child.is_replaced() {
                earlier.entry(attempt.task_key()).or_default().push(attempt);
            }
        }
        let mut children = HashMap::new();
        for (key, attempts) in &mut earlier {
            // A replacement is younger than the attempts with higher numbers.
            attempts.sort_by_key(|attempt| (attempt.name().len(), attempt.name()));
            children.insert(key.clone(), attempts.iter().map(|attempt| Assigned::Existing(attempt.entry.id)).collect());
        }
        Self { ledger, plan, earlier, children, generations, changes: Changes::default() }
    }

    fn with(mut self, list: &TaskList) -> Result<Changes> {
        for task in &with_lasting_names(list, self.ledger) {
            let key = normal_name(&task.name);
            let children = match self.earlier.remove(&key) {
                Some(attempts) => self.keep_or_replace(task, &attempts)?,
                None => self.spawn_attempts(task)?,
            };
            self.changes.assigned.extend(children.iter().cloned());
            self.children.insert(key, children);
        }
        Ok(self.changes)
    }

    fn spawn_attempts(&mut self, task: &Task) -> Result<Vec<Assigned>> {
        let mut children = Vec::new();
        for index in 0..self.plan.attempts {
            let name = if self.plan.attempts == 1 { task.name.clone() } else { format!("{}.{}", task.name, index + 1) };
            let request = self.request_for(task, index)?.name(name);
            children.push(self.push(task, request));
        }
        Ok(children)
    }

    fn keep_or_replace(&mut self, task: &Task, attempts: &[Attempt<'_>]) -> Result<Vec<Assigned>> {
        let specs = self.plan.specs_for(task)?;
        let has_changed = attempts.iter().any(|attempt| self.differs(attempt, task, &specs));
        let has_work = attempts.iter().any(|attempt| attempt.entry.has_ever_completed && has_a_change(attempt));
        if has_changed && has_work {
            self.changes.changed_too_late.push(task.name.clone());
        }
        let is_merged = attempts.iter().any(|attempt| attempt.child.workspace().is_some_and(|it| it.merged.is_some()));

        let mut children = Vec::new();
        for (index, attempt) in attempts.iter().enumerate() {
            let id = attempt.entry.id;
            let is_done = attempt.has_completed() && has_a_change(attempt);
            let goes_again = self.plan.retries && attempt.child.status().is_terminal() && !is_done && !is_merged;
            let has_same_spec = || specs.iter().any(|spec| Some(&spec.version()) == attempt.child.version());
            let can_go_on = || !attempt.child.status().is_final() && !attempt.has_completed() && has_same_spec();
            if (has_changed && !has_work) || (goes_again && !can_go_on()) {
                let request = self.request_for(task, index)?.name(attempt.name()).replacing(id);
                children.push(self.push(task, request));
                self.changes.replaced.push(id);
                continue;
            }
            if goes_again {
                self.changes.retried.push(id);
            }
            if !is_merged && !has_same_spec() {
                self.changes.with_older_spec.push(attempt.name());
            }
            children.push(Assigned::Existing(id));
        }
        Ok(children)
    }

    fn differs(&self, attempt: &Attempt<'_>, task: &Task, specs: &[&AgentSpec]) -> bool {
        let predecessors = attempt.predecessors.iter().filter_map(|&id| self.ledger.attempt(id));
        let came_after: BTreeSet<String> = predecessors.map(|predecessor| predecessor.task_key()).collect();
        let comes_after: BTreeSet<String> = task.after.iter().map(|name| normal_name(name)).collect();
        let has_same_type = specs.iter().any(|spec| spec.name() == attempt.spec.name());
        *attempt.entry.text != task.text || came_after != comes_after || !has_same_type
    }

    /// The request for the attempt at `index` among the task's own.
    fn request_for(&self, task: &Task, index: usize) -> Result<Spawn> {
        let specs = self.plan.specs_for(task)?;
        let spec = specs[(self.changes.assigned.len() + index) % specs.len()];
        let mut request = Spawn::of(spec.clone(), &task.text).label(TASK_LABEL, &task.name).base(&self.plan.base);
        if let Some(timeout) = self.plan.timeout {
            request = request.timeout(timeout);
        }
        for name in &task.after {
            let Some(attempts) = self.children.get(&normal_name(name)) else {
                return Err(Error::invalid(format!(
                    "the task {} comes after {}, and no task has that name",
                    quote(&task.name),
                    quote(name)
                )));
            };
            request = match &attempts[index % attempts.len()] {
                Assigned::Existing(id) => request.after(*id),
                Assigned::New { key, .. } => request.after_key(key),
            };
        }
        Ok(request)
    }

    /// The key makes two callers that add one list at the same time get the same children.
    fn push(&mut self, task: &Task, request: Spawn) -> Assigned {
        let task_key = normal_name(&task.name);
        let generation = self.generations.entry(task_key.clone()).or_default();
        let key = format!("task {generation} {task_key}");
        *generation += 1;
        self.changes.spawns.push(request.key(&key));
        Assigned::New { place: self.changes.spawns.len() - 1, key }
    }
}

fn has_a_change(attempt: &Attempt<'_>) -> bool {
    attempt.child.workspace().is_some_and(|workspace| workspace.files_changed > 0 || workspace.merged.is_some())
}
