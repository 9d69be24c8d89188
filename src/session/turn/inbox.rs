//! The message that started a run, and the messages that arrive during it.

use super::definition::Turn;
use crate::{Message, Result, lifecycle::Verb, session::scope};

/// # Input and inbox
///
/// These methods give the message that started this run, and the messages that have arrived since.
impl Turn {
    /// The text of the message that started this run. For a runner that spawns, that is
    /// [not always its task](crate::Runner#runners-that-spawn).
    pub fn input(&self) -> &str {
        self.message.text()
    }

    /// The input that began this turn. It stays the same when a child's message or ending runs the turn again.
    pub fn task(&self) -> &str {
        let first_input = self.live.request.earlier_runs.as_ref().and_then(|earlier| earlier.task.as_deref());
        first_input.unwrap_or(self.input())
    }

    /// The message that started this run, whose text is the [`input`](Self::input). Its [`source`](Message::source) tells
    /// a task from the notice that woke a suspended parent.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Takes all that is in the inbox now, and does not wait for more. Whatever a turn leaves in the inbox starts its next
    /// run.
    ///
    /// What a [step](Self::step) takes is consumed with the step's value, and is unread again if the step fails. A
    /// repeated attempt first gets again what the lost attempt had taken outside a step. Cancel safe.
    pub async fn take_messages(&self) -> Result<Vec<Message>> {
        // What a dropped step or wait had taken is unread again once that is reported.
        self.live.report_dropped_calls(self.tree());
        let new = self.session.caller.wait(Verb::Take(None)).await?.messages()?;
        let messages = self.live.replay.before(new);
        scope::note_messages(&messages);
        Ok(messages)
    }

    /// Completes when the inbox has something, and takes nothing. The turn counts as working meanwhile, so a runner can
    /// `select!` on this beside its work and keep its deadline. Cancel safe.
    pub async fn message_arrived(&self) -> Result<()> {
        if !self.live.replay.has_messages() {
            self.session.caller.wait(Verb::AwaitArrival).await?;
        }
        Ok(())
    }

    /// Discards the messages that the agent's children have sent or forwarded to it, and leaves the rest of the inbox. Use
    /// this in a runner that reads no messages, since those messages would otherwise run it again.
    pub async fn dismiss_child_messages(&self) -> Result<()> {
        self.perform(Verb::DismissChildMessages).await
    }
}
