//! Taking this process's calls, and having the core decide them. The decisions join the open batch.

use super::{
    call::{CallStage, LocalCall},
    io::{ProcessInfo, Role},
    state::{Ownership, OwnershipState},
    wire::Request,
};
use crate::{
    Result, Timestamp,
    lifecycle::{CallId, Command, Effect, Env, Reply, decide},
    time::millis,
};

impl Ownership {
    pub(super) fn take_call(&mut self, call: CallId, request: Request, process: &ProcessInfo<'_>) {
        let is_for_diagnostics = matches!(request, Request::Diagnose { .. });
        let needs_fresh_claim = self.must_own(&request);
        let is_from_a_turn = request.is_from_a_turn();
        let taken =
            LocalCall { request: Some(request), is_from_a_turn, made_at: process.now, stage: CallStage::Waiting };
        self.calls.insert(call, taken);

        // Whoever asks for diagnostics knows that there is an owner, and must not become it.
        if is_for_diagnostics {
            self.forward(call, process);
            return;
        }
        match self.state {
            OwnershipState::Owned(_) => self.decide_call(call, process),
            OwnershipState::Remote { until } if process.now < until && !needs_fresh_claim => {
                self.forward(call, process)
            }
            OwnershipState::Remote { .. } | OwnershipState::Unowned { .. } => self.claim(),
            OwnershipState::Claiming | OwnershipState::Reloading(_) | OwnershipState::Releasing { .. } => {}
        }
    }

    /// Whether the request fails if another process has the tree.
    pub(super) fn must_own(&self, request: &Request) -> bool {
        self.role == Role::SoleOwner && request.is_open()
    }

    pub(super) fn abandon(&mut self, call: CallId, process: &ProcessInfo<'_>) {
        match self.remove_call(call).map(|removed| removed.stage) {
            Some(CallStage::Decided) => self.decide_without_caller(Command::Abandon(call.0), process),
            Some(CallStage::Posted { token, .. }) => self.withdraw(token, process),
            Some(CallStage::Waiting) | None => {}
        }
    }

    pub(super) fn decide_call(&mut self, id: CallId, process: &ProcessInfo<'_>) {
        let (OwnershipState::Owned(owned), Some(call)) = (&self.state, self.calls.get_mut(&id)) else { return };
        if call.request.as_ref().is_some_and(|request| owned.must_hold(request)) {
            self.fetch_for_held_calls(process);
            return;
        }
        // A turn's request is kept, since it is decided again if its commit is lost.
        let request = if call.is_from_a_turn { call.request.clone() } else { call.request.take() };
        let Some(Request::Command(command)) = request else { return };
        call.stage = CallStage::Decided;
        let made_at = call.made_at;
        let is_from_a_turn = call.is_from_a_turn;
        let waited_ms = self.waited_ms(made_at, is_from_a_turn, process.now);
        self.decide(id, command, waited_ms, process);

        // An answer that depends on nothing uncommitted need not wait for what comes after it.
        if self.owned().is_some_and(|owned| !owned.open.has_records()) {
            self.send_batch(process);
        }
    }

    /// How much of a call's timeout is used up. An outage does not count against the timeout of a turn's call.
    pub(super) fn waited_ms(&self, made_at: Timestamp, is_from_a_turn: bool, now: Timestamp) -> u64 {
        if !is_from_a_turn {
            return millis(now.since(made_at));
        }
        let counted_until = self.outage.as_ref().map_or(now, |outage| outage.since);
        self.stalls.unstalled_ms(made_at..counted_until)
    }

    /// Decides a command whose answer nobody awaits.
    pub(super) fn decide_without_caller(&mut self, command: Command, process: &ProcessInfo<'_>) {
        self.decide(CallId::NOBODY, command, 0, process);
    }

    pub(super) fn decide(&mut self, call: CallId, command: Command, waited_ms: u64, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let env = Env {
            now: process.now,
            worker: owned.lease.worker,
            free_slots: self.free_slots,
            waited_ms,
            can_run: process.can_run,
            report_on: process.report_on,
            new_id: process.new_id,
        };
        let batch = &mut owned.open;
        let earlier_effects = batch.decision.effects.len();
        let decided = decide(&mut owned.state, &mut owned.waiters, call, command, &env, &mut batch.decision);

        let starts_here = |effect: &&Effect| matches!(effect, Effect::Start(worker, _) if *worker == env.worker);
        let starts = batch.decision.effects[earlier_effects..].iter().filter(starts_here).count();
        batch.starts += starts;
        batch.note_decision(process.now);
        owned.plan_unloading(process.now);
        self.free_slots = self.free_slots.saturating_sub(starts);

        if let Err(contradiction) = decided {
            // The call fails for good, since deciding it again would end the same way.
            self.answer(call, Err(contradiction.clone()));
            self.begin_reloading(contradiction, process.now);
        }
    }

    /// Gives an answer that the core had no part in, once all that was decided before it is durable.
    pub(super) fn answer_after_commit(&mut self, call: CallId, answer: Result<Reply>, now: Timestamp) {
        if let OwnershipState::Owned(owned) = &mut self.state {
            owned.open.decision.effects.push(Effect::Answer(call, answer));
            owned.open.note_decision(now);
        }
    }
}
