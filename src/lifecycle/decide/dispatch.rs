//! The one place that gives each command and each verb its decision.

use super::decider::Decider;
use crate::{
    Error, Result, Status,
    lifecycle::{
        blocked::{Goal, Waiters},
        calls::{CallId, Caller, Callers, Command, Decision, Env, Reply, Verb},
        events::Event,
        state::{Index, TreeState},
        values::WaitTimeout,
    },
};

/// Decides `command`, and adds what it came to to `out`. Its answer, or its refusal, is among the effects.
///
/// An error means that the core contradicted itself. `out` and the state must then be thrown away.
pub(crate) fn decide(
    state: &mut TreeState,
    waiters: &mut Waiters,
    call: CallId,
    command: Command,
    env: &Env<'_>,
    out: &mut Decision,
) -> Result<()> {
    let mut decider = Decider::new(state, waiters, env, out);
    match decider.decide_command(call, command) {
        Ok(Answer::Now(reply)) => decider.answer(call, Ok(reply)),
        Ok(Answer::WhenOver) => {}
        Err(fault @ Error::Damaged { .. }) => return Err(fault),
        Err(refusal) => decider.answer(call, Err(refusal)),
    }
    decider.wake()?;
    // A turn whose wait is over takes its slot back before a queued turn can have that slot.
    decider.release_calls_that_are_over()?;
    decider.close_beyond_keep_ended()?;
    decider.start_what_can_start()?;
    if state.agents.take_miss() {
        return Err(state.contradiction("it needs an agent that is not in memory"));
    }
    Ok(())
}

/// When a call that was not refused gets its answer.
enum Answer {
    Now(Reply),
    /// The call is a wait, and `blocking.rs` answers it. That may have happened already.
    WhenOver,
}

impl Decider<'_> {
    fn decide_command(&mut self, call: CallId, command: Command) -> Result<Answer> {
        match command {
            Command::Act(caller, verb) => return self.decide_verb(call, caller, verb),
            Command::Open(open) => return self.open(*open).map(Answer::Now),
            Command::Offer { worker_info, count } => {
                let started = self.take_offer(&worker_info, count)?;
                return Ok(Answer::Now(Reply::Started(started)));
            }
            Command::Recover { dead, crashed, detach_queued } => self.recover(dead, crashed, detach_queued)?,
            Command::Tick => self.tick()?,
            Command::Schedule => {}
            Command::TryOtherCode(worker_info) => self.try_other_code(&worker_info)?,
            Command::Exit { run, exit, clock } => {
                let agent = self.state.agent_of_run(run);
                self.exit(run, exit, clock)?;
                if let Some(agent) = agent {
                    return Ok(Answer::Now(Reply::Status(self.state[agent].status)));
                }
            }
            Command::HandIn(results) => self.hand_in(*results)?,
            Command::Overdue { run, worked_ms } => self.overdue(run, worked_ms)?,
            Command::Fence { worker, token } => self.fence(worker, token)?,
            Command::Abandon(blocked) => self.abandon(CallId(blocked))?,
        }
        Ok(Answer::Now(Reply::Done))
    }

    fn decide_verb(&mut self, call: CallId, caller: Caller, verb: Verb) -> Result<Answer> {
        let agent = self.calling_agent(caller, verb.rules().callers)?;
        let reply = match verb {
            // Children
            Verb::Spawn { requests, types } => Reply::Ids(self.spawn(agent, requests, &types)?),
            Verb::Send { to, input } => Reply::Status(self.send(agent, caller, to, input)?),
            Verb::Cancel(id) if caller == Caller::Host && id == self.state[agent].id => {
                Reply::Status(self.cancel(agent)?)
            }
            Verb::Cancel(id) => Reply::Status(self.cancel(self.target(agent, caller, id)?)?),
            Verb::Close(id) => Reply::Status(self.close(self.target(agent, caller, id)?)?),
            Verb::CloseMerged { id, turn, merged } => {
                Reply::Status(self.close_merged(self.target(agent, caller, id)?, turn, merged)?)
            }
            Verb::PlanRetry(id) => self.plan_retry(agent, caller, id)?,
            Verb::Retry { id, tasks } => Reply::Ids(self.retry(agent, caller, id, &tasks)?),
            Verb::List => Reply::of_children(self.state.children(self.state[agent].id)),
            Verb::Status(id) => Reply::of_children(vec![self.state.show(self.target(agent, caller, id)?)]),

            // The inbox
            Verb::Wait(wait, reading) => {
                let waiter = self.waiter_for_children(agent, caller, wait, reading)?;
                self.block(call, waiter)?;
                return Ok(Answer::WhenOver);
            }
            Verb::NextEnding(reading) => {
                let waiter = self.waiter(agent, caller, Goal::Ending, WaitTimeout::Forever);
                self.block(call, waiter.reading_by(reading))?;
                return Ok(Answer::WhenOver);
            }
            Verb::Recv(timeout, receipt) => {
                let mut waiter = self.waiter(agent, caller, Goal::Message, timeout);
                waiter.receipt = receipt;
                self.block(call, waiter)?;
                return Ok(Answer::WhenOver);
            }
            Verb::Take(receipt) => Reply::Messages(self.take_all(agent, receipt)?),
            Verb::DismissChildMessages => done(self.dismiss_child_messages(agent))?,
            Verb::AwaitArrival => return self.await_goal(call, agent, caller, Goal::Arrival),
            Verb::ReadGroup { name, from, needed } => {
                return self.await_goal(call, agent, caller, Goal::Group { name, from, needed });
            }
            Verb::CancelGroup(name) => self.cancel_group(agent, &name)?.map_or(Reply::Done, Reply::Position),

            // People
            Verb::Tell(input) => Reply::Status(self.tell(input)?),
            Verb::Settle(timeout) => {
                self.block(call, self.waiter(agent, caller, Goal::Settled, timeout))?;
                return Ok(Answer::WhenOver);
            }
            Verb::Asks => Reply::Asks(self.state.open_asks()),
            Verb::NextAsk(known) => return self.await_goal(call, agent, caller, Goal::AskAfter(known)),
            Verb::Answer(ask, answer) => done(self.answer_ask(ask, answer, None))?,
            Verb::GrantAlways(ask) => done(self.grant_always(ask))?,
            Verb::Refuse(ask, why) => done(self.answer_ask(ask, false.into(), Some(why)))?,

            // Durable waits
            Verb::BeginWait { name, request } => Reply::Saved(self.begin_wait(agent, name, *request)?),
            Verb::AwaitEnd(name) => return self.await_goal(call, agent, caller, Goal::EndOfWait(name)),
            Verb::DropWait(name) => done(self.drop_wait(agent, name))?,
            Verb::Signal { to, name, value, key } => {
                done(self.signal(self.target_or_self(agent, caller, to)?, name, value, key))?
            }

            // What a turn saves
            Verb::Save { name, what } => Reply::Saved(self.save(agent, name, what)?),
            Verb::SaveFailure(failed) => Reply::Position(self.save_failure(agent, *failed)?),
            Verb::ReturnAfter(failures) => done(self.return_after(agent, failures))?,
            Verb::Note(json) => done(self.emit(agent, Event::Noted { json }))?,
            Verb::Transcribe(json) => done(self.emit(agent, Event::Transcribed { json }))?,
            Verb::WhereSaved => Reply::Stretches(self.state[agent].entry_stretches()),

            // What a turn reports
            Verb::Say(text) => done(self.say(agent, text))?,
            Verb::Progress(text) => done(self.report_progress(agent, text))?,
            Verb::Emit(pieces) => done(self.emit(agent, Event::Acted { pieces }))?,
            Verb::Use(usage) => {
                done(self.emit(agent, Event::Used { usage: Box::new(usage), scope: self.scope.clone() }))?
            }
            Verb::CheckBudget if self.state.budget_is_spent() => return Err(Error::BudgetExhausted),
            Verb::CheckBudget => Reply::NanodollarsLeft(self.state.nanodollars_left()),
            Verb::StatusOnReturn if self.stays_open_on_return(agent) => Reply::Status(Status::Queued),
            Verb::StatusOnReturn => Reply::Status(Status::Completed),
            Verb::RecordCheck(run) => done(self.record_check(agent, *run))?,
            Verb::Finish(result) => Reply::Status(self.finish(agent, result)?),

            // Where and when a turn works
            Verb::Place { machine, checkout, workspace } => {
                self.keep_host_only_if_it_runs(agent)?;
                done(self.emit(agent, Event::Placed { machine, checkout, workspace }))?
            }
            Verb::Prepared => done(self.emit(agent, Event::Prepared {}))?,
            Verb::WaitAtGate(wait) => {
                self.await_goal(call, agent, caller, Goal::Gate(wait))?;
                self.record_gate(agent)?;
                return Ok(Answer::WhenOver);
            }

            Verb::FromHost(host, verb) => {
                self.host = Some(host);
                return self.decide_verb(call, caller, *verb);
            }
            Verb::InScope(scope, verb) => {
                self.scope = Some(scope);
                return self.decide_verb(call, caller, *verb);
            }
            Verb::Traced(trace, verb) => {
                self.trace = Some(trace);
                return self.decide_verb(call, caller, *verb);
            }
        };
        Ok(Answer::Now(reply))
    }

    /// The agent in whose name the call is made. Refuses a caller that the table of verbs does not allow.
    fn calling_agent(&self, caller: Caller, allowed: Callers) -> Result<Index> {
        let Caller::Turn(run) = caller else {
            if self.state.agents.is_empty() {
                return Err(Error::invalid("this root has no history yet; open it first"));
            }
            if matches!(allowed, Callers::Turn | Callers::Runner) {
                return Err(Error::not_allowed("only a turn can do this"));
            }
            return Ok(Index::ROOT);
        };
        if allowed == Callers::Runner
            && let Some(agent) = self.state.agent_of_run(run)
            && self.state.spec(agent).is_some_and(|spec| spec.leaves_work())
        {
            return Ok(agent);
        }
        let agent = self.state.agent_of_live_run(run).ok_or(Error::TurnEnded)?;
        if allowed == Callers::People {
            return Err(Error::not_allowed("only the host can act for a person; use `send` inside a turn"));
        }
        Ok(agent)
    }

    fn await_goal(&mut self, call: CallId, agent: Index, caller: Caller, goal: Goal) -> Result<Answer> {
        self.block(call, self.waiter(agent, caller, goal, WaitTimeout::Forever))?;
        Ok(Answer::WhenOver)
    }
}

/// The reply of a verb that has nothing to say.
fn done(decided: Result<()>) -> Result<Reply> {
    decided?;
    Ok(Reply::Done)
}
