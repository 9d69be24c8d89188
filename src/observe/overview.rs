//! Looking at trees at a cost that does not grow with their size.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{AgentStatus, Observer, Timeline, Totals};
use crate::{
    AgentId, AskId, Error, Labels, OpenAsk, QueueReason, Result, Status, Usage, WaitsFor,
    lifecycle::{Event, Record},
    store::{RootEntry, read, summary::Summary},
};

const PAGE_AGENTS: usize = 200;

/// A whole tree in a few numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overview {
    /// Its root.
    pub root: RootEntry,
    /// Where the root stands.
    pub status: Status,
    /// What the root waits for, if it is queued.
    pub reason: Option<QueueReason>,
    /// The root's labels.
    pub labels: Labels,
    /// How many agents below the root have each status.
    pub statuses: BTreeMap<Status, usize>,
    /// What the whole tree has used.
    pub usage: Usage,
    /// How many asks wait for a person.
    pub open_asks: usize,
    asks: Vec<AskId>,
    notable: Vec<AgentId>,
}

/// Up to 200 agents of a tree, with their timeline.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TreePage {
    /// The whole tree.
    pub overview: Overview,
    /// In spawn order, each followed by those of its descendants that are on the page.
    pub agents: Vec<AgentStatus>,
    /// If the tree has more pages: some agents that run, and the latest that did not complete.
    pub notable: Vec<AgentStatus>,
    /// Of all those. If the tree has more pages, a long journal gives only its first stretches and its last.
    pub timeline: Timeline,
    /// The first agent of the next page.
    pub next: Option<AgentId>,
    from: Option<AgentId>,
    /// The position up to which `timeline` has the whole history.
    followed: u64,
}

impl TreePage {
    /// Whether the tree has no other page.
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.next.is_none()
    }
}

impl Observer {
    /// Every tree that has a history, oldest first. One that cannot be read gives its error.
    pub async fn overviews(&self) -> Result<Vec<Result<Overview>>> {
        let roots = self.roots().await?;
        let mut summaries: HashMap<AgentId, Vec<u8>> = self.store.summaries(None).await?.into_iter().collect();
        let mut overviews = Vec::with_capacity(roots.len());
        for root in roots.into_iter().filter(|root| root.position > 0) {
            let summary = summaries.remove(&root.id);
            overviews.push(self.overview_from(root, summary).await);
        }
        Ok(overviews)
    }

    /// The tree that has this agent.
    pub async fn overview(&self, id: AgentId) -> Result<Overview> {
        let root = self.root_of(id).await?;
        let summary = self.store.summaries(Some(root.id)).await?.pop();
        self.overview_from(root, summary.map(|(_, body)| body)).await
    }

    async fn overview_from(&self, root: RootEntry, stored: Option<Vec<u8>>) -> Result<Overview> {
        let may_hide_a_failure = |summary: &Summary| {
            let has_others = summary.statuses.keys().any(|&status| status != Status::Completed);
            summary.is_old && summary.status == Some(Status::Completed) && has_others
        };
        let summary = match stored.as_deref().and_then(Summary::decode) {
            Some(summary) if may_hide_a_failure(&summary) => {
                Summary { status: Some(self.tree_status(root.id).await?.top().status), ..summary }
            }
            Some(summary) => summary,
            None => self.summary_of_rows(&root).await?,
        };
        let Summary { status, reason, labels, statuses, usage, asks, open_asks, notable, .. } = summary;
        let status = status.unwrap_or(Status::Completed);
        Ok(Overview { root, status, reason, labels, statuses, usage, open_asks, asks, notable })
    }

    async fn summary_of_rows(&self, root: &RootEntry) -> Result<Summary> {
        let tree = self.tree_status(root.id).await?;
        let may_ask = |agent: &AgentStatus| {
            agent.reason == Some(QueueReason::Ask) || matches!(agent.waits_for, Some(WaitsFor::Person { .. }))
        };
        if tree.agents().iter().any(may_ask) {
            return Ok(Summary::of(&self.state(root.id).await?));
        }
        Ok(Summary {
            status: Some(tree.top().status),
            reason: tree.top().reason,
            labels: tree.top().labels.clone(),
            statuses: Totals::of(&tree.agents()[1..]).statuses,
            usage: Totals::of(tree.agents()).usage,
            ..Summary::default()
        })
    }

    /// The oldest hundred asks that were open when the overview was made.
    pub async fn asks_in(&self, overview: &Overview) -> Result<Vec<OpenAsk>> {
        let mut asks = Vec::new();
        for &id in &overview.asks {
            let records = read::history_part(&*self.store, overview.root.id, id.0.saturating_sub(1)).await?;
            if let Some(Record { agent, event: Event::Asked { ask, until, .. }, .. }) = records.into_iter().next() {
                asks.push(OpenAsk { id, agent, ask: *ask, until });
            }
        }
        Ok(asks)
    }

    /// One agent alone. Its `depth` is at most 1, and its `descendants` are not counted.
    pub async fn agent_status(&self, id: AgentId) -> Result<AgentStatus> {
        let row = self.row_in(self.root_of(id).await?.id, id).await?;
        let mut agent = row.ok_or_else(|| Error::UnknownAgent { id: id.to_string(), candidates: Vec::new() })?;
        if agent.agent.is_none() {
            // A root that host code drives stands as its children do.
            agent.status = self.overview(id).await?.status;
        }
        Ok(agent)
    }

    async fn row_in(&self, root: AgentId, id: AgentId) -> Result<Option<AgentStatus>> {
        Ok(self.checked_agents(root, id, 1).await?.agents.pop().filter(|agent| agent.id == id))
    }

    /// The first page of the tree that has this agent, or the one that starts `from` an agent.
    pub async fn tree_page(&self, id: AgentId, from: Option<AgentId>) -> Result<TreePage> {
        let overview = self.overview(id).await?;
        let timeline = Timeline::default();
        self.fill(TreePage {
            overview,
            agents: Vec::new(),
            notable: Vec::new(),
            timeline,
            next: None,
            from,
            followed: 0,
        })
        .await
    }

    /// The same page as it is now. Of a whole tree's history, only what is new is read.
    pub async fn refreshed(&self, page: TreePage) -> Result<TreePage> {
        self.fill(TreePage { overview: self.overview(page.overview.root.id).await?, ..page }).await
    }

    async fn fill(&self, mut page: TreePage) -> Result<TreePage> {
        let root = page.overview.root.id;
        let from = page.from.unwrap_or(AgentId::from_bytes([0; 16]));
        let some = self.checked_agents(root, from, PAGE_AGENTS).await?;
        page.agents = some.agents;
        page.next = some.next;
        if let Some(top) = page.agents.iter_mut().find(|agent| agent.id == root) {
            top.status = page.overview.status;
        }
        if page.is_whole() {
            let after = page.followed;
            let follow = |record: Record| {
                page.timeline.add(&record);
                page.followed = record.position;
                Ok(())
            };
            read::replay(&*self.store, root, after, follow).await?;
            return Ok(page);
        }

        page.notable.clear();
        for &id in &page.overview.notable {
            let row = self.row_in(root, id).await?;
            page.notable.extend(row.filter(|_| page.notable.iter().all(|other| other.id != id)));
        }
        page.timeline = Timeline::default();
        // A root that host code drives has no turn, and a journal as long as its tree's.
        for agent in page.agents.iter().chain(&page.notable).filter(|agent| agent.agent.is_some()) {
            page.timeline.sketch(agent, &read::journal_part(&*self.store, root, agent.id, 0).await?);
        }
        Ok(page)
    }
}
