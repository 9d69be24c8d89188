//! The task that owns one [`Tree`]: starting it when it is needed, its loop, and its end.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{context::Context, tree::Tree};
use crate::{
    AgentId,
    session::{Envelope, TreeHandle, WeakTreeHandle},
};

/// The store's clock can jump, so a long sleep is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// How many messages are taken between two looks at the timers.
const BURST: usize = 256;

/// The one handle on this tree in this Runtime.
pub(super) fn handle_of(context: &Arc<Context>, root: AgentId) -> TreeHandle {
    let mut trees = context.trees.lock();
    if let Some(living) = trees.get(&root).and_then(WeakTreeHandle::upgrade) {
        return living;
    }
    let (handle, inbox) = TreeHandle::new(root, context.common.clone());
    trees.insert(root, handle.downgrade());
    drop(trees);
    context.background(run(Task { context: context.clone(), root }, inbox));
    handle
}

async fn run(task: Task, mut inbox: mpsc::UnboundedReceiver<Envelope>) {
    let mut tree = Tree::new(task.context.clone());
    // Held while the tree has anything to do. Without it, the inbox closes when the last other handle goes.
    let mut me: Option<TreeHandle> = None;
    let mut burst = Vec::new();
    let mut alarm = Box::pin(sleep(Duration::ZERO));
    let mut alarm_is_for = None;
    loop {
        tokio::select! {
            biased;
            received = inbox.recv_many(&mut burst, BURST) => if received == 0 { return },
            () = &mut alarm, if alarm_is_for.is_some() => alarm_is_for = None,
        }
        for Envelope { tree: handle, message } in burst.drain(..) {
            let me = me.get_or_insert(handle);
            tree.receive(message, me);
            if tree.is_behind() {
                tokio::task::yield_now().await;
                tree.catch_up(me);
            }
        }
        if let Some(me) = &me {
            tree.advance(me);
        }
        if tree.is_finished() {
            me = None;
            continue;
        }

        // An alarm that comes too early does no harm, so it is only ever moved forward.
        if let Some(next) = tree.next_wake().filter(|&next| alarm_is_for.is_none_or(|set| next < set)) {
            let pause = next.since(task.context.store().now()).min(LONGEST_SLEEP);
            alarm.as_mut().reset(Instant::now() + pause);
            alarm_is_for = Some(next);
        }
    }
}

struct Task {
    context: Arc<Context>,
    root: AgentId,
}

impl Drop for Task {
    fn drop(&mut self) {
        // The store would go on naming this worker as the tree's owner. A crash is what the others know how to mend.
        if std::thread::panicking() {
            self.context.halt();
        }
        let mut trees = self.context.trees.lock();
        if trees.get(&self.root).is_some_and(|handle| handle.upgrade().is_none()) {
            trees.remove(&self.root);
        }
    }
}
