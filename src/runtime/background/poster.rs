//! Puts this process's calls on other processes' trees into the store's mail, in order and in groups.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{
    ownership::Input,
    runtime::shared::{ALL_WAITING, Context, Post},
};

pub(super) async fn run(context: Arc<Context>, mut queue: mpsc::UnboundedReceiver<Post>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, ALL_WAITING).await > 0 {
        // Calls from before a lost lease are dropped. Their trees have already failed them.
        let worker = context.worker();
        group.retain(|post| post.from == worker);
        if group.is_empty() {
            continue;
        }

        let calls = group.iter_mut().map(|post| (post.tree.root(), std::mem::take(&mut post.body))).collect();
        let posted = match context.check_lease(worker) {
            Ok(()) => context.store().post(worker, calls).await.map_err(Into::into),
            Err(lease_lost) => Err(lease_lost),
        };
        for post in group.drain(..) {
            if let Err(error) = &posted {
                post.tree.input(Input::PostFailed { token: post.token, error: error.clone() });
            }
        }
    }
}
