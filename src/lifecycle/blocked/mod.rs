//! Calls that are blocked on the tree. They are not journaled: their callers ask again after a reload.

mod waiter;
mod waiters;

pub(super) use self::waiter::{ChildrenGoal, Goal, Reader, Waiter, Which};
pub(crate) use self::waiters::Waiters;
