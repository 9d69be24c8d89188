//! Puts our calls on other processes' trees into the store's mail, in order and in groups.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::context::{Context, Post};
use crate::ownership::Input;

pub(super) async fn run(context: Arc<Context>, mut queue: mpsc::UnboundedReceiver<Post>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, usize::MAX).await > 0 {
        // The calls of a worker that we no longer are have been failed by their trees.
        let worker = context.worker();
        group.retain(|post| post.from == worker);
        if group.is_empty() {
            continue;
        }

        let calls = group.iter_mut().map(|post| (post.tree.root(), std::mem::take(&mut post.body))).collect();
        let posted = match context.check_lease(worker) {
            Ok(()) => context.store().post(worker, calls).await.map_err(Into::into),
            lost => lost,
        };
        for post in group.drain(..) {
            if let Err(error) = &posted {
                post.tree.input(Input::PostFailed { token: post.token, error: error.clone() });
            }
        }
    }
}
