//! Ending a turn, and all that ends with it.

use super::decider::Decider;
use crate::{
    Ending, Error, Limit, Merged, Result, Status, StopReason, Text, TurnId, Usage, WorkerId,
    id::RunId,
    lifecycle::{calls::Effect, events::Event, state::Index},
};

/// What the caller of [`Decider::end`] knows of an ending. The state supplies the rest.
pub(super) struct End {
    outcome: Status,
    reason: StopReason,
    output: Option<Text>,
    /// What the turn had produced when it was cut short.
    partial: Option<Text>,
    error: Option<Text>,
    runner_is_gone: bool,
}

impl End {
    pub fn new(outcome: Status, reason: StopReason) -> Self {
        Self { outcome, reason, output: None, partial: None, error: None, runner_is_gone: false }
    }

    pub fn output(self, output: Text) -> Self {
        Self { output: Some(output), ..self }
    }

    pub fn partial(self, partial: Option<Text>) -> Self {
        Self { partial, ..self }
    }

    pub fn error(self, error: impl Into<Text>) -> Self {
        Self { error: Some(error.into()), ..self }
    }

    pub fn runner_is_gone(self) -> Self {
        Self { runner_is_gone: true, ..self }
    }
}

/// The descendants of `top` that can be reached through `children_of`, deepest first.
fn descendants(top: Index, children_of: impl Fn(Index) -> Vec<Index>) -> Vec<Index> {
    // The list grows while it is read, level by level. Siblings go in backwards, and so come out in spawn order.
    let mut found = vec![top];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children_of(parent).into_iter().rev());
        next += 1;
    }
    found.reverse();
    // The last is `top` itself.
    found.pop();
    found
}

impl Decider<'_> {
    /// Ends the turn of a working agent, after cancelling its working descendants.
    pub(super) fn end(&mut self, agent: Index, end: End) -> Result<()> {
        self.cancel_below(agent)?;
        self.end_alone(agent, end)
    }

    pub(super) fn cancel(&mut self, agent: Index) -> Result<Status> {
        if self.state[agent].is_working() {
            self.end(agent, End::new(Status::Cancelled, StopReason::Cancelled))?;
        } else {
            // A root can be at rest above children that its host spawned.
            self.cancel_below(agent)?;
        }
        Ok(self.state.shown_status(agent))
    }

    /// Cancels a running agent, and closes any other agent for good.
    pub(super) fn close(&mut self, agent: Index) -> Result<Status> {
        let status = self.state.shown_status(agent);
        if status == Status::Running {
            return self.cancel(agent);
        }
        // Nothing can reach the descendants any more, and they would count against the tree's limit for ever.
        self.cancel_below(agent)?;
        self.close_below(agent)?;
        if status.is_final() {
            return Ok(status);
        }
        let mut ending = None;
        if status == Status::Queued {
            ending = Some(self.ending(agent, End::new(Status::Cancelled, StopReason::Closed)));
        }
        self.emit(agent, Event::Closed { ending })?;
        Ok(Status::Closed)
    }

    /// Records a merge of the agent's work. Closes the agent too, unless it has been given more work since `turn` ended.
    pub(super) fn close_merged(&mut self, index: Index, turn: TurnId, merged: Box<Merged>) -> Result<Status> {
        let agent = &self.state[index];
        let Some(workspace) = agent.location().and_then(|location| location.workspace.as_ref()) else {
            return Err(Error::invalid(format!("the agent {} has no workspace, so it has nothing to merge", agent.id)));
        };
        self.check_text(index, &merged.head)?;
        self.check_text(index, &merged.commit)?;
        if workspace.merged.as_ref() != Some(&merged) {
            self.emit(index, Event::Merged { merged })?;
        }
        let has_more_work = self.state[index].ending().is_none_or(|ending| ending.turn_id != turn);
        if has_more_work { Ok(self.state.shown_status(index)) } else { self.close(index) }
    }

    fn close_below(&mut self, agent: Index) -> Result<()> {
        let state = &*self.state;
        let children_if_any_is_open = |parent: Index| {
            if state[parent].has_open_descendants() { state.loaded_children(parent).collect() } else { Vec::new() }
        };
        for below in descendants(agent, children_if_any_is_open) {
            if !self.state[below].status.is_final() {
                self.emit(below, Event::Closed { ending: None })?;
            }
        }
        if self.state[agent].has_open_descendants() {
            return Err(self.state.contradiction("it closes an agent that is not in memory"));
        }
        Ok(())
    }

    /// Closes the agents that ended longest ago, to keep `keep_ended` and to make the room that a spawn was admitted on.
    pub(super) fn close_beyond_keep_ended(&mut self) -> Result<()> {
        while let Some((_, &oldest)) = self.state.closable.first_key_value() {
            let keeps_too_many = self.state.closable.len() as u64 > self.state.limits.get(Limit::KeepEnded);
            let needs_room = self.state.open_agents as u64 > self.state.limits.get(Limit::MaxAgents);
            if !keeps_too_many && !needs_room {
                break;
            }
            self.close(oldest)?;
        }
        Ok(())
    }

    fn cancel_below(&mut self, agent: Index) -> Result<()> {
        if self.state[agent].working_child_count() == 0 {
            return Ok(());
        }
        // An agent at rest has nothing working below it, so the search need not go past one.
        let working = descendants(agent, |parent| self.state[parent].working_children().collect());
        let error: Text = format!("the work of its ancestor {} ended", self.state[agent].id).into();
        for below in working {
            self.end_alone(below, End::new(Status::Cancelled, StopReason::ParentEnded).error(error.clone()))?;
        }
        Ok(())
    }

    fn end_alone(&mut self, agent: Index, end: End) -> Result<()> {
        let stopping = self.state[agent].run.is_some() && !end.runner_is_gone;
        if stopping
            && let Some((worker, run)) = self.live_run(agent)
            && !self.dead.contains(&worker)
        {
            self.out.effects.push(Effect::Stop(worker, run));
        }
        let ending = self.ending(agent, end);
        self.emit(agent, Event::Ended { ending, stopping })
    }

    /// The agent's run and its worker, unless the run belongs to a turn that has ended.
    pub(super) fn live_run(&self, agent: Index) -> Option<(WorkerId, RunId)> {
        if self.state[agent].status != Status::Running {
            return None;
        }
        Some((self.state[agent].runner()?.worker, self.state.run_id(agent)?))
    }

    fn ending(&self, index: Index, end: End) -> Ending {
        let agent = &self.state[index];
        let turn = agent.open_turn.as_deref();
        let usage = turn.map(|turn| turn.usage).unwrap_or_default();
        let mut ending = Ending {
            turn_id: agent.turn_id,
            outcome: end.outcome,
            stop_reason: end.reason,
            truncated: false,
            output: end.output,
            output_at: None,
            error: end.error,
            discarded: 0,
            usage: (usage != Usage::default()).then(|| Box::new(usage)),
        };
        if ending.output.is_none() {
            ending.output = end.partial.or_else(|| turn?.last_said.clone());
            ending.truncated = ending.output.is_some();
        }
        if !ending.keeps_inbox() {
            ending.discarded = u32::try_from(agent.messages.len()).unwrap_or(u32::MAX);
        }
        ending
    }
}
