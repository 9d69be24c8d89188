//! What turns and the gatekeeper of their process tell each other.

use tokio::sync::{mpsc, oneshot};

use super::{Report, UsageLimit};
use crate::{AgentId, Result, Text, Timestamp};

pub(crate) struct GateMessage {
    pub gate: Text,
    pub request: Request,
}

pub(crate) enum Request {
    Enter { tree: AgentId, priority: i16, waiter: Waiter },
    Leave { permit: u64 },
    Pause { ms: u64 },
    Verdict { permit: u64, verdict: Verdict },
}

/// What the holder of a permit has found out about the service.
pub(crate) enum Verdict {
    Works,
    Limited(Report),
    Throttled(Report),
    Refused(Text),
}

pub(crate) struct Waiter {
    pub reply: oneshot::Sender<Result<Admission>>,
    /// It needs no definition of the gate, and is told of a limit.
    pub is_for_service: bool,
    /// The end of the pause that it has been told of.
    pub known_until: Option<Timestamp>,
}

pub(crate) enum Admission {
    Granted(Grant),
    /// The waiter is no longer in line.
    Limited(UsageLimit),
}

/// A permit as the gatekeeper gives it out. Dropping it gives it back, also if it never reached its turn.
pub(crate) struct Grant {
    pub gate: Text,
    /// Counts the gate's permits in this process.
    pub number: u64,
    pub gatekeeper: mpsc::UnboundedSender<GateMessage>,
}

impl Grant {
    pub fn send(&self, request: Request) {
        let _ = self.gatekeeper.send(GateMessage { gate: self.gate.clone(), request });
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.send(Request::Leave { permit: self.number });
    }
}
