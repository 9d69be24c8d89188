//! Which of the long outputs that an answer leaves out are read for its caller.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{
    AgentId, Child, Ending, Status,
    lifecycle::{Novelty, Selection},
    store::outputs::{Place, place_of},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fill {
    All,
    None,
    /// All the outputs that are news or failures, and the latest `most` of the others.
    Likely {
        most: usize,
    },
}

impl Fill {
    /// Where in the journals the outputs to read are.
    pub fn places(self, selection: &Selection) -> Vec<Place> {
        let last_delivered = selection.novelty.iter().flat_map(|novelty| &novelty.last_delivered);
        match (self, &selection.novelty) {
            (Self::None, _) => Vec::new(),
            (Self::Likely { most }, Some(novelty)) => {
                let likely = likely_to_be_shown(&selection.children, novelty, most);
                likely.into_iter().chain(last_delivered).filter_map(place_of).collect()
            }
            _ => selection.children.iter().chain(last_delivered).filter_map(place_of).collect(),
        }
    }
}

fn likely_to_be_shown<'a>(children: &'a [Child], novelty: &Novelty, most_old: usize) -> Vec<&'a Child> {
    let old_endings: HashMap<AgentId, u64> = novelty.old.iter().copied().collect();
    let is_old_success = |child: &&Child| {
        old_endings.contains_key(&child.id) && child.ending().map(Ending::outcome) == Some(Status::Completed)
    };
    let (mut likely, others): (Vec<&Child>, Vec<&Child>) = children.iter().partition(is_old_success);
    likely.sort_by_cached_key(|child| Reverse(old_endings.get(&child.id)));
    likely.truncate(most_old);
    likely.extend(others);
    likely
}
