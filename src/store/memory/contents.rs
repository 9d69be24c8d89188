//! All that a memory store holds, and the rules for its workers and its mail.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use tokio::{sync::watch, time::Instant};

use super::tree::StoredTree;
use crate::{
    AgentId, Timestamp, WorkerId,
    store::{Lease, Letter, Mail, Poll, StoredGate, data::id_matches},
};

#[derive(Default)]
pub(super) struct StoreContents {
    /// The live workers, each with the time at which it last renewed.
    pub workers: BTreeMap<WorkerId, Instant>,
    pub roots_by_name: HashMap<String, AgentId>,
    pub trees: BTreeMap<AgentId, StoredTree>,
    pub gates: HashMap<String, StoredGate>,
    mail: BTreeMap<u64, StoredMessage>,
    last_message_id: u64,
    /// Each listener has its own doorbell. A shared one would wake them in a random order, and then a seeded test could
    /// not be replayed.
    doorbells: Vec<watch::Sender<()>>,
}

struct StoredMessage {
    route: MailRoute,
    letter: Letter,
}

#[derive(Clone, Copy)]
pub(super) enum MailRoute {
    /// A call from this worker to the tree's owner.
    CallFrom(WorkerId),
    /// A message from the tree's owner to this worker.
    To(WorkerId),
}

impl StoreContents {
    /// The tree, if this lease is its current one.
    pub fn tree_held_by(&mut self, lease: Lease) -> Option<&mut StoredTree> {
        self.trees.get_mut(&lease.root).filter(|tree| tree.is_held_by(lease))
    }

    /// Removes a tree, if it has no owner and is still at `position`. Says whether it did.
    pub fn remove_tree(&mut self, root: AgentId, position: u64) -> bool {
        let Some(tree) = self.trees.get(&root) else { return false };
        if tree.entry.owner.is_some() || tree.entry.position != position {
            return false;
        }
        self.roots_by_name.remove(&tree.entry.name);
        self.trees.remove(&root);
        self.mail.retain(|_, message| message.letter.root != root);
        true
    }

    /// The agents whose ids start or end with `digits`, each after its root.
    pub fn search(&self, digits: &str, limit: usize) -> Vec<(AgentId, AgentId)> {
        if let Ok(id) = digits.parse::<AgentId>() {
            let trees = self.trees.iter().filter(|(_, tree)| tree.has_agent(id));
            return trees.map(|(&root, _)| (root, id)).take(limit).collect();
        }
        let agents = self.trees.iter().flat_map(|(&root, tree)| tree.agent_ids().map(move |agent| (root, agent)));
        agents.filter(|&(_, agent)| id_matches(agent, digits)).take(limit).collect()
    }

    /// Ends a worker, drops the mail from it and to it, and frees its trees.
    pub fn remove_worker(&mut self, worker: WorkerId) {
        self.workers.remove(&worker);
        self.mail.retain(|_, message| match message.route {
            MailRoute::CallFrom(other) | MailRoute::To(other) => other != worker,
        });
        for tree in self.trees.values_mut() {
            if tree.entry.owner == Some(worker) {
                tree.entry.owner = None;
            }
        }
    }

    pub fn remove_expired_workers(&mut self, lease: Duration) {
        let expired = self.workers.iter().filter(|(_, renewed)| renewed.elapsed() >= lease);
        let expired: Vec<WorkerId> = expired.map(|(&worker, _)| worker).collect();
        for worker in expired {
            self.remove_worker(worker);
        }
    }

    pub fn new_doorbell(&mut self) -> watch::Receiver<()> {
        self.doorbells.retain(|doorbell| !doorbell.is_closed());
        let (doorbell, listener) = watch::channel(());
        self.doorbells.push(doorbell);
        listener
    }

    pub fn ring_doorbells(&self) {
        for doorbell in &self.doorbells {
            doorbell.send_replace(());
        }
    }

    pub fn send(&mut self, route: MailRoute, root: AgentId, body: Vec<u8>) {
        self.last_message_id += 1;
        let letter = Letter::new(self.last_message_id, root, body);
        self.mail.insert(letter.id, StoredMessage { route, letter });
        self.ring_doorbells();
    }

    pub fn delete_messages(&mut self, ids: &[u64]) {
        for id in ids {
            self.mail.remove(id);
        }
    }

    /// The messages to the worker that polls, and the calls on its trees.
    pub fn mail_for(&self, poll: &Poll) -> Mail {
        let mut mail = Mail::default();
        for StoredMessage { route, letter } in self.mail.values() {
            match *route {
                MailRoute::To(worker) => {
                    if worker == poll.worker {
                        mail.letters.push(letter.clone());
                    }
                }
                MailRoute::CallFrom(_) => {
                    let owner = self.trees.get(&letter.root).and_then(|tree| tree.entry.owner);
                    if owner == Some(poll.worker) && !poll.in_hand.contains(&letter.id) {
                        mail.calls.push(letter.clone());
                    }
                }
            }
        }
        mail
    }

    /// Adds to `mail` the trees that need the worker that polls.
    pub fn add_trees_in_need(&self, poll: &Poll, now: Timestamp, mail: &mut Mail) {
        for (&root, tree) in &self.trees {
            let has_work_for_us = tree.has_work_for(poll.runners.as_deref());
            let owner = tree.entry.owner;
            if owner.is_some_and(|owner| owner != poll.worker) {
                if has_work_for_us {
                    mail.trees_with_work_for_us.push(root);
                }
                continue;
            }
            let is_due = tree.demand.wake_at.is_some_and(|wake_at| wake_at <= now);
            if has_work_for_us || is_due || (owner.is_none() && self.has_call_for(root)) {
                mail.trees_without_owner.push(root);
            }
        }
    }

    fn has_call_for(&self, root: AgentId) -> bool {
        self.mail.values().any(|message| message.letter.root == root && matches!(message.route, MailRoute::CallFrom(_)))
    }
}
