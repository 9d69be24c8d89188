//! Statuses in a person's words.

use subagents::{QueueReason, Status};

/// It is said in place of `running` in a tree that has no process.
pub const INTERRUPTED: &str = "interrupted";

pub fn status(status: Status) -> String {
    status.to_string().replace('_', " ")
}

/// What a queued agent does.
pub fn reason(reason: QueueReason) -> &'static str {
    match reason {
        QueueReason::Slot => "waits for a slot",
        QueueReason::Children => "waits for its children",
        QueueReason::Ask => "waits for you",
        QueueReason::Retry => "waits to try again",
        QueueReason::Timer => "sleeps",
        QueueReason::Limit => "waits for a usage limit",
        QueueReason::Signal => "waits for a signal",
        QueueReason::Message => "waits for a message",
        QueueReason::Blocked => "is blocked",
        QueueReason::After => "waits for earlier tasks",
        _ => "waits",
    }
}
