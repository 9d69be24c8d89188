//! Other processes' calls on a tree that we own.

use super::{
    call::RemoteCall,
    io::{Action, Incoming, Role, Surroundings},
    state::{Ownership, State},
    wire::{PostedCall, Request},
};
use crate::{
    WorkerId,
    lifecycle::{CallId, Command, Reply},
};

/// How often an owner checks on the other workers that it depends on.
pub(super) const CHECK_WORKERS_MS: u64 = 500;

impl Ownership {
    pub(super) fn serve(&mut self, incoming: Incoming, around: &Surroundings<'_>) {
        let owned = match &mut self.state {
            // If the tree was won since the poll, the call may have been answered in between.
            State::Owned(owned) if owned.won_number < incoming.poll_number => owned,
            _ => {
                self.actions.push(Action::Forget(incoming.call));
                if self.role != Role::Operator {
                    self.adopt(around.now);
                }
                return;
            }
        };
        if incoming.posted.request.as_ref().is_ok_and(|request| owned.must_hold(request)) {
            owned.held.push_back(incoming);
            self.fetch_for_held_calls(around);
            return;
        }
        let Incoming { call, letter, posted: PostedCall { from, token, made_at, request }, .. } = incoming;
        let is_void = owned.state.is_fenced(from, token);
        owned.remote_calls.insert(call, RemoteCall { letter, from, token, wants_answer: !is_void });
        owned.check_workers_at.get_or_insert(around.now.plus(CHECK_WORKERS_MS));

        match request {
            _ if is_void => self.answer_after_commit(call, Ok(Reply::Done), around.now),
            Err(unreadable) => self.answer_after_commit(call, Err(unreadable), around.now),
            Ok(Request::Diagnose { parent, silent_ms }) => {
                self.actions.push(Action::Diagnose { call, parent, silent_ms })
            }
            Ok(Request::Withdraw(withdrawn)) => {
                self.drop_blocked(|remote| remote.from == from && remote.token == withdrawn, around);
                self.answer_after_commit(call, Ok(Reply::Done), around.now);
            }
            Ok(Request::Fence) => {
                self.drop_blocked(|remote| remote.from == from && remote.token < token, around);
                self.decide(call, Command::Fence { worker: from, token }, 0, around);
            }
            Ok(request) => {
                let waited_ms = self.waited_ms(made_at, request.is_from_a_turn(), around.now);
                if let Request::Command(command) = request {
                    self.decide(call, command, waited_ms, around);
                }
            }
        }
    }

    pub(super) fn workers_died(&mut self, dead: Vec<WorkerId>, around: &Surroundings<'_>) {
        if let State::Owned(owned) = &mut self.state
            && let Some(backlog) = &mut owned.backlog
        {
            return backlog.extend(dead);
        }
        self.drop_blocked(|remote| dead.contains(&remote.from), around);
        self.decide_alone(Command::Recover { dead, crashed: true, detach_queued: false }, around);
    }

    /// Ends these remote calls without an answer, if they are blocked. Any other has its answer on the way.
    fn drop_blocked(&mut self, matches: impl Fn(&RemoteCall) -> bool, around: &Surroundings<'_>) {
        let State::Owned(owned) = &mut self.state else { return };
        let mut dropped: Vec<CallId> = Vec::new();
        for (&call, remote) in &mut owned.remote_calls {
            if matches(remote) && owned.waiters.contains(call) {
                remote.wants_answer = false;
                dropped.push(call);
            }
        }
        for call in dropped {
            self.decide_alone(Command::Abandon(call.0), around);
        }
    }
}
