//! What follows when a runner is gone.

use super::{decider::Decider, end::End};
use crate::{
    Limit, QueueReason, Result, Status, StopReason, Text,
    id::RunId,
    json,
    lifecycle::{
        calls::{Exit, LateResults, RunClock},
        events::Event,
        state::{Index, Location},
        values::{MAX_ERROR_BYTES, cut_error, saved_name},
    },
    text::head,
};

impl Decider<'_> {
    pub(super) fn exit(&mut self, run: RunId, exit: Exit, clock: Option<RunClock>) -> Result<()> {
        let Some(agent) = self.state.agent_of_run(run) else { return Ok(()) };
        self.waiters.announced.remove(&agent);
        if self.state[agent].status != Status::Running {
            return self.emit(agent, Event::Stopped { killed: exit == Exit::Killed });
        }
        if let Some(clock) = clock {
            if self.was_late(agent, clock) {
                return self.exited_late(agent, exit);
            }
            if self.may_run_again(agent, &exit) {
                self.correct_clock(agent, clock.worked_ms)?;
            }
        }
        match exit {
            Exit::Returned(output) => self.returned(agent, output),
            Exit::Failed { error, reason, transient, partial, ended_by } => {
                self.forget_failures(agent, ended_by)?;
                if transient && self.retry_after_a_pause(agent, &error)? {
                    return Ok(());
                }
                self.fail(agent, reason, &error, partial)
            }
            Exit::Parked(park) => self.park(agent, *park),
            Exit::Blocked(why) => self.park_blocked(agent, cut_error(&why)),
            Exit::Killed | Exit::Lost => self.lose_in_crash(agent),
        }
    }

    /// Whether the turn may stay open after this exit, so that its clock still matters.
    fn may_run_again(&self, agent: Index, exit: &Exit) -> bool {
        match exit {
            Exit::Returned(_) => {
                let has_failed_check = self.state[agent].check_of_run().is_some_and(|check| !check.passed);
                has_failed_check || self.stays_open_on_return(agent)
            }
            Exit::Parked(_) | Exit::Blocked(_) => true,
            Exit::Failed { transient, .. } => *transient,
            Exit::Killed | Exit::Lost => false,
        }
    }

    pub(super) fn stays_open_on_return(&self, agent: Index) -> bool {
        self.state[agent].expects_more() || self.state.expects_answer(agent)
    }

    fn exited_late(&mut self, agent: Index, exit: Exit) -> Result<()> {
        let output = match exit {
            Exit::Returned(output) => Some(output),
            Exit::Failed { partial, .. } => partial,
            Exit::Parked(_) | Exit::Blocked(_) | Exit::Killed | Exit::Lost => None,
        };
        let partial = output.map(|output| self.cut_to_limit(agent, &output));
        self.end(agent, self.timed_out(agent).partial(partial).runner_is_gone())
    }

    fn returned(&mut self, agent: Index, output: Text) -> Result<()> {
        if let Err(error) = self.check_text(agent, &output) {
            let error = format!("the output is too large: {error}");
            return self.fail(agent, StopReason::OutputLimit, &error, Some(output));
        }
        self.forward_to_parent(agent, &output)?;
        self.send_back_if_check_failed(agent)?;
        if self.state.expects_answer(agent) {
            self.suspend(agent, QueueReason::Ask, output)?;
        } else if self.state[agent].expects_more() {
            self.suspend(agent, QueueReason::Children, output)?;
        } else if let Some(why) = self.state[agent].location().and_then(Location::why_unsaved) {
            let end = End::new(Status::Failed, StopReason::UnsavedWork).error(head(&why, MAX_ERROR_BYTES));
            return self.end(agent, end.output(output).runner_is_gone());
        } else if let Err(why) = self.check_output(agent, &output) {
            return self.fail(agent, StopReason::Error, &why, Some(output));
        } else if let Some(why) = self.why_check_failed(agent).or_else(|| self.why_check_is_stale(agent)) {
            let end = End::new(Status::Failed, StopReason::CheckFailed).error(why);
            return self.end(agent, end.output(output).runner_is_gone());
        } else {
            self.end(agent, End::new(Status::Completed, StopReason::EndTurn).output(output).runner_is_gone())?;
        }
        if self.state[agent].oldest_unread().is_some() {
            self.start_or_queue(agent)?;
        }
        Ok(())
    }

    /// First drops the named waits that the runner has left open. Nobody would read their answers, and they would take the
    /// message that is to wake the turn. A sleep is left alone: it takes nothing, and in format 2 it stayed open after its end.
    fn suspend(&mut self, agent: Index, reason: QueueReason, output: Text) -> Result<()> {
        let waits = self.state[agent].waits().iter().filter(|wait| !wait.in_place && !wait.is_only_a_timer());
        for name in Vec::from_iter(waits.filter_map(|wait| wait.name.clone())) {
            self.drop_wait(agent, name)?;
        }
        self.emit(agent, Event::Suspended { reason, output })
    }

    /// What an agent says in a conversation is no result. Such an agent gives its result with `finish`.
    fn check_output(&self, agent: Index, output: &str) -> Result<(), String> {
        match self.state.spec(agent).and_then(|spec| spec.result_schema.as_ref()) {
            Some(schema) if self.listening_parent(agent).is_none() => json::check_output(schema, output),
            _ => Ok(()),
        }
    }

    /// Schedules another attempt after a transient error. False if the agent's spec allows no more attempts.
    fn retry_after_a_pause(&mut self, agent: Index, error: &str) -> Result<bool> {
        let Some(retry) = self.state.spec(agent).and_then(|spec| spec.retry) else { return Ok(false) };
        let retries = self.state[agent].open_turn.as_ref().map_or(0, |turn| turn.retries);
        let attempts_made = retries.saturating_add(1);
        if attempts_made >= retry.attempts {
            return Ok(false);
        }
        // The position stands in for a random number, to spread the pauses of siblings.
        let until = self.now.plus(retry.pause_ms(retries, self.state.position));
        self.emit(agent, Event::Retrying { error: cut_error(error), until })?;
        Ok(true)
    }

    fn fail(&mut self, agent: Index, reason: StopReason, error: &str, partial: Option<Text>) -> Result<()> {
        let partial = partial.map(|text| self.cut_to_limit(agent, &text));
        self.end(agent, End::new(Status::Failed, reason).error(cut_error(error)).partial(partial).runner_is_gone())
    }

    pub(super) fn hand_in(&mut self, results: LateResults) -> Result<()> {
        let index = self.state.find(results.agent)?;
        let is_stale = self.state[index].runner().map(|run| run.start) != results.start;
        if is_stale {
            return Ok(());
        }
        self.add_usage_of_steps(index, saved_name::any_step_in(""), results.usage)?;
        let agent = &self.state[index];
        // A turn that is still open gets its output from the exit, and the result of a `finish` stands.
        let was_stopped = match (&agent.last_ending, agent.runner()) {
            (Some(ending), Some(run)) => ending.turn_id == run.turn && ending.stop_reason != StopReason::Finished,
            _ => false,
        };
        let mut output = None;
        let mut stderr = None;
        if was_stopped {
            output = results.output.map(|output| self.cut_to_limit(index, &output));
            if agent.status == Status::TimedOut {
                stderr = results.stderr;
            }
        }
        if output.is_none() && stderr.is_none() && results.workspace.is_none() {
            return Ok(());
        }
        self.emit(index, Event::Left { output, stderr, workspace: results.workspace, put_away: results.put_away })
    }

    pub(super) fn cut_to_limit(&self, agent: Index, text: &str) -> Text {
        let limit = self.state.limit(agent, Limit::MaxTextBytes);
        head(text, usize::try_from(limit).unwrap_or(usize::MAX)).into()
    }
}
