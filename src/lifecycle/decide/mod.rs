//! `decide`: from a state and a command to records and effects.
//!
//! Each verb checks everything before it emits anything, so a refusal writes nothing. Each record is applied as it
//! is emitted, so the rest of the decision sees its result.

mod ask;
mod deadline;
mod end;
mod hosts;
mod lead;
mod open;
mod recover;
mod retry;
mod schedule;
mod send;
mod spawn;
mod turn;
mod wait;

use std::{num::NonZeroU64, sync::Arc};

use super::{
    Event, Record, Status, TreeState,
    agent::Index,
    command::{CallId, Caller, Command, Decision, Effect, Env, Reply, Verb},
    hosts::WorkerInfo,
    request::WaitTimeout,
    waiters::{Goal, Waiter, Waiters},
};
use crate::{AgentId, Error, Limit, Result, Timestamp, WorkerId, id::RunId, spec::limits::check};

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
    let now = env.now.max(state.at);
    let mut decider = Decider {
        state,
        waiters,
        env,
        out,
        now,
        free_slots: env.free_slots,
        to_wake: Vec::new(),
        dead: Vec::new(),
        host: None,
    };
    match decider.command(call, command) {
        Ok(None) => {}
        Ok(Some(reply)) => decider.answer(call, Ok(reply)),
        Err(fault @ Error::Damaged { .. }) => return Err(fault),
        Err(refusal) => decider.answer(call, Err(refusal)),
    }
    decider.wake()?;
    // A turn whose wait is over takes its slot back before a queued one can have it.
    decider.settle()?;
    decider.close_oldest_spare()?;
    decider.schedule()?;
    if state.agents.take_miss() { Err(state.contradiction("it needs an agent that is not in memory")) } else { Ok(()) }
}

/// One decision in progress.
struct Decider<'a> {
    state: &'a mut TreeState,
    waiters: &'a mut Waiters,
    env: &'a Env<'a>,
    out: &'a mut Decision,
    now: Timestamp,
    free_slots: usize,
    /// Agents that got a message or an ending. They wake last, since the same decision may yet end them.
    to_wake: Vec<Index>,
    /// Workers that are known to be gone.
    dead: Vec<WorkerId>,
    /// The caller, if it is a host that shares the root.
    host: Option<Arc<WorkerInfo>>,
}

impl Decider<'_> {
    /// `None` means that the call is blocked, or has been answered already.
    fn command(&mut self, call: CallId, command: Command) -> Result<Option<Reply>> {
        match command {
            Command::Open(open) => return self.open(*open).map(Some),
            Command::Recover { dead, crashed, detach_queued } => self.recover(dead, crashed, detach_queued)?,
            Command::Tick => self.tick()?,
            Command::Schedule => {}
            Command::Overdue { run, worked_ms } => self.overdue(run, worked_ms)?,
            Command::Fence { worker, token } => self.fence(worker, token)?,
            Command::Offer { worker_info, count } => return self.take_offer(&worker_info, count).map(Some),
            Command::Exit { run, exit, clock } => self.exit(run, exit, clock)?,
            Command::HandIn(late_results) => self.left(*late_results)?,
            Command::Act(Caller::Turn(run), Verb::Use(usage)) if let Some(agent) = self.handing_in(run) => {
                self.emit(agent, Event::Used { usage: Box::new(usage) })?;
            }
            Command::Abandon(blocked) => self.abandon(CallId(blocked))?,
            Command::Act(caller, verb) => return self.act(call, caller, verb),
        }
        Ok(Some(Reply::Done))
    }

    fn act(&mut self, call: CallId, caller: Caller, verb: Verb) -> Result<Option<Reply>> {
        let (me, run) = self.identify(caller)?;
        let reply = match verb {
            Verb::FromHost(host, verb) => {
                self.host = Some(host);
                return self.act(call, caller, *verb);
            }
            Verb::Spawn { requests, types } => Reply::Ids(self.spawn(me, requests, &types)?),
            Verb::Send { to, input } => Reply::Status(self.send(me, caller, to, input)?),
            Verb::Tell(input) => Reply::Status(self.tell(caller, input)?),
            Verb::Cancel(id) => Reply::Status(self.cancel(self.target(me, caller, id)?)?),
            Verb::Close(id) => Reply::Status(self.close(self.target(me, caller, id)?)?),
            Verb::PlanRetry(id) => self.describe_retry(me, caller, id)?,
            Verb::Retry { id, tasks } => Reply::Ids(self.retry(me, caller, id, &tasks)?),
            Verb::Status(id) => vec![self.state.detail(self.target(me, caller, id)?)].into(),
            Verb::List => self.state.children(self.state[me].id).into(),
            Verb::Wait(wait, receipt) => {
                let waiter = self.wait(me, run, wait, receipt)?;
                return self.block(call, waiter).map(|()| None);
            }
            Verb::WaitInView(wait, view) => {
                let waiter = Waiter { view: Some(view), ..self.wait(me, run, wait, None)? };
                return self.block(call, waiter).map(|()| None);
            }
            Verb::NextEndingInView(view) => {
                let waiter = Waiter { view: Some(view), ..self.waiter(me, run, Goal::Ending, WaitTimeout::Forever) };
                return self.block(call, waiter).map(|()| None);
            }
            Verb::Recv(timeout, receipt) => {
                let waiter = Waiter { receipt, ..self.waiter(me, run, Goal::Message, timeout) };
                return self.block(call, waiter).map(|()| None);
            }
            Verb::NextEnding(receipt) => {
                let waiter = Waiter { receipt, ..self.waiter(me, run, Goal::Ending, WaitTimeout::Forever) };
                return self.block(call, waiter).map(|()| None);
            }
            Verb::Settle(timeout) => {
                self.as_person(caller)?;
                return self.block(call, self.waiter(me, None, Goal::Settled, timeout)).map(|()| None);
            }
            Verb::AwaitAnswer(name) => return self.await_goal(call, me, run, Goal::Answer(name)),
            Verb::AwaitArrival => return self.await_goal(call, me, run, Goal::Arrival),
            Verb::ReadGroup { name, from, needed } => {
                return self.await_goal(call, me, run, Goal::Group { name, from, needed });
            }
            Verb::WaitAtGate(wait) => {
                self.await_goal(call, me, run, Goal::Gate(wait))?;
                return self.show_gate(me).map(|()| None);
            }
            Verb::Place { machine, checkout, workspace } => {
                self.keep_host_if_here(me)?;
                self.emit(me, Event::Placed { machine, checkout, workspace }).map(|()| Reply::Done)?
            }
            Verb::Prepared => self.emit(me, Event::Prepared {}).map(|()| Reply::Done)?,
            Verb::Emit(pieces) => self.emit(me, Event::Acted { pieces }).map(|()| Reply::Done)?,
            Verb::CancelGroup(name) => self.cancel_group(me, &name).map(|()| Reply::Done)?,
            Verb::Save { name, what } => Reply::Saved(self.save(me, name, what)?),
            Verb::WithdrawAsk(name) => self.withdraw_ask(me, &name).map(|()| Reply::Done)?,
            Verb::DismissChildMessages => self.dismiss_child_messages(me).map(|()| Reply::Done)?,
            Verb::Take(receipt) => Reply::Messages(self.take(me, run, usize::MAX, receipt)?),
            Verb::StatusOnReturn if self.state[me].expects_more() => Reply::Status(Status::Queued),
            Verb::StatusOnReturn => Reply::Status(Status::Completed),
            Verb::Finish(result) => self.finish(me, result).map(|()| Reply::Status(Status::Closed))?,
            Verb::Say(text) => self.say(me, text).map(|()| Reply::Done)?,
            Verb::Progress(text) => self.record_text(me, text, |text| Event::Progressed { text })?,
            Verb::Note(json) => self.emit(me, Event::Noted { json }).map(|()| Reply::Done)?,
            Verb::Transcribe(json) => self.emit(me, Event::Transcribed { json }).map(|()| Reply::Done)?,
            Verb::Use(usage) => self.emit(me, Event::Used { usage: Box::new(usage) }).map(|()| Reply::Done)?,
            Verb::WhereSaved => Reply::Stretches(self.state[me].saved_stretches()),
            Verb::CheckBudget if self.state.budget_is_spent() => return Err(Error::BudgetExhausted),
            Verb::CheckBudget => Reply::NanodollarsLeft(self.state.nanodollars_left()),
            Verb::Ask(ask) => Reply::Asks(vec![(self.ask(me, &ask)?, ask)]),
            Verb::Asks => Reply::Asks(self.state.open_asks()),
            Verb::Answer(ask, value) => self.answer_ask(caller, ask, value).map(|()| Reply::Done)?,
        };
        Ok(Some(reply))
    }

    fn await_goal(&mut self, call: CallId, me: Index, run: Option<RunId>, goal: Goal) -> Result<Option<Reply>> {
        self.block(call, self.waiter(me, run, goal, WaitTimeout::Forever)).map(|()| None)
    }

    fn identify(&self, caller: Caller) -> Result<(Index, Option<RunId>)> {
        match caller {
            Caller::Turn(run) => Ok((self.state.running(run).ok_or(Error::TurnEnded)?, Some(run))),
            _ if self.state.agents.is_empty() => Err(Error::invalid("this root has no history yet; open it first")),
            Caller::Host | Caller::Operator => Ok((Index::ROOT, None)),
        }
    }

    fn target(&self, me: Index, caller: Caller, id: AgentId) -> Result<Index> {
        if caller == Caller::Operator { self.state.find(id) } else { self.state.child_of(me, id) }
    }

    fn fence(&mut self, worker: WorkerId, token: u64) -> Result<()> {
        if self.state.agents.is_empty() || self.state.is_fenced(worker, token) {
            return Ok(());
        }
        self.emit(Index::ROOT, Event::Fenced { worker, token })
    }

    fn check_text(&self, agent: Index, text: &str) -> Result<()> {
        check(Limit::MaxTextBytes, self.state.limit(agent, Limit::MaxTextBytes), text.len())
    }

    fn answer(&mut self, call: CallId, answer: Result<Reply>) {
        self.out.effects.push(Effect::Answer(call, answer));
    }

    fn emit(&mut self, agent: Index, event: Event) -> Result<()> {
        self.record(Some(agent), self.state[agent].id, self.state[agent].parent, event).map(drop)
    }

    /// Applies an event, writes it down, and tells those that wait on it. `known` is `None` for a new agent.
    fn record(&mut self, known: Option<Index>, id: AgentId, parent: Option<Index>, event: Event) -> Result<Index> {
        let in_parent = parent.filter(|_| event.concerns_parent()).map(|parent| &self.state[parent]);
        let record = Record {
            position: self.state.position + 1,
            at: self.now,
            agent: id,
            number: known.map_or(0, |agent| self.state[agent].journal) + 1,
            parent: in_parent.map(|parent| (parent.id, NonZeroU64::MIN.saturating_add(parent.journal))),
            event,
        };
        let was_working = known.is_some_and(|agent| self.state[agent].is_working());
        let agent = self.state.apply_to(known, &record)?;

        let event = &record.event;
        let is_message = matches!(event, Event::Sent { .. } | Event::Received { .. } | Event::Answered { .. });
        if is_message || event.status().is_some() {
            self.waiters.check(agent);
        }
        if matches!(event, Event::Asked { .. }) {
            self.waiters.check(Index::ROOT);
        }
        if event.status().is_some() || event.changes_row() {
            self.out.changed.push(agent);
        }
        if let Some(parent) = parent.filter(|_| was_working != self.state[agent].is_working()) {
            self.waiters.child_turned(parent, agent, was_working);
        }
        if let Some(parent) =
            parent.filter(|_| matches!(event, Event::Stopped { .. } | Event::Left { .. } | Event::Hosted { .. }))
        {
            self.waiters.check(parent);
        }
        let got_mail = if is_message { Some(agent) } else { parent.filter(|_| event.ending().is_some()) };
        if let Some(receiver) = got_mail.filter(|&agent| self.state[agent].wakes_on_mail()) {
            self.to_wake.push(receiver);
        }
        self.out.records.push(record);
        Ok(agent)
    }
}
