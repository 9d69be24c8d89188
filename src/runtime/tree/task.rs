//! The task that owns one [`TreeDriver`]: starting it when it is needed, its loop, and its end.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::driver::TreeDriver;
use crate::{
    AgentId,
    runtime::shared::Context,
    session::{Envelope, TreeHandle, WeakTreeHandle},
};

/// The store's clock can jump, so a long sleep is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// A store in this process has tokio's clock, so its sleeps are cut only to fit tokio's timers.
const LONGEST_SLEEP_IN_PROCESS: Duration = Duration::from_secs(365 * 86_400);
/// How many messages are taken between two looks at the timers.
const MESSAGES_AT_ONCE: usize = 256;

/// Gives the handle of this tree's one task in this Runtime, and starts that task if there is none.
pub(crate) fn handle_of(context: &Arc<Context>, root: AgentId) -> TreeHandle {
    let mut trees = context.trees.lock();
    if let Some(living) = trees.get(&root).and_then(WeakTreeHandle::upgrade) {
        return living;
    }
    let (handle, inbox) = TreeHandle::new(root, context.common.clone());
    trees.insert(root, handle.downgrade());
    drop(trees);
    context.spawn_until_stopped(run(TaskGuard { context: context.clone(), root }, inbox));
    handle
}

async fn run(guard: TaskGuard, mut inbox: mpsc::UnboundedReceiver<Envelope>) {
    let mut driver = TreeDriver::new(guard.context.clone());
    // The task holds a handle on itself while the tree has anything to do. Without that handle, the inbox closes when
    // the last other one is dropped.
    let mut own_handle: Option<TreeHandle> = None;
    let mut envelopes = Vec::new();
    let mut alarm = Box::pin(sleep(Duration::ZERO));
    let mut alarm_time = None;
    let longest_sleep = if guard.context.store().is_in_process() { LONGEST_SLEEP_IN_PROCESS } else { LONGEST_SLEEP };
    loop {
        tokio::select! {
            biased;
            received = inbox.recv_many(&mut envelopes, MESSAGES_AT_ONCE) => if received == 0 { return },
            () = &mut alarm, if alarm_time.is_some() => alarm_time = None,
        }
        for Envelope { tree, message } in envelopes.drain(..) {
            let handle = own_handle.get_or_insert(tree);
            driver.receive(message, handle);
            if driver.has_deferred_actions() {
                tokio::task::yield_now().await;
                driver.carry_out_deferred(handle);
            }
        }
        if let Some(handle) = &own_handle {
            driver.advance(handle);
        }
        if driver.is_finished() {
            own_handle = None;
            continue;
        }

        // An alarm that rings too early does no harm, so it is only ever moved to an earlier time.
        if let Some(next_wake) = driver.next_wake()
            && alarm_time.is_none_or(|time| next_wake < time)
        {
            let pause = next_wake.since(guard.context.store().now()).min(longest_sleep);
            alarm.as_mut().reset(Instant::now() + pause);
            alarm_time = Some(next_wake);
        }
    }
}

/// Cleans up when a tree's task ends, in whatever way.
struct TaskGuard {
    context: Arc<Context>,
    root: AgentId,
}

impl Drop for TaskGuard {
    fn drop(&mut self) {
        // After a panic, the store would go on naming this worker as the tree's owner. So the Runtime halts as in a
        // crash, from which other processes know how to recover.
        if std::thread::panicking() {
            self.context.halt();
        }
        let mut trees = self.context.trees.lock();
        if trees.get(&self.root).is_some_and(|handle| handle.upgrade().is_none()) {
            trees.remove(&self.root);
        }
    }
}
