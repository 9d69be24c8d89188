//! Getting a [`Diagnostics`] snapshot from whoever knows most: this process, the owner, or the store.

use super::handle::{Diagnosis, TreeHandle, TreeMessage};
use crate::{
    AgentId, Error, Result,
    lifecycle::Reply,
    observe::{
        Diagnostics,
        diagnose::{Owner, diagnose},
    },
    ownership::wire::Request,
    store::snapshot,
};

/// This never waits for a commit, since a store that lags is one of the things that the snapshot has to show.
pub(super) async fn gather(tree: &TreeHandle, parent: AgentId, silent_ms: u64) -> Result<Diagnostics> {
    let facts = match tree.ask(|reply| TreeMessage::Diagnose { parent, silent_ms, reply }).await? {
        Diagnosis::AsOwner(snapshot) => return snapshot,
        Diagnosis::NotOwned(facts) => facts,
    };
    let store = &*tree.common().store;
    let owner = store.roots(Some(tree.root())).await?.first().and_then(|entry| entry.owner);
    let is_owned_elsewhere = owner.is_some() && owner != facts.worker;
    let is_reloading_here = matches!(facts.owner, Owner::Reloading(_));
    if is_owned_elsewhere && !is_reloading_here {
        return ask_owner(tree, parent, silent_ms).await;
    }
    let state = snapshot::lean_state(store, tree.root(), None, |state| state.wanted_to_show(parent)).await?;
    diagnose(&state, parent, &facts)
}

/// Gets the snapshot from the tree's owner, in whichever process the owner is.
pub(crate) async fn ask_owner(tree: &TreeHandle, parent: AgentId, silent_ms: u64) -> Result<Diagnostics> {
    let unreadable = |why: String| Error::setup(format!("the owner's diagnostics cannot be read: {why}"));
    match tree.request(Request::Diagnose { parent, silent_ms }).await? {
        Reply::Json(json) => serde_json::from_str(&json).map_err(|error| unreadable(error.to_string())),
        _ => Err(unreadable("it gave another answer".into())),
    }
}
