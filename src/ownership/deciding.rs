//! The owner's work: deciding calls, committing them, and only then letting their effects happen.

use super::{
    batch::SentBatch,
    call::{LocalCall, Stage},
    io::{Action, CommitResult, Role, Surroundings},
    state::{Ownership, State},
    wire::Request,
};
use crate::{
    Result, StoreError, StoreErrorKind, Timestamp,
    lifecycle::{CallId, Command, Effect, Env, Reply, SLOW_MS, decide},
    time::millis,
};

impl Ownership {
    pub(super) fn take_call(&mut self, call: CallId, request: Request, around: &Surroundings<'_>) {
        // Whoever asks for diagnostics knows that there is an owner, and must not become it.
        let only_looks = matches!(request, Request::Diagnose { .. });
        let needs_fresh_claim = self.must_own(&request);
        let is_from_a_turn = request.is_from_a_turn();
        let taken = LocalCall { request: Some(request), is_from_a_turn, made_at: around.now, stage: Stage::Waiting };
        self.calls.insert(call, taken);

        match self.state {
            _ if only_looks => self.forward(call, around),
            State::Owned(_) => self.decide_call(call, around),
            State::Remote { until } if around.now < until && !needs_fresh_claim => self.forward(call, around),
            State::Remote { .. } | State::Unowned { .. } => self.claim(),
            State::Claiming | State::Reloading(_) | State::Releasing { .. } => {}
        }
    }

    /// Whether the request fails if another process has the tree.
    pub(super) fn must_own(&self, request: &Request) -> bool {
        self.role == Role::SoleOwner && request.is_open()
    }

    pub(super) fn abandon(&mut self, call: CallId, around: &Surroundings<'_>) {
        match self.remove_call(call).map(|removed| removed.stage) {
            Some(Stage::Decided) => self.decide_alone(Command::Abandon(call.0), around),
            Some(Stage::Posted { token, .. }) => self.withdraw(token, around),
            Some(Stage::Waiting) | None => {}
        }
    }

    pub(super) fn decide_call(&mut self, id: CallId, around: &Surroundings<'_>) {
        let (State::Owned(owned), Some(call)) = (&self.state, self.calls.get_mut(&id)) else { return };
        if call.request.as_ref().is_some_and(|request| owned.must_hold(request)) {
            self.fetch_for_held_calls(around);
            return;
        }
        let request = if call.is_from_a_turn { call.request.clone() } else { call.request.take() };
        let Some(Request::Command(command)) = request else { return };
        call.stage = Stage::Decided;
        let made_at = call.made_at;
        let is_from_a_turn = call.is_from_a_turn;
        self.decide(id, command, self.waited_ms(made_at, is_from_a_turn, around.now), around);

        // An answer that depends on nothing uncommitted need not wait for what comes after it.
        if self.owned().is_some_and(|owned| owned.open.decision.records.is_empty()) {
            self.send_batch(around);
        }
    }

    /// How much of a call's timeout is used up. An outage does not count against a turn's.
    pub(super) fn waited_ms(&self, made_at: Timestamp, is_from_a_turn: bool, now: Timestamp) -> u64 {
        if !is_from_a_turn {
            return millis(now.since(made_at));
        }
        self.stalls.unstalled_ms(made_at..self.outage.as_ref().map_or(now, |outage| outage.since))
    }

    /// Decides a command that no call stands behind.
    pub(super) fn decide_alone(&mut self, command: Command, around: &Surroundings<'_>) {
        self.decide(CallId::NOBODY, command, 0, around);
    }

    pub(super) fn decide(&mut self, call: CallId, command: Command, waited_ms: u64, around: &Surroundings<'_>) {
        let State::Owned(owned) = &mut self.state else { return };
        let env = Env {
            now: around.now,
            worker: owned.lease.worker,
            free_slots: self.free_slots,
            waited_ms,
            can_run: around.can_run,
            report_on: around.report_on,
            new_id: around.new_id,
        };
        let batch = &mut owned.open;
        let earlier = batch.decision.effects.len();
        let decided = decide(&mut owned.state, &mut owned.waiters, call, command, &env, &mut batch.decision);

        let starts_here = |effect: &&Effect| matches!(effect, Effect::Start(worker, _) if *worker == env.worker);
        let starts = batch.decision.effects[earlier..].iter().filter(starts_here).count();
        batch.starts += starts;
        batch.since.get_or_insert(around.now);
        owned.tidy_later(around.now);
        self.free_slots = self.free_slots.saturating_sub(starts);

        if let Err(contradiction) = decided {
            // Deciding it again would end the same way.
            self.answer(call, Err(contradiction.clone()));
            self.begin_reloading(contradiction, around.now);
        }
    }

    /// Gives an answer that the core had no part in, once all decided before it is durable.
    pub(super) fn answer_after_commit(&mut self, call: CallId, answer: Result<Reply>, now: Timestamp) {
        if let State::Owned(owned) = &mut self.state {
            owned.open.decision.effects.push(Effect::Answer(call, answer));
            owned.open.since.get_or_insert(now);
        }
    }

    /// An outage stops the clocks of turns' waits, but a tree learns of one only from its own commits. So it makes one.
    pub(super) fn probe(&mut self, now: Timestamp) {
        if let State::Owned(owned) = &mut self.state
            && owned.is_committed()
            && owned.waiters.has_turns_timeout()
        {
            (owned.open.is_probe, owned.open.since) = (true, Some(now));
        }
    }

    /// Hands the open batch to the store, unless one is in flight. One with nothing to write is done at once.
    pub(super) fn send_batch(&mut self, around: &Surroundings<'_>) {
        let State::Owned(owned) = &mut self.state else { return };
        if owned.in_flight.is_some() || owned.open.since.is_none() {
            return;
        }
        let open = std::mem::take(&mut owned.open);
        let id = (around.next_number)();
        let is_probe = open.is_probe;
        let takes_snapshot = open.takes_snapshot;
        let (mut batch, mut write) = open.seal(id, around.now, owned.lease, &owned.state, &mut owned.remote_calls);
        if takes_snapshot && !owned.is_fetching() {
            write.snapshot = owned.state.take_snapshot(&owned.waiters);
            (batch.has_snapshot, batch.makes_snapshot_due) = (true, false);
        }
        if write.is_empty() && !is_probe {
            self.carry_out(batch);
        } else {
            owned.in_flight = Some(batch);
            self.actions.push(Action::Commit { batch: id, write: Box::new(write) });
        }
    }

    pub(super) fn commit_ended(&mut self, id: u64, result: CommitResult, around: &Surroundings<'_>) {
        let State::Owned(owned) = &mut self.state else { return };
        let Some(batch) = owned.in_flight.take_if(|batch| batch.id == id) else { return };
        let sent_at = batch.sent_at;
        match result {
            CommitResult::Durable => {
                owned.durable = batch.end;
                self.note_slow_store(sent_at, around.now);
                self.end_outage(around.now);
                self.start_fetch(around);
                if batch.makes_snapshot_due {
                    self.plan_snapshot(around);
                }
                // The store is the bottleneck, so it gets the next batch before this one's effects happen.
                if self.owned().is_some_and(|owned| !owned.open.decision.records.is_empty()) {
                    self.send_batch(around);
                }
                self.carry_out(batch);
            }
            CommitResult::Refused => {
                self.actions.extend(batch.served.into_iter().map(Action::Forget));
                let stale = StoreError::new(
                    StoreErrorKind::Unavailable,
                    "the tree was claimed again, or this worker lost its lease",
                );
                self.begin_reloading(stale.into(), around.now);
            }
            CommitResult::Unknown(error) => {
                owned.in_flight = Some(batch);
                self.begin_reloading(error, around.now);
            }
        }
    }

    /// A request to the store that was made `since` then has been answered.
    pub(super) fn note_slow_store(&mut self, since: Timestamp, now: Timestamp) {
        if let State::Owned(owned) = &mut self.state {
            owned.waiters.stop_turns_clocks(since.plus(SLOW_MS), now);
            self.stalls.add(since.plus(SLOW_MS)..now);
        }
    }

    /// The batch is durable.
    pub(super) fn carry_out(&mut self, batch: SentBatch) {
        let mut answers = Vec::with_capacity(batch.local_effects.len());
        for effect in batch.local_effects {
            match effect {
                Effect::Start(_, request) => self.actions.push(Action::StartTurn(request)),
                Effect::Stop(_, run) => self.actions.push(Action::StopTurn(run)),
                Effect::Answer(call, answer) => answers.push((call, answer)),
                Effect::CheckDeadline(..) => {}
            }
        }
        // An answer to an exit can stop a Manager, so the starts that would keep it come first.
        for (call, answer) in answers {
            self.answer(call, answer);
        }
        self.actions.extend(batch.served.into_iter().map(Action::Forget));
        if !batch.ended_parents.is_empty() {
            self.actions.push(Action::ParentsEnded(batch.ended_parents));
        }
    }
}
