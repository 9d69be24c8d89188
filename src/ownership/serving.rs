//! Other processes' calls on a tree that this process owns.

use super::{
    call::RemoteCall,
    io::{Action, Incoming, ProcessInfo, Role},
    state::{Ownership, OwnershipState},
    wire::{PostedCall, Request},
};
use crate::{
    WorkerId,
    lifecycle::{CallId, Command, Reply},
};

/// How often an owner checks on the other workers that it depends on.
pub(super) const CHECK_WORKERS_MS: u64 = 500;

impl Ownership {
    pub(super) fn serve(&mut self, incoming: Incoming, process: &ProcessInfo<'_>) {
        let owned = match &mut self.state {
            // If the tree was won after the poll began, another owner may have answered the call in between.
            OwnershipState::Owned(owned) if owned.won_number < incoming.poll_number => owned,
            _ => {
                self.actions.push(Action::Forget(incoming.call));
                if self.role != Role::Operator {
                    self.adopt(process.now);
                }
                return;
            }
        };
        if incoming.posted.request.as_ref().is_ok_and(|request| owned.must_hold(request)) {
            owned.held_remote_calls.push_back(incoming);
            self.fetch_for_held_calls(process);
            return;
        }
        let Incoming { call, letter, posted, .. } = incoming;
        let PostedCall { from, token, made_at, request } = posted;
        let is_void = owned.state.is_fenced(from, token);
        owned.remote_calls.insert(call, RemoteCall { letter, from, token, wants_answer: !is_void });
        owned.check_workers_at.get_or_insert(process.now.plus(CHECK_WORKERS_MS));

        if is_void {
            self.answer_after_commit(call, Ok(Reply::Done), process.now);
            return;
        }
        match request {
            Err(unreadable) => self.answer_after_commit(call, Err(unreadable), process.now),
            Ok(Request::Diagnose { parent, silent_ms }) => {
                self.actions.push(Action::Diagnose { call, parent, silent_ms })
            }
            Ok(Request::Withdraw(withdrawn)) => {
                self.drop_blocked(|remote| remote.from == from && remote.token == withdrawn, process);
                self.answer_after_commit(call, Ok(Reply::Done), process.now);
            }
            Ok(Request::Fence) => {
                self.drop_blocked(|remote| remote.from == from && remote.token < token, process);
                self.decide(call, Command::Fence { worker: from, token }, 0, process);
            }
            Ok(request) => {
                let waited_ms = self.waited_ms(made_at, request.is_from_a_turn(), process.now);
                if let Request::Command(command) = request {
                    self.decide(call, command, waited_ms, process);
                }
            }
        }
    }

    pub(super) fn workers_died(&mut self, dead: Vec<WorkerId>, process: &ProcessInfo<'_>) {
        if let OwnershipState::Owned(owned) = &mut self.state
            && let Some(recovery) = &mut owned.pending_recovery
        {
            recovery.dead_workers.extend(dead);
            return;
        }
        self.drop_blocked(|remote| dead.contains(&remote.from), process);
        self.decide_without_caller(Command::Recover { dead, crashed: true, detach_queued: false }, process);
    }

    /// Ends these remote calls without an answer, if they are blocked. A call that is not blocked has its answer on
    /// the way.
    fn drop_blocked(&mut self, matches: impl Fn(&RemoteCall) -> bool, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let mut dropped: Vec<CallId> = Vec::new();
        for (&call, remote) in &mut owned.remote_calls {
            if matches(remote) && owned.waiters.contains(call) {
                remote.wants_answer = false;
                dropped.push(call);
            }
        }
        for call in dropped {
            self.decide_without_caller(Command::Abandon(call.0), process);
        }
    }
}
