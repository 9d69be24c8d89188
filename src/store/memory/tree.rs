//! What the memory store keeps of one tree.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::{
    AgentId, Text,
    store::{Demand, Lease, Page, RootEntry, Write, row::Row, summary::Summary},
};

pub(super) struct StoredTree {
    pub entry: RootEntry,
    pub generation: u64,
    pub demand: Demand,
    pub summary: Summary,
    /// The body of each page, by the position of its first record.
    pages: BTreeMap<u64, Vec<u8>>,
    /// The body of each snapshot part, by its number.
    snapshot: HashMap<u64, Vec<u8>>,
    /// Ids grow with time, so the agents that one commit touches lie together.
    agents: BTreeMap<AgentId, StoredAgent>,
}

#[derive(Default)]
struct StoredAgent {
    /// The row is encoded only when it is read, since most rows are replaced unread.
    row: Option<Row>,
    /// The pages that have records of the agent's journal, in order.
    journal: Vec<JournalPage>,
}

struct JournalPage {
    /// The position of the page's first record.
    first: u64,
    /// The journal's last number in that page.
    last_number: u64,
}

impl StoredTree {
    pub fn new(entry: RootEntry) -> Self {
        Self {
            entry,
            generation: 0,
            demand: Demand::default(),
            summary: Summary::default(),
            pages: BTreeMap::new(),
            snapshot: HashMap::default(),
            agents: BTreeMap::new(),
        }
    }

    pub fn is_held_by(&self, lease: Lease) -> bool {
        self.entry.owner == Some(lease.worker) && self.generation == lease.generation
    }

    /// Whether a turn could start on a worker with these runners. `None` stands for a worker that has every runner.
    pub fn has_work_for(&self, runners: Option<&[Text]>) -> bool {
        match runners {
            Some(runners) => self.demand.wanted.iter().any(|wanted| runners.contains(wanted)),
            None => !self.demand.wanted.is_empty(),
        }
    }

    /// Stores all of a write except its mail.
    pub fn apply(&mut self, write: Write) {
        self.entry.position = write.demand.position;
        self.entry.updated = write.demand.updated;
        self.entry.at_rest = write.demand.at_rest;
        for (page, journals) in write.pages() {
            for (agent, last_number) in journals {
                self.agents.entry(agent).or_default().journal.push(JournalPage { first: page.first, last_number });
            }
            self.pages.insert(page.first, page.body);
        }
        for stored in write.snapshot {
            self.snapshot.insert(stored.part.number(), stored.body);
        }
        for row in write.rows {
            let agent = self.agents.entry(row.id).or_default();
            agent.row = Some(row);
        }
        self.demand = write.demand;
        self.summary = write.summary;
    }

    pub fn pages(&self, after: u64, limit: usize) -> Vec<Page> {
        let later = self.pages.range(after.saturating_add(1)..);
        later.take(limit).map(|(&first, body)| Page::new(first, body.clone())).collect()
    }

    pub fn journal(&self, agent: AgentId, after: u64, limit: usize) -> Vec<Page> {
        let Some(agent) = self.agents.get(&agent) else { return Vec::new() };
        let start = agent.journal.partition_point(|page| page.last_number <= after);
        let mut pages = Vec::new();
        for page in agent.journal[start..].iter().take(limit) {
            if let Some(body) = self.pages.get(&page.first) {
                pages.push(Page::new(page.first, body.clone()));
            }
        }
        pages
    }

    pub fn rows_from(&self, from: AgentId, limit: usize) -> Vec<(AgentId, Vec<u8>)> {
        let rows = self.agents.range(from..).filter_map(|(_, agent)| agent.row.as_ref());
        rows.take(limit).map(|row| (row.id, row.encode())).collect()
    }

    pub fn snapshot(&self, parts: Vec<u64>) -> Vec<(u64, Vec<u8>)> {
        let mut found = Vec::new();
        for part in parts {
            if let Some(body) = self.snapshot.get(&part) {
                found.push((part, body.clone()));
            }
        }
        found
    }

    pub fn has_agent(&self, agent: AgentId) -> bool {
        self.agents.contains_key(&agent)
    }

    pub fn agent_ids(&self) -> impl Iterator<Item = AgentId> {
        self.agents.keys().copied()
    }
}
