//! Which Manager each parent has, and starting and stopping them.

use std::sync::Arc;

use foldhash::HashMap;
use ractor::{ActorRef, ActorRuntime};

use super::manager::{Manager, ManagerMessage};
use crate::{
    AgentId,
    runtime::shared::Context,
    session::{LiveTurn, TreeHandle},
};

pub(super) type ManagerId = u64;

/// The Managers of one tree in this process.
pub(super) struct ManagerTable {
    context: Arc<Context>,
    /// The Manager that takes each parent's next turn. A root's own turn has no parent.
    by_parent: HashMap<Option<AgentId>, ManagerId>,
    /// Every Manager that still has a turn, even a dead one.
    entries: HashMap<ManagerId, ManagerEntry>,
}

struct ManagerEntry {
    /// This is `None` if the Manager has died, or could not be spawned.
    actor: Option<ActorRef<ManagerMessage>>,
    turns: usize,
}

impl ManagerTable {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, by_parent: HashMap::default(), entries: HashMap::default() }
    }

    /// Whether a new Manager could be started.
    pub fn can_spawn(&self) -> bool {
        self.context.is_supervising()
    }

    /// If the Manager is dead, the message is dropped. Its `ManagerGone` is then on the way, and deals with its turns.
    pub fn send(&self, id: ManagerId, message: ManagerMessage) {
        if let Some(actor) = self.living_actor(id) {
            let _ = actor.send_message(message);
        }
    }

    /// Has the parent's Manager start the turn, and gives that Manager's id. One is spawned if the parent has none.
    pub fn add_turn(&mut self, turn: &Arc<LiveTurn>, tree: &TreeHandle) -> ManagerId {
        let parent = turn.request.parent;
        let id = match self.by_parent.get(&parent) {
            Some(&id) if self.living_actor(id).is_some() => id,
            _ => self.spawn(parent, tree),
        };
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.turns += 1;
        }
        self.send(id, ManagerMessage::Start(turn.clone()));
        id
    }

    /// Counts one turn less for the Manager, and stops it if it has none left.
    pub fn remove_turn(&mut self, id: ManagerId, parent: Option<AgentId>) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.turns -= 1;
        if entry.turns > 0 {
            return;
        }
        if let Some(ManagerEntry { actor: Some(actor), .. }) = self.entries.remove(&id) {
            actor.stop(None);
        }
        if self.by_parent.get(&parent) == Some(&id) {
            self.by_parent.remove(&parent);
        }
    }

    pub fn has_turns(&self, id: ManagerId) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn mark_dead(&mut self, id: ManagerId) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.actor = None;
        }
    }

    fn living_actor(&self, id: ManagerId) -> Option<&ActorRef<ManagerMessage>> {
        self.entries.get(&id)?.actor.as_ref()
    }

    fn spawn(&mut self, parent: Option<AgentId>, tree: &TreeHandle) -> ManagerId {
        let id = self.context.common.next_number();
        let manager = Manager { id, tree: tree.clone(), context: self.context.clone() };
        let actor = self.spawn_actor(manager);
        self.entries.insert(id, ManagerEntry { actor, turns: 0 });
        self.by_parent.insert(parent, id);
        id
    }

    /// A Manager that cannot be spawned is dropped, which tells its tree that it is gone.
    fn spawn_actor(&self, manager: Manager) -> Option<ActorRef<ManagerMessage>> {
        let supervisor = self.context.actor.get()?.clone();
        let (actor, _) = ActorRuntime::spawn_linked_instant(None, manager, (), supervisor).ok()?;
        Some(actor)
    }
}
