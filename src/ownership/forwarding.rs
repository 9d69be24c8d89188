//! Our calls on a tree that another process owns.
//!
//! A call is posted once, and the owner deletes it in the commit that answers it, so it takes effect once however
//! often the tree changes hands. A post that fails may land all the same, even much later. So it is not repeated
//! until the owner has recorded a **fence**, which voids our unanswered calls before it. Answers come in order: when
//! the fence's has come, an earlier call without one never took effect and never will.

use super::{
    backoff::Backoff,
    call::Stage,
    claiming::REMOTE_MS,
    io::{Action, Surroundings},
    state::{Fence, FenceStage, Ownership},
    wire::{PostedCall, Request, Token},
};
use crate::{
    Error, Result, StoreError, StoreErrorKind, Timestamp,
    lifecycle::{CallId, Reply, WaitTimeout},
    time::millis,
};

fn post(request: &Request, made_at: Timestamp, around: &Surroundings<'_>, actions: &mut Vec<Action>) -> Token {
    let token = (around.next_number)();
    actions.push(Action::Post {
        from: around.worker,
        token,
        body: PostedCall { from: around.worker, token, made_at, request }.encode(),
    });
    token
}

impl Ownership {
    pub(super) fn forward(&mut self, id: CallId, around: &Surroundings<'_>) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some(request) = &call.request else { return };
        let own_timeout_ms = match request.timeout() {
            None => 0,
            Some(WaitTimeout::Default) => around.default_wait_ms,
            Some(WaitTimeout::Millis(millis)) => millis,
            Some(WaitTimeout::Forever) => u64::MAX,
        };
        let until = (!call.is_from_a_turn).then(|| around.now.plus(own_timeout_ms).plus(around.answer_within_ms));
        let token = post(request, call.made_at, around, &mut self.actions);
        call.stage = Stage::Posted { token, until };
        self.forwarding.posted.insert(token, id);
        self.forwarding.check_at.get_or_insert(around.now.plus(REMOTE_MS));
    }

    pub(super) fn withdraw(&mut self, token: Token, around: &Surroundings<'_>) {
        post(&Request::Withdraw(token), around.now, around, &mut self.actions);
    }

    pub(super) fn post_failed(&mut self, token: Token, error: Error, now: Timestamp) {
        if let Some(&id) = self.forwarding.posted.get(&token)
            && self.calls.get(&id).is_some_and(|call| !call.is_from_a_turn)
        {
            let only_looks = self.only_looks(id);
            self.answer(id, Err(error));
            if only_looks {
                return;
            }
        }

        // A fence that is on its way may be older than this post, so it takes a new one.
        let stage = FenceStage::Posted(token);
        let fence =
            self.forwarding.fence.get_or_insert(Fence { stage, first_failure: now, backoff: Backoff::default() });
        if let FenceStage::Posted(_) = fence.stage {
            fence.stage = FenceStage::DueAt(now.plus(millis(fence.backoff.next_pause())));
        }
        self.forwarding.check_at.get_or_insert(now.plus(REMOTE_MS));
    }

    pub(super) fn take_remote_answer(&mut self, token: Token, answer: Result<Reply>, around: &Surroundings<'_>) {
        if let Some(&call) = self.forwarding.posted.get(&token) {
            self.answer(call, answer);
        } else if let Some(fence) = self.forwarding.fence.take_if(|fence| fence.stage == FenceStage::Posted(token)) {
            self.repeat_void_calls(token, fence.first_failure, around);
        }
    }

    fn repeat_void_calls(&mut self, fence: Token, first_failure: Timestamp, around: &Surroundings<'_>) {
        let later = self.forwarding.posted.split_off(&fence);
        for id in std::mem::replace(&mut self.forwarding.posted, later).into_values() {
            if let Some(call) = self.calls.get_mut(&id).filter(|call| call.is_from_a_turn) {
                // The outage does not count against a turn's timeout.
                call.made_at = call.made_at.plus(millis(around.now.since(first_failure.max(call.made_at))));
            }
            self.forward(id, around);
        }
    }

    pub(super) fn advance_forwarding(&mut self, around: &Surroundings<'_>) {
        let now = around.now;
        if let Some(fence) = &mut self.forwarding.fence
            && matches!(fence.stage, FenceStage::DueAt(due) if due <= now)
        {
            fence.stage = FenceStage::Posted(post(&Request::Fence, now, around, &mut self.actions));
        }
        if self.forwarding.check_at.take_if(|at| *at <= now).is_none() {
            return;
        }

        let silence = "the tree's owner did not answer; the call may still take effect";
        let silence = StoreError::new(StoreErrorKind::Unavailable, silence).into();
        self.fail_calls(
            &silence,
            |call| matches!(call.stage, Stage::Posted { until: Some(until), .. } if until <= now),
        );

        let has_fence = self.forwarding.fence.is_some();
        if has_fence || self.forwarding.posted.values().any(|&call| !self.only_looks(call)) {
            // The letters stay, so if the owner has gone we win the tree and find them in our own mail.
            self.claim();
        }
        if has_fence || !self.forwarding.posted.is_empty() {
            self.forwarding.check_at = Some(now.plus(REMOTE_MS));
        }
    }

    fn only_looks(&self, call: CallId) -> bool {
        self.calls.get(&call).is_some_and(|call| matches!(call.request, Some(Request::Diagnose { .. })))
    }
}
