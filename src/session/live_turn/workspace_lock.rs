//! A run's lock on the workspace that it works in.

use parking_lot::Mutex;

use crate::worktree::Lock;

/// While this holds a lock, nobody saves or removes the workspace.
#[derive(Default)]
pub(crate) struct WorkspaceLock(Mutex<Option<Lock>>);

impl WorkspaceLock {
    pub fn set(&self, lock: Lock) {
        *self.0.lock() = Some(lock);
    }

    pub fn let_go(&self) {
        *self.0.lock() = None;
    }
}
