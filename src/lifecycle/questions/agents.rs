//! Finding agents: by id, by key, by run, and as children.

use std::{ops::Range, sync::Arc};

use crate::{
    AgentId, AgentSpec, Error, Limit, Result, Status,
    id::RunId,
    lifecycle::state::{AGENTS_PER_PART, Index, KeyHash, KeyUse, Profile, TreeState},
};

/// How many children the refusal of an unknown id suggests.
pub(crate) const SUGGESTED_CHILDREN: usize = 20;

impl TreeState {
    /// The agents that are loaded, in spawn order. All that are alive are among them.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = Index> + use<> {
        let count = self.agents.count();
        let in_part = move |part: u32| {
            let first = part * AGENTS_PER_PART;
            first..count.min(first.saturating_add(AGENTS_PER_PART))
        };
        self.agents.loaded_parts().into_iter().flat_map(in_part).map(Index)
    }

    /// `None` also for an agent that is not loaded.
    pub(crate) fn lookup(&self, id: AgentId) -> Option<Index> {
        self.by_id.get(&id).copied()
    }

    pub(crate) fn find(&self, id: AgentId) -> Result<Index> {
        self.lookup(id).ok_or_else(|| self.unknown_agent(id, Vec::new()))
    }

    pub(crate) fn child_of(&self, parent: Index, id: AgentId) -> Result<Index> {
        match self.lookup(id) {
            Some(child) if self[child].parent == Some(parent) => Ok(child),
            Some(_) => Err(Error::NotAChild { id, caller: self[parent].id }),
            None => {
                let newest = self.all_children(parent).rev().take(SUGGESTED_CHILDREN);
                Err(self.unknown_agent(id, newest.map(|child| self[child].id.to_string()).collect()))
            }
        }
    }

    fn unknown_agent(&self, id: AgentId, candidates: Vec<String>) -> Error {
        if self.agents.may_have_unloaded(id) {
            self.agents.note_miss();
        }
        Error::UnknownAgent { id: id.to_string(), candidates }
    }

    /// The error of a decision that must be thrown away.
    pub(in crate::lifecycle) fn contradiction(&self, reason: &str) -> Error {
        Error::Damaged { agent: self[Index::ROOT].id, number: self.position + 1, reason: reason.into() }
    }

    /// What `user` has used this key for.
    pub(in crate::lifecycle) fn use_of_key(&self, user: Index, key: &str) -> Option<KeyUse> {
        let key = KeyHash::new(user, key);
        if self.keys.wanted(key).is_some() {
            self.agents.note_miss();
        }
        self.keys.get(key)
    }

    pub(crate) fn profile(&self, agent: Index) -> &Arc<Profile> {
        &self.profiles[self[agent].profile as usize]
    }

    /// `None` for a root that host code drives.
    pub(in crate::lifecycle) fn spec(&self, agent: Index) -> Option<&Arc<AgentSpec>> {
        self.profile(agent).spec()
    }

    pub(in crate::lifecycle) fn root_has_runner(&self) -> bool {
        self.spec(Index::ROOT).is_some()
    }

    pub(crate) fn limit(&self, agent: Index, limit: Limit) -> u64 {
        self.profile(agent).limit(&self.limits, limit)
    }

    pub(crate) fn run_id(&self, agent: Index) -> Option<RunId> {
        let run = self[agent].run.as_ref()?;
        Some(RunId { agent: self[agent].id, start: run.start })
    }

    /// The agent that has this run, whether its turn is live or has ended under the runner.
    pub(in crate::lifecycle) fn agent_of_run(&self, run: RunId) -> Option<Index> {
        self.lookup(run.agent).filter(|&agent| self.run_id(agent) == Some(run))
    }

    /// The agent that has this run, if its turn is still live.
    pub(in crate::lifecycle) fn agent_of_live_run(&self, run: RunId) -> Option<Index> {
        self.agent_of_run(run).filter(|&agent| self[agent].status == Status::Running)
    }

    /// The numbers of the snapshot parts that have this parent's children.
    pub(in crate::lifecycle) fn parts_with_children(&self, parent: Index) -> impl DoubleEndedIterator<Item = u32> {
        self[parent].family.iter().flat_map(|family| &family.parts).flat_map(Range::clone)
    }

    pub(in crate::lifecycle) fn children_in_part(
        &self,
        part: u32,
        parent: Index,
    ) -> impl DoubleEndedIterator<Item = Index> {
        self.agents.in_part(part).filter(move |(_, agent)| agent.parent == Some(parent)).map(|(child, _)| child)
    }

    /// The children that are loaded, in spawn order. A child that is alive, or has something alive below it, is loaded.
    pub(crate) fn loaded_children(&self, parent: Index) -> impl DoubleEndedIterator<Item = Index> {
        self.parts_with_children(parent).flat_map(move |part| self.children_in_part(part, parent))
    }

    /// All the children, in spawn order. They must be loaded, as far as the caller reads.
    pub(in crate::lifecycle) fn all_children(&self, parent: Index) -> impl DoubleEndedIterator<Item = Index> {
        self.parts_with_children(parent).flat_map(move |part| {
            if !self.agents.is_loaded(part) {
                self.agents.note_miss();
            }
            self.children_in_part(part, parent)
        })
    }
}
