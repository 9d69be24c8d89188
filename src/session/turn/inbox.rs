//! The message that started a run, and the messages that arrive during it.

use super::definition::Turn;
use crate::{Ask, AskId, Message, Result, json, lifecycle::Verb, session::step_reads};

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
    /// A repeated attempt first gets again what the lost attempt had taken outside a [step](Self::step). Cancel safe.
    pub async fn take_messages(&self) -> Result<Vec<Message>> {
        let new = self.session.caller.wait(Verb::Take(None)).await?.messages()?;
        let messages = self.live.replay.before(new);
        step_reads::note_messages(&messages);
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

    /// Stores a question for a person, whose answer comes as a message. Return from the runner after this: the agent is
    /// suspended, and runs again with the answer as its input.
    ///
    /// [`approve`](Self::approve) and [`question`](Self::question) ask and read the answer in one line.
    ///
    /// # Errors
    /// [`Error::NotAllowed`](crate::Error::NotAllowed) unless this is the root or a spec
    /// [escalates](crate::AgentSpec::escalate), or [`Error::Invalid`](crate::Error::Invalid) for a bad schema.
    pub async fn ask(&self, ask: Ask) -> Result<AskId> {
        json::check_depth("the JSON Schema", ask.schema())?;
        self.session.act(Verb::Ask(ask)).await?.ask()
    }
}
