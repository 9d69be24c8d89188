//! Looking at a tree one page of agents at a time.

use super::{observer::Observer, overview::Overview, rows::AgentRange, status::AgentStatus, timeline::Timeline};
use crate::{AgentId, Result, Status, lifecycle::Record, store::read};

const AGENTS_ON_A_PAGE: usize = 200;
/// How many rows are in memory while a page is looked for.
const ROWS_IN_A_SCAN: usize = 4000;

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
    start: PageStart,
    /// The position up to which `timeline` has the whole history.
    timeline_position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PageStart {
    First,
    From(AgentId),
    /// The page has the agents with this status, or all, but for the first `skipped`.
    Counted {
        status: Option<Status>,
        skipped: usize,
    },
}

impl TreePage {
    /// Whether the page has every agent of the tree.
    pub fn is_whole(&self) -> bool {
        self.start == PageStart::First && self.next.is_none()
    }

    /// How many pages there are of all agents, or of those with the status that was asked for. It is at least 1.
    pub fn page_count(&self) -> usize {
        let statuses = &self.overview.statuses;
        let agents = match self.start {
            PageStart::Counted { status: Some(status), .. } => statuses.get(&status).copied().unwrap_or(0),
            // The root is the first agent.
            _ => statuses.values().sum::<usize>() + 1,
        };
        agents.div_ceil(AGENTS_ON_A_PAGE).max(1)
    }
}

impl Observer {
    /// The first page of the tree that has this agent, or the page that starts `from` an agent.
    pub async fn tree_page(&self, id: AgentId, from: Option<AgentId>) -> Result<TreePage> {
        self.page_starting(id, from.map_or(PageStart::First, PageStart::From)).await
    }

    /// The page with this number, from 1. With a `status`, the pages have only the agents below the root that have it.
    ///
    /// Except on the first page of all agents, the agents are not nested: each has a `depth` of 1, and no `descendants`.
    /// This reads the rows of all agents before the page, so [`tree_page`](Self::tree_page) is faster far into a large tree.
    pub async fn numbered_page(&self, id: AgentId, status: Option<Status>, number: usize) -> Result<TreePage> {
        let skipped = number.saturating_sub(1).saturating_mul(AGENTS_ON_A_PAGE);
        if status.is_none() && skipped == 0 {
            return self.page_starting(id, PageStart::First).await;
        }
        self.page_starting(id, PageStart::Counted { status, skipped }).await
    }

    async fn page_starting(&self, id: AgentId, start: PageStart) -> Result<TreePage> {
        let empty_page = TreePage {
            overview: self.overview(id).await?,
            agents: Vec::new(),
            notable: Vec::new(),
            timeline: Timeline::default(),
            next: None,
            start,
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
        let range = match page.start {
            PageStart::First => self.agents_from(root, AgentId::LOWEST, AGENTS_ON_A_PAGE).await?,
            PageStart::From(first) => self.agents_from(root, first, AGENTS_ON_A_PAGE).await?,
            PageStart::Counted { status, skipped } => self.scan_for_page(root, status, skipped).await?,
        };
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

    /// The page's agents are in the order of their ids, and are not nested.
    async fn scan_for_page(&self, root: AgentId, status: Option<Status>, mut to_skip: usize) -> Result<AgentRange> {
        let is_wanted = |agent: &AgentStatus| status.is_none_or(|status| agent.id != root && agent.status == status);
        let mut agents = Vec::new();
        let mut from = Some(AgentId::LOWEST);
        while let Some(first) = from {
            let mut range = self.agents_from(root, first, ROWS_IN_A_SCAN).await?;
            range.agents.sort_unstable_by_key(|agent| agent.id);
            for agent in range.agents.into_iter().filter(is_wanted) {
                if to_skip > 0 {
                    to_skip -= 1;
                } else if agents.len() < AGENTS_ON_A_PAGE {
                    agents.push(AgentStatus { depth: agent.depth.min(1), descendants: 0, ..agent });
                } else {
                    return Ok(AgentRange { agents, next: Some(agent.id) });
                }
            }
            from = range.next;
        }
        Ok(AgentRange { agents, next: None })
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
