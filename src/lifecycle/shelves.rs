//! The tree's agents, on shelves of neighbours in spawn order. A shelf on which nothing is alive can leave memory.

use std::sync::{
    LazyLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};

use super::{
    agent::{Agent, Index},
    part::{Part, Stored, Wanted},
};
use crate::{AgentId, json::is_default};

/// The trees of the property tests are small, and must have many shelves.
pub(super) const SHELF: u32 = if cfg!(test) { 2 } else { 256 };

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Shelves {
    count: u32,
    shelves: Vec<Shelf>,
    /// How many shelves are here.
    #[serde(skip)]
    here: usize,
    #[serde(skip)]
    miss: Miss,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Shelf {
    /// Empty while the shelf is away.
    #[serde(skip)]
    agents: Vec<Agent>,
    /// `None` if it has changed since the last snapshot. One that is away always has a label.
    label: Option<Label>,
}

/// What is known of a shelf without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Label {
    checksum: u32,
    pub least: AgentId,
    pub greatest: AgentId,
    /// The latest of its agents' [`ended_at`](super::agent::Options::ended_at).
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_at: Option<u64>,
}

/// Says that something asked for what is away. `needs` is there to rule that out. If it failed to, a stand-in is given
/// and the whole decision is thrown away, so nothing wrong is written.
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

static NOBODY: LazyLock<Agent> = LazyLock::new(|| Agent::new(AgentId::from_bytes([0; 16]), None, 0));

impl PartialEq for Shelves {
    fn eq(&self, other: &Self) -> bool {
        self.count == other.count && self.shelves.iter().zip(&other.shelves).all(|(a, b)| a.agents == b.agents)
    }
}

impl Index {
    pub(super) fn shelf(self) -> u32 {
        self.0 / SHELF
    }

    fn place(self) -> usize {
        (self.0 % SHELF) as usize
    }
}

impl Shelves {
    /// How many agents the tree has ever had.
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn are_all_here(&self) -> bool {
        self.here == self.shelves.len()
    }

    /// `None` if it is away.
    #[inline]
    pub fn if_here(&self, index: Index) -> Option<&Agent> {
        self.shelves.get(index.shelf() as usize)?.agents.get(index.place())
    }

    #[inline]
    pub fn get(&self, index: Index) -> &Agent {
        self.if_here(index).unwrap_or_else(|| {
            self.note_miss();
            &NOBODY
        })
    }

    #[inline]
    pub fn get_mut(&mut self, index: Index) -> &mut Agent {
        if self.if_here(index).is_none() {
            self.note_miss();
            return self.miss.stand_in.insert(Box::new(NOBODY.clone()));
        }
        let shelf = &mut self.shelves[index.shelf() as usize];
        shelf.label = None;
        &mut shelf.agents[index.place()]
    }

    /// The last shelf is never away while it has room.
    pub fn push(&mut self, agent: Agent) {
        if self.count.is_multiple_of(SHELF) {
            self.shelves.push(Shelf::default());
            self.here += 1;
        }
        if let Some(shelf) = self.shelves.last_mut() {
            shelf.agents.push(agent);
            shelf.label = None;
        }
        self.count += 1;
    }

    #[cold]
    pub fn note_miss(&self) {
        debug_assert!(false, "a part of the state was used while it was away");
        self.miss.happened.store(true, Relaxed);
    }

    pub fn take_miss(&mut self) -> bool {
        std::mem::take(self.miss.happened.get_mut())
    }

    /// The agents of a shelf, or none if it is away.
    pub fn on(&self, shelf: u32) -> impl DoubleEndedIterator<Item = (Index, &Agent)> {
        let agents = self.shelves.get(shelf as usize).map_or(&[][..], |shelf| &shelf.agents);
        agents.iter().enumerate().map(move |(place, agent)| (Index(shelf * SHELF + place as u32), agent))
    }

    pub fn is_here(&self, shelf: u32) -> bool {
        self.shelves.get(shelf as usize).is_some_and(|shelf| !shelf.agents.is_empty())
    }

    pub fn here(&self) -> Vec<u32> {
        (0..self.shelves.len() as u32).filter(|&shelf| self.is_here(shelf)).collect()
    }

    pub fn away(&self) -> impl Iterator<Item = (u32, &Label)> {
        let shelves = if self.are_all_here() { &[][..] } else { &self.shelves };
        (0..).zip(shelves).filter_map(|(n, shelf)| Some((n, shelf.label.as_ref().filter(|_| shelf.agents.is_empty())?)))
    }

    /// `None` unless the shelf is away.
    pub fn wanted(&self, number: u32) -> Option<Wanted> {
        let shelf = self.shelves.get(number as usize).filter(|shelf| shelf.agents.is_empty())?;
        Some(Wanted { part: Part::Agents(number), checksum: shelf.label.as_ref()?.checksum })
    }

    /// The shelf as it is to be stored, if it has changed.
    pub fn save(&mut self, number: u32) -> Option<Stored> {
        let shelf = self.shelves.get_mut(number as usize).filter(|shelf| shelf.label.is_none())?;
        let ids = || shelf.agents.iter().map(Agent::id);
        let stored = Stored::new(Part::Agents(number), &shelf.agents);
        let ended_at = shelf.agents.iter().filter_map(Agent::ended_at).max();
        shelf.label =
            Some(Label { checksum: stored.checksum(), least: ids().min()?, greatest: ids().max()?, ended_at });
        Some(stored)
    }

    /// Takes the shelf's agents out, unless it has changed since it was saved.
    pub fn put_away(&mut self, number: u32) -> Vec<Agent> {
        let shelf = self.shelves.get_mut(number as usize).filter(|shelf| shelf.label.is_some());
        let agents = shelf.map(|shelf| std::mem::take(&mut shelf.agents)).unwrap_or_default();
        self.here -= usize::from(!agents.is_empty());
        agents
    }

    /// Does nothing if the shelf is here.
    pub fn put_back(&mut self, number: u32, agents: Vec<Agent>) {
        if let Some(shelf) = self.shelves.get_mut(number as usize).filter(|shelf| shelf.agents.is_empty()) {
            self.here += usize::from(!agents.is_empty());
            shelf.agents = agents;
        }
    }

    /// Takes what is away from `whole`, and counts every shelf as changed.
    pub fn complete_from(&mut self, whole: Self) {
        for (number, shelf) in (0..).zip(whole.shelves) {
            self.put_back(number, shelf.agents);
        }
        self.shelves.iter_mut().filter(|shelf| !shelf.agents.is_empty()).for_each(|shelf| shelf.label = None);
    }
}
