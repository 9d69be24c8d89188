//! The tasks that serve all the trees of a Runtime. Each runs from the Runtime's start until it stops.

mod adoption;
mod committer;
mod gatekeeper;
mod lease;
mod local_gate;
mod poller;
mod poster;
mod remote_work;
mod sharing;

use std::{sync::Arc, time::Duration};

use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};

pub(super) use self::adoption::recover_all;
use self::remote_work::RemoteWork;
use super::shared::{Commit, Context, Post};
use crate::{gate::GateMessage, ownership::Role};

/// The receiving ends of the channels on which trees and turns reach these tasks.
pub(super) struct Inboxes {
    pub commits: UnboundedReceiver<Commit>,
    pub posts: UnboundedReceiver<Post>,
    pub gates: UnboundedReceiver<GateMessage>,
}

/// Starts the tasks. If the store has leases, the worker's first term counts from `joined_at`.
pub(super) fn start(context: &Arc<Context>, inboxes: Inboxes, lease_term: Option<Duration>, joined_at: Instant) {
    let remote_work = Arc::new(RemoteWork::new(context.clone()));
    context.spawn_until_stopped(committer::run(context.common.store.clone(), inboxes.commits));
    context.spawn_until_stopped(poster::run(context.clone(), inboxes.posts));
    context.spawn_until_stopped(gatekeeper::run(context.clone(), inboxes.gates));
    context.spawn_until_stopped(poller::run(context.clone(), remote_work.clone()));
    if let Some(term) = lease_term {
        context.spawn_until_stopped(lease::keep(context.clone(), term, joined_at));
        context.spawn_until_stopped(remote_work.run());
    } else if context.role == Role::SharingHost {
        context.spawn_until_stopped(sharing::watch_own_roots(context.clone()));
    }
}
