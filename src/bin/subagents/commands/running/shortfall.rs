//! Why an outcome is not complete, which decides the advice under it.

use subagents::{Child, Outcome, StopReason};

pub fn was_stopped_by_budget(outcome: &Outcome) -> bool {
    let ran_out = |child: &Child| child.ending().is_some_and(|end| end.stop_reason() == StopReason::BudgetExhausted);
    outcome.failed().iter().any(ran_out)
}

/// Whether a child has ended without completing, so that only a retry carries it on.
pub fn needs_retry(outcome: &Outcome) -> bool {
    outcome.completed().len() + outcome.incomplete().len() < outcome.children().len()
}
