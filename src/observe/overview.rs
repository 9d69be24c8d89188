//! Looking at trees at a cost that does not grow with their size.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    observer::{Observer, unknown_agent},
    report::Totals,
    status::AgentStatus,
};
use crate::{
    AgentId, AskId, Labels, OpenAsk, QueueReason, Result, Status, Usage, WaitsFor,
    lifecycle::{Event, Record},
    store::{
        RootEntry, read,
        summary::{StoredSummary, Summary},
    },
};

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
    pub(super) notable: Vec<AgentId>,
}

impl Observer {
    /// Every tree that has a history, oldest first. A tree that cannot be read gives its error.
    pub async fn overviews(&self) -> Result<Vec<Result<Overview>>> {
        let roots = self.roots().await?;
        let mut summaries: HashMap<AgentId, Vec<u8>> = self.store.summaries(None).await?.into_iter().collect();
        let mut overviews = Vec::with_capacity(roots.len());
        for root in roots.into_iter().filter(|root| root.position > 0) {
            let stored = summaries.remove(&root.id).and_then(|body| StoredSummary::decode(&body));
            overviews.push(self.overview_from(root, stored).await);
        }
        Ok(overviews)
    }

    /// The tree that has this agent.
    pub async fn overview(&self, id: AgentId) -> Result<Overview> {
        let root = self.root_of(id).await?;
        let stored = self.stored_summary(root.id).await?;
        self.overview_from(root, stored).await
    }

    async fn overview_from(&self, root: RootEntry, stored: Option<StoredSummary>) -> Result<Overview> {
        let summary = match stored {
            Some(stored) if stored.status_may_hide_a_failure() => {
                let tree = self.tree_status(root.id).await?;
                Summary { status: Some(tree.top().status), ..stored.summary }
            }
            Some(stored) => stored.summary,
            None => self.summary_of_rows(&root).await?,
        };
        let Summary { status, reason, labels, statuses, usage, asks, open_asks, notable } = summary;
        let status = status.unwrap_or(Status::Completed);
        Ok(Overview { root, status, reason, labels, statuses, usage, open_asks, asks, notable })
    }

    /// Works out the summary of a tree that has none stored, or a damaged one.
    async fn summary_of_rows(&self, root: &RootEntry) -> Result<Summary> {
        let tree = self.tree_status(root.id).await?;
        let may_ask = |agent: &AgentStatus| {
            agent.reason == Some(QueueReason::Ask) || matches!(agent.waits_for, Some(WaitsFor::Person { .. }))
        };
        if tree.agents().iter().any(may_ask) {
            // The rows do not have the asks' ids.
            return Ok(Summary::of(&self.state(root.id).await?));
        }
        Ok(Summary {
            status: Some(tree.top().status),
            reason: tree.top().reason,
            labels: tree.top().labels.clone(),
            statuses: Totals::of(tree.descendants()).statuses,
            usage: Totals::of(tree.agents()).usage,
            ..Summary::default()
        })
    }

    /// The oldest hundred asks that were open when the overview was made.
    pub async fn asks_in(&self, overview: &Overview) -> Result<Vec<OpenAsk>> {
        let mut asks = Vec::new();
        for &id in &overview.asks {
            // An ask's id is the position of its record.
            let records = read::history_part(&*self.store, overview.root.id, id.0.saturating_sub(1)).await?;
            if let Some(Record { agent, event: Event::Asked { ask, until, .. }, .. }) = records.into_iter().next() {
                asks.push(OpenAsk { id, agent, ask: *ask, until });
            }
        }
        Ok(asks)
    }

    /// One agent alone. Its `depth` is at most 1, and its `descendants` are not counted.
    pub async fn agent_status(&self, id: AgentId) -> Result<AgentStatus> {
        let root = self.root_of(id).await?.id;
        let mut agent = self.agent_from_row(root, id).await?.ok_or_else(|| unknown_agent(id))?;
        if agent.is_driven_by_host() {
            // The status of such a root comes from its children, whose rows were not read.
            agent.status = self.overview(id).await?.status;
        }
        Ok(agent)
    }
}
