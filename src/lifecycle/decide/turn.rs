//! What a runner says while it works, and what follows when it is gone.

use serde_json::Value;

use super::{Decider, end::End};
use crate::{
    Error, Limit, Message, QueueReason, Result, Status, StopReason, Text,
    id::RunId,
    json,
    lifecycle::{
        Event,
        agent::Index,
        command::{Exit, LateResults, Reply, RunClock},
        site::Location,
    },
    text::head,
};

/// An error goes into the parent's notice, which must stay small.
const MAX_ERROR_BYTES: usize = 8 << 10;

impl Decider<'_> {
    pub(super) fn exit(&mut self, run: RunId, exit: Exit, clock: Option<RunClock>) -> Result<()> {
        let Some(agent) = self.state.holder(run) else { return Ok(()) };
        self.waiters.announced.remove(&agent);
        if self.state[agent].status != Status::Running {
            return self.emit(agent, Event::Stopped { killed: exit == Exit::Killed });
        }
        if let Some(clock) = clock {
            if self.was_late(agent, clock) {
                let output = match exit {
                    Exit::Returned(output) | Exit::Failed { partial: Some(output), .. } => {
                        Some(self.cut_to_limit(agent, &output))
                    }
                    _ => None,
                };
                return self.end(agent, self.timed_out(agent).partial(output).runner_is_gone());
            }
            if self.may_run_again(agent, &exit) {
                self.correct_clock(agent, clock.worked_ms)?;
            }
        }
        match exit {
            Exit::Returned(output) => self.returned(agent, output),
            Exit::Failed { error, reason, transient, partial } => {
                self.failed(agent, &error, reason, transient, partial)
            }
            Exit::Parked(park) => self.park(agent, *park),
            Exit::Killed | Exit::Lost => self.lose(agent, true),
        }
    }

    pub(super) fn left(&mut self, late_results: LateResults) -> Result<()> {
        let LateResults { agent, start, output, mut stderr, workspace, put_away } = late_results;
        let index = self.state.find(agent)?;
        let agent = &self.state[index];
        if agent.run.as_ref().map(|run| run.start) != start {
            return Ok(());
        }
        let has_ended = agent
            .last
            .as_ref()
            .zip(agent.run.as_ref())
            .is_some_and(|(last, run)| last.turn_id == run.turn && last.stop_reason != StopReason::Finished);
        if !has_ended || agent.status != Status::TimedOut {
            stderr = None;
        }
        let output = output.filter(|_| has_ended).map(|output| self.cut_to_limit(index, &output));
        if output.is_none() && stderr.is_none() && workspace.is_none() {
            Ok(())
        } else {
            self.emit(index, Event::Left { output, stderr, workspace, put_away })
        }
    }

    /// The agent of a runner that may still say what it cost, though its turn has ended.
    pub(super) fn handing_in(&self, run: RunId) -> Option<Index> {
        self.state.holder(run).filter(|&agent| self.state.profile(agent).spec().is_some_and(|spec| spec.leaves_work()))
    }

    /// Whether the turn may stay open after this exit, so that its clock still matters.
    fn may_run_again(&self, agent: Index, exit: &Exit) -> bool {
        match exit {
            Exit::Returned(_) => self.state[agent].expects_more() || self.state.expects_answer(agent),
            Exit::Parked(_) => true,
            Exit::Failed { transient, .. } => *transient,
            Exit::Killed | Exit::Lost => false,
        }
    }

    fn cut_to_limit(&self, agent: Index, text: &str) -> Text {
        head(text, usize::try_from(self.state.limit(agent, Limit::MaxTextBytes)).unwrap_or(usize::MAX)).into()
    }

    fn returned(&mut self, index: Index, output: Text) -> Result<()> {
        if let Err(error) = self.check_text(index, &output) {
            let error = format!("the output is too large: {error}");
            return self.failed(index, &error, StopReason::OutputLimit, false, Some(output));
        }
        self.forward(index, &output)?;
        if self.state.expects_answer(index) {
            self.emit(index, Event::Suspended { reason: QueueReason::Ask, output })?;
        } else if self.state[index].expects_more() {
            self.emit(index, Event::Suspended { reason: QueueReason::Children, output })?;
        } else if let Some(why) = self.state[index].location().and_then(Location::why_unsaved) {
            let end = End::new(Status::Failed, StopReason::UnsavedWork).error(head(&why, MAX_ERROR_BYTES));
            return self.end(index, end.output(output).runner_is_gone());
        } else if let Err(why) = self.check_output(index, &output) {
            return self.failed(index, &why, StopReason::Error, false, Some(output));
        } else {
            self.end(index, End::new(Status::Completed, StopReason::EndTurn).output(output).runner_is_gone())?;
        }
        if self.state[index].next_unread().is_some() { self.start_or_queue(index) } else { Ok(()) }
    }

    /// What an agent says in a conversation is no result. It gives that with `finish`.
    fn check_output(&self, agent: Index, output: &str) -> Result<(), String> {
        match self.state.profile(agent).spec().and_then(|spec| spec.result_schema.as_ref()) {
            Some(schema) if self.listener(agent).is_none() => json::check_output(schema, output),
            _ => Ok(()),
        }
    }

    fn failed(
        &mut self,
        agent: Index,
        error: &str,
        reason: StopReason,
        transient: bool,
        partial: Option<Text>,
    ) -> Result<()> {
        let kept = head(error, MAX_ERROR_BYTES);
        let error: Text = if kept.len() < error.len() { format!("{kept}… (cut)").into() } else { kept.into() };
        let retries = self.state[agent].work.as_ref().map_or(0, |work| work.retries);
        let retry = self.state.profile(agent).spec().and_then(|spec| spec.retry);
        if let Some(retry) = retry.filter(|retry| transient && retries.saturating_add(1) < retry.attempts) {
            let until = self.now.plus(retry.pause_ms(retries, self.state.position));
            return self.emit(agent, Event::Retrying { error, until });
        }
        let partial = partial.map(|text| self.cut_to_limit(agent, &text));
        self.end(agent, End::new(Status::Failed, reason).error(error).partial(partial).runner_is_gone())
    }

    pub(super) fn finish(&mut self, me: Index, result: Value) -> Result<()> {
        let agent = &self.state[me];
        if agent.parent.is_none() {
            return Err(Error::not_allowed("a root has no parent to finish for; just end the turn"));
        }
        if agent.working_children() > 0 {
            return Err(Error::not_allowed(format!(
                "cannot finish while {} of your children are queued or running; wait for them or close them first",
                agent.working_children()
            )));
        }
        if agent.inbox.iter().any(Message::is_from_above) {
            return Err(Error::not_allowed("cannot finish with input from your parent unread; read it first"));
        }
        json::check_depth("the result", &result)?;
        if let Some(schema) = self.state.profile(me).spec().and_then(|spec| spec.result_schema.as_ref()) {
            json::check_schema(schema, &result)?;
        }
        let result = json::canonical(result);
        self.check_text(me, &result)?;
        self.end(me, End::new(Status::Completed, StopReason::Finished).output(result.into()))?;
        self.close(me).map(drop)
    }

    pub(super) fn say(&mut self, me: Index, text: Text) -> Result<()> {
        if let Some(parent) = self.listener(me) {
            self.check_deliverable(parent, &text)?;
        }
        self.record_text(me, text.clone(), |text| Event::Said { text })?;
        self.forward(me, &text)
    }

    pub(super) fn record_text(&mut self, me: Index, text: Text, event: fn(Text) -> Event) -> Result<Reply> {
        self.check_text(me, &text)?;
        self.emit(me, event(text)).map(|()| Reply::Done)
    }

    /// The parent, if it gets what this agent says.
    fn listener(&self, agent: Index) -> Option<Index> {
        self.state[agent].parent.filter(|_| self.state.profile(agent).forwards_replies())
    }

    fn forward(&mut self, agent: Index, text: &Text) -> Result<()> {
        match self.listener(agent).filter(|_| !text.is_empty()) {
            Some(parent) => {
                self.emit(parent, Event::Received { text: text.clone(), from: Some(self.state[agent].id), key: None })
            }
            None => Ok(()),
        }
    }
}
