//! How a turn ends: by a stop from outside, by its runner's return, or by `finish`.

use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::definition::Turn;
use crate::{Result, Status, json, lifecycle::Verb, session::turn_error::TurnError};

/// # How the turn ends
///
/// These methods tell a runner when it must stop, keep its work if it is stopped, and prepare its own ending.
impl Turn {
    /// A token that fires when the turn is to stop: on a cancel, a deadline, [`finish`](Self::finish) or a shutdown.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.live.cancellation
    }

    /// Completes when the [token](Self::cancellation) fires. The runner then has a grace period to return. Cancel safe.
    pub async fn cancelled(&self) {
        self.live.cancellation.cancelled().await;
    }

    /// Stops the clock of the default deadline until the guard is dropped. Use this for a wait that is not the agent's
    /// doing.
    #[must_use]
    pub fn pause_deadline(&self) -> impl Drop + Send + '_ {
        self.live.clock.pause_if_longer(Duration::ZERO)
    }

    /// If the turn is cancelled or times out, `output` is called once the runner has gone, whether it returned or was
    /// dropped. The text is kept as the turn's output, marked as cut short. A later call replaces `output`.
    pub fn keep_output_if_stopped(&self, output: impl FnOnce() -> String + Send + 'static) {
        *self.live.output_so_far.lock() = Some(Box::new(output));
    }

    /// If the turn times out, `stderr` is called once the runner has gone. The end of the text is masked, and added to the
    /// turn's error. A later call replaces `stderr`.
    pub fn keep_stderr_if_timed_out(&self, stderr: impl FnOnce() -> String + Send + 'static) {
        *self.live.stderr_so_far.lock() = Some(Box::new(stderr));
    }

    /// Checks an output against the spec's [result schema](crate::AgentSpec::result_schema), if the spec has one. A turn
    /// whose output does not fit fails, so a runner that can mend its output calls this before it returns.
    ///
    /// # Errors
    /// The error that the turn would fail with.
    pub fn check_result(&self, output: &str) -> Result<(), TurnError> {
        let Some(schema) = self.spec.get_result_schema() else { return Ok(()) };
        json::check_output(schema, output).map_err(|why| TurnError::new(why).partial_output(output))
    }

    /// Whether returning now would suspend the turn, so that the runner is run again later. That is so while a child is at
    /// work, while a child's message or ending is unread, or while an ask that it has left open awaits its answer.
    pub async fn will_wake(&self) -> Result<bool> {
        let status = self.session.act(Verb::StatusOnReturn).await?.status()?;
        Ok(status == Status::Queued)
    }

    /// Delivers `result` to the parent and closes this agent for good. What the runner returns afterwards is ignored.
    /// This is not cancel safe if the agent has a [check](crate::AgentSpec::check).
    ///
    /// # Errors
    /// - [`Error::NotAllowed`](crate::Error::NotAllowed) for a root, while a child is at work, if the agent's
    ///   [workspace](Self::workspace) cannot be saved, if its work fails its
    ///   [check](crate::AgentSpec::check), or while input from the parent is unread.
    ///   [`take_messages`](Self::take_messages) reads that input.
    /// - [`Error::SchemaMismatch`](crate::Error::SchemaMismatch) if the result does not fit the spec's schema.
    /// - [`Error::Invalid`](crate::Error::Invalid) if the result is too deep.
    /// - [`Error::OverLimit`](crate::Error::OverLimit) if the result is too long.
    pub async fn finish(&self, result: Value) -> Result<()> {
        self.try_to_finish(result).await?;
        Ok(())
    }

    /// Gives the agent's status afterwards, which is `failed` if the last attempt at its check has failed.
    pub(crate) async fn try_to_finish(&self, result: Value) -> Result<Status> {
        json::check_depth("the result", &result)?;
        Box::pin(self.prepare_to_finish()).await?;
        self.session.act(Verb::Finish(result)).await?.status()
    }
}
