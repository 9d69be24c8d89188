//! Offering this worker's spare capacity to the trees of other workers.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::{
    AgentId, Result,
    lifecycle::{Command, Reply},
    ownership::Input,
    runtime::{
        shared::{Context, Share},
        tree::handle_of,
    },
};

pub(super) struct RemoteWork {
    context: Arc<Context>,
    /// The trees that are thought to have a turn for us, in the order in which they are served.
    trees_with_work_for_us: Mutex<VecDeque<AgentId>>,
}

impl RemoteWork {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, trees_with_work_for_us: Mutex::default() }
    }

    /// Takes the list that the last poll found. The trees that were already known keep their places.
    pub fn set_trees_with_work_for_us(&self, roots: Vec<AgentId>) {
        self.trees_with_work_for_us.lock().retain(|root| roots.contains(root));
        for root in roots {
            self.suggest(root);
        }
        self.context.capacity.spare.notify_one();
    }

    /// Notes a tree that may well have a turn for us.
    pub fn suggest(&self, root: AgentId) {
        if !self.context.takes_work_of(root) {
            return;
        }
        let mut trees_with_work_for_us = self.trees_with_work_for_us.lock();
        if !trees_with_work_for_us.contains(&root) {
            trees_with_work_for_us.push_back(root);
        }
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            self.context.capacity.spare.notified().await;
            while self.context.starts_turns()
                && let Some((root, share)) = self.take_share_for_next_tree()
            {
                let remote_work = self.clone();
                let busy = self.context.busy();
                self.context.spawn_until_stopped(async move {
                    remote_work.ask_for_turns(root, share).await;
                    drop(busy);
                });
            }
        }
    }

    /// Gives the first tree its part of the spare slots, if there are any, and moves that tree to the back.
    fn take_share_for_next_tree(&self) -> Option<(AgentId, Share)> {
        let trees = self.trees_with_work_for_us.lock();
        let root = *trees.front()?;
        let tree_count = trees.len();
        // The capacity has a lock of its own, and no two are held at once.
        drop(trees);
        let share = self.context.capacity.take_spare(tree_count)?;

        let mut trees = self.trees_with_work_for_us.lock();
        if let Some(first) = trees.pop_front() {
            trees.push_back(first);
        }
        Some((root, share))
    }

    /// A tree that does not fill every offered slot has no more turns for us.
    async fn ask_for_turns(&self, root: AgentId, share: Share) {
        let reply = offer(&self.context, root, share.slots()).await;
        if reply != Ok(Reply::Started(share.slots())) {
            self.trees_with_work_for_us.lock().retain(|&other| other != root);
        }
    }
}

/// Asks the tree's owner for up to `count` turns.
///
/// The turns arrive in letters of their own, ahead of the answer. Until then the caller must keep their slots.
pub(super) async fn offer(context: &Arc<Context>, root: AgentId, count: usize) -> Result<Reply> {
    let tree = handle_of(context, root);
    tree.input(Input::OwnedElsewhere);
    tree.call(Command::Offer { worker_info: context.runners.worker_info(context.worker()), count }).await
}
