//! The asks that wait for a person.

use std::{iter::successors, sync::Arc};

use crate::{
    Ask, AskId, OpenAsk,
    lifecycle::state::{DurableWait, Index, TreeState},
    spec::is_within,
};

impl TreeState {
    /// The asks that wait for a person, from any agent, oldest first.
    pub fn asks(&self) -> Vec<OpenAsk> {
        self.asks.keys().filter_map(|&id| self.show_ask(id)).collect()
    }

    pub(crate) fn ask_ids(&self) -> impl ExactSizeIterator<Item = AskId> {
        self.asks.keys().copied()
    }

    pub(crate) fn open_asks(&self) -> Vec<(AskId, Ask)> {
        self.asks().into_iter().map(|open| (open.id, open.ask)).collect()
    }

    /// The agent of an open ask, and the wait that the ask belongs to.
    pub(in crate::lifecycle) fn wait_of_ask(&self, id: AskId) -> Option<(Index, &Arc<DurableWait>)> {
        let agent = *self.asks.get(&id)?;
        let waits = self[agent].waits();
        let place = waits.binary_search_by_key(&id.0, |wait| wait.id).ok()?;
        Some((agent, waits.get(place)?))
    }

    /// Whether the rules that a person has added cover the ask.
    pub(in crate::lifecycle) fn is_always_granted(&self, ask: &Ask) -> bool {
        let is_granted = |rule: &String| self.granted_rules.iter().any(|granted| is_within(rule, granted));
        !ask.rules().is_empty() && ask.rules().iter().all(is_granted)
    }

    /// Whether an answer is to come as a message, so that the agent's turn stays open for it.
    pub(crate) fn expects_answer(&self, agent: Index) -> bool {
        self[agent].waits().iter().any(|wait| wait.name.is_none())
    }

    /// The oldest open ask whose id is higher than `known`.
    pub(in crate::lifecycle) fn ask_after(&self, known: u64) -> Option<OpenAsk> {
        let (&id, _) = self.asks.range(AskId(known.saturating_add(1))..).next()?;
        self.show_ask(id)
    }

    /// The open asks of the descendants of `top`.
    pub(in crate::lifecycle) fn asks_below(&self, top: Index) -> Vec<OpenAsk> {
        let below = self.asks.iter().filter(|&(_, &agent)| self.is_below(agent, top));
        below.filter_map(|(&id, _)| self.show_ask(id)).collect()
    }

    /// Whether a descendant of `top` has an open ask with a higher id than `known`.
    pub(in crate::lifecycle) fn has_new_ask_below(&self, top: Index, known: u64) -> bool {
        let mut newer = self.asks.range(AskId(known.saturating_add(1))..);
        newer.any(|(_, &agent)| self.is_below(agent, top))
    }

    pub(in crate::lifecycle) fn is_below(&self, agent: Index, top: Index) -> bool {
        let mut ancestors = successors(self[agent].parent, |&above| self[above].parent);
        ancestors.any(|above| above == top)
    }

    fn show_ask(&self, id: AskId) -> Option<OpenAsk> {
        let (agent, wait) = self.wait_of_ask(id)?;
        Some(OpenAsk { id, agent: self[agent].id, ask: *wait.ask.clone()?, until: wait.until })
    }
}
