//! The state of one tree, and the questions that can be asked of it. Only `apply` changes it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops,
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    AskId, Child, Ending, Message, Origin, QueueReason, Source, Status,
    agent::{Agent, InboxItem, Index},
    family::Tally,
    keys::{KeyHash, KeyUse, Keys},
    lead::PendingAsk,
    profile::Profile,
    queue::{Ready, Seats},
    shelves::{SHELF, Shelves},
    snapshot::Upkeep,
};
use crate::{AgentId, AgentSpec, Error, Limit, Limits, Result, Text, Timestamp, Usage, Version, WorkerId, id::RunId};

/// How many children the refusal of an unknown id names.
pub(super) const CANDIDATES: usize = 20;

/// Everything that a tree's history implies. [`reconstruct`](super::reconstruct) builds it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TreeState {
    /// Whether it leaves long outputs in the journal.
    pub(super) is_lean: bool,
    pub(super) upkeep: Upkeep,
    pub(super) position: u64,
    pub(super) at: Timestamp,
    /// Roughly how many bytes its history takes.
    pub(super) weight: u64,
    pub(super) limits: Arc<Limits>,
    pub(super) agents: Shelves,
    pub(super) keys: Keys,
    pub(super) versions: HashMap<Version, Arc<AgentSpec>>,
    pub(super) profiles: Vec<Arc<Profile>>,
    pub(super) profile_of: HashMap<(u32, Version, Origin), u32>,
    pub(super) usage: Usage,
    pub(super) asks: BTreeMap<AskId, PendingAsk>,
    /// The latest runners that had to be killed, with when.
    pub(super) killed: VecDeque<(Index, Timestamp)>,
    /// The latest agents whose turn did not complete.
    pub(super) troubled: VecDeque<Index>,
    /// For each worker, the token below which its forwarded calls are void.
    pub(super) fences: BTreeMap<WorkerId, u64>,

    // These two index the agents that are here.
    pub(super) by_id: HashMap<AgentId, Index>,
    /// For the views of hosts on a root with a runner: each of its children's last ending by position, read or not.
    pub(super) last_endings: BTreeMap<u64, Index>,

    // The rest indexes and counts all agents. Those that it names are here.
    /// Where the root, which has no parent, queues.
    pub(super) root_seat: Seats,
    pub(super) ready: Ready,
    pub(super) timers: BTreeSet<(Timestamp, Index)>,
    /// The agents that have a runner, live or stopping.
    pub(super) runs: BTreeSet<Index>,
    /// The agents whose worktree is owed a chore.
    pub(super) workspace_jobs: BTreeSet<Index>,
    /// Under `keep_ended`, the agents that it may close, by the position of their ending.
    pub(super) spare: BTreeMap<u64, Index>,
    /// How many agents of each host are at work, or have an ending that nobody has had.
    pub(super) hosts: BTreeMap<WorkerId, usize>,
    /// The runners that are not blocked in a wait.
    pub(super) slots_taken: usize,
    /// The agents that count against `max_agents`.
    pub(super) open: usize,
    pub(super) working: usize,
    /// The agents at rest whose ending nobody has had.
    pub(super) unreported: usize,
    /// Of the messages in all inboxes.
    pub(super) unread_bytes: u64,
    /// The queued agents that are not suspended.
    pub(super) startable: usize,
    /// How the tasks of the root's children have ended.
    pub(super) root_outcomes: Tally,
}

impl ops::Index<Index> for TreeState {
    type Output = Agent;

    fn index(&self, index: Index) -> &Agent {
        self.agents.get(index)
    }
}

impl TreeState {
    /// How many records have been applied.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The agent with this id.
    pub fn agent(&self, id: AgentId) -> Option<Child> {
        self.by_id.get(&id).map(|&index| self.detail(index))
    }

    /// The direct children of `parent`, in spawn order.
    pub fn children(&self, parent: AgentId) -> Vec<Child> {
        let children = self.lookup(parent).into_iter().flat_map(|parent| self.all_children(parent));
        let mut details = Vec::with_capacity(self.lookup(parent).map_or(0, |parent| self[parent].child_count()));
        details.extend(children.map(|child| self.detail(child)));
        details
    }

    /// What the whole tree has used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub(super) fn agent_mut(&mut self, index: Index) -> &mut Agent {
        self.agents.get_mut(index)
    }

    /// The agents that are here, in spawn order. All that are alive are among them.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = Index> + use<> {
        let count = self.agents.count();
        let on_shelf = move |shelf: u32| shelf * SHELF..count.min((shelf * SHELF).saturating_add(SHELF));
        self.agents.here().into_iter().flat_map(on_shelf).map(Index)
    }

    /// `None` also for an agent that is away.
    pub(crate) fn lookup(&self, id: AgentId) -> Option<Index> {
        self.by_id.get(&id).copied()
    }

    /// For a decision that must be thrown away.
    pub(super) fn contradiction(&self, reason: &str) -> Error {
        Error::Damaged { agent: self[Index::ROOT].id, number: self.position + 1, reason: reason.into() }
    }

    fn unknown(&self, id: AgentId, candidates: Vec<String>) -> Error {
        if !self.wanted_to_show(id).is_empty() {
            self.agents.note_miss();
        }
        Error::UnknownAgent { id: id.to_string(), candidates }
    }

    pub(crate) fn find(&self, id: AgentId) -> Result<Index> {
        self.lookup(id).ok_or_else(|| self.unknown(id, Vec::new()))
    }

    pub(crate) fn child_of(&self, parent: Index, id: AgentId) -> Result<Index> {
        match self.lookup(id) {
            Some(child) if self[child].parent == Some(parent) => Ok(child),
            Some(_) => Err(Error::NotAChild { id, caller: self[parent].id }),
            None => {
                let newest = self.all_children(parent).rev().take(CANDIDATES);
                Err(self.unknown(id, newest.map(|child| self[child].id.to_string()).collect()))
            }
        }
    }

    /// What `user` has used this key for.
    pub(super) fn keyed(&self, user: Index, key: &str) -> Option<KeyUse> {
        let key = KeyHash::new(user, key);
        if self.keys.wanted(key).is_some() {
            self.agents.note_miss();
        }
        self.keys.get(key)
    }

    pub(crate) fn profile(&self, agent: Index) -> &Arc<Profile> {
        &self.profiles[self[agent].profile as usize]
    }

    pub(super) fn root_has_runner(&self) -> bool {
        self.profile(Index::ROOT).pinned.is_some()
    }

    pub(crate) fn limit(&self, agent: Index, limit: Limit) -> u64 {
        self.profile(agent).limit(&self.limits, limit)
    }

    pub(crate) fn run_id(&self, agent: Index) -> Option<RunId> {
        self[agent].run.as_ref().map(|run| RunId { agent: self[agent].id, start: run.start })
    }

    /// The agent whose runner this is, whether its turn is live or has ended under it.
    pub(crate) fn holder(&self, run: RunId) -> Option<Index> {
        self.by_id.get(&run.agent).copied().filter(|&agent| self.run_id(agent) == Some(run))
    }

    /// The agent whose live turn this is.
    pub(crate) fn running(&self, run: RunId) -> Option<Index> {
        self.holder(run).filter(|&agent| self[agent].status == Status::Running)
    }

    pub(crate) fn seats(&self, parent: Option<Index>) -> Option<&Seats> {
        match parent {
            Some(parent) => self[parent].family.as_ref().map(|family| &family.seats),
            None => Some(&self.root_seat),
        }
    }

    pub(super) fn seat_cap(&self, parent: Option<Index>) -> u64 {
        parent.map_or(1, |parent| self.limit(parent, Limit::MaxRunning))
    }

    pub(crate) fn has_free_slot(&self) -> bool {
        (self.slots_taken as u64) < self.limits.get(Limit::MaxTreeRunning)
    }

    /// The runners for which a turn could start now.
    pub(crate) fn wanted(&self) -> Vec<Text> {
        self.ready.runners().filter(|_| self.has_free_slot()).cloned().collect()
    }

    pub(crate) fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(at, _)| at)
    }

    pub(crate) fn budget_is_spent(&self) -> bool {
        self.usage.tokens() >= self.limits.get(Limit::BudgetTokens)
            || self.usage.calls() >= self.limits.get(Limit::BudgetCalls)
            || self.usage.nanodollars() >= self.limits.get(Limit::BudgetNanodollars)
    }

    pub(super) fn nanodollars_left(&self) -> Option<u64> {
        let budget = self.limits.get(Limit::BudgetNanodollars);
        (budget < u64::MAX).then(|| budget.saturating_sub(self.usage.nanodollars()))
    }

    /// The timeout that its spawn or its spec gives each of its turns.
    pub(super) fn timeout_ms(&self, index: Index) -> Option<u64> {
        let own = self[index].options.as_ref().and_then(|options| options.timeout_ms);
        own.or(self.profile(index).spec().and_then(|spec| spec.timeout_ms))
    }

    /// When the agent's turn times out, as things stand. The default deadline runs only while it works.
    pub(crate) fn deadline(&self, index: Index) -> Option<Timestamp> {
        if self[index].is_deadline_held() { None } else { self.deadline_once_prepared(index) }
    }

    pub(super) fn deadline_once_prepared(&self, index: Index) -> Option<Timestamp> {
        let agent = &self[index];
        let work = agent.work.as_ref()?;
        work.deadline.or_else(|| {
            let since = agent.run.as_ref()?.working_since?;
            Some(since.plus(self.limit(index, Limit::TurnTimeoutMs).saturating_sub(work.worked_ms)))
        })
    }

    /// An unread message or ending of `agent`.
    pub(super) fn unread(&self, agent: Index, id: u64) -> Option<InboxItem> {
        let inbox = &self[agent].inbox;
        if let Ok(place) = inbox.binary_search_by_key(&id, Message::id) {
            return inbox.get(place).cloned().map(InboxItem::Message);
        }
        let family = self[agent].family.as_ref()?;
        let &(child, turn) = family.notices.get(&id)?;
        let ending = family.superseded.get(&(child, turn)).or(self[child].last.as_ref())?;
        Some(InboxItem::Ending(id, child, ending.clone()))
    }

    pub(super) fn read(&self, item: &InboxItem) -> Message {
        match item {
            InboxItem::Message(message) => message.clone(),
            InboxItem::Ending(id, child, ending) => {
                let child = self[*child].id;
                Message { id: *id, source: Source::Ending(child), text: ending.notice(child) }
            }
        }
    }

    /// The status to show. A root that host code drives has no turn, so it shows how its children stand.
    pub(crate) fn shown_status(&self, index: Index) -> Status {
        let agent = &self[index];
        if self.profile(index).pinned.is_some() || agent.status.is_final() {
            agent.status
        } else if agent.working_children() > 0 {
            Status::Running
        } else {
            Status::worst(|outcome| self.root_outcomes.has(outcome))
        }
    }

    pub(crate) fn view(&self, index: Index) -> Child {
        let agent = &self[index];
        Child {
            id: agent.id,
            agent: self.profile(index).type_name(),
            name: agent.name().cloned(),
            status: self.shown_status(index),
            reason: agent.reason,
            no_runner: false,
            replaced: agent.is_replaced(),
            ending: agent.ending().map(Ending::lean),
            key: agent.key().cloned(),
            version: None,
            workspace: agent.location().and_then(|location| location.workspace.clone()).map(Box::new),
        }
    }

    /// A child as it stood at this ending. It may have been given more work since.
    pub(super) fn ended(&self, item: &InboxItem) -> Option<Child> {
        let InboxItem::Ending(_, child, ending) = item else { return None };
        let view = self.detail(*child);
        Some(if view.ending.as_ref().is_some_and(|last| last.turn_id == ending.turn_id) {
            view
        } else {
            Child { status: ending.outcome, reason: None, ending: Some(ending.lean()), ..view }
        })
    }

    pub(crate) fn detail(&self, index: Index) -> Child {
        let version = self.profile(index).pinned.as_ref().map(|pinned| pinned.version.clone());
        Child { version, ..self.view(index) }
    }

    pub(crate) fn awaits_slot(&self, index: Index) -> bool {
        self[index].reason == Some(QueueReason::Slot)
    }
}
