//! Offering this worker's spare capacity to the trees of other workers.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::{capacity::Share, context::Context, tree_task::handle_of};
use crate::{
    AgentId, Result,
    lifecycle::{Command, Reply},
    ownership::Input,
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

    /// What the last poll found. Those that were known keep their place.
    pub fn set_hiring(&self, roots: Vec<AgentId>) {
        self.trees_with_work_for_us.lock().retain(|root| roots.contains(root));
        roots.into_iter().for_each(|root| self.suggest(root));
        self.context.capacity.spare.notify_one();
    }

    /// The tree may well have a turn for us.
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
            while self.context.starts_turns() && self.offer_one_share().is_some() {}
        }
    }

    fn offer_one_share(self: &Arc<Self>) -> Option<()> {
        let (root, trees) = {
            let trees_with_work_for_us = self.trees_with_work_for_us.lock();
            (*trees_with_work_for_us.front()?, trees_with_work_for_us.len())
        };
        let share = self.context.capacity.take_spare(trees)?;
        let mut trees_with_work_for_us = self.trees_with_work_for_us.lock();
        if let Some(first) = trees_with_work_for_us.pop_front() {
            trees_with_work_for_us.push_back(first);
        }
        drop(trees_with_work_for_us);

        let work = self.clone();
        let busy = self.context.busy();
        self.context.background(async move {
            work.ask_for_turns(root, share).await;
            drop(busy);
        });
        Some(())
    }

    async fn ask_for_turns(&self, root: AgentId, share: Share) {
        if offer(&self.context, root, share.slots()).await != Ok(Reply::Started(share.slots())) {
            self.trees_with_work_for_us.lock().retain(|&other| other != root);
        }
    }
}

/// The turns arrive in letters of their own, ahead of the answer. Until then the caller keeps their room.
pub(super) async fn offer(context: &Arc<Context>, root: AgentId, count: usize) -> Result<Reply> {
    let tree = handle_of(context, root);
    tree.input(Input::OwnedElsewhere);
    tree.call(Command::Offer { worker_info: context.runners.worker_info(context.worker()), count }).await
}
