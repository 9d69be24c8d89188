//! Ending a turn, and all that ends with it.

use super::Decider;
use crate::{
    Ending, Limit, Result, Status, StopReason, Text,
    lifecycle::{Event, agent::Index, command::Effect},
};

/// What the caller of [`Decider::end`] knows of an ending. The state supplies the rest.
pub(super) struct End {
    outcome: Status,
    reason: StopReason,
    output: Option<Text>,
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

/// The descendants that can be reached through `children`, deepest first.
fn descendants<C: DoubleEndedIterator<Item = Index>>(agent: Index, children: impl Fn(Index) -> C) -> Vec<Index> {
    let mut found = vec![agent];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children(parent).rev());
        next += 1;
    }
    found.into_iter().skip(1).rev().collect()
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

    pub(super) fn close(&mut self, agent: Index) -> Result<Status> {
        let status = self.state.shown_status(agent);
        if status == Status::Running {
            return self.cancel(agent);
        }
        // Nothing can reach the descendants any more, and they would count against the tree's limit for ever.
        self.cancel_below(agent)?;
        let state = &*self.state;
        let has_open_below = |parent: &Index| state[*parent].has_open_descendants();
        for below in descendants(agent, |parent| {
            Some(parent).filter(has_open_below).into_iter().flat_map(|parent| state.children_here(parent))
        }) {
            if !self.state[below].status.is_final() {
                self.emit(below, Event::Closed { ending: None })?;
            }
        }
        if self.state[agent].has_open_descendants() {
            return Err(self.state.contradiction("it closes an agent that is not in memory"));
        }
        if status.is_final() {
            return Ok(status);
        }
        let ending =
            (status == Status::Queued).then(|| self.ending(agent, End::new(Status::Cancelled, StopReason::Closed)));
        self.emit(agent, Event::Closed { ending }).map(|()| Status::Closed)
    }

    /// Keeps `keep_ended`, and makes the room that a spawn was admitted on.
    pub(super) fn close_oldest_spare(&mut self) -> Result<()> {
        while let Some((_, &oldest)) = self.state.spare.first_key_value()
            && (self.state.spare.len() as u64 > self.state.limits.get(Limit::KeepEnded)
                || self.state.open as u64 > self.state.limits.get(Limit::MaxAgents))
        {
            self.close(oldest)?;
        }
        Ok(())
    }

    fn cancel_below(&mut self, agent: Index) -> Result<()> {
        if self.state[agent].working_children() == 0 {
            return Ok(());
        }
        // An agent at rest has nothing working below it, so the search need not go past one.
        let working = descendants(agent, |parent| self.state[parent].working_ones());
        let error: Text = format!("the work of its ancestor {} ended", self.state[agent].id).into();
        let end = || End::new(Status::Cancelled, StopReason::ParentEnded).error(error.clone());
        working.into_iter().try_for_each(|below| self.end_alone(below, end()))
    }

    fn end_alone(&mut self, agent: Index, end: End) -> Result<()> {
        let stopping = self.state[agent].run.is_some() && !end.runner_is_gone;
        let live = self.state[agent].run.as_ref().filter(|_| stopping && self.state[agent].status == Status::Running);
        let worker = live.map(|run| run.worker).filter(|worker| !self.dead.contains(worker));
        if let (Some(worker), Some(run)) = (worker, self.state.run_id(agent)) {
            self.out.effects.push(Effect::Stop(worker, run));
        }
        let ending = self.ending(agent, end);
        self.emit(agent, Event::Ended { ending, stopping })
    }

    fn ending(&self, index: Index, end: End) -> Ending {
        let agent = &self.state[index];
        let work = agent.work.as_deref();
        let partial = end.partial.or_else(|| work?.said.clone()).filter(|_| end.output.is_none());
        let mut ending = Ending {
            turn_id: agent.turn,
            outcome: end.outcome,
            stop_reason: end.reason,
            truncated: partial.is_some(),
            output: end.output.or(partial),
            output_at: None,
            error: end.error,
            discarded: 0,
            usage: work.map(|work| work.usage).filter(|usage| *usage != crate::Usage::default()).map(Box::new),
        };
        if !ending.keeps_inbox() {
            ending.discarded = u32::try_from(agent.inbox.len()).unwrap_or(u32::MAX);
        }
        ending
    }
}
