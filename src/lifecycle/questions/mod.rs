//! What can be asked of a tree's state. Nothing here changes it, and the rest of the crate has no other way to its fields.

mod agents;
mod asks;
mod inbox;
mod order;
mod past;
mod scheduling;
mod seen_endings;
mod showing;
mod totals;
mod workspaces;

pub(crate) use self::seen_endings::SeenEndings;
pub(super) use self::{agents::SUGGESTED_CHILDREN, order::Predecessors};
