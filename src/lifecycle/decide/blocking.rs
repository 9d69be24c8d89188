//! Calls that block: when each is over, and what it is given then.

use super::decider::Decider;
use crate::{
    Error, Limit, QueueReason, Result, Status,
    lifecycle::{
        blocked::{Goal, Reader, Waiter},
        calls::{CallId, Caller, Reply, Selection},
        events::Event,
        state::Index,
        values::WaitTimeout,
    },
};

/// The least that is left of a turn's timeout after an outage, so that other workers can hand in their results.
const CATCH_UP_MS: u64 = 2_000;

impl Decider<'_> {
    pub(super) fn waiter(&self, agent: Index, caller: Caller, goal: Goal, timeout: WaitTimeout) -> Waiter {
        let reader = match (caller, &self.host) {
            (Caller::Turn(run), _) => Reader::Turn(run),
            (Caller::Host | Caller::Operator, Some(host)) => Reader::SharingHost(host.worker),
            (Caller::Host | Caller::Operator, None) => Reader::Host,
        };
        let whole_ms = match timeout {
            WaitTimeout::Default => Some(self.state.limit(agent, Limit::WaitTimeoutMs)),
            WaitTimeout::Millis(millis) => Some(millis),
            WaitTimeout::Forever => None,
        };
        let until = whole_ms.map(|whole_ms| self.now.plus(self.time_left_ms(caller, whole_ms)));
        Waiter { agent, reader, goal, receipt: None, since: self.now, until, late_children: None }
    }

    /// What is left of a call's timeout, now that the call has got here.
    fn time_left_ms(&self, caller: Caller, whole_ms: u64) -> u64 {
        let left_ms = whole_ms.saturating_sub(self.env.waited_ms);
        match caller {
            Caller::Turn(_) => left_ms.max(whole_ms.min(CATCH_UP_MS)),
            Caller::Host | Caller::Operator => left_ms,
        }
    }

    /// Answers the call if it can be answered now, and keeps it for later if not.
    pub(super) fn block(&mut self, call: CallId, mut waiter: Waiter) -> Result<()> {
        if self.is_over(&waiter) {
            let goes_on = self.extend_for_late_results(&mut waiter);
            if !goes_on {
                return self.release(call, waiter);
            }
        }
        if waiter.lends_slot() && self.state[waiter.agent].has_slot() {
            self.emit(waiter.agent, Event::Blocked {})?;
        }
        self.waiters.insert(call, waiter);
        Ok(())
    }

    pub(super) fn abandon(&mut self, call: CallId) -> Result<()> {
        let Some(waiter) = self.waiters.remove(call) else { return Ok(()) };
        self.answer(call, Ok(Reply::Done));
        if waiter.sharing_host().is_some() {
            // Another host may now be given this host's endings.
            self.waiters.check(waiter.agent);
        }
        self.unblock(waiter.agent)
    }

    pub(super) fn release_calls_that_are_over(&mut self) -> Result<()> {
        while let Some(call) = self.waiters.next_to_check() {
            if self.waiters.get(call).is_some_and(|waiter| self.is_over(waiter))
                && let Some(mut waiter) = self.waiters.remove(call)
            {
                let goes_on = self.extend_for_late_results(&mut waiter);
                if goes_on {
                    self.waiters.insert(call, waiter);
                } else {
                    self.release(call, waiter)?;
                }
            }
        }
        Ok(())
    }

    /// Gives a live turn its slot back once none of its calls is blocked. The turn does not queue for the slot, or a
    /// wait could outlast its timeout. Nothing else starts until the tree is under its cap again.
    pub(super) fn unblock(&mut self, index: Index) -> Result<()> {
        self.record_gate(index)?;
        let agent = &self.state[index];
        if agent.status == Status::Running
            && !agent.has_slot()
            && let Some(run) = self.state.run_id(index)
            && !self.waiters.is_blocking(index, run)
        {
            self.emit(index, Event::Unblocked {})?;
        }
        Ok(())
    }

    /// Records at which gate the agent's blocked calls wait, if the journal says otherwise.
    pub(super) fn record_gate(&mut self, index: Index) -> Result<()> {
        let agent = &self.state[index];
        let wait = self.waiters.gate_of(index);
        let gate = wait.map(|wait| wait.gate.clone());
        let limit = wait.and_then(|wait| wait.limit.clone());
        let is_recorded = match agent.turn_details() {
            Some(details) => details.gate == gate && details.limit == limit,
            None => wait.is_none(),
        };
        if agent.status != Status::Running || is_recorded {
            return Ok(());
        }
        self.emit(index, Event::AtGate { gate, limit })
    }

    fn is_over(&self, waiter: &Waiter) -> bool {
        let has_timed_out = waiter.until.is_some_and(|until| until <= self.now);
        self.is_met(waiter) || has_timed_out || self.has_lost_its_turn(waiter) || self.is_cut_short(waiter)
    }

    fn has_lost_its_turn(&self, waiter: &Waiter) -> bool {
        waiter.run_id().is_some_and(|run| self.state.agent_of_live_run(run).is_none())
    }

    pub(super) fn is_met(&self, waiter: &Waiter) -> bool {
        let agent = &self.state[waiter.agent];
        if agent.delivered_under(waiter.receipt).is_some() {
            return true;
        }
        match &waiter.goal {
            Goal::Children(goal) => self.has_enough_endings(waiter, goal),
            Goal::Message => self.may_consume(waiter) && agent.oldest_unread().is_some(),
            Goal::Ending => self.has_unseen_ending(waiter) || agent.working_child_count() == 0,
            Goal::Settled => !agent.is_working() || agent.reason.is_some_and(QueueReason::needs_somebody),
            Goal::AskAfter(known) => self.state.ask_after(*known).is_some(),
            Goal::EndOfWait(name) => self.state.open_wait(waiter.agent, name).is_none(),
            Goal::Arrival => agent.oldest_unread().is_some(),
            Goal::Gate(_) => false,
            Goal::Group { name, needed, .. } => self.group_has_endings(waiter.agent, name, *needed),
        }
    }

    /// Lets a call that is over go on a little, for what its children's runners leave, and says whether it does. Only the
    /// children that had ended when the call was first over count, so that a stream of endings cannot hold it for ever.
    fn extend_for_late_results(&self, waiter: &mut Waiter) -> bool {
        let gives_children = matches!(waiter.goal, Goal::Children(_) | Goal::Ending | Goal::Group { .. });
        if !gives_children || !self.is_met(waiter) || self.has_lost_its_turn(waiter) {
            return false;
        }
        if waiter.late_children.is_none() {
            waiter.late_children = Some(self.children_with_late_results(waiter));
        }
        let late_children = waiter.late_children.iter().flatten();
        let Some(latest) = late_children.filter_map(|&child| self.state.late_results_until(child)).max() else {
            return false;
        };
        let until = waiter.until.map_or(latest, |until| until.min(latest));
        waiter.until = Some(until);
        until > self.now
    }

    fn children_with_late_results(&self, waiter: &Waiter) -> Vec<Index> {
        let state = &*self.state;
        let is_awaited = |&agent: &Index| {
            state[agent].parent == Some(waiter.agent)
                && waiter.may_select(agent)
                && state.late_results_until(agent).is_some()
        };
        state.runs.iter().chain(&state.workspace_jobs).copied().filter(is_awaited).collect()
    }

    fn release(&mut self, call: CallId, waiter: Waiter) -> Result<()> {
        if self.has_lost_its_turn(&waiter) {
            self.answer(call, Err(Error::TurnEnded));
            return Ok(());
        }
        let agent = waiter.agent;
        let mut reply = match &waiter.goal {
            Goal::Children(goal) => Reply::Children(self.select_children(&waiter, goal)?),
            Goal::Message => Reply::Messages(self.take_next(&waiter)?),
            Goal::Ending => Reply::Children(self.next_ending(&waiter)?),
            Goal::Settled => Reply::of_children(vec![self.state.show(agent)]),
            Goal::AskAfter(known) => {
                let asks = Vec::from_iter(self.state.ask_after(*known));
                Reply::Children(Selection { asks, ..Selection::default() })
            }
            Goal::EndOfWait(name) => self.state.saved(agent, name).cloned().map_or(Reply::Done, Reply::Saved),
            Goal::Arrival | Goal::Gate(_) => Reply::Done,
            Goal::Group { name, from, .. } => Reply::Children(self.read_group(agent, name, *from)?),
        };
        // Whatever is recorded under the receipt by now was just delivered or given again, so it is in the reply.
        if let Reply::Children(selection) = &mut reply {
            selection.used_receipt = self.state[agent].delivered_under(waiter.receipt).is_some();
        }
        self.answer(call, Ok(reply));
        self.unblock(agent)
    }
}
