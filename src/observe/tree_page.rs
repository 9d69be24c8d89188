//! Looking at a tree one page of agents at a time.

use super::{observer::Observer, overview::Overview, status::AgentStatus, timeline::Timeline};
use crate::{AgentId, Result, lifecycle::Record, store::read};

const AGENTS_ON_A_PAGE: usize = 200;

/// Up to 200 agents of a tree, with their timeline.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TreePage {
    /// The whole tree.
    pub overview: Overview,
    /// The page's agents in spawn order, each followed by those of its descendants that are on the page.
    pub agents: Vec<AgentStatus>,
    /// If the tree has more pages: some agents that run, and the latest that did not complete.
    pub notable: Vec<AgentStatus>,
    /// The timeline of `agents` and `notable`. If the tree has more pages, an agent with a long journal has only its
    /// first stretches and its last.
    pub timeline: Timeline,
    /// The first agent of the next page.
    pub next: Option<AgentId>,
    /// The agent from which this page starts, unless it is the first page.
    from: Option<AgentId>,
    /// The position up to which `timeline` has the whole history.
    timeline_position: u64,
}

impl TreePage {
    /// Whether the tree has no other page.
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.next.is_none()
    }
}

impl Observer {
    /// The first page of the tree that has this agent, or the page that starts `from` an agent.
    pub async fn tree_page(&self, id: AgentId, from: Option<AgentId>) -> Result<TreePage> {
        let empty_page = TreePage {
            overview: self.overview(id).await?,
            agents: Vec::new(),
            notable: Vec::new(),
            timeline: Timeline::default(),
            next: None,
            from,
            timeline_position: 0,
        };
        self.fill_page(empty_page).await
    }

    /// The same page as it is now. If the tree has only this page, only the new part of its history is read.
    pub async fn refreshed(&self, mut page: TreePage) -> Result<TreePage> {
        page.overview = self.overview(page.overview.root.id).await?;
        self.fill_page(page).await
    }

    async fn fill_page(&self, mut page: TreePage) -> Result<TreePage> {
        let root = page.overview.root.id;
        let range = self.agents_from(root, page.from.unwrap_or(AgentId::LOWEST), AGENTS_ON_A_PAGE).await?;
        page.agents = range.agents;
        page.next = range.next;
        // The root's status can depend on children that are not on the page.
        if let Some(root_agent) = page.agents.iter_mut().find(|agent| agent.id == root) {
            root_agent.status = page.overview.status;
        }

        if page.is_whole() {
            self.extend_timeline(&mut page).await?;
        } else {
            page.notable = self.notable_agents(&page.overview).await?;
            page.timeline = self.outline_timeline(&page).await?;
        }
        Ok(page)
    }

    /// Adds the records that the page's timeline does not have yet.
    async fn extend_timeline(&self, page: &mut TreePage) -> Result<()> {
        let after = page.timeline_position;
        let add = |record: Record| {
            page.timeline.add(&record);
            page.timeline_position = record.position;
            Ok(())
        };
        read::replay(&*self.store, page.overview.root.id, after, add).await
    }

    async fn notable_agents(&self, overview: &Overview) -> Result<Vec<AgentStatus>> {
        let mut notable: Vec<AgentStatus> = Vec::new();
        for &id in &overview.notable {
            let is_listed = notable.iter().any(|agent| agent.id == id);
            if !is_listed && let Some(agent) = self.agent_from_row(overview.root.id, id).await? {
                notable.push(agent);
            }
        }
        Ok(notable)
    }

    /// A timeline from only the start of each agent's journal, so that its cost does not grow with the tree.
    async fn outline_timeline(&self, page: &TreePage) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        for agent in page.agents.iter().chain(&page.notable) {
            // Such a root has no turn, and its journal is as long as its tree's history.
            if agent.is_driven_by_host() {
                continue;
            }
            let journal_start = read::journal_part(&*self.store, page.overview.root.id, agent.id, 0).await?;
            timeline.set_outline(agent, &journal_start);
        }
        Ok(timeline)
    }
}
