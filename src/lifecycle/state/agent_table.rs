//! The tree's agents, in parts of neighbours in spawn order. A part in which nothing is alive can leave memory.

use std::sync::{
    LazyLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};

use super::{AGENTS_PER_PART, Agent, Index, Part, Stored, Wanted};
use crate::{AgentId, json::is_default};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct AgentTable {
    count: u32,
    parts: Vec<AgentPart>,
    #[serde(skip)]
    loaded_count: usize,
    #[serde(skip)]
    miss: Miss,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct AgentPart {
    /// Empty while the part is not loaded.
    #[serde(skip)]
    agents: Vec<Agent>,
    /// `None` if the part has changed since the last snapshot. A part that is not loaded always has a summary.
    summary: Option<PartSummary>,
}

/// What is known of a part without loading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartSummary {
    checksum: u32,
    pub least_id: AgentId,
    pub greatest_id: AgentId,
    /// The highest of its agents' `listed_ending`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_ending: Option<u64>,
}

/// Says that something asked for an agent that is not loaded. `snapshot/needs.rs` is there to rule that out. If it
/// failed to, a stand-in is given and the whole decision is thrown away, so nothing wrong is written.
#[derive(Debug, Default)]
struct Miss {
    happened: AtomicBool,
    stand_in: Option<Box<Agent>>,
}

impl Clone for Miss {
    fn clone(&self) -> Self {
        Self::default()
    }
}

static STAND_IN: LazyLock<Agent> = LazyLock::new(|| Agent::new(AgentId::from_bytes([0; 16]), None, 0));

impl PartialEq for AgentTable {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = self.parts.iter().zip(&other.parts);
        self.count == other.count && pairs.all(|(ours, theirs)| ours.agents == theirs.agents)
    }
}

impl AgentPart {
    fn is_loaded(&self) -> bool {
        !self.agents.is_empty()
    }
}

impl AgentTable {
    /// How many agents the tree has ever had.
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn if_loaded(&self, index: Index) -> Option<&Agent> {
        self.parts.get(index.part() as usize)?.agents.get(index.place_in_part())
    }

    #[inline]
    pub fn get(&self, index: Index) -> &Agent {
        self.if_loaded(index).unwrap_or_else(|| {
            self.note_miss();
            &STAND_IN
        })
    }

    #[inline]
    pub fn get_mut(&mut self, index: Index) -> &mut Agent {
        if self.if_loaded(index).is_none() {
            self.note_miss();
            return self.miss.stand_in.insert(Box::new(STAND_IN.clone()));
        }
        let part = &mut self.parts[index.part() as usize];
        part.summary = None;
        &mut part.agents[index.place_in_part()]
    }

    /// The last part is always loaded, so it can take the new agent.
    pub fn push(&mut self, agent: Agent) {
        if self.count.is_multiple_of(AGENTS_PER_PART) {
            self.parts.push(AgentPart::default());
            self.loaded_count += 1;
        }
        if let Some(part) = self.parts.last_mut() {
            part.agents.push(agent);
            part.summary = None;
        }
        self.count += 1;
    }

    #[cold]
    pub fn note_miss(&self) {
        debug_assert!(false, "a part of the state was used while it was not loaded");
        self.miss.happened.store(true, Relaxed);
    }

    /// Whether there was a miss since the last call.
    pub fn take_miss(&mut self) -> bool {
        std::mem::take(self.miss.happened.get_mut())
    }

    /// The agents of a part, or none if the part is not loaded.
    pub fn in_part(&self, number: u32) -> impl DoubleEndedIterator<Item = (Index, &Agent)> {
        let agents = self.parts.get(number as usize).map(|part| part.agents.as_slice()).unwrap_or_default();
        let first = number * AGENTS_PER_PART;
        agents.iter().enumerate().map(move |(place, agent)| (Index(first + place as u32), agent))
    }

    pub fn is_loaded(&self, number: u32) -> bool {
        self.parts.get(number as usize).is_some_and(AgentPart::is_loaded)
    }

    pub fn loaded_parts(&self) -> Vec<u32> {
        (0..self.parts.len() as u32).filter(|&number| self.is_loaded(number)).collect()
    }

    pub fn unloaded_parts(&self) -> impl Iterator<Item = (u32, &PartSummary)> {
        // Most trees are loaded whole, and those need no search.
        let to_search: &[AgentPart] = if self.loaded_count == self.parts.len() { &[] } else { &self.parts };
        let unloaded = (0..).zip(to_search).filter(|(_, part)| !part.is_loaded());
        unloaded.filter_map(|(number, part)| Some((number, part.summary.as_ref()?)))
    }

    /// Whether a part that is not loaded could have the agent with this id.
    pub fn may_have_unloaded(&self, id: AgentId) -> bool {
        self.unloaded_parts().any(|(_, summary)| (summary.least_id..=summary.greatest_id).contains(&id))
    }

    /// What to ask the store for. `None` if the part is loaded.
    pub fn wanted(&self, number: u32) -> Option<Wanted> {
        let part = self.parts.get(number as usize)?;
        if part.is_loaded() {
            return None;
        }
        Some(Wanted { part: Part::Agents(number), checksum: part.summary.as_ref()?.checksum })
    }

    /// The part as it is to be stored, if it has changed.
    pub fn save(&mut self, number: u32) -> Option<Stored> {
        let part = self.parts.get_mut(number as usize)?;
        if part.summary.is_some() {
            return None;
        }
        let stored = Stored::new(Part::Agents(number), &part.agents);
        part.summary = Some(PartSummary {
            checksum: stored.checksum(),
            least_id: part.agents.iter().map(Agent::id).min()?,
            greatest_id: part.agents.iter().map(Agent::id).max()?,
            latest_ending: part.agents.iter().filter_map(Agent::listed_ending).max(),
        });
        Some(stored)
    }

    /// Takes the part's agents out, unless the part has changed since it was saved.
    pub fn unload(&mut self, number: u32) -> Vec<Agent> {
        match self.parts.get_mut(number as usize) {
            Some(part) if part.is_loaded() && part.summary.is_some() => {
                self.loaded_count -= 1;
                std::mem::take(&mut part.agents)
            }
            _ => Vec::new(),
        }
    }

    /// Does nothing if the part is loaded already.
    pub fn load(&mut self, number: u32, agents: Vec<Agent>) {
        if let Some(part) = self.parts.get_mut(number as usize)
            && !part.is_loaded()
            && !agents.is_empty()
        {
            self.loaded_count += 1;
            part.agents = agents;
        }
    }

    /// Takes the parts that are not loaded from `whole`, and counts every part as changed.
    pub fn complete_from(&mut self, whole: Self) {
        for (number, part) in (0..).zip(whole.parts) {
            self.load(number, part.agents);
        }
        for part in &mut self.parts {
            if part.is_loaded() {
                part.summary = None;
            }
        }
    }
}
