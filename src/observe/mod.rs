//! Looking at trees from the store alone. Nothing here writes, or wakes an agent.

pub(crate) mod diagnose;
mod diagnostics;
mod feeds;
mod naming;
mod observer;
mod overview;
mod report;
mod rows;
mod status;
mod timeline;
mod tree_page;
mod workspaces;

pub use self::{
    diagnostics::{Diagnostics, Finding, FindingKind, QueueInfo, SlotInfo, TurnInfo, TurnState},
    observer::Observer,
    overview::Overview,
    report::{Report, Totals},
    status::{AgentStatus, TreeStatus},
    timeline::{Phase, Stretch, Timeline},
    tree_page::TreePage,
};
pub use crate::worktree::FileChange;
