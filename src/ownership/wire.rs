//! What processes write to each other through the store's mail.
//!
//! Only live workers read the mail, and all workers of a store have one format. So the serde names of these types, and of
//! the calls inside them, may change only together with the store's format number.

use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Error, Result, Timestamp, WorkerId,
    id::RunId,
    lifecycle::{Command, Reply, TurnRequest},
};

/// Names one posted call. A worker's tokens only grow.
pub(crate) type Token = u64;

/// What is asked of a tree's owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Command(Command),
    Diagnose {
        parent: AgentId,
        silent_ms: u64,
    },
    /// The caller no longer awaits the call with this token.
    Withdraw(Token),
    /// Voids each of the caller's earlier calls that has no answer yet, whenever it arrives.
    Fence,
}

/// A request on its way to the owner.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PostedCall<R> {
    pub from: WorkerId,
    pub token: Token,
    /// The call's timeout counts from this time.
    pub made_at: Timestamp,
    pub request: R,
}

impl PostedCall<&Request> {
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }
}

impl PostedCall<Result<Request>> {
    /// Gives `None` if not even the sender can be read. An unknown request is kept as the error to answer it with.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let PostedCall { from, token, made_at, request } = serde_json::from_slice(body).ok()?;
        let request = serde_json::from_value(request)
            .map_err(|error| Error::setup(format!("the tree's owner cannot read this call; is it older? {error}")));
        Some(Self { from, token, made_at, request })
    }
}

/// What a tree's owner tells a worker.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Directive {
    Answer {
        token: Token,
        answer: Result<Reply>,
    },
    Start(Box<TurnRequest>),
    Stop(RunId),
    /// The owner's clock says that the turn is overdue. The worker is to say whether its runner is still at work.
    CheckDeadline(RunId),
}

impl Directive {
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub fn decode(body: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(body)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    // Every map in a letter has string keys, so this cannot fail.
    serde_json::to_vec(value).unwrap_or_default()
}
