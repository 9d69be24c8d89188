//! A snapshot of a tree's statuses.

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::{
    AgentId, Error, Labels, QueueReason, Result, Status, Text, Timestamp, Usage, WaitsFor, WorkerId, Workspace,
    json::is_default,
    store::{RootEntry, row::Row},
};

/// One agent of a [`TreeStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AgentStatus {
    /// Its id.
    pub id: AgentId,
    /// The name of its type. A root that host code drives has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Text>,
    /// The start of its display name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Text>,
    /// Where it stands. A root that host code drives shows `running` while a child is at work, and then the
    /// worst of its children's outcomes.
    pub status: Status,
    /// What it waits for, if it is queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<QueueReason>,
    /// The start of its last turn's error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Text>,
    /// When it got its status.
    pub since: Timestamp,
    /// Its absolute depth.
    pub depth: usize,
    /// What its own turns have used.
    pub usage: Usage,
    /// The last thing that its open turn did: a step, a line of progress or its activity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Text>,
    /// The timer, gate or person that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<WaitsFor>,
    /// Its worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workspace>,
    /// Its labels.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Whether a sibling has taken over its task.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: bool,
    /// How many agents are below it. In [`TreeStatus::agents`] they follow it directly.
    #[serde(skip)]
    pub descendants: usize,
}

/// An agent and all below it. It serializes nested, as `{id, status, …, children: […]}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeStatus {
    /// Never empty.
    agents: Vec<AgentStatus>,
    owner: Option<WorkerId>,
}

impl TreeStatus {
    pub(super) fn from_rows(root: &RootEntry, top: AgentId, rows: Vec<(AgentId, Vec<u8>)>) -> Result<Self> {
        let mut agents = nest(rows)?;
        let unknown = || Error::UnknownAgent { id: top.to_string(), candidates: Vec::new() };
        let place = agents.iter().position(|agent| agent.id == top).ok_or_else(unknown)?;
        agents.truncate(place + agents[place].descendants + 1);
        agents.drain(..place);
        Ok(Self { agents, owner: root.owner })
    }

    /// The agent that was asked for.
    pub fn top(&self) -> &AgentStatus {
        &self.agents[0]
    }

    /// All the agents, each followed by its descendants, siblings in spawn order.
    pub fn agents(&self) -> &[AgentStatus] {
        &self.agents
    }

    /// The direct children of `parent`, in spawn order.
    pub fn children(&self, parent: AgentId) -> impl Iterator<Item = &AgentStatus> {
        let place = self.agents.iter().position(|agent| agent.id == parent);
        place.into_iter().flat_map(|place| Branch(&self.agents[place..]).children()).map(Branch::top)
    }

    /// The live worker that owns the tree. Without one, `running` may only be what the journal last said.
    pub fn owner(&self) -> Option<WorkerId> {
        self.owner
    }

    pub(super) fn branch(&self) -> Branch<'_> {
        Branch(&self.agents)
    }
}

/// Each agent followed by its descendants. One whose parent is not among the rows stands as a child of the root would.
pub(super) fn nest(rows: Vec<(AgentId, Vec<u8>)>) -> Result<Vec<AgentStatus>> {
    let mut rows: Vec<Row> = rows.into_iter().map(|(id, body)| Row::decode(id, &body)).collect::<Result<_, _>>()?;
    rows.sort_unstable_by_key(|row| row.n);
    let mut children: HashMap<u32, Vec<&Row>> = HashMap::default();
    for row in rows.iter().filter(|row| row.parent < row.n) {
        children.entry(row.parent).or_default().push(row);
    }

    let mut agents: Vec<AgentStatus> = Vec::with_capacity(rows.len());
    let mut parents: Vec<Option<usize>> = Vec::with_capacity(rows.len());
    let is_top = |row: &&Row| row.n == 0 || rows.binary_search_by_key(&row.parent, |other| other.n).is_err();
    let mut stack: Vec<(&Row, Option<usize>)> = rows.iter().rev().filter(is_top).map(|row| (row, None)).collect();
    while let Some((row, parent)) = stack.pop() {
        let below = children.remove(&row.n).unwrap_or_default();
        let status = shown_status(row, &below);
        stack.extend(below.into_iter().rev().map(|child| (child, Some(agents.len()))));
        parents.push(parent);
        let extra = row.extra.as_deref().cloned().unwrap_or_default();
        agents.push(AgentStatus {
            id: row.id,
            agent: row.agent.clone(),
            name: row.name.as_deref().cloned(),
            status,
            reason: row.reason,
            error: row.error.as_deref().cloned(),
            since: row.since,
            depth: parent.map_or(usize::from(row.n > 0), |parent| agents[parent].depth + 1),
            usage: row.usage.as_deref().copied().unwrap_or_default(),
            activity: extra.activity,
            waits_for: extra.waits_for,
            workspace: extra.workspace,
            labels: extra.labels,
            replaced: extra.replaced,
            descendants: 0,
        });
    }
    for (place, parent) in parents.into_iter().enumerate().rev() {
        if let Some(parent) = parent {
            agents[parent].descendants += agents[place].descendants + 1;
        }
    }

    Ok(agents)
}

/// A root that host code drives has no turn, so it shows how its children stand.
fn shown_status(row: &Row, children: &[&Row]) -> Status {
    let outcome_of = |child: &Row| match &child.extra {
        Some(extra) if extra.replaced => None,
        Some(extra) => extra.outcome.or(Some(child.status)),
        None => Some(child.status),
    };
    if row.agent.is_some() || row.status.is_final() {
        row.status
    } else if children.iter().any(|child| !child.status.is_terminal()) {
        Status::Running
    } else {
        Status::worst(|outcome| children.iter().any(|child| outcome_of(child) == Some(outcome)))
    }
}

/// The agents from one of them on.
#[derive(Clone, Copy)]
pub(super) struct Branch<'a>(&'a [AgentStatus]);

impl<'a> Branch<'a> {
    pub fn top(self) -> &'a AgentStatus {
        &self.0[0]
    }

    /// Its top and all of that agent's descendants.
    pub fn agents(self) -> &'a [AgentStatus] {
        &self.0[..=self.top().descendants]
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let first = Some(&self.agents()[1..]).filter(|rest| !rest.is_empty());
        std::iter::successors(first, |rest| Some(&rest[rest[0].descendants + 1..]).filter(|rest| !rest.is_empty()))
            .map(Branch)
    }
}

impl Serialize for Branch<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Node<'a> {
            #[serde(flatten)]
            agent: &'a AgentStatus,
            children: Vec<Branch<'a>>,
        }
        Node { agent: self.top(), children: self.children().collect() }.serialize(out)
    }
}

impl Serialize for TreeStatus {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.branch().serialize(out)
    }
}
