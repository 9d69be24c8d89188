//! The asks that wait for a person.

use std::iter::successors;

use crate::{
    Ask, AskId, OpenAsk,
    lifecycle::state::{Index, PendingAsk, TreeState},
};

impl TreeState {
    /// The asks that wait for a person, from any agent, oldest first.
    pub fn asks(&self) -> Vec<OpenAsk> {
        self.asks.iter().map(|(&id, pending)| self.show_ask(id, pending)).collect()
    }

    pub(crate) fn ask_ids(&self) -> impl ExactSizeIterator<Item = AskId> {
        self.asks.keys().copied()
    }

    pub(crate) fn open_asks(&self) -> Vec<(AskId, Ask)> {
        self.asks.iter().map(|(&id, pending)| (id, pending.ask.clone())).collect()
    }

    pub(in crate::lifecycle) fn asks_of(&self, agent: Index) -> impl Iterator<Item = (AskId, &PendingAsk)> {
        let ids = self[agent].turn_details().map(|details| details.asks.as_slice()).unwrap_or_default();
        ids.iter().filter_map(|&id| Some((id, self.asks.get(&id)?)))
    }

    /// Whether an answer is to come as a message, so that the agent's turn stays open for it.
    pub(crate) fn expects_answer(&self, agent: Index) -> bool {
        self.asks_of(agent).any(|(_, pending)| pending.name.is_none())
    }

    /// The open asks of the descendants of `top`.
    pub(in crate::lifecycle) fn asks_below(&self, top: Index) -> Vec<OpenAsk> {
        let below = self.asks.iter().filter(|(_, pending)| self.is_below(pending.agent, top));
        below.map(|(&id, pending)| self.show_ask(id, pending)).collect()
    }

    /// Whether a descendant of `top` has an open ask with a higher id than `known`.
    pub(in crate::lifecycle) fn has_new_ask_below(&self, top: Index, known: u64) -> bool {
        let mut newer = self.asks.range(AskId(known.saturating_add(1))..);
        newer.any(|(_, pending)| self.is_below(pending.agent, top))
    }

    fn is_below(&self, agent: Index, top: Index) -> bool {
        let mut ancestors = successors(self[agent].parent, |&above| self[above].parent);
        ancestors.any(|above| above == top)
    }

    fn show_ask(&self, id: AskId, pending: &PendingAsk) -> OpenAsk {
        OpenAsk { id, agent: self[pending.agent].id, ask: pending.ask.clone(), until: pending.until }
    }
}
