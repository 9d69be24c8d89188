//! What a runner says while it works, and the result that it finishes with.

use serde_json::Value;

use super::{decider::Decider, end::End};
use crate::{
    Error, Message, Result, Status, StopReason, Text, json,
    lifecycle::{events::Event, state::Index},
};

impl Decider<'_> {
    pub(super) fn say(&mut self, agent: Index, text: Text) -> Result<()> {
        if let Some(parent) = self.listening_parent(agent) {
            self.check_deliverable(parent, &text)?;
        }
        self.check_text(agent, &text)?;
        self.emit(agent, Event::Said { text: text.clone(), scope: self.scope.clone() })?;
        self.forward_to_parent(agent, &text)
    }

    pub(super) fn report_progress(&mut self, agent: Index, text: Text) -> Result<()> {
        self.check_text(agent, &text)?;
        self.emit(agent, Event::Progressed { text, scope: self.scope.clone() })
    }

    /// The parent, if the parent gets what this agent says.
    pub(super) fn listening_parent(&self, agent: Index) -> Option<Index> {
        if self.state.profile(agent).forwards_replies() { self.state[agent].parent } else { None }
    }

    pub(super) fn forward_to_parent(&mut self, agent: Index, text: &Text) -> Result<()> {
        if let Some(parent) = self.listening_parent(agent)
            && !text.is_empty()
        {
            let from = Some(self.state[agent].id);
            self.emit(parent, Event::Received { text: text.clone(), from, key: None, trace: None })?;
        }
        Ok(())
    }

    /// Completes the turn with this result, and closes the agent.
    pub(super) fn finish(&mut self, index: Index, result: Value) -> Result<Status> {
        let agent = &self.state[index];
        if agent.parent.is_none() {
            return Err(Error::not_allowed("a root has no parent to finish for; just end the turn"));
        }
        if agent.working_child_count() > 0 {
            return Err(Error::not_allowed(format!(
                "cannot finish while {} of your children are queued or running; wait for them or close them first",
                agent.working_child_count()
            )));
        }
        if agent.messages.iter().any(Message::is_from_above) {
            return Err(Error::not_allowed("cannot finish with input from your parent unread; read it first"));
        }
        json::check_depth("the result", &result)?;
        if let Some(schema) = self.state.spec(index).and_then(|spec| spec.result_schema.as_ref()) {
            json::check_schema(schema, &result)?;
        }
        let result = json::canonical(result);
        self.check_text(index, &result)?;
        if let Some(why) = self.why_check_failed(index) {
            return self.refuse_or_fail_finish(index, why, result.into());
        }
        self.end(index, End::new(Status::Completed, StopReason::Finished).output(result.into()))?;
        self.close(index)
    }
}
