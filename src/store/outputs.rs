//! Reading back the long outputs that a lean state leaves out.

use foldhash::HashMap;

use super::{Store, codec};
use crate::{AgentId, Child, Error, Result, Text};

/// The record that has an output: its agent, and its number in that agent's journal.
pub(crate) type Place = (AgentId, u64);

/// Outputs that have been read.
pub(crate) struct Outputs(HashMap<Place, Option<Text>>);

/// `None` if the child is whole.
pub(crate) fn place_of(child: &Child) -> Option<Place> {
    Some((child.id, child.ending.as_ref()?.output_at?.get().into()))
}

impl Outputs {
    /// Reads each page once, however many of these it has. A damaged record fails only those who want its output.
    pub async fn read(store: &dyn Store, root: AgentId, places: &[Place]) -> Result<Self> {
        let mut outputs: HashMap<Place, Option<Text>> = places.iter().map(|&place| (place, None)).collect();
        for place @ &(agent, number) in places {
            if outputs[place].is_some() {
                continue;
            }
            let only = if places.len() == 1 { Some(agent) } else { None };
            let mut reason = "it is missing, and with it the output of a turn; was the tree pruned?";
            for page in store.journal(root, agent, number - 1, 1).await? {
                reason = "it cannot be read, and with it the output of a turn is lost";
                for record in codec::decode_each(root, &page, only).flatten() {
                    if let Some(output) = outputs.get_mut(&(record.agent, record.number)) {
                        *output = record.event.output().cloned();
                    }
                }
            }
            if outputs[place].is_none() {
                let reason = reason.into();
                return Err(Error::Damaged { agent, number, reason });
            }
        }
        Ok(Self(outputs))
    }

    /// Makes the child whole, if its output is among these.
    pub fn fill(&self, child: &mut Child) {
        if let Some(output) = place_of(child).and_then(|place| self.0.get(&place))
            && let Some(ending) = &mut child.ending
        {
            (ending.output, ending.output_at) = (output.clone(), None);
        }
    }
}
