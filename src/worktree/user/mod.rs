//! The user's side of a workspace: their repository, the agent's branch in it, and their checkouts of that branch.

mod branch;
mod checkouts;
mod large_files;
mod repository;

pub(super) use self::{branch::Branch, repository::NO_REPOSITORY};
