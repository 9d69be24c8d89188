//! Getting a tree's lean state from its snapshot and what came after, or from its whole history if that fails.

use foldhash::HashMap;

use super::{
    Store,
    read::{History, check_complete, written},
};
use crate::{
    AgentId, Error, Result, StoreErrorKind,
    lifecycle::{Index, Loaded, Part, TreeState, Wanted},
};

const PARTS_AT_ONCE: usize = 64;
/// Whoever does not own the tree can have its snapshot replaced under it.
const MOST_TRIES: usize = 4;

/// What came of reading shelves for a tree's owner.
pub(crate) enum Fetched {
    Parts(Vec<Loaded>),
    /// One was damaged, so this is the fold of the whole history.
    Rebuilt(Box<TreeState>),
}

pub(crate) async fn fetch(store: &dyn Store, root: AgentId, wanted: &[Wanted]) -> Result<Fetched> {
    Ok(match read_parts(store, root, wanted).await? {
        Some(parts) => Fetched::Parts(parts),
        None => Fetched::Rebuilt(Box::new(rebuild(store, root).await?)),
    })
}

/// Parts that the store itself finds damaged count as missing.
async fn read(store: &dyn Store, root: AgentId, numbers: Vec<u64>) -> Result<HashMap<u64, Vec<u8>>> {
    match store.snapshot(root, numbers).await {
        Err(error) if error.kind() == StoreErrorKind::Corrupt => Ok(HashMap::default()),
        parts => Ok(parts?.into_iter().collect()),
    }
}

/// `None` if one is missing, damaged, or of another snapshot.
async fn read_parts(store: &dyn Store, root: AgentId, wanted: &[Wanted]) -> Result<Option<Vec<Loaded>>> {
    let mut loaded = Vec::with_capacity(wanted.len());
    for some in wanted.chunks(PARTS_AT_ONCE) {
        let numbers = some.iter().map(|wanted| wanted.part.number()).collect();
        let bodies = read(store, root, numbers).await?;
        for wanted in some {
            let Some(part) = bodies.get(&wanted.part.number()).and_then(|body| wanted.decode(body)) else {
                return Ok(None);
            };
            loaded.push(part);
        }
    }
    Ok(Some(loaded))
}

/// Brings back whatever `wants` names, until it names nothing. False if the snapshot fails it.
async fn supply(
    store: &dyn Store,
    root: AgentId,
    state: &mut TreeState,
    wants: impl Fn(&TreeState) -> Vec<Wanted>,
) -> Result<bool> {
    loop {
        let wanted = wants(state);
        if wanted.is_empty() {
            return Ok(true);
        }
        let Some(parts) = read_parts(store, root, &wanted).await? else { return Ok(false) };
        parts.into_iter().for_each(|part| state.put_back(part));
    }
}

/// Applies all that has been written since `state`, which stood at the end of some commit. False if the snapshot fails it.
async fn catch_up(store: &dyn Store, root: AgentId, state: &mut TreeState) -> Result<bool> {
    let written = written(store, root).await?;
    if state.position() >= written {
        return Ok(state.position() == written);
    }
    let mut history = History::after(store, root, state.position());
    while let Some(records) = history.next().await? {
        for record in records {
            let is_supplied = state.wanted_to_apply(&record).is_empty()
                || supply(store, root, state, |state| state.wanted_to_apply(&record)).await?;
            if !is_supplied {
                return Ok(false);
            }
            state.apply(&record)?;
        }
    }
    check_complete(root, state, written).map(|()| true)
}

pub(crate) async fn fold(store: &dyn Store, root: AgentId) -> Result<TreeState> {
    let mut state = TreeState::lean();
    catch_up(store, root, &mut state).await.map(|_| state)
}

async fn rebuild(store: &dyn Store, root: AgentId) -> Result<TreeState> {
    let mut state = fold(store, root).await?;
    tracing::warn!(%root, "a tree's snapshot cannot be used, so its whole history was read");
    state.void_snapshot();
    Ok(state)
}

/// The tree as it stands, with all here that `wants` names. `cached` is its state at the end of some commit.
pub(crate) async fn lean_state(
    store: &dyn Store,
    root: AgentId,
    mut cached: Option<TreeState>,
    wants: impl Fn(&TreeState) -> Vec<Wanted>,
) -> Result<TreeState> {
    if let Some(state) = cached.as_mut()
        && state.position() == written(store, root).await?
        && supply(store, root, state, &wants).await?
    {
        return Ok(std::mem::take(state));
    }

    let mut failed_head = None;
    for _ in 0..MOST_TRIES {
        let head = read(store, root, vec![Part::Head.number()]).await?.into_values().next();
        if head.is_some() && head == failed_head {
            break;
        }
        let start = match (&head, cached.take()) {
            (None, Some(cached)) if cached.snapshot_position() == 0 => Some(cached),
            (None, _) => return fold(store, root).await,
            (Some(head), cached) => start_from(store, root, head, cached).await?,
        };
        if let Some(mut state) = start {
            match catch_up(store, root, &mut state).await {
                Ok(true) if supply(store, root, &mut state, &wants).await? => return Ok(state),
                // If it is the history that is damaged, the rebuild says so.
                Ok(_) | Err(Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        failed_head = head;
    }
    rebuild(store, root).await
}

/// The snapshot with its pinned shelves, or `cached` if that is further on from the same one.
async fn start_from(
    store: &dyn Store,
    root: AgentId,
    head: &[u8],
    cached: Option<TreeState>,
) -> Result<Option<TreeState>> {
    let Some((mut state, pinned)) = TreeState::from_head(head) else { return Ok(None) };
    if let Some(cached) = cached.filter(|cached| cached.snapshot_position() == state.position()) {
        return Ok(Some(cached));
    }
    let Some(parts) = read_parts(store, root, &pinned).await? else { return Ok(None) };
    parts.into_iter().for_each(|part| state.put_back(part));
    Ok((state.lookup(root) == Some(Index::ROOT)).then_some(state))
}
