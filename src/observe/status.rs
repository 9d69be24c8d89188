//! A snapshot of a tree's statuses.

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::{
    AgentId, Labels, QueueReason, Result, Status, Text, Timestamp, Usage, WaitsFor, WorkerId, Workspace,
    json::is_default,
    store::{RootEntry, row::Row},
};

/// Status rows as a store gives them, each with its agent's id.
pub(super) type EncodedRows = Vec<(AgentId, Vec<u8>)>;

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
    /// Its last turn's error, in at most 200 bytes. Of many lines, that is the start of the first, and the last ones.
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

impl AgentStatus {
    /// Whether this is a root that host code drives, and that has no runner.
    pub(super) fn is_driven_by_host(&self) -> bool {
        self.agent.is_none()
    }
}

/// An agent and all below it. It serializes nested, as `{id, status, …, children: […]}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeStatus {
    /// The list is never empty. Its first agent is the top.
    agents: Vec<AgentStatus>,
    owner: Option<WorkerId>,
}

impl TreeStatus {
    /// The whole tree, or `None` if its root is not among the rows.
    pub(super) fn from_rows(root: &RootEntry, rows: EncodedRows) -> Result<Option<Self>> {
        let all_agents = Self { agents: in_tree_order(rows)?, owner: root.owner };
        Ok(all_agents.narrowed_to(root.id))
    }

    /// Keeps only `top` and its descendants. The result is `None` if there is no such agent.
    pub(super) fn narrowed_to(mut self, top: AgentId) -> Option<Self> {
        let position = self.position_of(top)?;
        let end = position + self.agents[position].descendants + 1;
        self.agents.truncate(end);
        self.agents.drain(..position);
        Some(self)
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
        let descendants = match self.position_of(parent) {
            Some(position) => Branch::starting(&self.agents[position..]).descendants(),
            None => &[],
        };
        Branch::split(descendants).map(Branch::top)
    }

    /// The live worker that owns the tree. Without one, `running` may only be what the journal last said.
    pub fn owner(&self) -> Option<WorkerId> {
        self.owner
    }

    pub(super) fn branch(&self) -> Branch<'_> {
        Branch(&self.agents)
    }

    /// All the agents except the top.
    pub(super) fn descendants(&self) -> &[AgentStatus] {
        self.branch().descendants()
    }

    fn position_of(&self, id: AgentId) -> Option<usize> {
        self.agents.iter().position(|agent| agent.id == id)
    }
}

/// Decodes the rows, and orders them so that each agent is followed by its descendants. An agent whose parent is not among
/// the rows is given the depth of a child of the root.
pub(super) fn in_tree_order(encoded: EncodedRows) -> Result<Vec<AgentStatus>> {
    let mut rows = Vec::with_capacity(encoded.len());
    for (id, body) in encoded {
        rows.push(Row::decode(id, &body)?);
    }
    rows.sort_unstable_by_key(|row| row.index);
    let mut children_by_parent: HashMap<u32, Vec<&Row>> = HashMap::default();
    for row in &rows {
        // This leaves out the root, and any damaged row that would make a circle.
        if row.parent_index < row.index {
            children_by_parent.entry(row.parent_index).or_default().push(row);
        }
    }

    // The walk goes depth first. Siblings are pushed in reverse, so that they are popped in spawn order.
    let mut to_visit = Vec::new();
    for row in rows.iter().rev() {
        let is_root = row.index == 0;
        let parent_has_row = rows.binary_search_by_key(&row.parent_index, |other| other.index).is_ok();
        if is_root || !parent_has_row {
            let depth = if is_root { 0 } else { 1 };
            to_visit.push(RowToVisit { row, depth, parent_position: None });
        }
    }
    let mut agents = Vec::with_capacity(rows.len());
    let mut parent_positions = Vec::with_capacity(rows.len());
    while let Some(RowToVisit { row, depth, parent_position }) = to_visit.pop() {
        let position = agents.len();
        let children = children_by_parent.remove(&row.index).unwrap_or_default();
        agents.push(agent_status(row, shown_status(row, &children), depth));
        parent_positions.push(parent_position);
        for child in children.into_iter().rev() {
            to_visit.push(RowToVisit { row: child, depth: depth + 1, parent_position: Some(position) });
        }
    }

    // From the end backwards, each agent's count is complete before it is added to its parent's.
    for (position, parent_position) in parent_positions.into_iter().enumerate().rev() {
        if let Some(parent_position) = parent_position {
            agents[parent_position].descendants += agents[position].descendants + 1;
        }
    }
    Ok(agents)
}

struct RowToVisit<'a> {
    row: &'a Row,
    depth: usize,
    /// Where the agent's parent stands in the result.
    parent_position: Option<usize>,
}

fn agent_status(row: &Row, status: Status, depth: usize) -> AgentStatus {
    let extra = row.extra.as_deref().cloned().unwrap_or_default();
    AgentStatus {
        id: row.id,
        agent: row.agent.clone(),
        name: row.name.as_deref().cloned(),
        status,
        reason: row.reason,
        error: row.error.as_deref().cloned(),
        since: row.since,
        depth,
        usage: row.usage.as_deref().copied().unwrap_or_default(),
        activity: extra.activity,
        waits_for: extra.waits_for,
        workspace: extra.workspace,
        labels: extra.labels,
        replaced: extra.replaced,
        descendants: 0,
    }
}

/// A root that host code drives has no turn, so it shows how its children stand.
fn shown_status(row: &Row, children: &[&Row]) -> Status {
    if row.agent.is_some() || row.status.is_final() {
        return row.status;
    }
    if children.iter().any(|child| !child.status.is_terminal()) {
        return Status::Running;
    }
    Status::worst(|outcome| children.iter().any(|child| outcome_of(child) == Some(outcome)))
}

/// How the agent's last turn ended. An agent whose task a sibling has taken over has no outcome that counts.
fn outcome_of(row: &Row) -> Option<Status> {
    match &row.extra {
        Some(extra) if extra.replaced => None,
        Some(extra) => Some(extra.outcome.unwrap_or(row.status)),
        None => Some(row.status),
    }
}

/// An agent, followed by all of its descendants.
#[derive(Clone, Copy)]
pub(super) struct Branch<'a>(&'a [AgentStatus]);

impl<'a> Branch<'a> {
    /// The branch of the first of these agents.
    fn starting(agents: &'a [AgentStatus]) -> Self {
        Self(&agents[..=agents[0].descendants])
    }

    /// Splits a list of agents that is whole branches, one after another.
    fn split(mut agents: &'a [AgentStatus]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            if agents.is_empty() {
                return None;
            }
            let branch = Self::starting(agents);
            agents = &agents[branch.agents().len()..];
            Some(branch)
        })
    }

    pub fn top(self) -> &'a AgentStatus {
        &self.0[0]
    }

    /// The top and its descendants.
    pub fn agents(self) -> &'a [AgentStatus] {
        self.0
    }

    fn descendants(self) -> &'a [AgentStatus] {
        &self.0[1..]
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        Self::split(self.descendants())
    }
}

impl Serialize for Branch<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct AgentWithChildren<'a> {
            #[serde(flatten)]
            agent: &'a AgentStatus,
            children: Vec<Branch<'a>>,
        }
        AgentWithChildren { agent: self.top(), children: self.children().collect() }.serialize(out)
    }
}

impl Serialize for TreeStatus {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.branch().serialize(out)
    }
}
