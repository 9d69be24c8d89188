//! What a turn uses, and what is left of its tree's budget.

use super::definition::Turn;
use crate::{
    Result, Usage,
    lifecycle::{Reply, Verb},
};

const NANODOLLARS_PER_DOLLAR: f64 = 1e9;

/// # Budget
///
/// These methods count what the turn uses against the budget that its whole tree shares.
impl Turn {
    /// Succeeds unless the tree has spent its budget. Call this before each model call.
    ///
    /// # Errors
    /// [`Error::BudgetExhausted`](crate::Error::BudgetExhausted), which `?` turns into an ending with that stop reason.
    pub async fn check_budget(&self) -> Result<()> {
        self.perform(Verb::CheckBudget).await
    }

    /// What is left of the tree's budget in US dollars, or `None` if the tree has no budget in dollars. Give the amount to
    /// a program that calls models by itself.
    ///
    /// # Errors
    /// As for [`check_budget`](Self::check_budget).
    pub async fn dollars_left(&self) -> Result<Option<f64>> {
        match self.session.act(Verb::CheckBudget).await? {
            Reply::NanodollarsLeft(left) => Ok(left.map(|nanodollars| nanodollars as f64 / NANODOLLARS_PER_DOLLAR)),
            _ => Err(Reply::mismatch()),
        }
    }

    /// Adds `usage` to what this turn, and so its tree, has used.
    pub async fn record_usage(&self, usage: Usage) -> Result<()> {
        self.perform(Verb::Use(usage)).await
    }
}
