//! Getting a tree's lean state from its snapshot and the records after it, or from its whole history if that fails.
//!
//! A snapshot is a head and many parts. The state that the head gives has most parts unloaded, and says which of them it
//! needs. A snapshot only repeats what the history says, so a part that cannot be used is never an error.

use foldhash::HashMap;

use super::{
    interface::Store,
    read::{HistoryReader, check_complete, last_position},
};
use crate::{
    AgentId, Error, Result, StoreErrorKind,
    lifecycle::{Index, Loaded, Part, TreeState, Wanted},
};

const PARTS_IN_A_READ: usize = 64;
/// A tree's owner can replace the snapshot while another process reads it. That reader then starts again.
const MOST_TRIES: usize = 4;

/// The result of reading snapshot parts for a tree's owner.
pub(crate) enum Fetched {
    Parts(Vec<Loaded>),
    /// A part was damaged, so this state was made from the whole history.
    Rebuilt(Box<TreeState>),
}

/// Whether the stored snapshot gave a state all that it needed.
#[derive(Clone, Copy, PartialEq)]
enum Usability {
    Usable,
    /// A part is missing, is damaged or belongs to another snapshot, or the snapshot is ahead of the history.
    Unusable,
}

pub(crate) async fn fetch(store: &dyn Store, root: AgentId, wanted: &[Wanted]) -> Result<Fetched> {
    if let Some(parts) = read_parts(store, root, wanted).await? {
        return Ok(Fetched::Parts(parts));
    }
    let state = rebuild(store, root).await?;
    Ok(Fetched::Rebuilt(Box::new(state)))
}

/// The tree as it stands, with each part loaded that `wants` names. `cached` is its state at the end of some commit.
pub(crate) async fn lean_state(
    store: &dyn Store,
    root: AgentId,
    mut cached: Option<TreeState>,
    wants: impl Fn(&TreeState) -> Vec<Wanted>,
) -> Result<TreeState> {
    if let Some(state) = cached.as_mut()
        && state.position() == last_position(store, root).await?
        && load_parts(store, root, state, &wants).await? == Usability::Usable
    {
        return Ok(std::mem::take(state));
    }

    let mut failed_head = None;
    for _ in 0..MOST_TRIES {
        let head = read_head(store, root).await?;
        if head.is_some() && head == failed_head {
            // The snapshot was not replaced meanwhile, so it is damaged.
            break;
        }
        let start = match (&head, cached.take()) {
            (Some(head), cached) => starting_state(store, root, head, cached).await?,
            (None, Some(cached)) if cached.snapshot_position() == 0 => Some(cached),
            (None, _) => return fold(store, root).await,
        };
        if let Some(mut state) = start {
            match catch_up(store, root, &mut state).await {
                Ok(Usability::Usable) => {
                    if load_parts(store, root, &mut state, &wants).await? == Usability::Usable {
                        return Ok(state);
                    }
                }
                // If it is the history that is damaged, the rebuild says so.
                Ok(Usability::Unusable) | Err(Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        failed_head = head;
    }
    rebuild(store, root).await
}

/// The lean state that the whole history gives. It has no part unloaded, so no snapshot is read.
pub(crate) async fn fold(store: &dyn Store, root: AgentId) -> Result<TreeState> {
    let mut state = TreeState::lean();
    catch_up(store, root, &mut state).await?;
    Ok(state)
}

/// Like [`fold`], and marks the state so that its owner writes a whole new snapshot.
async fn rebuild(store: &dyn Store, root: AgentId) -> Result<TreeState> {
    let mut state = fold(store, root).await?;
    tracing::warn!(%root, "a tree's snapshot cannot be used, so its whole history was read");
    state.void_snapshot();
    Ok(state)
}

/// The state of the snapshot with this head, with the parts that are always loaded. If `cached` goes on from the same
/// snapshot, it is used instead. The result is `None` if the snapshot cannot be used.
async fn starting_state(
    store: &dyn Store,
    root: AgentId,
    head: &[u8],
    cached: Option<TreeState>,
) -> Result<Option<TreeState>> {
    let Some((mut state, pinned)) = TreeState::from_head(head) else { return Ok(None) };
    if let Some(cached) = cached
        && cached.snapshot_position() == state.position()
    {
        return Ok(Some(cached));
    }
    let Some(parts) = read_parts(store, root, &pinned).await? else { return Ok(None) };
    for part in parts {
        state.load(part);
    }
    let is_of_this_tree = state.lookup(root) == Some(Index::ROOT);
    Ok(is_of_this_tree.then_some(state))
}

/// Applies every record that was written after `state`, which must stand at the end of some commit.
async fn catch_up(store: &dyn Store, root: AgentId, state: &mut TreeState) -> Result<Usability> {
    let written = last_position(store, root).await?;
    if state.position() > written {
        return Ok(Usability::Unusable);
    }
    if state.position() == written {
        return Ok(Usability::Usable);
    }

    let mut history = HistoryReader::after(store, root, state.position());
    while let Some(records) = history.next().await? {
        for record in records {
            let wants = |state: &TreeState| state.wanted_to_apply(&record);
            if !wants(state).is_empty() && load_parts(store, root, state, wants).await? == Usability::Unusable {
                return Ok(Usability::Unusable);
            }
            state.apply(&record)?;
        }
    }
    check_complete(root, state, written)?;
    Ok(Usability::Usable)
}

/// Loads the parts that `wants` names, again and again until it names none.
async fn load_parts(
    store: &dyn Store,
    root: AgentId,
    state: &mut TreeState,
    wants: impl Fn(&TreeState) -> Vec<Wanted>,
) -> Result<Usability> {
    loop {
        let wanted = wants(state);
        if wanted.is_empty() {
            return Ok(Usability::Usable);
        }
        let Some(parts) = read_parts(store, root, &wanted).await? else { return Ok(Usability::Unusable) };
        for part in parts {
            state.load(part);
        }
    }
}

/// The result is `None` if any of the parts is missing, is damaged, or belongs to another snapshot.
async fn read_parts(store: &dyn Store, root: AgentId, wanted: &[Wanted]) -> Result<Option<Vec<Loaded>>> {
    let mut loaded = Vec::with_capacity(wanted.len());
    for chunk in wanted.chunks(PARTS_IN_A_READ) {
        let numbers = chunk.iter().map(|wanted| wanted.part.number()).collect();
        let bodies = read_bodies(store, root, numbers).await?;
        for wanted in chunk {
            let Some(body) = bodies.get(&wanted.part.number()) else { return Ok(None) };
            let Some(part) = wanted.decode(body) else { return Ok(None) };
            loaded.push(part);
        }
    }
    Ok(Some(loaded))
}

async fn read_head(store: &dyn Store, root: AgentId) -> Result<Option<Vec<u8>>> {
    let bodies = read_bodies(store, root, vec![Part::Head.number()]).await?;
    Ok(bodies.into_values().next())
}

/// The bytes of these parts, by number. Parts that the store itself finds damaged count as missing.
async fn read_bodies(store: &dyn Store, root: AgentId, numbers: Vec<u64>) -> Result<HashMap<u64, Vec<u8>>> {
    match store.snapshot(root, numbers).await {
        Ok(parts) => Ok(parts.into_iter().collect()),
        Err(error) if error.kind() == StoreErrorKind::Corrupt => Ok(HashMap::default()),
        Err(error) => Err(error.into()),
    }
}
