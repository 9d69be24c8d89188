//! Reading back the long outputs that a lean state leaves out.

use foldhash::HashMap;

use super::interface::Store;
use crate::{AgentId, Child, Error, Result, Text};

/// Names the record that has an output, by its agent and its number in that agent's journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    agent: AgentId,
    number: u64,
}

/// Where the child's output is stored. The result is `None` if no output was left out of the child.
pub(crate) fn place_of(child: &Child) -> Option<Place> {
    let number = child.ending.as_ref()?.output_at?.get();
    Some(Place { agent: child.id, number: number.into() })
}

/// Outputs that have been read. While they are being read, those that are still to be found are `None`.
pub(crate) struct Outputs(HashMap<Place, Option<Text>>);

impl Outputs {
    /// Reads each page once, however many of the outputs it has. Damage to other records of a page does no harm.
    pub async fn read(store: &dyn Store, root: AgentId, places: &[Place]) -> Result<Self> {
        let mut outputs: HashMap<Place, Option<Text>> = places.iter().map(|&place| (place, None)).collect();
        for place in places {
            if outputs[place].is_some() {
                continue;
            }
            let Place { agent, number } = *place;
            // With several outputs to find, the page may have those of other agents too.
            let only = if places.len() == 1 { Some(agent) } else { None };
            let pages = store.journal(root, agent, number - 1, 1).await?;
            for page in &pages {
                for record in page.sound_records(root, only) {
                    if let Some(output) = outputs.get_mut(&Place { agent: record.agent, number: record.number }) {
                        *output = record.event.output().cloned();
                    }
                }
            }

            if outputs[place].is_none() {
                let reason = if pages.is_empty() {
                    "it is missing, and with it the output of a turn; was the tree pruned?"
                } else {
                    "it cannot be read, and with it the output of a turn is lost"
                };
                return Err(Error::Damaged { agent, number, reason: reason.into() });
            }
        }
        Ok(Self(outputs))
    }

    /// Puts the child's output back into it, if that output is among these.
    pub fn fill(&self, child: &mut Child) {
        if let Some(place) = place_of(child)
            && let Some(output) = self.0.get(&place)
            && let Some(ending) = &mut child.ending
        {
            ending.output = output.clone();
            ending.output_at = None;
        }
    }
}
