//! Opening and closing asks.

use super::{Applied, NOT_OPEN};
use crate::{
    Ask, AskId, Text, Timestamp,
    lifecycle::state::{Index, PendingAsk, Saved, TreeState},
};

impl TreeState {
    pub(super) fn open_ask(
        &mut self,
        agent: Index,
        position: u64,
        ask: &Ask,
        name: &Option<Text>,
        in_place: bool,
        until: Option<Timestamp>,
    ) -> Applied {
        let id = AskId(position);
        let details = self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?;
        details.asks.push(id);
        if let Some(name) = name {
            details.saved.insert(name.clone(), Saved::Ask(id));
        }
        self.asks.insert(id, PendingAsk { agent, ask: ask.clone(), name: name.clone(), in_place, until });
        Ok(())
    }

    /// Gives the ask, if it was open.
    pub(super) fn close_ask(&mut self, id: AskId) -> Option<PendingAsk> {
        let pending = self.asks.remove(&id)?;
        self.agent_mut(pending.agent).turn_details_mut()?.asks.retain(|&other| other != id);
        Some(pending)
    }

    /// Saves the answer of a named ask under that name.
    pub(super) fn resolve_ask(&mut self, agent: Index, id: AskId, answer: &Option<Text>) -> Applied {
        let name = self.close_ask(id).and_then(|pending| pending.name).ok_or(NOT_OPEN)?;
        let details = self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?;
        if answer.is_none() {
            details.setbacks.get_or_insert_default().unanswered.push(name.clone());
        }
        details.saved.insert(name, Saved::Answer(answer.clone()));
        Ok(())
    }
}
