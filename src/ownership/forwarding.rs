//! This process's calls on a tree that another process owns.
//!
//! A call is posted once, and the owner deletes it in the commit that answers it, so it takes effect once however
//! often the tree changes hands. A post that fails may land all the same, even much later. So it is not repeated
//! until the owner has recorded a **fence**, which voids our unanswered calls before it. Answers come in order: when
//! the fence's has come, an earlier call without one never took effect and never will.

use super::{
    backoff::Backoff,
    call::{CallStage, LocalCall},
    claiming::ASSUME_REMOTE_MS,
    io::{Action, ProcessInfo},
    state::{Fence, FenceStage, Ownership},
    wire::{PostedCall, Request, Token},
};
use crate::{
    Error, Result, StoreError, StoreErrorKind, Timestamp,
    lifecycle::{CallId, Reply, WaitTimeout},
    time::millis,
};

fn post(request: &Request, made_at: Timestamp, process: &ProcessInfo<'_>, actions: &mut Vec<Action>) -> Token {
    let token = (process.next_number)();
    actions.push(Action::Post {
        from: process.worker,
        token,
        body: PostedCall { from: process.worker, token, made_at, request }.encode(),
    });
    token
}

impl Ownership {
    pub(super) fn forward(&mut self, id: CallId, process: &ProcessInfo<'_>) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some(request) = &call.request else { return };
        let own_timeout_ms = match request.timeout() {
            None => 0,
            Some(WaitTimeout::Default) => process.default_wait_ms,
            Some(WaitTimeout::Millis(millis)) => millis,
            Some(WaitTimeout::Forever) => u64::MAX,
        };
        let host_gives_up_at = process.now.plus(own_timeout_ms).plus(process.answer_within_ms);
        let until = if call.is_from_a_turn { None } else { Some(host_gives_up_at) };
        let token = post(request, call.made_at, process, &mut self.actions);
        call.stage = CallStage::Posted { token, until };
        self.forwarding.posted.insert(token, id);
        self.forwarding.check_at.get_or_insert(process.now.plus(ASSUME_REMOTE_MS));
    }

    pub(super) fn withdraw(&mut self, token: Token, process: &ProcessInfo<'_>) {
        post(&Request::Withdraw(token), process.now, process, &mut self.actions);
    }

    pub(super) fn post_failed(&mut self, token: Token, error: Error, now: Timestamp) {
        if let Some(&id) = self.forwarding.posted.get(&token)
            && self.calls.get(&id).is_some_and(|call| !call.is_from_a_turn)
        {
            let is_for_diagnostics = self.is_for_diagnostics(id);
            self.answer(id, Err(error));
            // A request for diagnostics changes nothing, so it needs no fence.
            if is_for_diagnostics {
                return;
            }
        }

        // A fence that is on its way may be older than this post, so a new fence is needed.
        let due_after_a_pause = |backoff: &mut Backoff| FenceStage::DueAt(now.plus(millis(backoff.next_pause())));
        match &mut self.forwarding.fence {
            None => {
                let mut backoff = Backoff::default();
                let stage = due_after_a_pause(&mut backoff);
                self.forwarding.fence = Some(Fence { stage, first_failure: now, backoff });
            }
            Some(Fence { stage: stage @ FenceStage::Posted(_), backoff, .. }) => *stage = due_after_a_pause(backoff),
            Some(Fence { stage: FenceStage::DueAt(_), .. }) => {}
        }
        self.forwarding.check_at.get_or_insert(now.plus(ASSUME_REMOTE_MS));
    }

    pub(super) fn take_remote_answer(&mut self, token: Token, answer: Result<Reply>, process: &ProcessInfo<'_>) {
        if let Some(&call) = self.forwarding.posted.get(&token) {
            self.answer(call, answer);
        } else if let Some(fence) = self.forwarding.fence.take_if(|fence| fence.stage == FenceStage::Posted(token)) {
            self.repeat_void_calls(token, fence.first_failure, process);
        }
    }

    /// Posts again each call that came before the fence and has no answer.
    fn repeat_void_calls(&mut self, fence: Token, first_failure: Timestamp, process: &ProcessInfo<'_>) {
        let later = self.forwarding.posted.split_off(&fence);
        let void = std::mem::replace(&mut self.forwarding.posted, later);
        for id in void.into_values() {
            if let Some(call) = self.calls.get_mut(&id)
                && call.is_from_a_turn
            {
                // The outage does not count against a turn's timeout.
                let held_up_since = first_failure.max(call.made_at);
                call.made_at = call.made_at.plus(millis(process.now.since(held_up_since)));
            }
            self.forward(id, process);
        }
    }

    pub(super) fn advance_forwarding(&mut self, process: &ProcessInfo<'_>) {
        let now = process.now;
        if let Some(fence) = &mut self.forwarding.fence
            && matches!(fence.stage, FenceStage::DueAt(due) if due <= now)
        {
            let token = post(&Request::Fence, now, process, &mut self.actions);
            fence.stage = FenceStage::Posted(token);
        }
        if self.forwarding.check_at.take_if(|time| *time <= now).is_some() {
            self.check_on_owner(now);
        }
    }

    /// Gives up the hosts' calls whose answers are overdue, and finds out whether the tree still has an owner.
    fn check_on_owner(&mut self, now: Timestamp) {
        let silence = "the tree's owner did not answer; the call may still take effect";
        let silence = StoreError::new(StoreErrorKind::Unavailable, silence).into();
        let is_overdue =
            |call: &LocalCall| matches!(call.stage, CallStage::Posted { until: Some(until), .. } if until <= now);
        self.fail_calls(&silence, is_overdue);

        let has_fence = self.forwarding.fence.is_some();
        if has_fence || self.forwarding.posted.values().any(|&call| !self.is_for_diagnostics(call)) {
            // The letters stay, so if the owner has gone we win the tree and find them in our own mail.
            self.claim();
        }
        if has_fence || !self.forwarding.posted.is_empty() {
            self.forwarding.check_at = Some(now.plus(ASSUME_REMOTE_MS));
        }
    }

    fn is_for_diagnostics(&self, call: CallId) -> bool {
        self.calls.get(&call).is_some_and(|call| matches!(call.request, Some(Request::Diagnose { .. })))
    }
}
