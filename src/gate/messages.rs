//! The messages between turns and the gatekeeper, which is the task that gets permits for all turns of its process.

use tokio::sync::{mpsc, oneshot};

use super::usage_limit::{Report, UsageLimit};
use crate::{AgentId, Result, Text, Timestamp};

pub(crate) struct GateMessage {
    pub gate: Text,
    pub request: Request,
}

/// What a turn tells the gatekeeper about one gate. A `permit` is the [number](Grant::number) of a grant.
pub(crate) enum Request {
    /// The turn wants a permit.
    Enter { tree: AgentId, priority: i16, waiter: Waiter },
    /// The turn gives its permit back.
    Leave { permit: u64 },
    /// The gate is to give no permit for this long.
    Pause { ms: u64 },
    /// The turn has used its permit to call the service.
    Verdict { permit: u64, verdict: Verdict },
}

/// What the holder of a permit has found out about the service.
pub(crate) enum Verdict {
    Works,
    /// The service has reached a usage limit.
    Limited(Report),
    /// The service has answered "too many requests".
    Throttled(Report),
    /// Waiting will not help, for this reason.
    Refused(Text),
}

/// A turn that waits for a permit.
pub(crate) struct Waiter {
    pub reply: oneshot::Sender<Result<Admission>>,
    /// A turn that waits for a service needs no definition of the gate, and is told when the service has a limit.
    pub is_for_service: bool,
    /// The end of the pause that the turn already knows of, so that it is not told of the same pause again.
    pub known_until: Option<Timestamp>,
}

/// The gatekeeper's answer to a [`Waiter`].
pub(crate) enum Admission {
    Granted(Grant),
    /// The service has this limit. The waiter has left the line, and must enter again.
    Limited(UsageLimit),
}

/// A permit as the gatekeeper gives it out. Dropping the grant gives the permit back, even if no turn ever got it.
pub(crate) struct Grant {
    pub gate: Text,
    /// This process numbers the permits of each gate in the order in which it gives them out.
    pub number: u64,
    pub gatekeeper: mpsc::UnboundedSender<GateMessage>,
}

impl Grant {
    /// The request is dropped if the gatekeeper has stopped.
    pub fn send(&self, request: Request) {
        let _ = self.gatekeeper.send(GateMessage { gate: self.gate.clone(), request });
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.send(Request::Leave { permit: self.number });
    }
}
