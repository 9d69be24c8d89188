//! Which of the long outputs that an answer leaves out are read for its caller.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{
    AgentId, Child, Ending, Status,
    lifecycle::Selection,
    store::outputs::{Place, place_of},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fill {
    All,
    None,
    /// All but those of completed children that were given before, of which only the latest `most`.
    Likely {
        most: usize,
    },
}

impl Fill {
    pub fn places(self, selection: &Selection) -> Vec<Place> {
        let latest = selection.novelty.iter().flat_map(|novelty| &novelty.last_delivered);
        match (self, &selection.novelty) {
            (Self::None, _) => Vec::new(),
            (Self::Likely { most }, Some(novelty)) => {
                let ended_at: HashMap<AgentId, u64> = novelty.old.iter().copied().collect();
                let is_stale = |child: &&Child| {
                    ended_at.contains_key(&child.id) && child.ending().map(Ending::outcome) == Some(Status::Completed)
                };
                let (mut stale, fresh): (Vec<&Child>, Vec<&Child>) = selection.children.iter().partition(is_stale);
                stale.sort_by_cached_key(|child| Reverse(ended_at.get(&child.id)));
                stale.into_iter().take(most).chain(fresh).chain(latest).filter_map(place_of).collect()
            }
            _ => selection.children.iter().chain(latest).filter_map(place_of).collect(),
        }
    }
}
