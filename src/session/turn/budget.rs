//! What a turn uses, and what is left of its tree's budget.

use super::definition::Turn;
use crate::{
    Result, Text, Usage,
    lifecycle::{Reply, Report, Verb, saved_name},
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
        // The call that this check is for has been paid for by an earlier run.
        if self.live.is_catching_up() {
            return Ok(());
        }
        self.commit_usage_of_step().await?;
        self.perform(Verb::CheckBudget).await
    }

    /// What is left of the tree's budget in US dollars, or `None` if the tree has no budget in dollars. Give the amount to
    /// a program that calls models by itself.
    ///
    /// # Errors
    /// As for [`check_budget`](Self::check_budget).
    pub async fn dollars_left(&self) -> Result<Option<f64>> {
        self.commit_usage_of_step().await?;
        match self.session.act(Verb::CheckBudget).await? {
            Reply::NanodollarsLeft(left) => Ok(left.map(|nanodollars| nanodollars as f64 / NANODOLLARS_PER_DOLLAR)),
            _ => Err(Reply::mismatch()),
        }
    }

    /// Adds `usage` to what this turn, and so its tree, has used.
    ///
    /// Inside a [step](Self::step), the usage is committed with the step's value or failure, or at the step's next check of
    /// the budget. A [round](Self::repeat) inside the step commits its part when it is saved. Outside a step, a lead that is
    /// run again does not add what its earlier runs have added.
    pub async fn record_usage(&self, usage: Usage) -> Result<()> {
        if let Some(scope) = self.scope()
            && let Some(step) = &scope.step
        {
            *step.used.lock() += usage;
            self.live.calls.add_usage(&step.stored_name, &scope.prefix, usage);
            self.live.calls.note_payment();
            return Ok(());
        }
        if self.has_reported(Report::Used(usage)) {
            return Ok(());
        }
        self.live.calls.note_payment();
        self.report(Verb::Use(usage)).await
    }

    fn current_step(&self) -> Option<Text> {
        Some(self.scope()?.step.as_ref()?.stored_name.clone())
    }

    /// A step that makes many calls must not hide the earlier ones from the budget.
    async fn commit_usage_of_step(&self) -> Result<()> {
        let Some(step) = self.current_step() else { return Ok(()) };
        let usage = self.live.calls.take_usage(&step);
        if usage == Usage::default() {
            return Ok(());
        }
        let committed = self.perform(Verb::InScope(saved_name::usage_scope(&step), Box::new(Verb::Use(usage)))).await;
        if committed.is_err() {
            self.live.calls.put_usage_back(&step, usage);
        }
        committed
    }
}
