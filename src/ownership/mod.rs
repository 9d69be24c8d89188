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
//! | owned | a commit or a read of shelves fails, the lease is lost, or the core contradicts itself | reloading |
//! | owned | nothing needs the tree | releasing |
//! | releasing | the store confirms | unowned; claiming if a call has come |
//! | releasing | the store fails | reloading |
//! | unowned | the store names another owner | remote |
//! | remote | a call is open after half a second, or must own the tree; a request to adopt | claiming |

pub(crate) mod backoff;
mod batch;
mod call;
mod claiming;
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
    io::{Action, Claim, CommitResult, Incoming, Input, Role, Surroundings},
    state::Ownership,
};

impl Ownership {
    /// Takes one input. What follows from it is added to the actions.
    pub fn handle(&mut self, input: Input, around: &Surroundings<'_>) {
        self.free_slots = around.free_slots;
        self.forget_old_outage(around.now);
        match input {
            Input::Call { call, request } => self.take_call(call, request, around),
            Input::Abandon(call) => self.abandon(call, around),
            Input::SessionOpened => self.sessions += 1,
            Input::SessionClosed => self.sessions = self.sessions.saturating_sub(1),
            Input::Adopt => self.adopt(around.now),
            Input::OwnedElsewhere => self.assume_remote(around.now),
            Input::ClaimEnded(result) => self.claim_ended(result, around),
            Input::CommitEnded { batch, result } => self.commit_ended(batch, result, around),
            Input::FetchEnded { id, result } => self.fetch_ended(id, result, around),
            Input::ReleaseEnded(result) => self.release_ended(result, around.now),
            Input::LeaseLost => self.lease_lost(around.now),
            Input::PostFailed { token, error } => self.post_failed(token, error, around.now),
            Input::RemoteAnswer { token, answer } => self.take_remote_answer(token, answer, around),
            Input::RemoteCall(incoming) => self.serve(*incoming, around),
            Input::Diagnosed { call, answer } => self.answer_after_commit(call, answer, around.now),
            Input::WorkersDied(dead) => self.workers_died(dead, around),
            Input::StoreInDoubt => self.probe(around.now),
            Input::Advance => self.advance(around),
        }
    }
}
