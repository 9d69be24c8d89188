//! The second pure machine: whether this process owns a tree, and what becomes of each call on it.
//!
//! An [`Input`] and the time go in, and [`Action`]s come out. Nothing here reads a clock or touches a store.
//!
//! | State | Input | Next state |
//! |---|---|---|
//! | unowned | a call, or a request to adopt | claiming |
//! | claiming, reloading | the claim is won | owned |
//! | claiming, reloading | another worker has the tree | remote |
//! | claiming, reloading | the store fails | reloading, after a pause |
//! | claiming, reloading | the tree is gone or damaged | unowned |
//! | owned | a commit or a read of snapshot parts fails, the lease is lost, or the core contradicts itself | reloading |
//! | owned | nothing needs the tree | releasing |
//! | releasing | the store confirms | unowned; claiming if a call has come |
//! | releasing | the store fails | reloading |
//! | unowned | the store names another owner | remote |
//! | remote | a call is open after half a second, or must own the tree; a request to adopt | claiming |

pub(crate) mod backoff;
mod batch;
mod call;
mod claiming;
mod committing;
mod deciding;
mod fetching;
mod forwarding;
mod io;
mod serving;
mod stalls;
mod state;
mod timers;
pub(crate) mod wire;

pub(crate) use self::{
    io::{Action, ClaimResult, CommitResult, Incoming, Input, ProcessInfo, Role},
    state::Ownership,
};

impl Ownership {
    /// Takes one input. [`take_actions`](Self::take_actions) then gives what follows from it.
    pub fn handle(&mut self, input: Input, process: &ProcessInfo<'_>) {
        self.free_slots = process.free_slots;
        self.forget_old_outage(process.now);
        match input {
            Input::Call { call, request } => self.take_call(call, request, process),
            Input::Abandon(call) => self.abandon(call, process),
            Input::SessionOpened => self.sessions += 1,
            Input::SessionClosed => self.sessions = self.sessions.saturating_sub(1),
            Input::Adopt => self.adopt(process.now),
            Input::OwnedElsewhere => self.assume_remote(process.now),
            Input::ClaimEnded(result) => self.claim_ended(result, process),
            Input::CommitEnded { batch, result } => self.commit_ended(batch, result, process),
            Input::FetchEnded { id, result } => self.fetch_ended(id, result, process),
            Input::ReleaseEnded(result) => self.release_ended(result, process.now),
            Input::LeaseLost => self.lease_lost(process.now),
            Input::PostFailed { token, error } => self.post_failed(token, error, process.now),
            Input::RemoteAnswer { token, answer } => self.take_remote_answer(token, answer, process),
            Input::RemoteCall(incoming) => self.serve(*incoming, process),
            Input::Diagnosed { call, answer } => self.answer_after_commit(call, answer, process.now),
            Input::WorkersDied(dead) => self.workers_died(dead, process),
            Input::StoreInDoubt => self.probe_store(process.now),
            Input::Advance => self.advance(process),
        }
    }
}
