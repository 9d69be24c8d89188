//! Offering this worker's spare capacity to the trees of other workers.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::{capacity::Share, context::Context, tree_task::handle_of};
use crate::{
    AgentId,
    lifecycle::command::{Command, Reply},
    ownership::Input,
};

pub(super) struct RemoteWork {
    context: Arc<Context>,
    /// The trees that are thought to have a turn for us, in the order in which they are served.
    wanting: Mutex<VecDeque<AgentId>>,
}

impl RemoteWork {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, wanting: Mutex::default() }
    }

    /// What the last poll found. Those that were known keep their place.
    pub fn set_wanting(&self, roots: Vec<AgentId>) {
        self.wanting.lock().retain(|root| roots.contains(root));
        roots.into_iter().for_each(|root| self.suggest(root));
        self.context.capacity.spare.notify_one();
    }

    /// The tree may well have a turn for us.
    pub fn suggest(&self, root: AgentId) {
        if !self.context.takes_work_of(root) {
            return;
        }
        let mut wanting = self.wanting.lock();
        if !wanting.contains(&root) {
            wanting.push_back(root);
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
            let wanting = self.wanting.lock();
            (*wanting.front()?, wanting.len())
        };
        let share = self.context.capacity.take_spare(trees)?;
        let mut wanting = self.wanting.lock();
        if let Some(first) = wanting.pop_front() {
            wanting.push_back(first);
        }
        drop(wanting);

        let (work, busy) = (self.clone(), self.context.busy());
        self.context.background(async move {
            work.ask_for_turns(root, share).await;
            drop(busy);
        });
        Some(())
    }

    /// The turns arrive in letters of their own, ahead of the answer. Until then `share` keeps their room.
    async fn ask_for_turns(&self, root: AgentId, share: Share) {
        let (tree, count) = (handle_of(&self.context, root), share.slots());
        tree.input(Input::OwnedElsewhere);
        let offer = Command::Offer { worker: self.context.worker(), runners: self.context.runners.names(), count };
        if tree.call(offer).await != Ok(Reply::Started(count)) {
            self.wanting.lock().retain(|&other| other != root);
        }
    }
}
